"""Pads that add nothing, and pads of pads."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_cast, build_slice
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.dialects.mixed import Mixed, split
from pyir_opt.dialects.tensor import HIGH, LOW, NOFOLD, SOURCE
from pyir_opt.ir import INDEX, AffineExpr, AffineMap, Operation, Shape, Type, Value, constant_of
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.ir.keys import MAP
from pyir_opt.passes.canonicalize.shaped.retyping import can_cast, with_shape
from pyir_opt.rewrite import Outcome, Rewriter, rule


def same_scalar(a: Value | None, b: Value | None) -> bool:
    if not (a and b):
        return False
    return a is b or (constant_of(a) is not None and constant_of(a) is constant_of(b))


def build_sum(rw: Rewriter, sizes: Sequence[int | Value]) -> int | Value:
    """Adds sizes with an `affine.apply`, so that the sum composes with the maps around it."""
    known, values = sum(n for n in sizes if isinstance(n, int)), split(sizes)[1]
    if not values or (len(values) == 1 and not known):
        return values[0] if values else known
    from pyir_opt.dialects import affine  # Static shapes never need it.

    total: AffineExpr = sum(map(Dim, range(len(values))), Constant(0)) + known
    attrs = [MAP(AffineMap(len(values), (total,)))]
    return rw.build(affine.apply, values, types=[INDEX], attrs=attrs).result


def stays_inside(whole: Type, offsets: Mixed, shifts: Mixed, sizes: Shape) -> bool:
    """Whether a dense slice is still valid IR when its offsets are shifted, even an empty one."""
    for extent, offset, shift, size in zip(whole.shape, offsets, shifts, sizes, strict=True):
        if isinstance(offset, int) and isinstance(shift, int):
            start = offset + shift
            if start < 0 or (extent is not None and start + (size or 1) > extent):
                return False
    return True


@rule(tensor.pad)
def cast_unpadded(op: Operation, rw: Rewriter) -> Outcome:
    """pad(x, 0, 0) -> cast(x)"""
    source, type = op[SOURCE], op.result.type
    if op[NOFOLD] or tensor.may_add_border(op, ACTUAL) or not can_cast(source.type, type):
        return None
    return build_cast(rw, source, type)


@rule(tensor.pad)
def merge_pads(op: Operation, rw: Rewriter) -> Outcome:
    """pad(pad(x, a), b) -> pad(x, a + b), if both borders have the same value"""
    inner = op[SOURCE].made_by(tensor.pad)
    if not inner or op[NOFOLD] or inner[NOFOLD]:
        return None
    if not same_scalar(tensor.border_value(inner), tensor.border_value(op)):
        return None
    amounts = [
        [build_sum(rw, pair) for pair in zip(outer, earlier, strict=True)]
        for outer, earlier in zip(tensor.padding(op), tensor.padding(inner), strict=True)
    ]
    return _build_pad_like(rw, op, inner[SOURCE], amounts)


def _build_pad_like(
    rw: Rewriter, op: Operation, source: Value, amounts: Sequence[Mixed]
) -> Outcome:
    (low, lows), (high, highs) = map(split, amounts)
    attrs, regions = op.attrs.updated(LOW(low), HIGH(high)), [op.regions[0].clone({})]
    return rw.build(
        op.defn, source, lows, highs, types=op.result_types, attrs=attrs, regions=regions
    )


@rule(tensor.pad)
def merge_padded_tiles(op: Operation, rw: Rewriter) -> Outcome:
    """pad(pad(x[s])[t]) -> pad(x[s, t]), if t cuts no axis that was padded

    Tiling one loop after another leaves this, with one slice and one pad for each loop.
    """
    second = _plain_slice(op[SOURCE])
    inner = second[SOURCE].made_by(tensor.pad) if second else None
    first = _plain_slice(inner[SOURCE]) if inner else None
    if not (first and inner and second) or inner[NOFOLD] or set(inner[LOW]) != {0}:
        return None
    if not same_scalar(tensor.border_value(inner), tensor.border_value(op)):
        return None
    (low, high), (_, earlier) = tensor.padding(op), tensor.padding(inner)
    starts, lengths, strides = tensor.slice_bounds(first)
    offsets, sizes, _ = tensor.slice_bounds(second)
    for axis, amount in enumerate(earlier):
        if amount != 0:
            if (offsets[axis], sizes[axis], high[axis]) != (0, inner.result.type.shape[axis], 0):
                return None
            sizes[axis], high[axis] = lengths[axis], amount
    if not stays_inside(first[SOURCE].type, starts, offsets, split(sizes)[0]):
        return None
    box = [[build_sum(rw, pair) for pair in zip(starts, offsets, strict=True)], sizes, strides]
    type = with_shape(first.result.type, split(sizes)[0])
    tile = build_slice(rw, tensor.extract_slice, [first[SOURCE]], box, type)
    return _build_pad_like(rw, op, tile.result, [low, high])


def _plain_slice(value: Value) -> Operation | None:
    """The slice that gives the value, if it keeps every axis and skips no elements."""
    op = value.made_by(tensor.extract_slice)
    return op if op and op[tensor.STRIDES] == (1,) * value.type.rank else None


RULES = [cast_unpadded, merge_pads, merge_padded_tiles]
