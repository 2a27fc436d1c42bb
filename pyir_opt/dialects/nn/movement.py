"""Ops that copy elements to other places, and compute nothing."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from pyir_opt.dialects.axes import Axes, ShapeOf, growing_axes, in_order, over_result
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.nn.extents import (
    axes_of,
    axis_of,
    broadcast_indexing,
    elementwise_axes,
    sizes_of,
)
from pyir_opt.dialects.nn.family import input_element, nn_op
from pyir_opt.dialects.nn.operands import INDICES, INPUT, INPUTS, TABLE, TENSOR
from pyir_opt.dialects.nn.settings import (
    AXES,
    AXIS,
    INFERRED,
    INTEGER,
    INTEGERS,
    KEEP,
    NUMBER,
    SHAPE,
    Integers,
    Setting,
)
from pyir_opt.dialects.numeric import ActualExtents, Array, Undefined, check_size, np, to_array
from pyir_opt.ir import RESULTS, Operation, Type, Value, number_attr, require
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.extents import Extents, Sizes, common_shape, concatenated

PERM = Setting[Integers]("perm", INTEGERS)
SECTIONS = Setting[Integers]("sections", INTEGERS, ())
DIAGONAL = Setting[int]("diagonal", INTEGER, 0)
PADDING_IDX = Setting[int | None]("padding_idx", INTEGER, None)
BEFORE = Setting[Integers]("before", INTEGERS)
AFTER = Setting[Integers]("after", INTEGERS)
PAD_VALUE = Setting[float]("value", NUMBER, 0.0)


def _transposed(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape = e.shape(op[INPUT])
    require(
        sorted(op[PERM]) == list(range(len(shape))), "needs a permutation of its operand's axes"
    )
    return [[shape[axis] for axis in op[PERM]]]


@nn_op("transpose", 0, [INPUT], _transposed, PERM)
def transpose(op: Operation, e: Extents, x: Array) -> Array:
    """Result axis i is input axis `perm[i]`."""
    return np.transpose(x, op[PERM])


@folds(transpose)
def _drop_identity_transpose(op: Operation, known: Known, x: Value) -> Folded:
    """transpose(x, [0, 1, ...]) -> x"""
    return x if list(op[PERM]) == sorted(op[PERM]) else None


@transpose.defines_axes
def _transpose_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    return over_result("movement", op, shape_of, tuple(map(op[PERM].index, sorted(op[PERM]))))


def _flipped(op: Operation, e: Extents) -> Sequence[Sizes]:
    axes_of(op[AXES], op[INPUT].type.rank)  # This refuses an axis that is out of range.
    return [e.shape(op[INPUT])]


@nn_op("flip", 0, [INPUT], _flipped, AXES)
def flip(op: Operation, e: Extents, x: Array) -> Array:
    """Reverses the order along these axes."""
    return np.flip(x, op[AXES])


def _broadcast(op: Operation, e: Extents) -> Sequence[Sizes]:
    x, written, shape = op[INPUT], op[SHAPE], sizes_of(op, SHAPE, e)
    old, added = e.shape(x), len(shape) - x.type.rank
    require(added >= 0, "cannot lower the rank")
    require(KEEP not in written[:added], "keeps an axis that its operand does not have")
    for axis, size in enumerate(shape):
        if written[axis] == KEEP:
            shape[axis] = old[axis - added]
        elif axis >= added and x.type.shape[axis - added] != 1:
            shape[axis] = e.equal(old[axis - added], size)
        else:
            e.at_least(size, 0, "an extent")
    return [shape]


@nn_op("broadcast_to", 0, [INPUT], _broadcast, SHAPE, element=input_element)
def broadcast_to(op: Operation, e: ActualExtents, x: Array) -> Array:
    """Repeats along new leading axes, and along those of extent 1. `keep` copies an extent."""
    return np.broadcast_to(x, e.results[0])


@broadcast_to.defines_axes
def _broadcast_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    return over_result("movement", op, shape_of, broadcast_indexing(op[INPUT], op.result))


def _stretched(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape, sizes = list(e.shape(op[INPUT])), sizes_of(op, SHAPE, e)
    require(len(sizes) == len(shape), "needs a size for each axis")
    for axis, size in enumerate(sizes):
        if op[SHAPE][axis] != KEEP:
            e.at_least(size, 0, "an extent")
            shape[axis] = e.stretched(shape[axis], size)
    return [shape]


@nn_op("stretch", 0, [INPUT], _stretched, SHAPE, element=input_element)
def stretch(op: Operation, e: ActualExtents, x: Array) -> Array:
    """Repeats each axis whose extent is 1 at run time to the given size. Other axes stay."""
    return np.broadcast_to(x, e.results[0])


def _concatenated(op: Operation, e: Extents) -> Sequence[Sizes]:
    require(op.operands, "needs at least one operand")
    axis = axis_of(op[AXIS], op[INPUTS][0].type.rank)
    return [concatenated(list(map(e.shape, op[INPUTS])), axis, e)]


def _joined(op: Operation, e: Extents, *parts: Sizes) -> Sizes:
    return [size for part in parts for size in part]


@nn_op("concat", 0, [INPUTS], _concatenated, AXIS, numbers=_joined)
def concat(op: Operation, e: Extents, *parts: Array) -> Array:
    """Joins tensors along an axis."""
    return np.concatenate(parts, op[AXIS])


@concat.defines_axes
def _concat_axes(op: Operation, shape_of: ShapeOf) -> Axes | None:
    return growing_axes(op, shape_of, [axis_of(op[AXIS], op.result.type.rank)])


def _stacked(op: Operation, e: Extents) -> Sequence[Sizes]:
    require(op.operands, "needs at least one operand")
    shape = common_shape([e.shape(value) for value in op.operands], e)
    axis = axis_of(op[AXIS], len(shape) + 1)
    return [[*shape[:axis], len(op.operands), *shape[axis:]]]


@nn_op("stack", 0, [INPUTS], _stacked, AXIS, numbers=_joined)
def stack(op: Operation, e: Extents, *parts: Array) -> Array:
    """Joins tensors of one shape along a new axis."""
    return np.stack(parts, op[AXIS])


def _parts(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape = e.shape(op[INPUT])
    axis, sections = axis_of(op[AXIS], len(shape)), op[SECTIONS]
    require(sections or op.results, "needs sections, or the types of its results")
    require(sections.count(INFERRED) <= 1, "can infer only one section")
    rest = shape[axis] - sum(size for size in sections if size != INFERRED)
    sizes = [rest if size == INFERRED else size for size in sections]
    sizes = sizes or [shape[axis] // len(op.results)] * len(op.results)
    for size in sizes:
        e.at_least(size, 0, "a section")
    e.equal(sum(sizes), shape[axis])
    return [[*shape[:axis], size, *shape[axis + 1 :]] for size in sizes]


@nn_op("split", 0, [INPUT], _parts, AXIS, SECTIONS, result=RESULTS.typed(TENSOR))
def split(op: Operation, e: ActualExtents, x: Array) -> list[Array]:
    """Cuts an axis into `sections`, of which one may be -1, or else into equal parts."""
    ends = list(accumulate(shape[op[AXIS]] for shape in e.results))
    return np.split(x, ends[:-1], op[AXIS])


def _padded(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape, before, after = e.shape(op[INPUT]), op[BEFORE], op[AFTER]
    require(len(before) == len(after) == len(shape), "needs two amounts for each axis")
    e.at_least(min(before + after, default=0), 0, "the padding")
    return [[size + low + high for size, low, high in zip(shape, before, after, strict=True)]]


def padded(x: Array, before: Sizes, after: Sizes, value: float, type: Type) -> Array:
    shape = [low + size + high for low, size, high in zip(before, x.shape, after, strict=True)]
    check_size(shape)
    result = np.full(shape, to_array(number_attr(value, type.element)))
    result[tuple(slice(low, low + size) for low, size in zip(before, x.shape, strict=True))] = x
    return result


@nn_op("pad", 0, [INPUT], _padded, BEFORE, AFTER, PAD_VALUE)
def pad(op: Operation, e: Extents, x: Array) -> Array:
    """Adds copies of a value before and after each axis."""
    return padded(x, op[BEFORE], op[AFTER], op[PAD_VALUE], op.result.type)


@pad.defines_axes
def _pad_axes(op: Operation, shape_of: ShapeOf) -> Axes | None:
    amounts = enumerate(zip(op[BEFORE], op[AFTER], strict=True))
    return growing_axes(op, shape_of, [axis for axis, pair in amounts if any(pair)])


def _gathered(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape, indices = map(e.shape, op.operands)
    axis = axis_of(op[AXIS], len(shape))
    return [[*shape[:axis], *indices, *shape[axis + 1 :]]]


def _take(x: Array, indices: Array, axis: int, least: int) -> Array:
    if np.any(indices < least) or np.any(indices >= x.shape[axis]):
        raise Undefined("an index is out of range")
    return np.take(x, indices, axis)


@nn_op(
    "gather",
    0,
    [INPUT, INDICES],
    _gathered,
    AXIS,
    element=input_element,
    effects=[MayBeUndefined()],
    numbers=lambda op, e, x, at: [x[i] for i in at if isinstance(i, int) and -len(x) <= i < len(x)],
)
def gather(op: Operation, e: Extents, x: Array, indices: Array) -> Array:
    """Picks along an axis. A negative index counts from the end."""
    return _take(x, indices, op[AXIS], -x.shape[op[AXIS]])


def _embedded(op: Operation, e: Extents) -> Sequence[Sizes]:
    ids, table = map(e.shape, op.operands)
    require(len(table) == 2, "needs a table of rank 2")
    return [[*ids, table[1]]]


@nn_op(
    "embedding",
    0,
    [INDICES, TABLE],
    _embedded,
    PADDING_IDX,
    element=lambda op: op[TABLE].type.element,
    axes=lambda op, shape_of: over_result(
        "elementwise", op, shape_of, in_order(op[INDICES].type.rank)
    ),
    effects=[MayBeUndefined()],
)
def embedding(op: Operation, e: Extents, ids: Array, table: Array) -> Array:
    """The row of a table for each id; zeros for `padding_idx`."""
    rows = _take(table, ids, 0, 0)
    return np.where(np.expand_dims(ids == op[PADDING_IDX], -1), np.zeros_like(rows), rows)


def _matrices(op: Operation, e: Extents) -> Sequence[Sizes]:
    e.at_least(op[INPUT].type.rank, 2, "the rank")
    return [e.shape(op[INPUT])]


def _diagonals(x: Array) -> Array:
    return np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]


@nn_op("triu", 0, [INPUT], _matrices, DIAGONAL, axes=elementwise_axes, in_place=True)
def triu(op: Operation, e: Extents, x: Array) -> Array:
    """Zeroes each matrix below a diagonal."""
    return np.where(_diagonals(x) >= op[DIAGONAL], x, np.zeros_like(x))


@nn_op("tril", 0, [INPUT], _matrices, DIAGONAL, axes=elementwise_axes, in_place=True)
def tril(op: Operation, e: Extents, x: Array) -> Array:
    """Zeroes each matrix above a diagonal."""
    return np.where(_diagonals(x) <= op[DIAGONAL], x, np.zeros_like(x))
