"""Slices, reshapes and casts."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from pyir_opt.analysis.bufferization.slices import box_of, takes_everything
from pyir_opt.dialects import memref, tensor
from pyir_opt.dialects.builders import build_cast
from pyir_opt.ir import MemRefType, Operation, Shape, StridedLayout, Type, Value
from pyir_opt.ir.layouts import has_identity_layout, memory_space
from pyir_opt.passes.one_shot_bufferize.memory import contiguous_type
from pyir_opt.passes.one_shot_bufferize.ops.table import converts

if TYPE_CHECKING:
    from pyir_opt.passes.one_shot_bufferize.functions import FunctionConverter as Converter


@converts("tensor.extract_slice")
def _extract_slice(c: Converter, op: Operation) -> Sequence[Value]:
    whole, shape = op[tensor.SOURCE], op.result.type.shape
    if takes_everything(op) and shape == whole.type.shape:
        return [whole]
    return [c.memory.subview(whole, tensor.slice_bounds(op), shape)]


@converts("tensor.insert_slice", "tensor.parallel_insert_slice")
def _insert_slice(c: Converter, op: Operation) -> Sequence[Value]:
    part, whole = op[tensor.SOURCE], op[tensor.DEST]
    if op.parent and not op.results:
        c.rw.before(op.parent)
    view = part.made_by(memref.subview)
    is_there = part is whole or (view and view.operands[0] is whole and box_of(view) == box_of(op))
    if not is_there:
        c.memory.copy(part, c.memory.subview(whole, tensor.slice_bounds(op), part.type.shape))
    return [whole][: len(op.results)]


@converts("tensor.cast")
def _cast(c: Converter, op: Operation) -> Sequence[Value]:
    source, result = op[tensor.SOURCE], op.result.type
    if result.ranked:
        return _cast_to_shape(c, source, result.shape)
    # Without a rank it could not be copied later, when a `tensor.reshape` needs it contiguous.
    type = contiguous_type(result, memory_space(source.type))
    return [build_cast(c.rw, c.memory.contiguous(source, op), type)]


def _cast_to_shape(c: Converter, buffer: Value, shape: Shape) -> Sequence[Value]:
    old = buffer.type
    layout = (
        old.layout if isinstance(old, MemRefType) else StridedLayout((None,) * len(shape), None)
    )
    return [build_cast(c.rw, buffer, MemRefType(shape, old.element, layout, memory_space(old)))]


@converts("tensor.collapse_shape")
def _collapse(c: Converter, op: Operation) -> Sequence[Value]:
    source, groups = op[tensor.SOURCE], op[tensor.REASSOCIATION]
    if original := _before_reshapes(source, op.result.type):
        return [original]
    if not groups:
        (source,) = _cast_to_shape(c, source, (1,) * source.type.rank)
    if not all(_is_evenly_spaced(source.type, group) for group in groups):
        source = c.memory.contiguous(source, op)
    return c.rw.build(memref.collapse_shape, source, attrs=op.attrs).results


def _is_evenly_spaced(type: Type, axes: Sequence[int]) -> bool:
    """Whether one stride surely leads through all the elements on these neighbouring axes."""
    if has_identity_layout(type):
        return True
    strides = memref.layout_of(type).strides
    spanning = [axis for axis in axes if type.shape[axis] != 1]
    for outer, inner in pairwise(spanning):
        stride, extent = strides[inner], type.shape[inner]
        if stride is None or extent is None or strides[outer] != stride * extent:
            return False
    return True


@converts("tensor.expand_shape")
def _expand(c: Converter, op: Operation) -> Sequence[Value]:
    source, shape = op[tensor.SOURCE], op.result.type.shape
    if original := _before_reshapes(source, op.result.type):
        return [original]
    if not source.type.rank and None in shape:  # A memref's type must show that each extent is 1.
        ones = (1,) * len(shape)
        attrs = op.attrs.updated(tensor.OUTPUT_SHAPE(ones))
        return _cast_to_shape(c, c.rw.build(memref.expand_shape, source, attrs=attrs).result, shape)
    pairs = zip(shape, tensor.output_shape(op), strict=True)
    sizes = [c.memory.index(size) for static, size in pairs if static is None]
    attrs = op.attrs.updated(tensor.OUTPUT_SHAPE(shape))
    return c.rw.build(memref.expand_shape, source, sizes, attrs=attrs).results


def _before_reshapes(buffer: Value, type: Type) -> Value | None:
    """The buffer itself or the one that it is a reshape of, if that has the static shape wanted."""
    reshape = buffer.made_by(memref.collapse_shape, memref.expand_shape)
    candidates = [buffer, *(reshape.operands[:1] if reshape else ())]
    return next((x for x in candidates if type.static and x.type.shape == type.shape), None)


@converts("tensor.reshape")
def _reshape(c: Converter, op: Operation) -> Sequence[Value]:
    source = c.memory.contiguous(op[tensor.SOURCE], op)
    type = contiguous_type(op.result.type, memory_space(source.type))
    return c.rw.build(memref.reshape, source, op[tensor.SHAPE], types=[type]).results
