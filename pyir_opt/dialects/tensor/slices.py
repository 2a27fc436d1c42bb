"""Ops that read or write a strided box of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.axes import Axes, ShapeOf, growing_axes, slice_axes
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.mixed import STATIC_PART, Mixed, check_mixed, merge, mixed_lists
from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.dialects.tensor.base import (
    DEST,
    DYNAMIC_SIZES,
    RESULT,
    SOURCE,
    dialect,
    keep_splat,
    source_of_extent,
)
from pyir_opt.dialects.tensor.elements import AXIS, dim
from pyir_opt.ir import (
    INDEX,
    Key,
    Operands,
    Operation,
    Shape,
    TensorType,
    Type,
    TypeOf,
    Value,
    require,
)
from pyir_opt.ir.effects import PURE, MayBeUndefined, Writes
from pyir_opt.ir.extents import Extents, Sizes, equal_shapes
from pyir_opt.ir.traits import SLICE, VIEW, YIELDS

OFFSETS = Key("static_offsets", STATIC_PART)
SIZES = Key("static_sizes", STATIC_PART)
STRIDES = Key("static_strides", STATIC_PART)
SLICE_KEYS = (OFFSETS, SIZES, STRIDES)

_BOUNDS = (Operands("offsets", INDEX), DYNAMIC_SIZES, Operands("strides", INDEX))
_BOUNDS_FORMAT = (
    "`` custom<DynamicIndexList>($offsets, $static_offsets) "
    "custom<DynamicIndexList>($sizes, $static_sizes) "
    "custom<DynamicIndexList>($strides, $static_strides)"
)
_INSERT_FORMAT = (
    f"$source `into` $dest {_BOUNDS_FORMAT} attr-dict `:` type($source) `into` type($dest)"
)
_LIKE_DEST = TypeOf(DEST, "failed to verify that expected result type to match dest type")


def slice_bounds(op: Operation) -> list[Mixed]:
    """The offsets, the sizes and the strides."""
    return [merge(op[key], op[group]) for key, group in zip(SLICE_KEYS, _BOUNDS, strict=True)]


def has_static_bounds(op: Operation) -> bool:
    return None not in op[OFFSETS] + op[SIZES] + op[STRIDES]


def kept_axes(sizes: Shape, shape: Shape) -> list[int] | None:
    """The positions of the sizes that a slice of this shape keeps. It may drop sizes of 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and shape[len(kept)] == size:
            kept.append(axis)
        elif size != 1:
            return None
    return kept if len(kept) == len(shape) else None


def _slice_shape(op: Operation, part: Type, e: Extents) -> Sizes:
    sizes = e.sizes(merge(op[SIZES], op[DYNAMIC_SIZES]))
    return [sizes[axis] for axis in kept_axes(op[SIZES], part.shape) or ()]


def _view(op: Operation, whole: Array, part: Type, dynamic: Sequence[Array]) -> Array:
    """Returns the slice as a NumPy view of the whole."""
    bounds = mixed_lists(op, SLICE_KEYS, map(int, dynamic))
    box: Array = whole[tuple(map(_range, whole.shape, *bounds))] if whole.ndim else whole
    return box.reshape([box.shape[axis] for axis in kept_axes(op[SIZES], part.shape) or ()])


def _range(extent: int, offset: int, size: int, stride: int) -> slice:
    if size == 0:
        return slice(0, 0)
    last = offset + (size - 1) * stride
    if size < 0 or not (0 <= offset < extent and 0 <= last < extent) or (size > 1 and not stride):
        raise Undefined(f"the slice [{offset}] [{size}] [{stride}] does not fit in {extent}")
    stop = last + (-1 if stride < 0 else 1)
    return slice(offset, None if stop < 0 else stop, stride or 1)


def write_slice(op: Operation, part: Array, whole: Array, dynamic: Sequence[Array]) -> None:
    """Writes the part into the whole, in place, where an inserting op says."""
    view = _view(op, whole, op[SOURCE].type, dynamic)
    if view.shape != part.shape:
        raise Undefined(f"the source has the shape {list(part.shape)}, not {list(view.shape)}")
    view[...] = part


@dialect.op(
    "extract_slice",
    VIEW | SLICE,
    operands=[SOURCE, *_BOUNDS],
    results=[RESULT],
    attrs=SLICE_KEYS,
    effects=[MayBeUndefined()],
    format=f"$source {_BOUNDS_FORMAT} attr-dict `:` type($source) `to` type($result)",
    shapes=lambda op, e: [_slice_shape(op, op.result.type, e)],
    infer=lambda op: [_full_rank_type(op, op[SOURCE].type)],
    result_hint="extracted_slice",
)
def extract_slice(op: Operation, x: Array, *dynamic: Array) -> Array:
    """On each axis, `size` elements from `offset`, `stride` apart. Axes of 1 may be dropped."""
    return _view(op, x, op.result.type, dynamic)


@extract_slice.defines_axes
def _extract_slice_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    source, result = shape_of(op[SOURCE]), shape_of(op.result)
    kept = kept_axes(op[SIZES], op.result.type.shape) or []
    sizes = dict(zip(kept, result, strict=True))
    bounds = enumerate(zip(source, op[OFFSETS], op[STRIDES], strict=True))
    sliced = [axis for axis, bound in bounds if bound != (sizes.get(axis, 1), 0, 1)]
    return slice_axes(op, source, result, sliced, kept)


@dialect.op(
    "insert_slice",
    operands=[SOURCE, DEST, *_BOUNDS],
    results=[RESULT.typed(_LIKE_DEST)],
    attrs=SLICE_KEYS,
    effects=[Writes(DEST), MayBeUndefined()],
    format=_INSERT_FORMAT,
    result_hint="inserted_slice",
)
def insert_slice(op: Operation, part: Array, dest: Array, *dynamic: Array) -> Array:
    """The tensor with the elements that an `extract_slice` would read replaced."""
    updated = dest.copy()
    write_slice(op, part, updated, dynamic)
    return updated


@insert_slice.defines_shapes
def _inserted(op: Operation, e: Extents) -> Sequence[Sizes]:
    equal_shapes(e.shape(op[SOURCE]), _slice_shape(op, op[SOURCE].type, e), e)
    return [e.shape(op[DEST])]


@insert_slice.defines_axes
def _insert_slice_axes(op: Operation, shape_of: ShapeOf) -> Axes | None:
    """It counts as a pad or a concatenation, which `inplace` writes in this way."""
    if not has_static_bounds(op) or op[SOURCE].type.rank != op.result.type.rank:
        return None
    bounds = enumerate(zip(op.result.type.shape, op[OFFSETS], op[STRIDES], strict=True))
    grown = [axis for axis, bound in bounds if bound != (op[SIZES][axis], 0, 1)]
    return growing_axes(op, shape_of, grown)


def _is_extent(size: int | Value, known: Known, whole: Value, axis: int) -> bool:
    """Whether a size is plainly that of one axis of a tensor."""
    if isinstance(size, Value) and (asked := size.made_by(dim)):
        return asked[SOURCE] is whole and known.integer(asked[AXIS]) == axis
    return size == source_of_extent(whole, axis)


def _covers(op: Operation, known: Known, whole: Value) -> bool:
    offsets, sizes, strides = slice_bounds(op)
    if any(offsets) or any(stride != 1 for stride in strides):
        return False
    return all(_is_extent(size, known, whole, axis) for axis, size in enumerate(sizes))


folds(extract_slice)(keep_splat)


@folds(extract_slice)
def _extract_known_slice(op: Operation, known: Known, source: Value, *bounds: Value) -> Folded:
    """x[all] -> x, and (x with y at s)[s] -> y"""
    if source.type is op.result.type and _covers(op, known, source):
        return source
    insert = source.made_by(insert_slice)
    return insert[SOURCE] if insert and slice_bounds(insert) == slice_bounds(op) else None


@folds(insert_slice)
def _insert_known_slice(
    op: Operation, known: Known, part: Value, whole: Value, *bounds: Value
) -> Folded:
    """x with x[s] at s -> x, and x with y at all -> y"""
    extract = part.made_by(extract_slice)
    if extract and extract[SOURCE] is whole and slice_bounds(extract) == slice_bounds(op):
        return whole
    return part if part.type is whole.type and _covers(op, known, whole) else None


parallel_insert_slice = dialect.declare(
    "parallel_insert_slice",
    "Writes one iteration's slice of a result of `scf.forall`.",
    YIELDS,
    operands=[SOURCE, DEST, *_BOUNDS],
    attrs=SLICE_KEYS,
    effects=PURE,
    format=_INSERT_FORMAT,
)


@parallel_insert_slice.checks_structure
def _check_in_parallel(op: Operation) -> None:
    parent = op.parent.name if op.parent else ""
    require(
        parent == "scf.forall.in_parallel", f"expected InParallelOpInterface parent, got:{parent}"
    )


def _full_rank_type(op: Operation, whole: Type) -> Type:
    assert isinstance(whole, TensorType)
    return TensorType(op[SIZES], whole.element, whole.encoding)


@extract_slice.checks_types
@insert_slice.checks_types
@parallel_insert_slice.checks_types
def _check_slice(op: Operation) -> None:
    values = (op[SOURCE], op.result) if op.defn is extract_slice else (op[DEST], op[SOURCE])
    whole, part = (value.type for value in values)
    for what, key, dynamic in zip(("offset", "size", "stride"), SLICE_KEYS, _BOUNDS, strict=True):
        check_mixed(what, op[key], op[dynamic], whole.rank)
        least = 0 if key is STRIDES else min((n or 0 for n in op[key]), default=0)
        require(least >= 0, f"expected {what}s to be non-negative, but got {least}")
    require(part.rank <= whole.rank, "expected rank to be smaller or equal to the other rank. ")
    require(
        kept_axes(op[SIZES], part.shape) is not None,
        f"expected type to be '{_full_rank_type(op, whole)}' or a rank-reduced version. "
        "(size mismatch) ",
    )
    require(part.element is whole.element, f"expected element type to be '{whole.element}'")
    _check_in_bounds(op, whole.shape)


def _check_in_bounds(op: Operation, shape: Shape) -> None:
    axes = zip(shape, op[OFFSETS], op[SIZES], op[STRIDES], strict=True)
    for axis, (extent, offset, size, stride) in enumerate(axes):
        if extent is None or offset is None:
            continue
        require(offset < extent, f"offset {axis} is out-of-bounds: {offset} >= {extent}")
        if size is not None and stride is not None:
            last = offset + (size - 1) * stride
            overrun = f"slice along dimension {axis} runs out-of-bounds: {last} >= {extent}"
            require(last < extent, overrun)
