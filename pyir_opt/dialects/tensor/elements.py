"""Ops that read or write one element, or read one number of a tensor's shape."""

from __future__ import annotations

from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.dialects.tensor.base import (
    DEST,
    RESULT,
    SCALAR,
    SOURCE,
    check_in_bounds,
    dialect,
    keep_splat,
)
from pyir_opt.dialects.tensor.creation import from_elements, splat
from pyir_opt.dialects.tensor.extents import source_of_extent
from pyir_opt.ir import (
    INDEX,
    Constraint,
    ElementOf,
    Operand,
    Operands,
    Operation,
    TypeOf,
    Value,
    require,
)
from pyir_opt.ir.constraints import A_TENSOR
from pyir_opt.ir.effects import PURE, MayBeUndefined, Writes
from pyir_opt.ir.extents import Sizes, Symbols
from pyir_opt.ir.interfaces import LARGEST_INDEX, RANGE
from pyir_opt.ir.traits import SHAPE_ONLY

AXIS = Operand("axis", INDEX)
INDICES = Operands("indices", INDEX)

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


@folds(rank)
def _resolve_rank(op: Operation, known: Known, x: Value) -> Folded:
    """rank(x) -> the number in its type"""
    return x.type.rank if x.type.ranked else None


@dialect.op(
    "dim",
    SHAPE_ONLY,
    operands=[SOURCE.typed(A_TENSOR_WITH_AXES), AXIS],
    results=[RESULT.typed(INDEX)],
    effects=[MayBeUndefined()],
    format="attr-dict $source `,` $axis `:` type($source)",
    result_hint="dim",
)
def dim(op: Operation, x: Array, axis: Array) -> Array:
    """The extent of one axis."""
    check_in_bounds([axis], [x.ndim])
    return np.asarray(np.array(x.shape, np.int64)[axis])


@folds(dim)
def _resolve_dim(op: Operation, known: Known, x: Value, axis: Value) -> Folded:
    """dim(f(x), i) -> a number, or the size that f was given"""
    asked = known.integer(axis)
    extent = source_of_extent(x, asked) if asked is not None and 0 <= asked < x.type.rank else None
    return None if isinstance(extent, tuple) else extent


@dim.defines_numbers
def _extent(op: Operation, e: Symbols) -> Sizes:
    shape, axis = e.shape(op[SOURCE]), e.number(op[AXIS])
    return [shape[axis] if isinstance(axis, int) and 0 <= axis < len(shape) else e.new_extent()]


RANGE.on(dim)(lambda op, range_of: (0, LARGEST_INDEX))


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
def _extract_from_fill(op: Operation, known: Known, source: Value, *indices: Value) -> Folded:
    """fill(x)[i] -> x"""
    fill = source.made_by("linalg.fill")  # By name, so that `linalg` need not load.
    if fill and fill.body.terminator.operands == fill.body.args[:1]:
        return fill.operands[0]
    return None
