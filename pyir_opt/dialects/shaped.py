"""The operands, checks and shape rules that ops on tensors and ops on memrefs share."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.ir import INDEX, Operand, Operands, Operation, require
from pyir_opt.ir.extents import Extents, Sizes, Symbols

SOURCE = Operand("source")
AXIS = Operand("axis", INDEX)
INDICES = Operands("indices", INDEX)
DYNAMIC_SIZES = Operands("sizes", INDEX)

CAST_FORMAT = "$source attr-dict `:` type($source) `to` type($result)"


def check_in_bounds(indices: Sequence[Array], shape: Sequence[int]) -> None:
    """An index may be an array, with one element for each point of the loops around the op."""
    for index, extent in zip(indices, shape, strict=True):
        outside = (index < 0) | (index >= extent)
        if outside.any():
            raise Undefined(f"index {index[outside][0]} is out of bounds for the extent {extent}")


def check_dynamic_sizes(op: Operation) -> None:
    found, wanted = len(op[DYNAMIC_SIZES]), op.result.type.shape.count(None)
    require(found == wanted, f"incorrect number of dynamic sizes, has {found}, expected {wanted}")


def given_sizes(op: Operation, e: Extents) -> Sequence[Sizes]:
    """The shape rule of an op whose `DYNAMIC_SIZES` are the `?` extents of its result."""
    return [e.sizes(merge(op.result.type.shape, op[DYNAMIC_SIZES]))]


def like_source(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [e.shape(op[SOURCE])]


def extent_asked_for(op: Operation, e: Symbols) -> Sizes:
    """The number that a `dim` op gives."""
    shape, axis = e.shape(op[SOURCE]), e.number(op[AXIS])
    return [shape[axis] if isinstance(axis, int) and 0 <= axis < len(shape) else e.new_extent()]
