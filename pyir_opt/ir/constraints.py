"""Which types an operand or a result may have, and how many of them there are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from pyir_opt.ir.errors import Invalid, require
from pyir_opt.ir.types import (
    I1,
    INDEX,
    AnyTensorType,
    FloatType,
    IntegerType,
    TensorType,
    Type,
    VectorType,
)


class Constraint(NamedTuple):
    """One group of operands or results. Descriptions use mlir-opt's words."""

    description: str
    accepts: Callable[[Type], bool]
    arity: Literal["one", "optional", "many"] = "one"

    @property
    def many(self) -> Constraint:
        return self._replace(arity="many", description=f"variadic of {self.description}")

    @property
    def optional(self) -> Constraint:
        return self._replace(arity="optional")

    def like(self, description: str) -> Constraint:
        """The same scalars, and also vectors and tensors of them."""

        def accepts(type: Type) -> bool:
            holds = isinstance(type, AnyTensorType | VectorType)
            return self.accepts(type.element if holds else type)

        return Constraint(description, accepts)


def is_signless(type: Type) -> bool:
    return isinstance(type, IntegerType) and not type.signedness


ANY = Constraint("any type", lambda _: True)
AN_INDEX = Constraint("index", lambda type: type is INDEX)
A_BOOL = Constraint("1-bit signless integer", lambda type: type is I1)
A_FLOAT = Constraint("floating-point", lambda type: isinstance(type, FloatType))
AN_INTEGER = Constraint("signless integer", is_signless)
AN_INTEGER_OR_INDEX = Constraint(
    "signless integer or index", lambda type: type is INDEX or is_signless(type)
)
A_TENSOR = Constraint("tensor of any type values", lambda type: isinstance(type, AnyTensorType))
A_RANKED_TENSOR = Constraint(
    "ranked tensor of any type values", lambda type: isinstance(type, TensorType)
)


def group_sizes(groups: Sequence[Constraint], total: int, role: str) -> list[int]:
    """How `total` values divide among groups of which at most one varies in length."""
    fixed = sum(group.arity == "one" for group in groups)
    if fixed == len(groups) and total != fixed:
        raise Invalid(f"expected {fixed} {role}s, but found {total}")
    require(total >= fixed, f"expected {fixed} or more {role}s, but found {total}")
    return [1 if group.arity == "one" else total - fixed for group in groups]


def check_groups(
    groups: Sequence[Constraint], sizes: Sequence[int], types: Sequence[Type], role: str
) -> None:
    start = 0
    for group, size in zip(groups, sizes, strict=True):
        if group.arity != "many" and size not in (1, int(group.arity == "one")):
            wanted = "1 element" if group.arity == "one" else "0 or 1 element"
            raise Invalid(f"{role} group starting at #{start} requires {wanted}, but found {size}")
        for index in range(start, start + size):
            if not group.accepts(types[index]):
                raise Invalid(
                    f"{role} #{index} must be {group.description}, but got '{types[index]}'"
                )
        start += size
