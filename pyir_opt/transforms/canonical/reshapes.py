"""Merges chains of reshapes and casts."""

from __future__ import annotations

from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_empty, build_reshape
from pyir_opt.ir import Operation, TensorType, Type, Value, compatible_shapes
from pyir_opt.rewrite import Outcome, Rewriter, rule

_RESHAPES = (tensor.collapse_shape, tensor.expand_shape, tensor.reshape)


def _is_plain(type: Type) -> bool:
    """Its shape is known, and says all about its layout."""
    return isinstance(type, TensorType) and type.static and type.encoding is None


def _reshape_at_once(source: Value, type: Type, rw: Rewriter) -> Outcome:
    if source.type is type:
        return source
    if not (_is_plain(source.type) and _is_plain(type)):
        return None
    groups = tensor.groups_between(source.type.shape, type.shape)
    return None if groups is None else build_reshape(rw, source, type.shape, groups)


@rule(*_RESHAPES)
def merge_static_reshapes(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(reshape(x)) -> x, or one collapse or one expansion of x"""
    source, type = op.operands[0], op.result.type
    if not _is_plain(type):
        return None
    if (inner := source.made_by(*_RESHAPES)) and (
        merged := _reshape_at_once(inner.operands[0], type, rw)
    ):
        return merged
    may_simplify = op.defn is tensor.reshape or source.type is type
    return _reshape_at_once(source, type, rw) if may_simplify else None


def _nested(outer: tensor.Groups, inner: tensor.Groups) -> tensor.Groups:
    return tuple(tuple(axis for middle in group for axis in inner[middle]) for group in outer)


@rule(tensor.collapse_shape, tensor.expand_shape)
def merge_regroupings(op: Operation, rw: Rewriter) -> Outcome:
    """collapse(collapse(x)) -> collapse(x), and expand(expand(x)) -> expand(x)"""
    if not (inner := op.operands[0].made_by(op.defn)):
        return None
    coarse, fine = (op, inner) if op.defn is tensor.collapse_shape else (inner, op)
    groups = _nested(coarse[tensor.REASSOCIATION], fine[tensor.REASSOCIATION])
    rw.set_operand(op, 0, inner.operands[0])
    rw.set_attrs(op, op.attrs.updated(tensor.REASSOCIATION(groups)))
    return op


@rule(tensor.collapse_shape, tensor.expand_shape)
def cancel_regroupings(op: Operation, rw: Rewriter) -> Outcome:
    """collapse(expand(x)) and expand(collapse(x)) -> x, if the extents must come back the same"""
    inner, groups = op.operands[0].made_by(*_RESHAPES[:2]), op[tensor.REASSOCIATION]
    if not (inner and inner.operands[0].type is op.result.type):
        return None
    if inner[tensor.REASSOCIATION] != groups:
        return None
    if op.defn is tensor.expand_shape:
        parts = [[op.result.type.shape[axis] for axis in group] for group in groups]
        if any(part.count(None) > 1 or 0 in part for part in parts):
            return None
    return inner.operands[0]


@rule(*_RESHAPES, tensor.extract_slice, tensor.cast)
def reshape_empty(op: Operation, rw: Rewriter) -> Outcome:
    """A view of an empty tensor that nothing else uses -> an empty tensor"""
    source, type = op.operands[0], op.result.type
    if source.made_by(tensor.empty) and len(source.users) == 1 and _is_plain(type):
        return build_empty(rw, type)
    return None


@rule(tensor.cast)
def merge_casts(op: Operation, rw: Rewriter) -> Outcome:
    """cast(cast(x)) -> cast(x), and a cast to the same type -> x"""
    source, type = op.operands[0], op.result.type
    if source.type is type:
        return source
    if not (
        (inner := source.made_by(tensor.cast)) and compatible_shapes(inner.operands[0].type, type)
    ):
        return None
    rw.set_operand(op, 0, inner.operands[0])
    return op


@rule(tensor.concat)
def concat_before_casts(op: Operation, rw: Rewriter) -> Outcome:
    """concat(cast(x), y) -> concat(x, y), if the shapes are then static and fit"""
    casts = [piece.made_by(tensor.cast) for piece in op.operands]
    pieces = [
        cast.operands[0] if cast else one for cast, one in zip(casts, op.operands, strict=True)
    ]
    if not (any(casts) and all(_is_plain(value.type) for value in (*pieces, op.result))):
        return None
    axis, whole = op[tensor.DIM], op.result.type.shape
    shapes = [piece.type.shape for piece in pieces]
    across = {shape[:axis] + shape[axis + 1 :] for shape in (*shapes, whole)}
    if len(across) > 1 or sum(shape[axis] or 0 for shape in shapes) != whole[axis]:
        return None
    rw.set_operands(op, pieces)
    return op


RULES = [
    merge_static_reshapes,
    merge_regroupings,
    cancel_regroupings,
    reshape_empty,
    merge_casts,
    concat_before_casts,
]
