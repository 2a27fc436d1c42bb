"""Padding that a `linalg.pack` does not need, and padding that a `linalg.unpack` can cut off."""

from __future__ import annotations

from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.linalg.packing import DEST, DYNAMIC_TILES, PADDING_VALUE, SOURCE
from pyir_opt.ir import SEGMENTS, Operation
from pyir_opt.passes.canonicalize.shaped.retyping import is_valid, sketch
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(linalg.pack)
def drop_padding_value(op: Operation, rw: Rewriter) -> Outcome:
    """pack(x, padding) -> pack(x), if every tile is full"""
    if not (op[PADDING_VALUE] and linalg.has_full_tiles(op)):
        return None
    tiles = op[DYNAMIC_TILES]
    rw.set_operands(op, [op[SOURCE], op[DEST], *tiles])
    rw.set_attrs(op, op.attrs.updated(SEGMENTS((1, 1, 0, len(tiles)))))
    return op


@rule(tensor.extract_slice)
def unpack_into_slice(op: Operation, rw: Rewriter) -> Outcome:
    """unpack(x) outs(y)[0] [n] -> unpack(x) outs(y[0] [n]), if only the last tiles lose elements"""
    unpack, type = op[SOURCE].made_by(linalg.unpack), op.result.type
    if not unpack or len(unpack.result.users) > 1 or not tensor.has_static_bounds(op):
        return None
    if any(op[tensor.OFFSETS]) or set(op[tensor.STRIDES]) != {1} or type.shape != op[tensor.SIZES]:
        return None
    if rw.aliases.is_pinned(unpack[DEST]):
        return None  # The elements outside the slice must still be written.
    packed = unpack[SOURCE].type
    if not (packed.static and is_valid(sketch(unpack.defn, [packed, type], [type], unpack.attrs))):
        return None
    dest = rw.insert(op.clone({unpack.result: unpack[DEST]})).result
    dest.name = ""
    return rw.build(linalg.unpack, unpack[SOURCE], dest, attrs=unpack.attrs)


RULES = [drop_padding_value, unpack_into_slice]
