"""Ops that make elements out of nothing: constants, shapes and random numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from pyir_opt.dialects.axes import over_result
from pyir_opt.dialects.folds import FILLED_WITH
from pyir_opt.dialects.nn.extents import like_input, sizes_of
from pyir_opt.dialects.nn.family import nn_op
from pyir_opt.dialects.nn.operands import FLOATS, INPUT, NUMBERS, RESULT, unary
from pyir_opt.dialects.nn.settings import KEEP, NUMBER, SHAPE, VALUE, Setting
from pyir_opt.dialects.numeric import ActualExtents, Array, Runner, np, to_array
from pyir_opt.dialects.scalars import Lanes, array_of, convert
from pyir_opt.ir import I64, OpDef, Operation, number_attr, require
from pyir_opt.ir.effects import DrawsRandom
from pyir_opt.ir.extents import Extents, Sizes
from pyir_opt.ir.opdef import Meaning
from pyir_opt.ir.traits import SHAPE_ONLY

PROBABILITY = Setting[float]("p", NUMBER, 0.5)
LOW = Setting[float]("min", NUMBER, 0.0)
HIGH = Setting[float]("max", NUMBER, 1.0)


def _given_shape(op: Operation, e: Extents) -> Sequence[Sizes]:
    require(KEEP not in op[SHAPE], "has no operand whose extent it could keep")
    shape = sizes_of(op, SHAPE, e)
    for size in shape:
        e.at_least(size, 0, "an extent")
    return [shape]


def _filled(op: Operation, e: Extents, *sizes: Sizes) -> Sizes | None:
    return [int(op[VALUE])] * (op.result.type.count or 0) if op[VALUE] % 1 == 0 else None


def _of_shape(mnemonic: str, *settings: Setting[float], **rest: Any) -> Callable[[Meaning], OpDef]:
    """Declares an op that is given only a `shape`. Its result's type says what its elements are."""
    return nn_op(mnemonic, 0, [], _given_shape, *settings, SHAPE, element=None, **rest)


_axes = partial(over_result, "elementwise")


@_of_shape("full", VALUE, numbers=_filled, axes=_axes)
def full(op: Operation, e: ActualExtents) -> Array:
    """A new tensor with one value everywhere."""
    return np.broadcast_to(to_array(number_attr(op[VALUE], op.result.type.element)), e.results[0])


FILLED_WITH.on(full)(lambda op: number_attr(op[VALUE], op.result.type.element))


@_of_shape("arange", result=RESULT.typed(NUMBERS), axes=_axes)
def arange(op: Operation, e: ActualExtents) -> Array:
    """0, 1, 2 and so on, in row-major order."""
    counting = Lanes(np.arange(prod(e.results[0]), dtype=np.int64), I64)
    return np.reshape(array_of(convert(counting, op.result.type.element)), e.results[0])


@nn_op("shape", SHAPE_ONLY, [INPUT], lambda op, e: [[op[INPUT].type.rank]], element=lambda op: I64)
def shape(op: Operation, e: Extents, x: Array) -> Array:
    """The extents of a tensor."""
    return np.array(x.shape)


shape.defines_numbers(lambda op, e: e.shape(op[INPUT]))


@_of_shape("uniform", LOW, HIGH, result=RESULT.typed(FLOATS), effects=[DrawsRandom()])
def uniform(op: Operation, e: ActualExtents, run: Runner) -> Array:
    """Random numbers, spread evenly from `min` to `max`."""
    return op[LOW] + (op[HIGH] - op[LOW]) * run.random().random(e.results[0])


@nn_op("dropout", 0, unary(FLOATS), like_input, PROBABILITY, effects=[DrawsRandom()])
def dropout(op: Operation, e: Extents, run: Runner, x: Array) -> Array:
    """As in training: zeroes each element with probability `p`, and divides the rest by `1 - p`."""
    p = op[PROBABILITY]
    return np.where(run.random().random(x.shape) < p, 0, x.astype(np.float64) / (1 - p))


@dropout.checks_types
def _check_probability(op: Operation) -> None:
    require(0 <= op[PROBABILITY] <= 1, "needs a probability between 0 and 1")
