"""Reductions, and the composite ops that are built around them.

A sum takes its terms one by one in row-major order, as the loops from `lower` do. NumPy's own
adds in pairs, in a pattern that depends on how the array lies in memory.

Adding n terms one by one is off by at most n roundings, relative to the sum of their magnitudes. So
a *short* sum is accumulated in its element type, and a *long* one in f64. Which of the two it is
depends on the number of terms, and never on whether a type states that number.

One f64 accumulator serves both kinds. An addition or a division of narrower floats gives the same
bits when it is done in f32 or f64 and then rounded, since those have over twice the precision.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from pyir_opt.dialects import math, scalars
from pyir_opt.dialects.axes import Axes, ShapeOf, in_order, over_result, without
from pyir_opt.dialects.nn.extents import axis_of
from pyir_opt.dialects.nn.family import nn_op, on_shape_tensors
from pyir_opt.dialects.nn.operands import (
    FLOATS,
    INDEX_TENSOR,
    INPUT,
    MEAN,
    NORM_BIAS,
    NORM_WEIGHT,
    NUMBERS,
    RESULT,
    TENSOR,
    VARIANCE,
    unary,
)
from pyir_opt.dialects.nn.settings import AXES, AXIS, FLAG, INTEGER, NUMBER, Setting
from pyir_opt.dialects.numeric import ActualExtents, Array, np
from pyir_opt.dialects.scalars import Lanes, Scalar, array_of, convert, limits
from pyir_opt.ir import F32, F64, Constraint, FloatType, Interface, OpDef, Operation, Type, Value
from pyir_opt.ir.extents import Extents, Sizes, equal_shapes
from pyir_opt.ir.traits import COSTLY

_MOST_SHORT_TERMS = 1024
"""The error of this many f32 roundings is below 1e-4."""


def most_short_terms(element: FloatType) -> int:
    """A narrower type than f32 takes only as many terms as keep its error below 1/64."""
    return min(_MOST_SHORT_TERMS, 1 << max(0, element.format.fraction_bits - 5))


def accumulator_type(element: Type, terms: object) -> Type:
    """The type of a running sum. A number of terms that is not an `int` may be any."""
    if not isinstance(element, FloatType) or (element.bitwidth or 0) >= 64:
        return element
    return element if isinstance(terms, int) and terms <= most_short_terms(element) else F64


def at_least_single(element: Type) -> Type:
    """Widens a small float to f32, since a sum of many ones overflows an f16."""
    return F32 if (element.bitwidth or 0) < 32 else element


def rounded(total: Scalar, element: Type) -> Scalar:
    """Rounds a sum by way of f32, since few machines round an f64 to a smaller type directly."""
    if total.type is element:
        return total
    return convert(convert(total, at_least_single(element)), element)


KEEPDIM = Setting[bool]("keepdim", FLAG, False)
LAST_AXIS = Setting[int]("axis", INTEGER, -1)
CHANNEL_AXIS = Setting[int]("axis", INTEGER, 1)
EPSILON = Setting[float]("epsilon", NUMBER, 1e-5)

_CHUNK_ELEMENTS = 1 << 18
"""A reduction takes this many at a time, so that it needs little memory of its own."""


class Reducer(NamedTuple):
    combine: Callable[[Scalar, Scalar], Scalar]
    start: Callable[[Type], float]
    ufunc: str = ""
    """NumPy's name for `combine`, if the order of the elements matters."""

    def accumulator(self, element: Type, terms: object) -> Type:
        """The type in which it combines so many elements."""
        return accumulator_type(element, terms) if self is SUM else element

    def __call__(self, x: Scalar, axes: Sequence[int], terms: int | None = None) -> Scalar:
        """Reduces an array, and keeps the axes with extent 1. The result is not yet `rounded`.

        If given, `terms` decides the accumulator's type, in place of the number that there are.
        """
        array = array_of(x)
        shape = [1 if axis in axes else size for axis, size in enumerate(array.shape)]
        count, lanes = prod(array.shape[axis] for axis in axes), prod(shape)
        type = self.accumulator(x.type, terms or count)
        rows = np.moveaxis(array, sorted(axes), range(len(axes))).reshape(count, lanes)
        total = np.full((1, lanes), array_of(x.constant(self.start(type), type)))
        step = max(1, _CHUNK_ELEMENTS // max(1, lanes))
        for first in range(0, count if lanes else 0, step):
            total = self.fold(total, rows[first : first + step].astype(total.dtype), type)
        return Lanes(total.reshape(shape), type)

    def fold(self, total: Array, terms: Array, type: Type) -> Array:
        """Combines one row with each row of `terms` in turn."""
        rows: Array = np.concatenate([total, terms])
        if self.ufunc:
            rows = getattr(np, self.ufunc).accumulate(rows, dtype=rows.dtype)[-1:]
        while len(rows) > 1:  # The halves may overlap, which changes no maximum.
            half = (len(rows) + 1) // 2
            rows = array_of(self.combine(Lanes(rows[:half], type), Lanes(rows[-half:], type)))
        return rows


SUM = Reducer(Scalar.__add__, lambda _: 0, "add")
PRODUCT = Reducer(Scalar.__mul__, lambda _: 1, "multiply")
MAXIMUM = Reducer(scalars.maximum, lambda type: limits(type)[0])
MINIMUM = Reducer(scalars.minimum, lambda type: limits(type)[1])

REDUCER: Interface[Reducer] = Interface()
"""How a `reduce_` op combines elements. `reduce_mean` then divides."""


def reduced_axes(op: Operation) -> list[int]:
    """Those that a reduction or a composite op reduces over, counted from 0 and in order."""
    rank, plain = op[INPUT].type.rank, op.defn.plain
    if AXES.name in plain.keys:
        return sorted({axis_of(axis, rank) for axis in op[AXES]}) or list(range(rank))
    axis = axis_of(op[plain.keys["axis"]], rank)
    return list(range(axis, rank)) if plain is layer_norm else [axis]


def _reduced(op: Operation, e: Extents) -> Sequence[Sizes]:
    axes, shape = reduced_axes(op), e.shape(op[INPUT])
    kept = [(axis, size) for axis, size in enumerate(shape) if op[KEEPDIM] or axis not in axes]
    return [[1 if axis in axes else size for axis, size in kept]]


def _reduction_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    loops, reduced = shape_of(op[INPUT]), tuple(reduced_axes(op))
    result = without(in_order(len(loops)), reduced)
    if not op[KEEPDIM]:
        result = tuple([loop for loop in result if loop is not None])
    return Axes("reduction", loops, [in_order(len(loops))], [result], reduced)


def mean(x: Scalar, axes: Sequence[int], terms: int | None = None) -> Scalar:
    return rounded(SUM(x, axes, terms) / prod(array_of(x).shape[axis] for axis in axes), x.type)


_reducing = partial(nn_op, axes=_reduction_axes)


def _reduction(name: str, what: str, types: Constraint, reducer: Reducer, traits: int = 0) -> OpDef:
    def meaning(op: Operation, e: ActualExtents, x: Array) -> Array:
        reduce = mean if op.defn is reduce_mean else reducer
        reduced = reduce(Lanes(x, op.result.type), reduced_axes(op))
        return np.reshape(array_of(rounded(reduced, op.result.type.element)), e.results[0])

    summary = f"The {what} over `axes`, or over all if there are none."
    defn = _reducing(name, traits, unary(types), _reduced, AXES, KEEPDIM, summary=summary)(meaning)
    REDUCER.on(defn)(reducer)
    return defn


reduce_mean = _reduction("reduce_mean", "mean", FLOATS, SUM, COSTLY)
reduce_sum = _reduction("reduce_sum", "sum", NUMBERS, SUM)
reduce_prod = _reduction("reduce_prod", "product", NUMBERS, PRODUCT)
reduce_max = _reduction("reduce_max", "maximum", TENSOR, MAXIMUM)
reduce_min = _reduction("reduce_min", "minimum", TENSOR, MINIMUM)

reduce_prod.defines_numbers(partial(on_shape_tensors, lambda op, e, x: [prod(x)]))


def _searched(op: Operation, e: Extents) -> Sequence[Sizes]:
    e.at_least(e.shape(op[INPUT])[reduced_axes(op)[0]], 1, "the extent of its axis")
    return _reduced(op, e)


@_reducing(
    "argmax",
    0,
    unary(NUMBERS),
    _searched,
    AXIS,
    KEEPDIM,
    result=RESULT.typed(INDEX_TENSOR),
    element=None,
)
def argmax(op: Operation, e: Extents, x: Array) -> Array:
    """Where along an axis the first NaN is, or else the first maximum."""
    return np.asarray(np.argmax(x, op[AXIS], keepdims=op[KEEPDIM]))


def _along_axis(op: Operation, e: Extents) -> Sequence[Sizes]:
    reduced_axes(op)  # This refuses an axis that is out of range.
    return [e.shape(op[INPUT])]


def _composite_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    same, reduced = in_order(op.result.type.rank), tuple(reduced_axes(op))
    parameters = [reduced] * len(_parameters(op))
    return Axes("composite", shape_of(op.result), [same, *parameters], [same], reduced)


def _parameters(op: Operation) -> list[Value]:
    """The operands after the input: a norm's mean, variance, weight and bias, if it has them."""
    return op.operands[1:]


def _shifted(op: Operation, array: Array) -> Scalar:
    """Subtracts the maximum, so that no `exp` overflows."""
    x = Lanes(array, op.result.type)
    return x - MAXIMUM(x, reduced_axes(op))


def share(power: Scalar, total: Scalar) -> Scalar:
    """An element of a softmax, from its power and their sum, which may be too large for f16."""
    type = at_least_single(power.type)
    return convert(convert(power, type) / convert(total, type), power.type)


def logarithm(total: Scalar, element: Type) -> Scalar:
    """The logarithm of the sum of a softmax's powers, which may overflow an f16."""
    return convert(convert(total, at_least_single(element)).apply(math.log), element)


_composite = partial(nn_op, axes=_composite_axes, in_place=True)


@_composite("softmax", COSTLY, unary(FLOATS), _along_axis, LAST_AXIS)
def softmax(op: Operation, e: Extents, x: Array) -> Array:
    """`exp(x)`, divided by its sum along an axis."""
    powers = scalars.exp(_shifted(op, x))
    return np.asarray(array_of(share(powers, SUM(powers, reduced_axes(op)))))


@_composite("log_softmax", COSTLY, unary(FLOATS), _along_axis, LAST_AXIS)
def log_softmax(op: Operation, e: Extents, x: Array) -> Array:
    """The logarithm of `softmax`."""
    shifted = _shifted(op, x)
    total = SUM(scalars.exp(shifted), reduced_axes(op))
    return np.asarray(array_of(shifted - logarithm(total, shifted.type)))


def inverse_deviation(op: Operation, variance: Scalar) -> Scalar:
    return (variance + op[EPSILON]).apply(math.rsqrt)


def normalized(op: Operation, x: Scalar, mean: Scalar, factor: Scalar, *affine: Scalar) -> Scalar:
    """An element of a norm's result. `affine` is whichever of weight and bias it has."""
    y = (x - mean) * factor
    y = y * affine[0] if op[NORM_WEIGHT] else y
    return y + affine[-1] if op[NORM_BIAS] else y


def _with_trailing_parameters(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape, axis = list(e.shape(op[INPUT])), reduced_axes(op)[0]
    for parameter in _parameters(op):
        shape[axis:] = equal_shapes(shape[axis:], e.shape(parameter), e)
    return [shape]


_NORM_OPERANDS = [*unary(FLOATS), NORM_WEIGHT, NORM_BIAS]


@_composite("layer_norm", COSTLY, _NORM_OPERANDS, _with_trailing_parameters, LAST_AXIS, EPSILON)
def layer_norm(op: Operation, e: Extents, *arrays: Array) -> Array:
    """Brings the axes from `axis` on to mean 0 and variance 1, then applies weight and bias."""
    x, *affine = (Lanes(array, op.result.type) for array in arrays)
    centre = mean(x, reduced_axes(op))
    deviation = x - centre
    factor = inverse_deviation(op, mean(deviation * deviation, reduced_axes(op)))
    return np.asarray(array_of(normalized(op, x, centre, factor, *affine)))


def _with_channel_parameters(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape = list(e.shape(op[INPUT]))
    axis = axis_of(op[CHANNEL_AXIS], len(shape))
    for parameter in _parameters(op):
        shape[axis : axis + 1] = equal_shapes([shape[axis]], e.shape(parameter), e)
    return [shape]


@nn_op(
    "batch_norm",
    COSTLY,
    [*unary(FLOATS), MEAN, VARIANCE, NORM_WEIGHT, NORM_BIAS],
    _with_channel_parameters,
    *(CHANNEL_AXIS, EPSILON),
    in_place=True,
)
def batch_norm(op: Operation, e: Extents, x: Array, *parameters: Array) -> Array:
    """Normalizes `x` by a given mean and variance for each channel, as in inference."""
    type, trailing = op.result.type, [1] * (x.ndim - 1 - op[CHANNEL_AXIS] % x.ndim)
    centre, variance, *affine = (
        Lanes(one.reshape(len(one), *trailing), type) for one in parameters
    )
    factor = inverse_deviation(op, variance)
    return np.asarray(array_of(normalized(op, Lanes(x, type), centre, factor, *affine)))


@batch_norm.defines_axes
def _batch_norm_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    rank = op.result.type.rank
    parameters = [(axis_of(op[CHANNEL_AXIS], rank),)] * len(_parameters(op))
    return over_result("elementwise", op, shape_of, in_order(rank), *parameters)
