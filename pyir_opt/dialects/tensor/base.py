"""What the `tensor` ops share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.numeric import Array, Undefined, check_size
from pyir_opt.ir import INDEX, Dialect, Operand, Operands, Operation, Result, Type, require
from pyir_opt.ir.constraints import A_RANKED_TENSOR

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


def new_shape(type: Type, dynamic: Sequence[Array]) -> list[int]:
    """The extents at run time of a tensor that an op makes."""
    return conforming(merge(type.shape, map(int, dynamic)), type)


def conforming(shape: Sequence[int], type: Type) -> list[int]:
    """The shape, if a value of the type can have it."""
    pairs = zip(shape, type.shape, strict=False)
    fits = len(shape) == type.rank and all(static in (None, n) for n, static in pairs)
    if min(shape, default=0) < 0 or (type.ranked and not fits):
        raise Undefined(f"a '{type}' cannot have the shape {list(shape)}")
    check_size(shape)
    return list(shape)


def reshaped(x: Array, shape: Sequence[int], type: Type) -> Array:
    if math.prod(conforming(shape, type)) != x.size:
        raise Undefined(f"{x.size} elements cannot have the shape {list(shape)}")
    return x.reshape(shape)


def check_in_bounds(indices: Sequence[Array], shape: Sequence[int]) -> None:
    """Each index may have many lanes."""
    for index, extent in zip(indices, shape, strict=True):
        outside = (index < 0) | (index >= extent)
        if outside.any():
            raise Undefined(f"index {index[outside][0]} is out of bounds for the extent {extent}")
