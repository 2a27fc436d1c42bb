"""An op that makes a memref takes the most static type that is known, and chains of views merge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pyir_opt.dialects import memref
from pyir_opt.dialects.builders import build_cast, build_index
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.dialects.memref import SOURCE, layout_of, memref_like
from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.shaped import DYNAMIC_SIZES
from pyir_opt.dialects.slices import OFFSETS, SIZES, STRIDES, covers, slice_bounds
from pyir_opt.ir import Extent, Operation, Shape, StridedLayout, Type, Value
from pyir_opt.ir.layouts import strided_layout
from pyir_opt.passes.canonicalize.shaped.retyping import (
    can_cast,
    constant_size,
    most_static,
    numbers_in,
    retype,
    sketch,
    with_numbers,
    with_shape,
)
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(memref.alloc, memref.alloca, memref.view)
def refine_sizes(op: Operation, rw: Rewriter) -> Outcome:
    """alloc(constant sizes) -> cast(alloc()), and likewise for a view of bytes"""
    operands, attrs = with_numbers(op)
    if op.defn is memref.view:
        operands[0] = most_static(operands[0])
    type = op.result.type
    shape = tuple(merge(type.shape, map(constant_size, op[DYNAMIC_SIZES])))
    return retype(rw, op, operands, [with_shape(type, shape)], attrs)


@rule(memref.subview)
def refine_subview(op: Operation, rw: Rewriter) -> Outcome:
    """subview(cast(m), constant bounds) -> cast(subview(m))"""
    (source, *bounds), attrs = with_numbers(op)
    operands = [most_static(source), *bounds]
    if operands == op.operands or not strided_layout(operands[0].type):
        return None
    assert op.defn.infer
    (full,) = op.defn.infer(sketch(op.defn, [value.type for value in operands], [], attrs))
    kept, layout = memref.axes_of_subview(op), layout_of(full)
    shape, strides = (tuple(each[axis] for axis in kept) for each in (full.shape, layout.strides))
    if not _shows_kept_axes(full, shape, strides):
        return None
    return retype(rw, op, operands, [_view_type(op, shape, strides, layout.offset)], attrs)


def _shows_kept_axes(full: Type, shape: Shape, strides: Shape) -> bool:
    """Whether MLIR would work out the same axes for a subview that drops some of those in `full`.

    It drops each axis of extent 1, from the left, whose stride the result has too few of.
    """
    missing = Counter(layout_of(full).strides) - Counter(strides)
    kept = []
    for extent, stride in zip(full.shape, layout_of(full).strides, strict=True):
        if extent == 1 and missing[stride]:
            missing[stride] -= 1
        else:
            kept.append((extent, stride))
    return kept == list(zip(shape, strides, strict=True))


def _view_type(op: Operation, shape: Shape, strides: Shape, offset: Extent) -> Type:
    """The op's result type stays as it is written, unless these numbers say more."""
    old = op.result.type
    new = memref_like(old, shape, StridedLayout(strides, offset))
    return old if numbers_in(new) == numbers_in(old) else new


@rule(memref.subview)
def cast_whole_subview(op: Operation, rw: Rewriter) -> Outcome:
    """m[all] -> cast(m)"""
    source, type = op[SOURCE], op.result.type
    is_whole = type.static and covers(op, ACTUAL, source) and can_cast(source.type, type)
    return build_cast(rw, source, type) if is_whole else None


@rule(memref.reinterpret_cast)
def refine_reinterpretation(op: Operation, rw: Rewriter) -> Outcome:
    """reinterpret_cast(m, constant bounds) -> cast(reinterpret_cast(m))"""
    operands, attrs = with_numbers(op)
    if operands == op.operands:
        return None
    new = sketch(op.defn, [value.type for value in operands], [], attrs)
    return retype(
        rw, op, operands, [_view_type(op, new[SIZES], new[STRIDES], *new[OFFSETS])], attrs
    )


@rule(memref.reinterpret_cast)
def reinterpret_base(op: Operation, rw: Rewriter) -> Outcome:
    """reinterpret_cast(view(m)) -> reinterpret_cast(m), or cast(m) if that is the view it gives"""
    source, type = op[SOURCE], op.result.type
    # Only the base of its source matters, and these ops keep that.
    view = source.made_by(
        memref.cast, memref.subview, memref.reinterpret_cast, memref.extract_strided_metadata
    )
    if view and (strided_layout(view[SOURCE].type) or not view[SOURCE].type.ranked):
        return retype(rw, op, [view[SOURCE], *op.operands[1:]], [type])
    if not (strided_layout(source.type) and source.type.rank == type.rank):
        return None
    (offset,), sizes, strides = slice_bounds(op)
    given = enumerate(zip([*sizes, *strides, offset], numbers_in(source.type), strict=True))
    if all(item == n or _metadata_position(item, source) == i for i, (item, n) in given):
        return build_cast(rw, source, type) if can_cast(source.type, type) else None
    return None


def _metadata(op: Operation) -> Sequence[Value]:
    """The results of an `extract_strided_metadata`, in the order of `numbers_in`."""
    _, offset, *sizes_and_strides = op.results
    return [*sizes_and_strides, offset]


def _metadata_position(item: int | Value, source: Value) -> int | None:
    op = item.made_by(memref.extract_strided_metadata) if isinstance(item, Value) else None
    return _metadata(op).index(item) if op and op[SOURCE] is source else None


@rule(memref.extract_strided_metadata)
def resolve_metadata(op: Operation, rw: Rewriter) -> Outcome:
    """metadata(m) -> the numbers in its type, and metadata(cast(m)) -> metadata(m)"""
    pairs = zip(_metadata(op), numbers_in(op[SOURCE].type), strict=True)
    known = [(value, n) for value, n in pairs if n is not None and value.users]
    for value, number in known:
        rw.replace_uses(value, build_index(rw, number))
    if known:
        rw.erase_unused()
        return op
    cast = op[SOURCE].made_by(memref.cast)
    return cast and retype(rw, op, [cast[SOURCE]], op.result_types)


@rule(memref.transpose)
def merge_transposed_views(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(transpose(m, p), q) -> transpose(m, p[q])"""
    if not (inner := op[SOURCE].made_by(memref.transpose)):
        return None
    permutation = op[memref.PERMUTATION].compose(inner[memref.PERMUTATION])
    attrs = op.attrs.updated(memref.PERMUTATION(permutation))
    return retype(rw, op, [inner[SOURCE]], op.result_types, attrs)


RULES = [
    refine_sizes,
    refine_subview,
    cast_whole_subview,
    reinterpret_base,
    refine_reinterpretation,
    resolve_metadata,
    merge_transposed_views,
]
