"""What the `vector` ops share: their operands, and the axes of a vector type.

A vector has a static shape, so the ops need no shape rules. A scalable axis, such as `[4]`, is a
multiple of a length that only the machine knows. Ops on such vectors are verified but never run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import (
    I1,
    Constraint,
    Dialect,
    Interface,
    Invalid,
    Operand,
    Operation,
    OptionalOperand,
    OptionalResult,
    Result,
    Type,
    VectorType,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.opdef import Check

dialect = Dialect("vector", partial=True)


class Axis(NamedTuple):
    extent: int
    scalable: bool = False

    def __str__(self) -> str:
        return f"[{self.extent}]" if self.scalable else str(self.extent)


UNIT = Axis(1)


def axes_of(type: Type) -> list[Axis]:
    """A custom form derives types before they are verified, so this refuses any but a vector."""
    if not isinstance(type, VectorType):
        raise Invalid(
            f"invalid kind of type specified: expected builtin.vector, but found '{type}'"
        )
    return [Axis(extent or 0, i in type.scalable) for i, extent in enumerate(type.shape)]


def shape_of(type: Type) -> tuple[int, ...]:
    """The extents of a vector, or none for a scalar."""
    return tuple([extent or 0 for extent in type.shape])


def vector_of(axes: Iterable[Axis], element: Type) -> VectorType:
    axes = list(axes)
    scalable = tuple(i for i, axis in enumerate(axes) if axis.scalable)
    return VectorType(tuple(axis.extent for axis in axes), element, scalable)


def vector_or_scalar(axes: list[Axis], element: Type) -> Type:
    """What remains of a vector once some axes are gone: with none left it is a scalar."""
    return vector_of(axes, element) if axes else element


def vectors(description: str, accepts: Callable[[VectorType], object]) -> Constraint:
    return Constraint(
        description, lambda type: isinstance(type, VectorType) and bool(accepts(type))
    )


ANY_VECTOR = vectors("vector of any type values", lambda type: True)
A_VECTOR = vectors(ANY_VECTOR.description, lambda type: type.rank)
"""One that has at least one axis."""
A_FIXED_VECTOR = vectors("fixed-length vector of any type values", lambda type: not type.scalable)
ANY_MASK = vectors("vector of 1-bit signless integer values", lambda type: type.element is I1)
A_MASK = vectors(ANY_MASK.description, lambda type: type.element is I1 and type.rank)

SOURCE = Operand("source", ANY_VECTOR)
DEST = Operand("dest", ANY_VECTOR)
VALUE = Operand("value", ANY_VECTOR)
"""What is inserted or stored."""
LHS, RHS = Operand("lhs", A_VECTOR), Operand("rhs", A_VECTOR)
ACC, OPTIONAL_ACC = Operand("acc"), OptionalOperand("acc")
BASE = Operand("base")
MASK = Operand("mask", A_MASK)
RESULT = Result("result", ANY_VECTOR)
NEW_TENSOR = OptionalResult("result", A_RANKED_TENSOR)
"""The result of a write to a tensor. A write to a memref has none."""

MASK_AXES: Interface[Callable[[Operation], list[Axis]]] = Interface()
"""For an op that `vector.mask` may enclose: the axes that the mask must have.

The meaning of such an op gets the mask as one more array, after those of its operands.
"""


def same_element(group: Operand, name: str) -> Check:
    """Checks that the operand has the result's element type. `name` is mlir-opt's word for it."""

    def check(op: Operation) -> None:
        same = op[group].type.element is op.result.type.element
        require(same, f"failed to verify that {name} and result have same element type")

    return check


def check_indices(op: Operation) -> None:
    rank = op[BASE].type.rank
    require(len(op[INDICES]) == rank, f"requires {rank} indices")
