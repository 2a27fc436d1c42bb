"""A *row* of insertions fills a tensor slab by slab along one axis, and so amounts to a concat."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.dialects.tensor.creation import DIM, concat
from pyir_opt.dialects.tensor.slices import OFFSETS, SIZES, STRIDES, insert_slice
from pyir_opt.ir import IGNORED_OPERANDS, Operation, Value


class Concatenation(NamedTuple):
    axis: int
    pieces: list[Value]


class _Slab(NamedTuple):
    axis: int
    start: int
    stop: int


def concatenation(op: Operation) -> Concatenation | None:
    """What a concat joins, or the row that an insertion completes."""
    if op.defn is concat:
        return Concatenation(op[DIM], op.operands)
    slab = _slab(op)
    if not slab or slab.stop != op.result.type.shape[slab.axis]:
        return None
    pieces = [op.operands[0]]
    while slab.start:
        previous = op.operands[1].op
        if not (previous and _next_in_row(previous) is op and (slab := _slab(previous))):
            return None
        op = previous
        pieces.append(op.operands[0])
    return Concatenation(slab.axis, pieces[::-1])


@IGNORED_OPERANDS.on(insert_slice)
def _covered_destination(op: Operation) -> Sequence[int]:
    """Nothing is left of the tensor into which a row starts."""
    if not (first := _slab(op)) or first.start:
        return ()
    while following := _next_in_row(op):
        op = following
    return (1,) if concatenation(op) else ()


def _next_in_row(op: Operation) -> Operation | None:
    """The insertion that alone uses this one's result, and goes on where it stopped."""
    slab = _slab(op)
    if not slab or len(op.result.users) != 1:
        return None
    (user,) = op.result.users
    following = _slab(user)
    adjoins = following and following[:2] == (slab.axis, slab.stop)
    return user if adjoins and user.operands[1] is op.result else None


def _slab(op: Operation) -> _Slab | None:
    """What an insertion writes, if that is dense, not empty, and whole on all axes but one."""
    if op.defn is not insert_slice or len(op.operands) > 2 or not op.result.type.static:
        return None
    sizes, shape = op[SIZES], op.result.type.shape
    partial = [axis for axis, extent in enumerate(shape) if sizes[axis] != extent]
    if len(partial) != 1 or set(op[STRIDES]) != {1} or sizes != op.operands[0].type.shape:
        return None
    (axis,) = partial
    start, size = op[OFFSETS][axis] or 0, sizes[axis]
    return _Slab(axis, start, start + size) if size else None
