"""Ops that only move the elements of a fill, write its value again, or overwrite all of it."""

from __future__ import annotations

from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_cast, build_dim, build_dims, build_empty, build_slice
from pyir_opt.dialects.mixed import Mixed, merge, split
from pyir_opt.dialects.tensor import DEST, SOURCE
from pyir_opt.ir import Operation, TensorType, Value, written_operands
from pyir_opt.passes.canonicalize.shaped.pads import build_sum, same_scalar, stays_inside
from pyir_opt.passes.canonicalize.shaped.retyping import encoding_of
from pyir_opt.rewrite import Outcome, Rewriter, rule

_LONGEST_CHAIN = 16
"""How many insertions one search may pass, so that all searches together take linear time."""


def _fill_value(value: Value) -> Value | None:
    fill = value.made_by(linalg.fill)
    return fill.operands[0] if fill and linalg.has_implied_body(fill) else None


def _build_fill(rw: Rewriter, scalar: Value, init: Value) -> Value:
    return rw.build(linalg.fill, [scalar], [init]).result


@rule(tensor.collapse_shape, tensor.expand_shape, tensor.concat)
def fill_after_reshape(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(fill(c, x)) -> fill(c, reshape(x)), and likewise for a concat of fills"""
    pieces = op.operands if op.defn is tensor.concat else [op[SOURCE]]
    if not (scalar := _fill_value(pieces[0])):
        return None
    if not all(same_scalar(_fill_value(one), scalar) for one in pieces):
        return None
    if op.defn is not tensor.concat and len(pieces[0].users) > 1:
        return None  # A reshape costs nothing, and a second fill would.
    inits = {piece: piece.op[linalg.INIT] for piece in pieces if piece.op}
    if any(map(rw.aliases.is_pinned, inits.values())):
        return None
    moved = rw.insert(op.clone(inits)).result
    moved.name = ""
    return _build_fill(rw, scalar, moved)


@rule(linalg.copy, linalg.transpose, linalg.pack)
def fill_destination(op: Operation, rw: Rewriter) -> Outcome:
    """copy(fill(c)) outs(x) -> fill(c, x), and likewise for a transpose and a pack"""
    source, init = op.operands[:2]
    if not (scalar := _fill_value(source)) or scalar.type is not init.type.element:
        return None
    if op.defn is linalg.pack:
        padding = op[linalg.PADDING_VALUE]
        only_moves = not padding or same_scalar(padding, scalar)
    else:
        only_moves = linalg.has_implied_body(op)
    return _build_fill(rw, scalar, init) if only_moves else None


@rule(linalg.copy, linalg.unpack)
def skip_overwritten_result(op: Operation, rw: Rewriter) -> Outcome:
    """copy(x) outs(fill(c, y)) -> copy(x) outs(y), if nothing else uses the fill"""
    source, init = op.operands[:2]
    if not (init.made_by(linalg.fill) and init.op and len(init.users) == 1) or source is init:
        return None
    if 1 not in rw.aliases.free_destinations(op):
        return None
    rw.set_operand(op, 1, init.op.operands[written_operands(init.op)[0]])
    return op


@rule(tensor.pad)
def fill_with_border(op: Operation, rw: Rewriter) -> Outcome:
    """pad(fill(c), c) -> fill(c)"""
    source, type = op[SOURCE], op.result.type
    scalar = _fill_value(source)
    if (
        not (scalar and same_scalar(scalar, tensor.border_value(op)))
        or encoding_of(type) is not None
    ):
        return None
    extents: Mixed = []
    for axis, (stated, low, high) in enumerate(zip(type.shape, *tensor.padding(op), strict=True)):
        if stated is None:
            inside = source.type.shape[axis]
            parts = [low, build_dim(rw, source, axis) if inside is None else inside, high]
            extents.append(build_sum(rw, parts))
        else:
            extents.append(stated)
    shape, sizes = split(extents)
    empty = build_empty(rw, TensorType(shape, type.element), sizes)
    return build_cast(rw, _build_fill(rw, scalar, empty), type)


@rule(tensor.insert_slice)
def insert_without_border(op: Operation, rw: Rewriter) -> Outcome:
    """fill(c) with pad(x, c) at s -> fill(c) with x further in"""
    pad = op[SOURCE].made_by(tensor.pad)
    if not pad or pad.result.type.rank != op.result.type.rank:
        return None
    offsets, _, strides = tensor.slice_bounds(op)
    if any(stride != 1 for stride in strides):
        return None
    if not same_scalar(_value_under(op), tensor.border_value(pad)):
        return None
    source, (low, _) = pad[SOURCE], tensor.padding(pad)
    if not stays_inside(op.result.type, offsets, low, source.type.shape):
        return None
    inside = [build_sum(rw, pair) for pair in zip(low, offsets, strict=True)]
    box = [inside, merge(source.type.shape, build_dims(rw, source)), strides]
    return build_slice(rw, tensor.insert_slice, [source, op[DEST]], box, op.result.type)


def _value_under(op: Operation) -> Value | None:
    """The value of the fill that an insertion writes over, if no other has written there since."""
    dest = op[DEST]
    for _ in range(_LONGEST_CHAIN):
        earlier = dest.made_by(tensor.insert_slice)
        if not (earlier and _are_disjoint(earlier, op)):
            break
        dest = earlier[DEST]
    return _fill_value(dest)


def _are_disjoint(a: Operation, b: Operation) -> bool:
    """Whether the static bounds of some axis keep two slices apart."""
    pairs = zip(_spans(a), _spans(b), strict=True)
    return any(one and other and (one[1] < other[0] or other[1] < one[0]) for one, other in pairs)


def _spans(op: Operation) -> list[list[int] | None]:
    """The least and the greatest index of a slice along each axis, where those are static."""
    return [
        None
        if offset is None or size is None or stride is None
        else sorted([offset, offset + (size - 1) * stride])
        for offset, size, stride in zip(*(op[key] for key in tensor.SLICE_KEYS), strict=True)
    ]


RULES = [
    fill_after_reshape,
    fill_destination,
    skip_overwritten_result,
    fill_with_border,
    insert_without_border,
]
