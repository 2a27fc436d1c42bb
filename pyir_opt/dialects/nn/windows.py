"""Convolution and pooling: a window slides over the last two axes of an NCHW tensor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from pyir_opt.dialects import scalars
from pyir_opt.dialects.nn.family import declare_terms, nn_op
from pyir_opt.dialects.nn.movement import padded
from pyir_opt.dialects.nn.operands import FILTER, FLOATS, INPUT, unary
from pyir_opt.dialects.nn.reductions import MAXIMUM, SUM, Reducer, mean, rounded
from pyir_opt.dialects.nn.settings import FLAG, INTEGER, INTEGERS, Integers, Setting, one_of
from pyir_opt.dialects.numeric import WORK, ActualExtents, Array, actual_extents, np
from pyir_opt.dialects.scalars import Lanes, Scalar, array_of, convert
from pyir_opt.ir import I64, Operation, Value, require
from pyir_opt.ir.extents import Extents, Size, Sizes
from pyir_opt.ir.traits import COSTLY

STRIDES = Setting[Integers]("strides", INTEGERS, (1, 1))
DILATIONS = Setting[Integers]("dilations", INTEGERS, (1, 1))
PADDING = Setting[Integers]("padding", INTEGERS, (0, 0, 0, 0))
GROUPS = Setting[int]("groups", INTEGER, 1)
POOLING = Setting[str]("kind", one_of(("max", "avg")))
KERNEL = Setting[Integers]("kernel", INTEGERS)
CEIL_MODE = Setting[bool]("ceil_mode", FLAG, False)
EXCLUSIVE = Setting[bool]("exclusive", FLAG, False)
OUTPUT_SIZE = Setting[Integers]("size", INTEGERS)


def _image(value: Value, e: Extents) -> Sizes:
    require(value.type.rank == 4, "needs operands of rank 4")
    return e.shape(value)


def _check_pairs(op: Operation, *settings: Setting[Integers]) -> None:
    for setting in settings:
        positive = len(op[setting]) == 2 and min(op[setting]) > 0
        require(positive, f"needs two positive numbers for '{setting.name}'")


def _positions(op: Operation, image: Sizes, reaches: Sizes, ceil: bool, e: Extents) -> list[Size]:
    """How many places a window has along each axis. `padding` is top, bottom, left, right."""
    padding, counts = op[PADDING], []
    require(len(padding) == 4 and min(padding) >= 0, "needs four amounts of padding, none negative")
    for axis, (size, reach, stride) in enumerate(zip(image, reaches, op[STRIDES], strict=True)):
        room = size + (sum(padding[2 * axis : 2 * axis + 2]) + (stride - 1 if ceil else 0))
        e.at_least(room, reach, "a padded extent")
        counts.append((room - reach) // stride + 1)
    return counts


def _taps(
    x: Array, kernel: Sizes, counts: Sizes, strides: Integers, dilations: Integers = (1, 1)
) -> Iterator[tuple[int, int, Array]]:
    """For each place in the window, the element that is there in every window."""
    for row, column in product(*map(range, kernel)):
        moved = x[..., row * dilations[0] :: strides[0], column * dilations[1] :: strides[1]]
        yield row, column, moved[..., : counts[0], : counts[1]]


def window_padding(op: Operation) -> tuple[Integers, Integers]:
    """The padding before and after each axis, with room for the windows that `ceil_mode` adds."""
    top, bottom, left, right = op[PADDING]
    if op.defn is pool2d and op[CEIL_MODE]:
        bottom, right = bottom + op[STRIDES][0] - 1, right + op[STRIDES][1] - 1
    return (0, 0, top, left), (0, 0, bottom, right)


def _convolved(op: Operation, e: Extents) -> Sequence[Sizes]:
    (batch, channels, *image), (filters, depth, *kernel) = (_image(x, e) for x in op.operands)
    _check_pairs(op, STRIDES, DILATIONS)
    groups = op[GROUPS]
    e.at_least(groups, 1, "the number of groups")
    e.equal(channels, depth * groups)
    if groups > 1:
        e.equal(filters, filters // groups * groups)
    for size in kernel:
        e.at_least(size, 1, "a kernel's extent")
    reaches = [(size - 1) * gap + 1 for size, gap in zip(kernel, op[DILATIONS], strict=True)]
    return [[batch, filters, *_positions(op, image, reaches, False, e)]]


@nn_op("conv2d", COSTLY, [*unary(FLOATS), FILTER], _convolved, STRIDES, PADDING, DILATIONS, GROUPS)
def conv2d(op: Operation, e: ActualExtents, x: Array, weight: Array) -> Array:
    """Correlates NCHW images with FCHW filters. Each group of filters sees its own channels."""
    (batch, filters, *counts), (_, depth, *kernel) = e.results[0], weight.shape
    groups = op[GROUPS]
    x = padded(x, *window_padding(op), 0, op.result.type)
    x = x.reshape(batch, groups, 1, depth, *x.shape[2:])
    weight = weight.reshape(groups, filters // groups, depth, *kernel, 1, 1)
    total = np.zeros((batch, groups, filters // groups, *counts), x.dtype)
    for channel in range(depth):
        taps = _taps(x[:, :, :, channel], kernel, counts, op[STRIDES], op[DILATIONS])
        for row, column, pixels in taps:
            total += pixels * weight[:, :, channel, row, column]
    return total.reshape(e.results[0])


declare_terms(conv2d, lambda op, e: prod(e.shape(op[FILTER])[1:]))


def pooling_reducer(op: Operation) -> Reducer:
    return MAXIMUM if op[POOLING] == "max" else SUM


def window_length(op: Operation, axis: int, place: Scalar, extent: Scalar) -> Scalar:
    """How many elements of a window count towards its average, along image axis 0 or 1."""
    before, after = op[PADDING][2 * axis : 2 * axis + 2]
    start = place * op[STRIDES][axis] - before
    end = start + op[KERNEL][axis]
    if op[EXCLUSIVE]:
        return scalars.maximum(scalars.minimum(end, extent) - scalars.maximum(start, 0), 0)
    return scalars.maximum(scalars.minimum(end, extent + after) - start, 0)


def _pooled(op: Operation, e: Extents) -> Sequence[Sizes]:
    batch, channels, *image = _image(op[INPUT], e)
    _check_pairs(op, KERNEL, STRIDES)
    return [[batch, channels, *_positions(op, image, op[KERNEL], op[CEIL_MODE], e)]]


_POOL_SETTINGS = (POOLING, KERNEL, STRIDES, PADDING, CEIL_MODE, EXCLUSIVE)


@nn_op("pool2d", COSTLY, unary(FLOATS), _pooled, *_POOL_SETTINGS)
def pool2d(op: Operation, e: ActualExtents, x: Array) -> Array:
    """The maximum or the average of each window. An `exclusive` average does not count padding."""
    reducer, type, counts = pooling_reducer(op), op.result.type.element, e.results[0][2:]
    image = padded(x, *window_padding(op), reducer.start(type), type)
    (height, width), (down, across) = op[KERNEL], op[STRIDES]
    windows = np.lib.stride_tricks.sliding_window_view(image, (height, width), (2, 3))
    windows = windows[:, :, ::down, ::across]
    if height * width > prod(counts):  # Python runs the shorter loop, and NumPy the longer.
        each = [reducer(Lanes(windows[:, :, i, j], type), [2, 3]) for i, j in np.ndindex(*counts)]
        side_by_side = np.concatenate(list(map(array_of, each)), axis=3)
        total: Scalar = Lanes(side_by_side.reshape(e.results[0]), each[0].type)
    else:
        total = Lanes(x, type).constant(
            reducer.start(type), reducer.accumulator(type, height * width)
        )
        for row, column in np.ndindex(height, width):
            pixels = Lanes(windows[..., row, column], type)
            total = reducer.combine(total, convert(pixels, total.type))
    if reducer is SUM:
        rows, columns = (
            window_length(op, axis, Lanes(places, I64), Lanes(np.array(x.shape[2 + axis]), I64))
            for axis, places in enumerate(np.indices(counts, sparse=True))
        )
        total /= convert(rows * columns, total.type)
    return np.asarray(array_of(rounded(total, type)))


@WORK.on(pool2d)
def _shorter_loop(op: Operation, arrays: Sequence[Array]) -> tuple[int, int]:
    batch, channels, *counts = actual_extents(op, arrays).results[0]
    shorter, longer = sorted([prod(op[KERNEL]), prod(counts)])
    return shorter, longer * batch * channels


def _adapted(op: Operation, e: Extents) -> Sequence[Sizes]:
    batch, channels, *_ = _image(op[INPUT], e)
    _check_pairs(op, OUTPUT_SIZE)
    return [[batch, channels, *op[OUTPUT_SIZE]]]


def adaptive_window(place: Size, count: int, extent: Size) -> tuple[Size, Size]:
    """The start and the end of one of `count` windows that cover an axis."""
    return place * extent // count, ((place + 1) * extent + (count - 1)) // count


def largest_window(op: Operation, e: Extents) -> list[Size]:
    """A bound on each side of the windows. Their area decides if all the sums are long or short."""
    sides = []
    for count, extent in zip(op[OUTPUT_SIZE], e.shape(op[INPUT])[2:], strict=True):
        least = extent // count
        sides.append(e.minimum(least + e.minimum(extent - least * count, 1) * 2, extent))
    return sides


@nn_op("adaptive_pool2d", COSTLY, unary(FLOATS), _adapted, POOLING, OUTPUT_SIZE)
def adaptive_pool2d(op: Operation, e: ActualExtents, x: Array) -> Array:
    """The maximum or the average of each of `size` windows that together cover the image."""
    result, terms = np.empty(e.results[0], x.dtype), prod(largest_window(op, e))
    reduce = mean if op[POOLING] == "avg" else MAXIMUM
    for place in np.ndindex(*op[OUTPUT_SIZE]):
        rows, columns = map(adaptive_window, place, op[OUTPUT_SIZE], x.shape[2:])
        window = Lanes(x[..., slice(*rows), slice(*columns)], op.result.type)
        result[(..., *place)] = array_of(reduce(window, [2, 3], terms))[..., 0, 0]
    return result


@WORK.on(adaptive_pool2d)
def _window_by_window(op: Operation, arrays: Sequence[Array]) -> tuple[int, int]:
    return prod(op[OUTPUT_SIZE]), prod(arrays[0].shape[:2])
