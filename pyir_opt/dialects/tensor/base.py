"""What the `tensor` ops share."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.folds import Folded, Known
from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.ir import INDEX, Dialect, Operand, Operands, Operation, Result, Value, require
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.extents import Extents, Sizes

dialect = Dialect("tensor", attributes=())

SOURCE = Operand("source", A_RANKED_TENSOR)
DEST = Operand("dest", A_RANKED_TENSOR)
SCALAR = Operand("scalar")
DYNAMIC_SIZES = Operands("sizes", INDEX)
RESULT = Result("result", A_RANKED_TENSOR)


def check_dynamic_sizes(op: Operation) -> None:
    """For an op whose `DYNAMIC_SIZES` are the `?` extents of its result."""
    found, wanted = len(op[DYNAMIC_SIZES]), op.result.type.shape.count(None)
    require(found == wanted, f"incorrect number of dynamic sizes, has {found}, expected {wanted}")


def given_sizes(op: Operation, e: Extents) -> Sequence[Sizes]:
    """The shape rule of such an op."""
    return [e.sizes(merge(op.result.type.shape, op[DYNAMIC_SIZES]))]


def check_in_bounds(indices: Sequence[Array], shape: Sequence[int]) -> None:
    """An index may be an array, with one element for each point of the loops around the op."""
    for index, extent in zip(indices, shape, strict=True):
        outside = (index < 0) | (index >= extent)
        if outside.any():
            raise Undefined(f"index {index[outside][0]} is out of bounds for the extent {extent}")


def keep_splat(op: Operation, known: Known, source: Value, *rest: Value) -> Folded:
    """A part or a view of a splat -> a splat, whatever its size"""
    return known.splat(source)
