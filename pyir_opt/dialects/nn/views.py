"""Ops whose result shares the buffer of their operand."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from pyir_opt.dialects.axes import Axes, ShapeOf, reshape_axes, slice_axes
from pyir_opt.dialects.nn.extents import axes_of, axis_of, like_input, same_numbers, sizes_of
from pyir_opt.dialects.nn.family import input_element, nn_op
from pyir_opt.dialects.nn.operands import INPUT
from pyir_opt.dialects.nn.settings import (
    AXES,
    INFERRED,
    INTEGER,
    INTEGERS,
    KEEP,
    OPEN_END,
    SHAPE,
    SIZES,
    Integers,
    Setting,
)
from pyir_opt.dialects.numeric import ActualExtents, Array, np
from pyir_opt.ir import OpDef, Operation, require
from pyir_opt.ir.extents import Extents, ShapeRule, Size, Sizes
from pyir_opt.ir.traits import SLICE, VIEW

START_AXIS = Setting[int]("start_axis", INTEGER, 0)
STOP_AXIS = Setting[int]("stop_axis", INTEGER, -1)
STARTS = Setting[Integers]("starts", SIZES)
ENDS = Setting[Integers]("ends", SIZES)
STEPS = Setting[Integers]("steps", INTEGERS, ())
DECREASE_AXIS = Setting[Integers]("decrease_axis", INTEGERS, ())


def _reshaping(mnemonic: str, summary: str, shape: ShapeRule, *settings: Setting[Any]) -> OpDef:
    rules: dict[str, Any] = {
        "element": input_element,
        "numbers": same_numbers,
        "axes": reshape_axes,
    }
    declare = nn_op(mnemonic, VIEW, [INPUT], shape, *settings, summary=summary, **rules)
    return declare(lambda op, e, x: x.reshape(e.results[0]))


def _reshaped(op: Operation, e: Extents) -> Sequence[Sizes]:
    old, written, new = e.shape(op[INPUT]), op[SHAPE], sizes_of(op, SHAPE, e)
    require(KEEP not in written[len(old) :], "keeps an axis that its operand does not have")
    require(written.count(INFERRED) <= 1, "can infer only one extent")
    kept = [axis for axis, size in enumerate(written) if size == KEEP]
    given = [new[axis] for axis, size in enumerate(written) if size not in (KEEP, INFERRED)]
    for size in given:
        e.at_least(size, 0, "an extent")
    # Kept axes are left out of both products, which keeps the rest static where it can be.
    count, known = prod(size for axis, size in enumerate(old) if axis not in kept), prod(given)
    if INFERRED in written:
        e.at_least(known, 1, "the product of the given extents")
        inferred = new[written.index(INFERRED)] = count // known
        known *= inferred
    e.equal(count, known)
    return [[old[axis] if axis in kept else size for axis, size in enumerate(new)]]


def _flattened(op: Operation, e: Extents) -> Sequence[Sizes]:
    old = e.shape(op[INPUT]) or [1]
    start, stop = axis_of(op[START_AXIS], len(old)), axis_of(op[STOP_AXIS], len(old))
    require(start <= stop, "has its start_axis after its stop_axis")
    return [[*old[:start], prod(old[start : stop + 1]), *old[stop + 1 :]]]


def _without(shape: Sizes, axes: Sequence[int], e: Extents) -> Sizes:
    for axis in axes:
        e.equal(shape[axis], 1)
    return [size for axis, size in enumerate(shape) if axis not in axes]


def _squeezed(op: Operation, e: Extents) -> Sequence[Sizes]:
    old = e.shape(op[INPUT])
    return [_without(old, axes_of(op[AXES], len(old)), e)]


def _unsqueezed(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape = list(e.shape(op[INPUT]))
    for axis in sorted(axes_of(op[AXES], len(shape) + len(op[AXES]))):
        shape.insert(axis, 1)
    return [shape]


identity = _reshaping("identity", "Its operand.", like_input)
reshape = _reshaping(
    "reshape",
    "The same elements in a new shape, where `keep` copies an extent and -1 is inferred.",
    _reshaped,
    SHAPE,
)
flatten = _reshaping(
    "flatten", "Merges the axes from one to another into one.", _flattened, START_AXIS, STOP_AXIS
)
squeeze = _reshaping("squeeze", "Drops these axes, whose extents must be 1.", _squeezed, AXES)
unsqueeze = _reshaping("unsqueeze", "Adds axes of extent 1 at these places.", _unsqueezed, AXES)


class Span(NamedTuple):
    """What a slice takes of one axis."""

    start: Size
    size: Size
    step: int = 1


def slice_spans(op: Operation, e: Extents) -> list[Span]:
    """Returns what an `nn.slice` takes of each axis of its operand."""
    shape = e.shape(op[INPUT])
    axes = axes_of(op[AXES], len(shape))
    starts, ends = sizes_of(op, STARTS, e), sizes_of(op, ENDS, e)
    steps = op[STEPS] or [1] * len(axes)
    same_length = len(axes) == len(starts) == len(ends) == len(steps)
    require(same_length, "needs a start, an end and a step for each of its axes")
    require(KEEP not in op[STARTS] + op[ENDS], "has 'keep' for a bound")
    spans = [Span(0, size) for size in shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        e.at_least(step, 1, "a step")
        start, end = _position(start, shape[axis], e), _position(end, shape[axis], e)
        from_the_start = isinstance(start, int) and start == 0
        length = end if from_the_start else e.maximum(end - start, 0)
        spans[axis] = Span(start, length if step == 1 else (length + step - 1) // step, step)
    return spans


def _position(bound: Size, extent: Size, e: Extents) -> Size:
    """As in Python, a negative bound counts from the end, and one out of range is clipped."""
    if not isinstance(bound, int):
        return e.if_less(bound, 0, e.maximum(bound + extent, 0), e.minimum(bound, extent))
    if bound < 0:
        return e.maximum(extent + bound, 0)
    return 0 if bound == 0 else extent if bound >= OPEN_END else e.minimum(bound, extent)


def _sliced(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape = [span.size for span in slice_spans(op, e)]
    return [_without(shape, axes_of(op[DECREASE_AXIS], len(shape)), e)]


def _sliced_numbers(op: Operation, e: Extents, x: Sizes, *bounds: Sizes) -> Sizes | None:
    match slice_spans(op, e):
        case [(int(start), int(size), step)]:
            return x[start::step][:size]
    return None


@nn_op(
    "slice",
    VIEW | SLICE,
    [INPUT],
    _sliced,
    *(AXES, STARTS, ENDS, STEPS, DECREASE_AXIS),
    element=input_element,
    numbers=_sliced_numbers,
)
def slice_(op: Operation, e: ActualExtents, x: Array) -> Array:
    """`x[start:end:step]` on each of `axes`. Those in `decrease_axis` are then dropped."""
    spans = [slice(start, start + size * step, step) for start, size, step in slice_spans(op, e)]
    return np.reshape(x[tuple(spans)], e.results[0])


@slice_.defines_axes
def _slice_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    source = shape_of(op[INPUT])
    sliced, dropped = axes_of(op[AXES], len(source)), axes_of(op[DECREASE_AXIS], len(source))
    kept = [axis for axis in range(len(source)) if axis not in dropped]
    return slice_axes(op, source, shape_of(op.result), sliced, kept)
