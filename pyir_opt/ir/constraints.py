"""Which types an operand or a result may have."""

from collections.abc import Callable
from typing import NamedTuple

from pyir_opt.ir.types import (
    I1,
    INDEX,
    AnyMemRefType,
    AnyTensorType,
    FloatType,
    IntegerType,
    MemRefType,
    TensorType,
    Type,
    VectorType,
)


class Constraint(NamedTuple):
    """A set of types. Descriptions use mlir-opt's words, since tests match its messages."""

    description: str
    accepts: Callable[[Type], bool]

    def like(self, description: str) -> "Constraint":
        """Returns the constraint that also accepts vectors and tensors of these scalars."""

        def accepts(type: Type) -> bool:
            holds = isinstance(type, AnyTensorType | VectorType)
            return self.accepts(type.element if holds else type)

        return Constraint(description, accepts)


def exactly(type: Type) -> Constraint:
    description = "1-bit signless integer" if type is I1 else str(type)
    return Constraint(description, lambda other: other is type)


def is_signless(type: Type) -> bool:
    return isinstance(type, IntegerType) and not type.signedness


ANY = Constraint("any type", lambda _: True)
A_BOOL = exactly(I1)
A_FLOAT = Constraint("floating-point", lambda type: isinstance(type, FloatType))
AN_INTEGER = Constraint("signless integer", is_signless)
AN_INTEGER_OR_INDEX = Constraint(
    "signless integer or index", lambda type: type is INDEX or is_signless(type)
)
A_TENSOR = Constraint("tensor of any type values", lambda type: isinstance(type, AnyTensorType))
A_RANKED_TENSOR = Constraint(
    "ranked tensor of any type values", lambda type: isinstance(type, TensorType)
)
A_MEMREF = Constraint("memref of any type values", lambda type: isinstance(type, MemRefType))
ANY_MEMREF = Constraint(
    "ranked or unranked memref of any type values", lambda type: isinstance(type, AnyMemRefType)
)
