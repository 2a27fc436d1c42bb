"""Ops on each element. Their operands broadcast, and each has an in-place variant."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import pi
from typing import Any

from pyir_opt.dialects import arith, math, scalars
from pyir_opt.dialects.folds import (
    Folded,
    Known,
    cancel_negation,
    combine_with_itself,
    folds,
    has_neutral,
    merge_casts,
)
from pyir_opt.dialects.nn.extents import broadcast, elementwise_axes, same_numbers
from pyir_opt.dialects.nn.family import common_element, nn_op, on_shape_tensors
from pyir_opt.dialects.nn.operands import (
    BITS,
    CONDITION,
    FLOATS,
    INPUT,
    LHS,
    MAX_TENSOR,
    MIN_TENSOR,
    NUMBERS,
    RHS,
    TENSOR,
    binary,
    unary,
)
from pyir_opt.dialects.nn.settings import ALPHA, FLAG, NUMBER, Setting
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.dialects.scalars import Formula, Lanes, Scalar, array_of
from pyir_opt.ir import I1, Interface, OpDef, Operation, Type, Value, require
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.extents import Extents, Size, Sizes, Symbols
from pyir_opt.ir.groups import OperandGroup
from pyir_opt.ir.traits import COMMUTATIVE, COSTLY, ELEMENTWISE

SCALE = Setting[float]("scale", NUMBER, 1.0)
BIAS = Setting[float]("bias", NUMBER, 0.0)
MIN = Setting[float | None]("min", NUMBER, None)
MAX = Setting[float | None]("max", NUMBER, None)

FORMULA: Interface[Formula] = Interface()
"""`formula(op, *elements)` is an element of the result, from one of each operand that is there."""


def _broadcast(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [broadcast(op.operands, e)]


def elementwise_op(
    mnemonic: str,
    traits: int,
    operands: Sequence[OperandGroup],
    *settings: Setting[Any],
    **rest: Any,
) -> Callable[[Formula], OpDef]:
    """Declares an op from its formula, which is also its meaning and its lowering."""

    def define(formula: Formula) -> OpDef:
        def meaning(op: Operation, e: Extents, *arrays: Array) -> Array:
            return np.asarray(array_of(formula(op, *map(Lanes, arrays, op.operand_types))))

        meaning.__doc__ = formula.__doc__
        options: dict[str, Any] = rest | {"axes": elementwise_axes, "in_place": True}
        declare = nn_op(mnemonic, ELEMENTWISE | traits, operands, _broadcast, *settings, **options)
        defn = declare(meaning)
        FORMULA.on(defn)(formula)
        return defn

    return define


def _simple(
    mnemonic: str,
    summary: str,
    operands: Sequence[OperandGroup],
    compute: Formula,
    traits: int = 0,
    **rest: Any,
) -> OpDef:
    """An op with no settings, whose formula therefore does not take the op."""
    declare = elementwise_op(mnemonic, traits, operands, summary=summary, **rest)
    return declare(lambda op, *elements: compute(*elements))


def _function(mnemonic: str, function: OpDef) -> OpDef:
    """A function of one float that `math` has too."""
    traits = function.traits & COSTLY
    return _simple(mnemonic, function.summary, unary(FLOATS), lambda x: x.apply(function), traits)


def _truth_values(op: Operation) -> Type:
    common_element(op.operand_types)
    return I1


def _comparison(mnemonic: str, sign: str, relation: str, traits: int = 0) -> OpDef:
    def compare(x: Scalar, y: Scalar) -> Scalar:
        return x.compare(relation, y)

    summary = f"Whether `x {sign} y`."
    return _simple(mnemonic, summary, binary(TENSOR), compare, traits, element=_truth_values)


exp, expm1 = _function("exp", math.exp), _function("expm1", math.expm1)
log, log1p = _function("log", math.log), _function("log1p", math.log1p)
log2, log10 = _function("log2", math.log2), _function("log10", math.log10)
sqrt, rsqrt = _function("sqrt", math.sqrt), _function("rsqrt", math.rsqrt)
sin, cos, tan = _function("sin", math.sin), _function("cos", math.cos), _function("tan", math.tan)
asin, acos = _function("asin", math.asin), _function("acos", math.acos)
atan = _function("atan", math.atan)
sinh, cosh = _function("sinh", math.sinh), _function("cosh", math.cosh)
tanh, erf = _function("tanh", math.tanh), _function("erf", math.erf)
floor, ceil = _function("floor", math.floor), _function("ceil", math.ceil)
round_ = _function("round", math.roundeven)

add = _simple("add", "`x + y`.", binary(NUMBERS), Scalar.__add__, COMMUTATIVE)
sub = _simple("sub", "`x - y`.", binary(NUMBERS), Scalar.__sub__)
mul = _simple("mul", "`x * y`.", binary(NUMBERS), Scalar.__mul__, COMMUTATIVE)
maximum = _simple("maximum", "The greater, or NaN.", binary(TENSOR), scalars.maximum, COMMUTATIVE)
minimum = _simple("minimum", "The lesser, or NaN.", binary(TENSOR), scalars.minimum, COMMUTATIVE)
neg = _simple("neg", "`-x`.", unary(NUMBERS), Scalar.__neg__)
square = _simple("square", "`x * x`.", unary(NUMBERS), lambda x: x * x)
reciprocal = _simple("reciprocal", "`1 / x`.", unary(FLOATS), lambda x: 1 / x, COSTLY)

equal = _comparison("equal", "==", "eq", COMMUTATIVE)
not_equal = _comparison("not_equal", "!=", "ne", COMMUTATIVE)
less, less_equal = _comparison("less", "<", "lt"), _comparison("less_equal", "<=", "le")
greater, greater_equal = _comparison("greater", ">", "gt"), _comparison("greater_equal", ">=", "ge")

and_ = _simple("and", "Bitwise and.", binary(BITS), Scalar.__and__, COMMUTATIVE)
or_ = _simple("or", "Bitwise or.", binary(BITS), Scalar.__or__, COMMUTATIVE)
xor = _simple("xor", "Bitwise exclusive or.", binary(BITS), Scalar.__xor__, COMMUTATIVE)
not_ = _simple("not", "Flips every bit.", unary(BITS), lambda x: x ^ -1)


@elementwise_op("abs", 0, unary(NUMBERS))
def abs_(op: Operation, x: Scalar) -> Scalar:
    """The magnitude."""
    return x.apply(math.absf if x.is_float else math.absi)


@elementwise_op("div", COSTLY, binary(NUMBERS), effects=[MayBeUndefined()])
def div(op: Operation, x: Scalar, y: Scalar) -> Scalar:
    """`x / y`; integers round toward 0."""
    return x / y


@elementwise_op("pow", COSTLY, binary(NUMBERS), effects=[MayBeUndefined()])
def pow_(op: Operation, x: Scalar, y: Scalar) -> Scalar:
    """`x` to the power `y`."""
    return x.apply(math.powf if x.is_float else math.ipowi, y)


@elementwise_op("floor_div", COSTLY, binary(NUMBERS), effects=[MayBeUndefined()])
def floor_div(op: Operation, x: Scalar, y: Scalar) -> Scalar:
    """`x / y`, rounded down."""
    return (x / y).apply(math.floor) if x.is_float else x.apply(arith.floordivsi, y)


def _on_sizes(defn: OpDef, formula: Callable[[Symbols, Size, Size], Size]) -> None:
    """Declares what a binary op computes on two shape tensors, which may broadcast."""

    def rule(op: Operation, e: Symbols, a: Sizes, b: Sizes) -> Sizes:
        return [formula(e, a[i % len(a)], b[i % len(b)]) for i in range(op.result.type.count or 0)]

    defn.defines_numbers(partial(on_shape_tensors, rule))


_on_sizes(add, lambda e, a, b: a + b)
_on_sizes(sub, lambda e, a, b: a - b)
_on_sizes(mul, lambda e, a, b: a * b)
_on_sizes(floor_div, lambda e, a, b: e.floor_div(a, b))
_on_sizes(maximum, lambda e, a, b: e.maximum(a, b))
_on_sizes(minimum, lambda e, a, b: e.minimum(a, b))


@elementwise_op("mod", COSTLY, binary(NUMBERS), effects=[MayBeUndefined()])
def mod(op: Operation, x: Scalar, y: Scalar) -> Scalar:
    """The remainder, with the sign of `y`."""
    rest = x.apply(arith.remf if x.is_float else arith.remsi, y)
    return scalars.where(rest.compare("ne", 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def _scaled(op: Operation, e: Extents, x: Sizes) -> Sizes | None:
    scale, bias = op[SCALE], op[BIAS]
    return [size * int(scale) + int(bias) for size in x] if scale % 1 == bias % 1 == 0 else None


@elementwise_op("scale", 0, unary(NUMBERS), SCALE, BIAS, numbers=_scaled)
def scale(op: Operation, x: Scalar) -> Scalar:
    """`x * scale + bias`. A bias of zero is not added, so -0.0 keeps its sign."""
    scaled = x if op[SCALE] == 1 else x * op[SCALE]
    return scaled + op[BIAS] if op[BIAS] else scaled


@elementwise_op("cast", 0, [INPUT], element=None, effects=[MayBeUndefined()], numbers=same_numbers)
def cast(op: Operation, x: Scalar) -> Scalar:
    """Converts to the result's element type. Floats lose their fraction; all but 0 is true."""
    return scalars.convert(x, op.result.type.element)


@elementwise_op("clip", 0, [*unary(NUMBERS), MIN_TENSOR, MAX_TENSOR], MIN, MAX)
def clip(op: Operation, x: Scalar, *bounds: Scalar) -> Scalar:
    """`minimum(maximum(x, min), max)`. Each bound is a number, a tensor or absent."""
    low = bounds[0] if op[MIN_TENSOR] else op[MIN]
    high = bounds[-1] if op[MAX_TENSOR] else op[MAX]
    x = x if low is None else scalars.maximum(x, low)
    return x if high is None else scalars.minimum(x, high)


@clip.checks_types
def _check_bounds(op: Operation) -> None:
    for setting, operand in ((MIN, MIN_TENSOR), (MAX, MAX_TENSOR)):
        require(op[setting] is None or not op[operand], f"has '{setting.name}' twice")


def _element_of_choices(op: Operation) -> Type:
    return common_element([op[LHS].type, op[RHS].type])


@elementwise_op("where", 0, [CONDITION, LHS, RHS], element=_element_of_choices)
def where(op: Operation, condition: Scalar, x: Scalar, y: Scalar) -> Scalar:
    """`x` where the condition holds, and elsewhere `y`."""
    return scalars.where(condition, x, y)


# Activation functions.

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


# Adding +0.0 is not here, since it turns -0.0 into +0.0. As an integer, -0.0 is 0.
has_neutral(-0.0, add)
has_neutral(0, sub, or_, xor)
has_neutral(1, mul, div, pow_)
has_neutral(-1, and_)
folds(maximum, minimum, and_, or_)(combine_with_itself)
folds(neg, not_)(cancel_negation)
folds(cast)(merge_casts)


@folds(abs_, floor, ceil, round_, relu, relu6)
def _apply_once(op: Operation, known: Known, x: Value) -> Folded:
    """abs(abs(x)) -> abs(x), and likewise for a rounding or a relu"""
    return x if x.made_by(op.defn.plain) else None


@folds(scale)
def _drop_unit_scale(op: Operation, known: Known, x: Value) -> Folded:
    """scale(x, 1, 0) -> x"""
    return x if (op[SCALE], op[BIAS]) == (1, 0) else None


@folds(where)
def _decide_where(op: Operation, known: Known, condition: Value, x: Value, y: Value) -> Folded:
    """where(true, x, y) -> x, and where(c, x, x) -> x"""
    if truth := known.splat(condition):
        return x if truth.value else y
    return x if x is y else None
