"""Recognises a chain of `insert_slice` ops that amounts to a concatenation.

    %1 = tensor.insert_slice %a into %0[0, 0] [4, 2] [1, 1] : tensor<4x2xf32> into tensor<4x5xf32>
    %2 = tensor.insert_slice %b into %1[0, 2] [4, 3] [1, 1] : tensor<4x3xf32> into tensor<4x5xf32>

Each writes a *slab*: a range of one axis, and the whole of the others. The slabs adjoin and fill
the tensor, so `%2` is `%a` joined to `%b`, whatever `%0` held.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.dialects.slices import OFFSETS, SIZES, STRIDES, has_static_bounds
from pyir_opt.dialects.tensor.base import DEST, SOURCE
from pyir_opt.dialects.tensor.creation import DIM, concat
from pyir_opt.dialects.tensor.slices import insert_slice
from pyir_opt.ir import IGNORED_OPERANDS, Operation, Value


class Concatenation(NamedTuple):
    axis: int
    pieces: list[Value]


class _Slab(NamedTuple):
    axis: int
    start: int
    stop: int


def concatenation(op: Operation) -> Concatenation | None:
    """What a concat joins, or the chain that an insertion completes."""
    if op.defn is concat:
        return Concatenation(op[DIM], op.operands)
    slab = _slab(op)
    if not slab or slab.stop != op.result.type.shape[slab.axis]:
        return None
    pieces = [op[SOURCE]]
    while slab.start:
        previous = op[DEST].op
        if not (previous and _next_in_chain(previous) is op and (slab := _slab(previous))):
            return None
        op = previous
        pieces.append(op[SOURCE])
    return Concatenation(slab.axis, pieces[::-1])


@IGNORED_OPERANDS.on(insert_slice)
def _covered_destination(op: Operation) -> Sequence[int]:
    """Nothing is left of the tensor into which such a chain starts."""
    if not (first := _slab(op)) or first.start:
        return ()
    last = op
    while following := _next_in_chain(last):
        last = following
    return DEST.positions(op) if concatenation(last) else ()


def _next_in_chain(op: Operation) -> Operation | None:
    """The insertion that alone uses this one's result, and goes on where it stopped."""
    slab = _slab(op)
    if not slab or len(op.result.users) != 1:
        return None
    (user,) = op.result.users
    following = _slab(user)
    adjoins = following and following[:2] == (slab.axis, slab.stop)
    return user if adjoins and user[DEST] is op.result else None


def _slab(op: Operation) -> _Slab | None:
    """What an insertion writes, if that is dense, not empty, and whole on all axes but one."""
    if op.defn is not insert_slice or not has_static_bounds(op) or not op.result.type.static:
        return None
    sizes, shape = op[SIZES], op.result.type.shape
    partial = [axis for axis, extent in enumerate(shape) if sizes[axis] != extent]
    if len(partial) != 1 or set(op[STRIDES]) != {1} or sizes != op[SOURCE].type.shape:
        return None
    (axis,) = partial
    start, size = op[OFFSETS][axis] or 0, sizes[axis]
    return _Slab(axis, start, start + size) if size else None
