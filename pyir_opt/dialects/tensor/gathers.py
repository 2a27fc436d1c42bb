"""`tensor.gather` and `tensor.scatter`: reading and writing at coordinates held in a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.dialects.tensor.base import DEST, RESULT, SOURCE, check_in_bounds, dialect
from pyir_opt.ir import Constraint, Key, Operand, Operation, TensorType, Type, require
from pyir_opt.ir.constraints import AN_INTEGER_OR_INDEX
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.extents import Extents, Sizes
from pyir_opt.ir.keys import INT64_ARRAY, PRESENT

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
    slices, leading = np.asarray(view[index]), coordinates.ndim - 1
    if slices.ndim == op.result.type.rank:
        return slices
    return np.expand_dims(slices, [leading + axis for axis in op[GATHER_DIMS]])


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
