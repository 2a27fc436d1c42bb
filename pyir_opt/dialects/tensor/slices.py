"""Ops that read or write a strided box of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.axes import Axes, ShapeOf, growing_axes, slice_axes
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.mixed import mixed_lists
from pyir_opt.dialects.numeric import Array, Undefined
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
    has_static_bounds,
    kept_axes,
    slice_bounds,
    slice_range,
    slice_shape,
)
from pyir_opt.dialects.tensor.base import DEST, RESULT, SOURCE, dialect, keep_splat
from pyir_opt.ir import Operation, TensorType, Type, TypeOf, Value, require
from pyir_opt.ir.effects import PURE, MayBeUndefined, Writes
from pyir_opt.ir.extents import Extents, Sizes, equal_shapes
from pyir_opt.ir.traits import SLICE, VIEW, YIELDS

_INSERT_FORMAT = (
    f"$source `into` $dest {BOUNDS_FORMAT} attr-dict `:` type($source) `into` type($dest)"
)
_LIKE_DEST = TypeOf(DEST, "failed to verify that expected result type to match dest type")


def _view(op: Operation, whole: Array, part: Type, dynamic: Sequence[Array]) -> Array:
    """Returns the slice as a NumPy view of the whole."""
    bounds = mixed_lists(op, SLICE_KEYS, map(int, dynamic))
    box: Array = whole[tuple(map(slice_range, whole.shape, *bounds))] if whole.ndim else whole
    return box.reshape([box.shape[axis] for axis in kept_axes(op[SIZES], part.shape) or ()])


def write_slice(op: Operation, part: Array, whole: Array, dynamic: Sequence[Array]) -> None:
    """Writes the part into the whole, in place, where an inserting op says."""
    view = _view(op, whole, op[SOURCE].type, dynamic)
    if view.shape != part.shape:
        raise Undefined(f"the source has the shape {list(part.shape)}, not {list(view.shape)}")
    view[...] = part


@dialect.op(
    "extract_slice",
    VIEW | SLICE,
    operands=[SOURCE, *BOUNDS],
    results=[RESULT],
    attrs=SLICE_KEYS,
    effects=[MayBeUndefined()],
    format=f"$source {BOUNDS_FORMAT} attr-dict `:` type($source) `to` type($result)",
    shapes=lambda op, e: [slice_shape(op, op.result.type, e)],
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
    operands=[SOURCE, DEST, *BOUNDS],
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
    equal_shapes(e.shape(op[SOURCE]), slice_shape(op, op[SOURCE].type, e), e)
    return [e.shape(op[DEST])]


@insert_slice.defines_axes
def _insert_slice_axes(op: Operation, shape_of: ShapeOf) -> Axes | None:
    """It counts as a pad or a concatenation, which `inplace` writes in this way."""
    if not has_static_bounds(op) or op[SOURCE].type.rank != op.result.type.rank:
        return None
    bounds = enumerate(zip(op.result.type.shape, op[OFFSETS], op[STRIDES], strict=True))
    grown = [axis for axis, bound in bounds if bound != (op[SIZES][axis], 0, 1)]
    return growing_axes(op, shape_of, grown)


folds(extract_slice)(keep_splat)


@folds(extract_slice)
def _extract_known_slice(op: Operation, known: Known, source: Value, *bounds: Value) -> Folded:
    """x[all] -> x, and (x with y at s)[s] -> y"""
    if source.type is op.result.type and covers(op, known, source):
        return source
    insert = source.made_by(insert_slice)
    return insert[SOURCE] if insert and slice_bounds(insert) == slice_bounds(op) else None


@folds(insert_slice)
def _insert_known_slice(
    op: Operation, known: Known, part: Value, whole: Value, *bounds: Value
) -> Folded:
    """x with x[s] at s -> x, x with nothing -> x, and x with y at all -> y"""
    if 0 in op[SIZES]:
        return whole
    extract = part.made_by(extract_slice)
    if extract and extract[SOURCE] is whole and slice_bounds(extract) == slice_bounds(op):
        return whole
    return part if part.type is whole.type and covers(op, known, whole) else None


parallel_insert_slice = dialect.declare(
    "parallel_insert_slice",
    "Writes one iteration's slice of a result of `scf.forall`.",
    YIELDS,
    operands=[SOURCE, DEST, *BOUNDS],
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
    check_bounds_lists(op, whole.rank, whole.rank)
    require(part.rank <= whole.rank, "expected rank to be smaller or equal to the other rank. ")
    require(
        kept_axes(op[SIZES], part.shape) is not None,
        f"expected type to be '{_full_rank_type(op, whole)}' or a rank-reduced version. "
        "(size mismatch) ",
    )
    require(part.element is whole.element, f"expected element type to be '{whole.element}'")
    check_static_bounds(op, whole.shape)
