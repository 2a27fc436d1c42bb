"""Slices take in their constant bounds, and chains of reshapes and casts become one op."""

from __future__ import annotations

from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_empty, build_reshape
from pyir_opt.dialects.mixed import Mixed, with_lists
from pyir_opt.dialects.tensor import SOURCE, has_plain_layout
from pyir_opt.ir import Operation, Type, Value, compatible_shapes, integer_of
from pyir_opt.rewrite import Outcome, Rewriter, rule


def _with_numbers(items: Mixed) -> Mixed:
    numbers = (item if isinstance(item, int) else integer_of(item) for item in items)
    return [item if n is None or n < 0 else n for item, n in zip(items, numbers, strict=True)]


def _stays_inside(whole: Type, offsets: Mixed, sizes: Mixed, strides: Mixed) -> bool:
    """Whether the constant bounds are in range. A slice with others would not be valid IR."""
    for extent, offset, size, stride in zip(whole.shape, offsets, sizes, strides, strict=True):
        if extent is not None and isinstance(offset, int):
            reach = (size - 1) * stride if isinstance(size, int) and isinstance(stride, int) else 0
            if offset + max(reach, 0) >= extent:
                return False
    return True


@rule(tensor.extract_slice, tensor.insert_slice, tensor.parallel_insert_slice)
def inline_slice_constants(op: Operation, rw: Rewriter) -> Outcome:
    """A constant offset, size or stride of a slice -> that number, written in the op"""
    tensors = op.operands[: 1 if op.defn is tensor.extract_slice else 2]
    offsets, sizes, strides = old = tensor.slice_bounds(op)
    # A size would change the type too, and a cast back would only hide the slice from its users.
    new = [_with_numbers(offsets), sizes, _with_numbers(strides)]
    if new == old or not _stays_inside(tensors[-1].type, *new):
        return None
    operands, attrs = with_lists(tensors, tensor.SLICE_KEYS, new)
    rw.set_operands(op, operands)
    rw.set_attrs(op, op.attrs.updated(*attrs))
    return op


@rule(*tensor.RESHAPES)
def merge_static_reshapes(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(reshape(x)) -> one collapse or one expansion of x"""
    source, type = op[SOURCE], op.result.type
    inner = source.made_by(*tensor.RESHAPES)
    if inner and (merged := _reshape_at_once(inner[SOURCE], type, rw)):
        return merged
    return _reshape_at_once(source, type, rw) if op.defn is tensor.reshape else None


def _reshape_at_once(source: Value, type: Type, rw: Rewriter) -> Value | None:
    if not (has_plain_layout(source.type) and has_plain_layout(type)):
        return None
    groups = tensor.groups_between(source.type.shape, type.shape)
    return None if groups is None else build_reshape(rw, source, type.shape, groups)


def _nested(outer: tensor.Groups, inner: tensor.Groups) -> tensor.Groups:
    return tuple(tuple(axis for middle in group for axis in inner[middle]) for group in outer)


@rule(tensor.collapse_shape, tensor.expand_shape)
def merge_regroupings(op: Operation, rw: Rewriter) -> Outcome:
    """collapse(collapse(x)) -> collapse(x), and expand(expand(x)) -> expand(x)"""
    if not (inner := op[SOURCE].made_by(op.defn)):
        return None
    coarse, fine = (op, inner) if op.defn is tensor.collapse_shape else (inner, op)
    groups = _nested(coarse[tensor.REASSOCIATION], fine[tensor.REASSOCIATION])
    rw.set_operand(op, 0, inner[SOURCE])
    rw.set_attrs(op, op.attrs.updated(tensor.REASSOCIATION(groups)))
    return op


@rule(*tensor.RESHAPES, tensor.extract_slice, tensor.cast)
def reshape_empty(op: Operation, rw: Rewriter) -> Outcome:
    """A view of an empty tensor that nothing else uses -> an empty tensor"""
    source, type = op[SOURCE], op.result.type
    if source.made_by(tensor.empty) and len(source.users) == 1 and has_plain_layout(type):
        return build_empty(rw, type)
    return None


@rule(tensor.cast)
def merge_casts(op: Operation, rw: Rewriter) -> Outcome:
    """cast(cast(x)) -> cast(x)"""
    inner = op[SOURCE].made_by(tensor.cast)
    if not (inner and compatible_shapes(inner[SOURCE].type, op.result.type)):
        return None
    rw.set_operand(op, 0, inner[SOURCE])
    return op


@rule(tensor.concat)
def concat_before_casts(op: Operation, rw: Rewriter) -> Outcome:
    """concat(cast(x), y) -> concat(x, y), if the shapes are then static and fit"""
    casts = [piece.made_by(tensor.cast) for piece in op.operands]
    pieces = [cast[SOURCE] if cast else one for cast, one in zip(casts, op.operands, strict=True)]
    if not (any(casts) and all(has_plain_layout(value.type) for value in (*pieces, op.result))):
        return None
    axis, whole = op[tensor.DIM], op.result.type.shape
    shapes = [piece.type.shape for piece in pieces]
    across = {shape[:axis] + shape[axis + 1 :] for shape in (*shapes, whole)}
    if len(across) > 1 or sum(shape[axis] or 0 for shape in shapes) != whole[axis]:
        return None
    rw.set_operands(op, pieces)
    return op


RULES = [
    inline_slice_constants,
    merge_static_reshapes,
    merge_regroupings,
    reshape_empty,
    merge_casts,
    concat_before_casts,
]
