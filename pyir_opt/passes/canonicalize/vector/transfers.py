"""Transfers learn which axes are in bounds, and a block is followed through a tensor.

A block is not followed through a memref, since any op in between might overwrite it.
"""

from __future__ import annotations

from pyir_opt.dialects import vector
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.dialects.vector import BASE, IN_BOUNDS, OWN_MASK, PERMUTATION_MAP, VALUE
from pyir_opt.ir import Operation, TensorType, Type, Value
from pyir_opt.passes.canonicalize.vector.moves import FURTHEST, build_move
from pyir_opt.passes.canonicalize.vector.windows import Window, is_apart, place_of, within
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(vector.transfer_read, vector.transfer_write)
def prove_in_bounds(op: Operation, rw: Rewriter) -> Outcome:
    """A transfer is in bounds along an axis if its index and both extents are constants that fit"""
    if all(op[IN_BOUNDS]) or not (place := place_of(op)):
        return None
    proved = {}
    for i, (along, axis) in enumerate(zip(place.along, place.axes, strict=True)):
        if along is not None:
            start, extent = place.starts[along], op[BASE].type.shape[along] or 0
            fits = isinstance(start, int) and 0 <= start <= extent - axis.extent
            proved[i] = op[IN_BOUNDS][i] or (fits and not axis.scalable)
    # As in MLIR, an axis that repeats is in bounds once all the others are.
    flags = tuple(proved.get(i, old or all(proved.values())) for i, old in enumerate(op[IN_BOUNDS]))
    if flags == op[IN_BOUNDS]:
        return None
    rw.set_attrs(op, op.attrs.updated(IN_BOUNDS(flags)))
    return op


def _moves_all(op: Operation) -> bool:
    """Whether each element of the vector surely comes from the buffer, or lands there."""
    return all(op[IN_BOUNDS]) and not op[OWN_MASK]


@rule(vector.transfer_read)
def read_what_was_written(op: Operation, rw: Rewriter) -> Outcome:
    """read(write(v, t, p), p) -> v, also past writes to other blocks"""
    if not (_moves_all(op) and (window := place_of(op))):
        return None
    tensor = op[BASE]
    for _ in range(FURTHEST):
        if not ((write := tensor.made_by(vector.transfer_write)) and (place := place_of(write))):
            return None
        if not is_apart(window, place):
            part = within(window, place, write[VALUE]) if _moves_all(write) else None
            return _rearranged(rw, part, op.result.type) if part and part.has_all else None
        tensor = write[BASE]
    return None


def _rearranged(rw: Rewriter, window: Window, type: Type) -> Value | None:
    """Gives a block that has all of its source: by one op, or by a broadcast and a transpose."""
    if moved := build_move(rw, window, type):
        return moved
    rank = len(window.starts)
    if any(axis not in window.along for axis in range(rank)):
        return None
    repeated = [i for i, axis in enumerate(window.along) if axis is None]
    order = repeated + [window.along.index(axis) for axis in range(rank)]
    wide_type = vector.vector_of([window.axes[i] for i in order], type.element)
    wide = rw.build(vector.broadcast, window.source, types=[wide_type]).result
    back = vector.PERMUTATION(tuple(map(order.index, range(type.rank))))
    return rw.build(vector.transpose, wide, attrs=[back], types=[type]).result


@rule(vector.transfer_write)
def write_what_was_read(op: Operation, rw: Rewriter) -> Outcome:
    """write(read(t, p), t, p) -> t, and a write of all of t over all of another tensor -> t"""
    read = op[VALUE].made_by(vector.transfer_read)
    if not (read and op.results) or read[OWN_MASK] or op[OWN_MASK]:
        return None
    if read[INDICES] != op[INDICES] or read[PERMUTATION_MAP] is not op[PERMUTATION_MAP]:
        return None
    if read[BASE] is op[BASE]:
        return op[BASE]  # Padding is read only where the write is out of bounds too.
    place = place_of(op)
    is_whole = place and place.has_all and all(start == 0 for start in place.starts)
    return read[BASE] if is_whole and read[BASE].type is op[BASE].type else None


@rule(vector.transfer_read)
def read_before_cast(op: Operation, rw: Rewriter) -> Outcome:
    """read(tensor.cast(t)) -> read(t), if the cast only forgets extents"""
    cast = op[BASE].made_by("tensor.cast")
    if not (cast and isinstance(type := cast.operands[0].type, TensorType)):
        return None
    pairs = zip(type.shape, op[BASE].type.shape, strict=True)
    if any(known not in (extent, None) for extent, known in pairs):
        return None
    rw.set_operand(op, 0, cast.operands[0])
    return op


RULES = [prove_in_bounds, read_what_was_written, write_what_was_read, read_before_cast]
