"""Ops that read or write elements by their indices, or read one number of a tensor's shape."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.dims import declare_dim, resolve_rank
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, Undefined, actual_shape, np
from pyir_opt.dialects.shaped import INDICES, check_in_bounds
from pyir_opt.dialects.tensor.base import DEST, RESULT, SCALAR, SOURCE, dialect, keep_splat
from pyir_opt.dialects.tensor.creation import from_elements, splat
from pyir_opt.ir import (
    INDEX,
    Constraint,
    DenseAttr,
    ElementOf,
    Key,
    Operand,
    Operation,
    Shape,
    SparseAttr,
    TensorType,
    Type,
    TypeOf,
    Value,
    require,
)
from pyir_opt.ir.constraints import A_TENSOR, AN_INTEGER_OR_INDEX
from pyir_opt.ir.effects import PURE, MayBeUndefined, Writes
from pyir_opt.ir.extents import Extents, Sizes, Symbols
from pyir_opt.ir.keys import INT64_ARRAY, PRESENT
from pyir_opt.ir.traits import SHAPE_ONLY

_ELEMENT_MISMATCH = "failed to verify that result type matches element type of tensor"

A_TENSOR_WITH_AXES = Constraint(
    "non-0-ranked or unranked tensor",
    lambda type: A_TENSOR.accepts(type) and (type.rank > 0 or not type.ranked),
)


@dialect.op(
    "rank",
    SHAPE_ONLY,
    operands=[SOURCE.typed(A_TENSOR)],
    results=[RESULT.typed(INDEX)],
    effects=PURE,
    format="$source attr-dict `:` type($source)",
    result_hint="rank",
)
def rank(op: Operation, x: Array) -> Array:
    """The number of axes."""
    return np.array(x.ndim, np.int64)


folds(rank)(resolve_rank)


dim = declare_dim(dialect, A_TENSOR_WITH_AXES)


@dialect.op(
    "extract",
    operands=[SOURCE, INDICES],
    results=[RESULT.typed(ElementOf(SOURCE, _ELEMENT_MISMATCH))],
    effects=[MayBeUndefined()],
    format="$source `[` $indices `]` attr-dict `:` type($source)",
    result_hint="extracted",
)
def extract(op: Operation, x: Array, *indices: Array) -> Array:
    """One element."""
    check_in_bounds(indices, x.shape)
    return np.asarray(x[indices])


@extract.defines_numbers
def _extracted(op: Operation, e: Symbols) -> Sizes | None:
    numbers = e.numbers(op[SOURCE]) or ()
    match e.sizes(op[INDICES]) or [0]:
        case [int(position)] if 0 <= position < len(numbers):
            return [numbers[position]]
    return None


@extract.checks_types
def _check_extract(op: Operation) -> None:
    one_each = len(op[INDICES]) == op[SOURCE].type.rank
    require(one_each, "incorrect number of indices for extract_element")


@dialect.op(
    "insert",
    operands=[SCALAR.typed(ElementOf(DEST)), DEST, INDICES],
    results=[RESULT.typed(TypeOf(DEST))],
    effects=[Writes(DEST), MayBeUndefined()],
    format="$scalar `into` $dest `[` $indices `]` attr-dict `:` type($dest)",
    result_hint="inserted",
)
def insert(op: Operation, value: Array, dest: Array, *indices: Array) -> Array:
    """The tensor with one element replaced."""
    check_in_bounds(indices, dest.shape)
    updated = dest.copy()
    updated[indices] = value
    return updated


@insert.checks_types
def _check_insert(op: Operation) -> None:
    require(len(op[INDICES]) == op[DEST].type.rank, "incorrect number of indices")


@folds(insert)
def _insert_known_element(
    op: Operation, known: Known, scalar: Value, dest: Value, *indices: Value
) -> Folded:
    """x with x[i] at i -> x, and likewise for a splat and its own number"""
    read = scalar.made_by(extract)
    if read and read.operands == [dest, *indices]:
        return dest
    return dest if (number := known.splat(dest)) and number is known.splat(scalar) else None


folds(extract)(keep_splat)


@folds(extract)
def _extract_known_element(op: Operation, known: Known, source: Value, *indices: Value) -> Folded:
    """An element of a splat, of from_elements, or that was just inserted -> that scalar"""
    if filled := source.made_by(splat):
        return filled[SCALAR]
    if (inserted := source.made_by(insert)) and tuple(inserted[INDICES]) == indices:
        return inserted[SCALAR]
    if not (listed := source.made_by(from_elements)):
        return None
    position = 0
    for index, extent in zip(map(known.integer, indices), source.type.shape, strict=True):
        if index is None or extent is None or not 0 <= index < extent:
            return None
        position = position * extent + index
    return listed.operands[position]


@folds(extract)
def _extract_from_sparse(op: Operation, known: Known, source: Value, *indices: Value) -> Folded:
    """An element of a sparse constant -> the value that is listed for it, or else 0"""
    attr, wanted = known.constant(source), tuple(map(known.integer, indices))
    if not (isinstance(attr, SparseAttr) and isinstance(attr.values, DenseAttr) and wanted):
        return None
    pairs = zip(wanted, source.type.shape, strict=True)
    if not all(index is not None and 0 <= index < (extent or 0) for index, extent in pairs):
        return None
    listed, rank = attr.indices.integers(), len(wanted)
    rows: list[Shape] = [listed[start : start + rank] for start in range(0, len(listed), rank)]
    return attr.values.element(rows.index(wanted)) if wanted in rows else 0


@folds(extract)
def _extract_from_fill(op: Operation, known: Known, source: Value, *indices: Value) -> Folded:
    """fill(x)[i] -> x"""
    fill = source.made_by("linalg.fill")  # By name, so that `linalg` need not load.
    if fill and fill.body.terminator.operands == fill.body.args[:1]:
        return fill.operands[0]
    return None


Dims = tuple[int, ...]

GATHER_DIMS = Key("gather_dims", INT64_ARRAY)
SCATTER_DIMS = Key("scatter_dims", INT64_ARRAY)
UNIQUE = Key("unique", PRESENT, False)

_INTEGER_TENSOR = Constraint(
    "ranked tensor of signless integer or index values",
    lambda type: isinstance(type, TensorType) and AN_INTEGER_OR_INDEX.accepts(type.element),
)
COORDINATES = Operand("coordinates", _INTEGER_TENSOR)


def _addressed(x: Array, coordinates: Array, axes: Dims) -> tuple[Array, tuple[Array, ...]]:
    """A view of `x` with these axes first, and the index into it that the coordinates give."""
    view = np.moveaxis(x, axes, range(len(axes)))
    index = tuple(np.moveaxis(coordinates.astype(np.int64), -1, 0))
    check_in_bounds(index, view.shape[: len(axes)])
    return view, index


@dialect.op(
    "gather",
    operands=[SOURCE, COORDINATES],
    results=[RESULT],
    attrs=[GATHER_DIMS, UNIQUE],
    effects=[MayBeUndefined()],
    format=(
        "$source `[` $coordinates `]` `gather_dims` `(` $gather_dims `)` (`unique` $unique^)? "
        "attr-dict `:` functional-type(operands, results)"
    ),
    result_hint="gather",
)
def gather(op: Operation, x: Array, coordinates: Array) -> Array:
    """For each row of coordinates, the slice that has them on the axes `gather_dims`."""
    view, index = _addressed(x, coordinates, op[GATHER_DIMS])
    return np.reshape(view[index], actual_shape(op, x, coordinates))


folds(gather)(keep_splat)


@gather.defines_shapes
def _gathered(op: Operation, e: Extents) -> Sequence[Sizes]:
    full, reduced = _shapes_of_slices(op[GATHER_DIMS], *map(e.shape, op.operands))
    return [full if len(full) == op.result.type.rank else reduced]


def _shapes_of_slices(axes: Dims, whole: Sizes, coordinates: Sizes) -> tuple[Sizes, Sizes]:
    """The slices may keep the addressed axes with the extent 1, or drop them."""
    ones = [1 if axis in axes else n for axis, n in enumerate(whole)]
    dropped = [n for axis, n in enumerate(whole) if axis not in axes]
    return [*coordinates[:-1], *ones], [*coordinates[:-1], *dropped]


@dialect.op(
    "scatter",
    operands=[SOURCE, DEST, COORDINATES],
    results=[RESULT],
    attrs=[SCATTER_DIMS, UNIQUE],
    effects=[MayBeUndefined()],
    format=(
        "$source `into` $dest `[` $coordinates `]` `scatter_dims` `(` $scatter_dims `)` "
        "(`unique` $unique^)? attr-dict `:` functional-type(operands, results)"
    ),
    shapes=lambda op, e: [e.shape(op[DEST])],
    infer=lambda op: [op[DEST].type],
    result_hint="scatter",
)
def scatter(op: Operation, slices: Array, dest: Array, coordinates: Array) -> Array:
    """The tensor with the slices that a `gather` would read replaced."""
    updated = dest.copy()
    view, index = _addressed(updated, coordinates, op[SCATTER_DIMS])
    if view[index].size != slices.size:
        raise Undefined("the source does not have one slice for each row of coordinates")
    view[index] = slices.reshape(view[index].shape)
    return updated


def _check_axes(key: Key[Dims], axes: Dims, whole: Type, role: str, coordinates: Type) -> None:
    name = key.name
    require(axes, f"{name} must be non-empty")
    require(len(axes) <= whole.rank, f"{name} overflow {role} rank")
    one_each = coordinates.shape[-1:] == (len(axes),)
    require(one_each, f"{name} length must match the size of last dimension of indices")
    require(min(axes) >= 0, f"{name} value must be non-negative")
    require(max(axes) < whole.rank, f"{name} value must be smaller than {role} rank")
    require(list(axes) == sorted(set(axes)), f"{name} values must be strictly increasing")


def _check_slices(axes: Dims, whole: Type, coordinates: Type, slices: Type, role: str) -> None:
    assert isinstance(whole, TensorType)
    shapes = _shapes_of_slices(axes, whole.shape, coordinates.shape)
    full, reduced = (TensorType(tuple(shape), whole.element, whole.encoding) for shape in shapes)
    require(
        slices in (full, reduced),
        f"{role} type mismatch: expected '{full}' or its rank-reduced variant '{reduced}' "
        f"(got: '{slices}')",
    )


@gather.checks_types
def _check_gather(op: Operation) -> None:
    source, coordinates = op.operand_types
    _check_axes(GATHER_DIMS, op[GATHER_DIMS], source, "source", coordinates)
    _check_slices(op[GATHER_DIMS], source, coordinates, op.result.type, "result")


@scatter.checks_types
def _check_scatter(op: Operation) -> None:
    source, dest, coordinates = op.operand_types
    _check_axes(SCATTER_DIMS, op[SCATTER_DIMS], dest, "dest", coordinates)
    require(op[UNIQUE], "requires 'unique' attribute to be set")
    _check_slices(op[SCATTER_DIMS], dest, coordinates, source, "source")
