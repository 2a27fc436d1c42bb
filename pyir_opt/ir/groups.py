"""The named operands and results of an op.

An op's definition divides its operands into groups, and its results likewise. A group has one
value, at most one, or any number, and `op[GROUP]` gives them:

    TENSOR, INDICES = Operand("tensor", A_RANKED_TENSOR), Operands("indices", INDEX)
    RESULT = Result("result", ElementOf(TENSOR))

A group also says what type its values have: any that meets a constraint, one fixed type, or a type
that follows from another group's. The last two need not be written in the op's custom syntax, nor
be given to `Builder.build`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pyir_opt.ir.constraints import ANY, Constraint, exactly
from pyir_opt.ir.errors import Invalid, require
from pyir_opt.ir.keys import SEGMENTS, Key
from pyir_opt.ir.types import Type

if TYPE_CHECKING:
    from pyir_opt.ir.operation import Operation, Value


class Derived:
    """The type, or the types, that `derive` makes of the type of a single operand or result.

    If the source is an attribute's key, `derive` gets the attribute's value instead. `mismatch` is
    the verifier's message for any other type, and `{}` in it is the name of the group.
    """

    def __init__(
        self,
        source: Operand | Result | Key[Any],
        derive: Callable[[Any], Type | Sequence[Type]],
        mismatch: str,
        constraint: Constraint = ANY,
    ) -> None:
        self.source = source
        self.derive = derive
        self.mismatch = mismatch
        self.constraint = constraint

    def types(self, op: Operation) -> Type | Sequence[Type]:
        source = self.source
        return self.derive(op[source] if isinstance(source, Key) else op[source].type)


class TypeOf(Derived):
    """The same type as another group's."""

    def __init__(self, source: Operand | Result, mismatch: str = "") -> None:
        mismatch = mismatch or f"failed to verify that {{}} type matches type of {source.name}"
        super().__init__(source, lambda type: type, mismatch, source.constraint)


class ElementOf(Derived):
    """The element type of another group's type."""

    def __init__(self, source: Operand | Result, mismatch: str = "") -> None:
        usual = f"failed to verify that {{}} type matches element type of {source.name}"
        super().__init__(source, lambda type: type.element, mismatch or usual)


class Group:
    """A named group of operands or of results.

    An op's values are found by the name of their group, so `op[SOURCE]` serves every op that has
    a "source", whichever types it accepts there.
    """

    role: ClassVar[Literal["operand", "result"]]
    arity: ClassVar[Literal["one", "optional", "many"]]

    def __init__(self, name: str, type: Constraint | Type | Derived = ANY) -> None:
        self.name = name
        self.fixed_type = type if isinstance(type, Type) else None
        self.derived = type if isinstance(type, Derived) else None
        if isinstance(type, Type):
            self.constraint = exactly(type)
        else:
            self.constraint = type.constraint if isinstance(type, Derived) else type

    def typed(self, types: Constraint | Type | Derived) -> Self:
        """The group of this name, for an op that accepts other types in it."""
        return type(self)(self.name, types)

    def positions(self, op: Operation) -> range:
        """Where its values are among the op's operands, or among its results."""
        raise NotImplementedError

    def values(self, op: Operation) -> Sequence[Value]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"${self.name}"


class OperandGroup(Group):
    role = "operand"

    def positions(self, op: Operation) -> range:
        defn = op.defn
        sizes = SEGMENTS.values[op.attrs] if defn.segmented else len(op.operands)
        return defn.operand_positions[sizes][self.name]

    def values(self, op: Operation) -> list[Value]:
        positions = self.positions(op)
        return op.operands[positions.start : positions.stop]


class Operand(OperandGroup):
    arity = "one"

    def position(self, op: Operation) -> int:
        return self.positions(op).start

    def of(self, op: Operation) -> Value:
        # Most operands come before any group that varies in length, and are found at once.
        position = op.defn.fixed_positions.get(self.name)
        return op.operands[self.positions(op).start if position is None else position]


class OptionalOperand(OperandGroup):
    arity = "optional"

    def of(self, op: Operation) -> Value | None:
        positions = self.positions(op)
        return op.operands[positions.start] if positions else None


class Operands(OperandGroup):
    arity = "many"
    of = OperandGroup.values


class ResultGroup(Group):
    role = "result"

    def positions(self, op: Operation) -> range:
        return op.defn.result_positions[len(op.results)][self.name]

    def values(self, op: Operation) -> tuple[Value, ...]:
        positions = self.positions(op)
        return op.results[positions.start : positions.stop]


class Result(ResultGroup):
    arity = "one"

    def of(self, op: Operation) -> Value:
        return op.results[0 if op.defn.has_one_result else self.positions(op).start]


class OptionalResult(ResultGroup):
    arity = "optional"

    def of(self, op: Operation) -> Value | None:
        positions = self.positions(op)
        return op.results[positions.start] if positions else None


class Results(ResultGroup):
    arity = "many"
    of = ResultGroup.values


OPERANDS, RESULTS = Operands("operands"), Results("results")
"""Any number of values, of any types."""


def place_groups(groups: Sequence[Group], sizes: int | Sequence[int]) -> dict[str, range]:
    """The positions of each group's values, by its name, given the size of each group.

    Given only the total, the groups that vary in length share equally what the others leave.
    """
    if isinstance(sizes, int):
        varying = sum(group.arity != "one" for group in groups)
        share = (sizes - len(groups) + varying) // (varying or 1)
        sizes = [1 if group.arity == "one" else share for group in groups]
    positions, start = {}, 0
    for group, size in zip(groups, sizes, strict=True):
        positions[group.name] = range(start, start + size)
        start += size
    return positions


def check_count(groups: Sequence[Group], total: int, role: str) -> None:
    """Refuses a number of values that cannot divide among the groups."""
    varying = [group.name for group in groups if group.arity != "one"]
    fixed = len(groups) - len(varying)
    if not varying:
        require(total == fixed, f"expected {fixed} {role}s, but found {total}")
        return
    require(total >= fixed, f"expected {fixed} or more {role}s, but found {total}")
    require(
        (total - fixed) % len(varying) == 0, f"expected equal number of {' and '.join(varying)}"
    )


def check_constraint(group: Group, op: Operation) -> None:
    """Refuses a group of the wrong size, or with a value of a type that it does not accept."""
    positions, role = group.positions(op), group.role
    if group.arity != "many" and len(positions) not in (1, int(group.arity == "one")):
        wanted = "1 element" if group.arity == "one" else "0 or 1 element"
        found = f"but found {len(positions)}"
        raise Invalid(f"{role} group starting at #{positions.start} requires {wanted}, {found}")
    description, accepts = group.constraint
    for position, value in zip(positions, group.values(op), strict=True):
        if not accepts(value.type):
            wanted = f"variadic of {description}" if group.arity == "many" else description
            raise Invalid(f"{role} #{position} must be {wanted}, but got '{value.type}'")


def check_derived_type(group: Group, op: Operation) -> None:
    if derived := group.derived:
        wanted, found = derived.types(op), [value.type for value in group.values(op)]
        matches = found == ([wanted] * len(found) if isinstance(wanted, Type) else list(wanted))
        require(matches, derived.mismatch.replace("{}", group.name))


def follows_from_operands(result: ResultGroup) -> bool:
    """Whether the result's type is known as soon as the op's operands and attributes are."""
    if result.derived:
        return not isinstance(result.derived.source, Result)
    return result.fixed_type is not None and result.arity == "one"


def declared_result_types(op: Operation) -> list[Type]:
    """The result types of an op all of whose results follow from its operands."""
    types: list[Type] = []
    for result in op.defn.results:
        given = result.derived.types(op) if result.derived else result.fixed_type
        types += [given] if isinstance(given, Type) else given or ()
    return types
