"""Ops that view memory with another offset and other strides, or as elements of another type."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.memref.base import (
    A_STRIDED_MEMREF,
    RESULT,
    SOURCE,
    check_same_element,
    check_same_space,
    dialect,
    layout_of,
    memref_like,
)
from pyir_opt.dialects.mixed import merge, mixed_lists
from pyir_opt.dialects.numeric import Array, Unsupported
from pyir_opt.dialects.shaped import DYNAMIC_SIZES, check_dynamic_sizes, given_sizes
from pyir_opt.dialects.slices import (
    BOUNDS,
    BOUNDS_FORMAT,
    OFFSETS,
    SIZES,
    SLICE_KEYS,
    STRIDES,
    check_bounds_lists,
    check_static_bounds,
    covers,
    kept_axes,
    slice_range,
    slice_shape,
)
from pyir_opt.ir import (
    I8,
    INDEX,
    AffineMap,
    Constraint,
    Key,
    MemRefType,
    Operand,
    Operation,
    StridedLayout,
    Type,
    Value,
    require,
)
from pyir_opt.ir.constraints import A_MEMREF, ANY_MEMREF
from pyir_opt.ir.effects import PURE, MayBeUndefined
from pyir_opt.ir.extents import Size, Sizes, as_sizes
from pyir_opt.ir.keys import AFFINE_MAP
from pyir_opt.ir.layouts import as_layout, has_identity_layout, strided_layout, times
from pyir_opt.ir.traits import SLICE, VIEW
from pyir_opt.syntax import Printer
from pyir_opt.syntax.directives import Element, Reading, custom_directive

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

PERMUTATION = Key("permutation", AFFINE_MAP)
BYTE_SHIFT = Operand("byte_shift", INDEX)


def _sliced(strides: Sizes, offset: Size, starts: Sizes, steps: Sizes) -> tuple[Sizes, Size]:
    """The strides and the offset of a slice, given those of the whole."""
    return list(map(times, strides, steps)), offset + sum(map(times, strides, starts))


def _full_rank_type(op: Operation) -> MemRefType:
    """The type of a subview that drops no axis."""
    source = op[SOURCE].type
    whole = layout_of(source)
    lists = whole.strides, (whole.offset,), op[OFFSETS], op[STRIDES]
    strides, (offset,), starts, steps = map(as_sizes, lists)
    return memref_like(source, op[SIZES], as_layout(*_sliced(strides, offset, starts, steps)))


@cache
def _axes_with_their_strides(full: Type, part: Type) -> list[int] | None:
    """The axes that a subview keeps. Of several of extent 1, the strides tell which."""
    wanted = list(zip(part.shape, layout_of(part).strides, strict=True))
    kept: list[int] = []
    for axis, pair in enumerate(zip(full.shape, layout_of(full).strides, strict=True)):
        if [pair] == wanted[len(kept) : len(kept) + 1]:
            kept.append(axis)
        elif pair[0] != 1:
            return None
    return kept if len(kept) == part.rank else None


def axes_of_subview(op: Operation) -> list[int]:
    """The axes of its source that a valid subview keeps."""
    return _axes_with_their_strides(_full_rank_type(op), op.result.type) or []


@dialect.op(
    "subview",
    VIEW | SLICE,
    operands=[SOURCE, *BOUNDS],
    results=[RESULT],
    attrs=SLICE_KEYS,
    effects=[MayBeUndefined()],
    shapes=lambda op, e: [slice_shape(op, op.result.type, e)],
    infer=lambda op: [_full_rank_type(op)],
    format=f"$source {BOUNDS_FORMAT} attr-dict `:` type($source) `to` type($result)",
    result_hint="subview",
)
def subview(op: Operation, whole: MemRef, *dynamic: Array) -> MemRef:
    """On each axis, `size` elements from `offset`, `stride` apart. Axes of 1 may be dropped."""
    starts, sizes, steps = mixed_lists(op, SLICE_KEYS, map(int, dynamic))
    for extent, start, size, step in zip(whole.shape, starts, sizes, steps, strict=True):
        slice_range(extent, start, size if step else min(size, 1), step)
    strides, offset = _sliced(whole.strides, whole.offset, starts, steps)
    if op.result.type.rank < whole.ndim:
        kept = axes_of_subview(op)
        sizes, strides = [sizes[axis] for axis in kept], [strides[axis] for axis in kept]
    return whole.view(sizes, strides, offset)


@folds(subview)
def _drop_whole_subview(op: Operation, known: Known, whole: Value, *bounds: Value) -> Folded:
    """x[all] -> x"""
    return whole if covers(op, known, whole) else None


@subview.checks_types
def _check_subview(op: Operation) -> None:
    whole, part = op[SOURCE].type, op.result.type
    check_bounds_lists(op, whole.rank, whole.rank)
    check_same_space(whole, part)
    require(strided_layout(whole), f"base type '{whole}' is not strided")
    got, full = f"but got '{part}'", _full_rank_type(op)
    smaller = "expected result rank to be smaller or equal to the source rank"
    require(part.rank <= whole.rank, f"{smaller}, {got}")
    expected = f"expected result type to be '{full}' or a rank-reduced version."
    has_sizes = kept_axes(full.shape, part.shape) is not None
    require(has_sizes, f"{expected} (mismatch of result sizes), {got}")
    same = part.element is whole.element
    require(same, f"expected result element type to be '{whole.element}', {got}")
    layout = strided_layout(part)
    has_offset = layout and layout.offset == layout_of(full).offset
    has_layout = has_offset and _axes_with_their_strides(full, part) is not None
    require(has_layout, f"{expected} (mismatch of result layout), {got}")
    check_static_bounds(op, whole.shape)


@dialect.op(
    "reinterpret_cast",
    VIEW,
    operands=[SOURCE.typed(ANY_MEMREF), *BOUNDS],
    results=[RESULT.typed(A_STRIDED_MEMREF)],
    attrs=SLICE_KEYS,
    effects=[MayBeUndefined()],
    shapes=lambda op, e: [e.sizes(merge(op[SIZES], op[DYNAMIC_SIZES]))],
    format=(
        "$source `to` `offset` `` `:` custom<DynamicIndexList>($offsets, $static_offsets) "
        "`` `,` `sizes` `` `:` custom<DynamicIndexList>($sizes, $static_sizes) "
        "`` `,` `strides` `` `:` custom<DynamicIndexList>($strides, $static_strides) "
        "attr-dict `:` type($source) `to` type($result)"
    ),
    result_hint="reinterpret_cast",
)
def reinterpret_cast(op: Operation, memref: MemRef, *dynamic: Array) -> MemRef:
    """Any strided view from the same base. The offset does not add to the source's."""
    if op[SOURCE].type.ranked and not strided_layout(op[SOURCE].type):
        raise Unsupported(f"'{op.name}' on a memref without strides")
    (offset,), sizes, strides = mixed_lists(op, SLICE_KEYS, map(int, dynamic))
    return memref.view(sizes, strides, offset)


@reinterpret_cast.checks_types
def _check_reinterpret_cast(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    check_bounds_lists(op, 1, result.rank)
    check_same_space(source, result)
    check_same_element(source, result)
    layout = layout_of(result)
    for what, key, in_type in (
        ("size", SIZES, result.shape),
        ("offset", OFFSETS, (layout.offset,)),
        ("stride", STRIDES, layout.strides),
    ):
        for axis, (given, stated) in enumerate(zip(op[key], in_type, strict=True)):
            wanted = f"{what} = {'dynamic' if given is None else given} instead of {stated}"
            where = "" if key is OFFSETS else f" in dim = {axis}"
            require(stated in (None, given), f"expected result type with {wanted}{where}")


@custom_directive(dialect)
class BareMap(Element):
    """`(d0, d1) -> (d1, d0)`"""

    rule = "bare_map"
    subrules = ('bare_map: affine_inputs "->" "(" [list{sum{affine_input}}] ")" -> affine_map',)

    def __init__(self, key: Key[AffineMap]) -> None:
        self.key = key

    def read(self, reading: Reading) -> None:
        reading.op.set(self.key(next(reading.parts)))

    def write(self, op: Operation, p: Printer) -> str:
        return str(op[self.key]).removeprefix("affine_map<").removesuffix(">")


def _permuted(op: Operation, each: Sizes) -> Sizes:
    return op[PERMUTATION].evaluate(each)


def _transposed_type(op: Operation) -> MemRefType:
    source = op[SOURCE].type
    layout = layout_of(source)
    strides = tuple(_permuted(op, layout.strides))
    return memref_like(
        source, tuple(_permuted(op, source.shape)), StridedLayout(strides, layout.offset)
    )


@dialect.op(
    "transpose",
    VIEW,
    operands=[SOURCE.typed(A_STRIDED_MEMREF)],
    results=[RESULT.typed(A_STRIDED_MEMREF)],
    attrs=[PERMUTATION],
    effects=PURE,
    shapes=lambda op, e: [_permuted(op, e.shape(op[SOURCE]))],
    infer=lambda op: [_transposed_type(op)],
    format="$source custom<BareMap>($permutation) attr-dict `:` type($source) `to` type($result)",
    result_hint="transpose",
)
def transpose(op: Operation, memref: MemRef) -> MemRef:
    """A view with its axes in another order."""
    return memref.view(_permuted(op, memref.shape), _permuted(op, memref.strides), memref.offset)


@folds(transpose)
def _drop_identity_transpose(op: Operation, known: Known, source: Value) -> Folded:
    """A transpose that moves no axis -> its source"""
    return source if op[PERMUTATION].is_identity else None


@transpose.checks_types
def _check_transpose(op: Operation) -> None:
    map, result = op[PERMUTATION], op.result.type
    require(map.is_permutation and not map.symbols, "expected a permutation map")
    same_rank = map.dims == op[SOURCE].type.rank
    require(same_rank, "expected a permutation map of same rank as the input")
    wanted = _transposed_type(op)
    require(
        memref_like(result, result.shape, layout_of(result)) is wanted,
        f"result type '{result}' is not equivalent to the canonical transposed input type "
        f"'{wanted}'",
    )


_BYTES = Constraint(
    "1D memref of 8-bit signless integer values",
    lambda type: A_MEMREF.accepts(type) and type.rank == 1 and type.element is I8,
)


@dialect.op(
    "view",
    VIEW | SLICE,
    operands=[SOURCE.typed(_BYTES), BYTE_SHIFT, DYNAMIC_SIZES],
    results=[RESULT],
    effects=[MayBeUndefined()],
    shapes=given_sizes,
    format=(
        "$source `[` $byte_shift `]` `` `[` $sizes `]` attr-dict "
        "`:` type($source) `to` type($result)"
    ),
    check_types=[check_dynamic_sizes],
    result_hint="view",
)
def view(op: Operation, bytes: MemRef, shift: Array, *sizes: Array) -> MemRef:
    """The bytes from an offset onwards, as elements of any type in row-major order."""
    type = op.result.type
    return bytes.retyped(type.element, merge(type.shape, map(int, sizes)), int(shift))


@folds(view)
def _drop_whole_view(
    op: Operation, known: Known, bytes: Value, shift: Value, *sizes: Value
) -> Folded:
    """A view of all the bytes, as bytes -> its source"""
    return bytes if bytes.type.static and known.equals(shift, 0) else None


@view.checks_types
def _check_view(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    for role, type in (("base", source), ("result", result)):
        require(has_identity_layout(type), f"unsupported map for {role} memref type '{type}'")
    check_same_space(source, result)
