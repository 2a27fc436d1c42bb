"""Activation functions: elementwise ops, each with an in-place variant."""

from __future__ import annotations

from math import pi

from pyir_opt.dialects import math, scalars
from pyir_opt.dialects.folds import folds
from pyir_opt.dialects.nn.elementwise import apply_once, elementwise_op
from pyir_opt.dialects.nn.operands import FLOATS, NUMBERS, unary
from pyir_opt.dialects.nn.settings import ALPHA, FLAG, NUMBER, Setting
from pyir_opt.dialects.scalars import Scalar
from pyir_opt.ir import Operation
from pyir_opt.ir.traits import COSTLY

SLOPE = Setting[float]("slope", NUMBER)
OFFSET = Setting[float]("offset", NUMBER, 0.5)
APPROXIMATE = Setting[bool]("approximate", FLAG, False)

_ROOT_OF_HALF: float = 0.5**0.5
_ROOT_OF_2_OVER_PI: float = (2 / pi) ** 0.5


def _clamp(x: Scalar, high: float) -> Scalar:
    return scalars.minimum(scalars.maximum(x, 0), high)


def _softplus(x: Scalar) -> Scalar:
    return scalars.where(x > 20, x, scalars.exp(x).apply(math.log1p))


@elementwise_op("relu", 0, unary(NUMBERS))
def relu(op: Operation, x: Scalar) -> Scalar:
    """`maximum(x, 0)`."""
    return scalars.maximum(x, 0)


@elementwise_op("relu6", 0, unary(FLOATS))
def relu6(op: Operation, x: Scalar) -> Scalar:
    """`x`, clipped to between 0 and 6."""
    return _clamp(x, 6)


folds(relu, relu6)(apply_once)


@elementwise_op("leaky_relu", 0, unary(FLOATS), SLOPE)
def leaky_relu(op: Operation, x: Scalar) -> Scalar:
    """`x * slope` below zero, and elsewhere `x`."""
    return scalars.where(x < 0, x * op[SLOPE], x)


@elementwise_op("elu", COSTLY, unary(FLOATS), ALPHA)
def elu(op: Operation, x: Scalar) -> Scalar:
    """`(exp(x) - 1) * alpha` below zero, and elsewhere `x`."""
    return scalars.where(x < 0, x.apply(math.expm1) * op[ALPHA], x)


@elementwise_op("sigmoid", COSTLY, unary(FLOATS))
def sigmoid(op: Operation, x: Scalar) -> Scalar:
    """`1 / (1 + exp(-x))`."""
    return 1 / (scalars.exp(-x) + 1)


@elementwise_op("hardsigmoid", 0, unary(FLOATS), SLOPE, OFFSET)
def hardsigmoid(op: Operation, x: Scalar) -> Scalar:
    """`x * slope + offset`, clipped to between 0 and 1."""
    return _clamp(x * op[SLOPE] + op[OFFSET], 1)


@elementwise_op("hardswish", COSTLY, unary(FLOATS))
def hardswish(op: Operation, x: Scalar) -> Scalar:
    """`relu6(x + 3) * x / 6`."""
    return _clamp(x + 3, 6) * x / 6


@elementwise_op("silu", COSTLY, unary(FLOATS))
def silu(op: Operation, x: Scalar) -> Scalar:
    """`x / (1 + exp(-x))`."""
    return x / (scalars.exp(-x) + 1)


@elementwise_op("gelu", COSTLY, unary(FLOATS), APPROXIMATE)
def gelu(op: Operation, x: Scalar) -> Scalar:
    """`x` times the normal distribution function of `x`, or its approximation by tanh."""
    if op[APPROXIMATE]:
        curve = ((x + x * x * x * 0.044715) * _ROOT_OF_2_OVER_PI).apply(math.tanh)
    else:
        curve = (x * _ROOT_OF_HALF).apply(math.erf)
    return x * 0.5 * (curve + 1)


@elementwise_op("softplus", COSTLY, unary(FLOATS))
def softplus(op: Operation, x: Scalar) -> Scalar:
    """`log(1 + exp(x))`, and above 20 just `x`."""
    return _softplus(x)


@elementwise_op("mish", COSTLY, unary(FLOATS))
def mish(op: Operation, x: Scalar) -> Scalar:
    """`x * tanh(softplus(x))`."""
    return x * _softplus(x).apply(math.tanh)
