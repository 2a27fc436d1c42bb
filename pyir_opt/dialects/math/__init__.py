"""The `math` dialect. Most functions of floats are computed on doubles, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pyir_opt.dialects.arith.family import (
    BINARY,
    FASTMATH,
    FLAG_FORMATS,
    FLOATS,
    INTEGERS,
    LHS,
    OPERAND,
    RESULT,
    RHS,
    UNARY,
    Compute,
    apply,
    elementwise,
    float_op,
    integer_op,
    of_one_type,
    on_floats,
    truth_values,
)
from pyir_opt.dialects.arith.floats import maximum, minimum
from pyir_opt.dialects.arith.numbers import (
    round_half_away,
    rounded,
    signed,
    unsigned,
    widened,
    width_of,
    wrapped,
)
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import (
    F64,
    I1,
    Dialect,
    FloatType,
    OpDef,
    Operand,
    Operation,
    Result,
    TypeOf,
    Value,
    require,
)
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.traits import COSTLY

dialect = Dialect("math")


def _function(
    mnemonic: str,
    summary: str,
    compute: Compute,
    traits: int = COSTLY,
    operands: Sequence[Operand] = UNARY,
) -> OpDef:
    def meaning(op: Operation, *arrays: Array) -> Array:
        doubles = map(widened, np.broadcast_arrays(*arrays))
        return rounded(apply(compute, *doubles), op.result.type)

    return elementwise(mnemonic, traits, dialect, summary, **on_floats(*operands))(meaning)


def _on_each(function: Callable[..., float]) -> Callable[..., Array]:
    """For what Python can compute and NumPy cannot."""

    def compute(*operands: Array) -> Array:
        lanes = np.broadcast_arrays(*operands)
        results = map(function, *(map(float, operand.flat) for operand in lanes))
        return np.fromiter(results, float, lanes[0].size).reshape(lanes[0].shape)

    return compute


acos = _function("acos", "The inverse cosine.", "arccos")
acosh = _function("acosh", "The inverse hyperbolic cosine.", "arccosh")
asin = _function("asin", "The inverse sine.", "arcsin")
asinh = _function("asinh", "The inverse hyperbolic sine.", "arcsinh")
atan = _function("atan", "The inverse tangent.", "arctan")
atan2 = _function("atan2", "The angle of the point (second, first).", "arctan2", operands=BINARY)
atanh = _function("atanh", "The inverse hyperbolic tangent.", "arctanh")
cbrt = _function("cbrt", "The cube root.", "cbrt")
ceil = _function("ceil", "Rounds up to a whole number.", "ceil", traits=0)
cos = _function("cos", "The cosine.", "cos")
cosh = _function("cosh", "The hyperbolic cosine.", "cosh")
erf = _function("erf", "The error function.", _on_each(math.erf))
erfc = _function("erfc", "One less the error function.", _on_each(math.erfc))
exp = _function("exp", "e to a power.", "exp")
exp2 = _function("exp2", "2 to a power.", "exp2")
expm1 = _function("expm1", "e to a power, less one.", "expm1")
floor = _function("floor", "Rounds down to a whole number.", "floor", traits=0)
log = _function("log", "The natural logarithm.", "log")
log10 = _function("log10", "The logarithm to base 10.", "log10")
log1p = _function("log1p", "The natural logarithm of one more than a number.", "log1p")
log2 = _function("log2", "The logarithm to base 2.", "log2")
powf = _function("powf", "A float to the power of a float.", "float_power", operands=BINARY)
round = _function("round", "Rounds to a whole number, ties away from zero.", round_half_away)
roundeven = _function("roundeven", "Rounds to a whole number, ties to even.", "rint")
rsqrt = _function("rsqrt", "One over the square root.", lambda x: 1 / np.sqrt(x))
sin = _function("sin", "The sine.", "sin")
sinh = _function("sinh", "The hyperbolic sine.", "sinh")
sqrt = _function("sqrt", "The square root.", "sqrt")
tan = _function("tan", "The tangent.", "tan")
tanh = _function("tanh", "The hyperbolic tangent.", "tanh")
trunc = _function("trunc", "Rounds toward zero to a whole number.", "trunc")


_ROUNDINGS = (ceil, floor, round, roundeven, trunc)


@folds(*_ROUNDINGS)
def _round_once(op: Operation, known: Known, x: Value) -> Folded:
    """floor(ceil(x)) -> ceil(x), and likewise for any two roundings"""
    return x if x.made_by(*_ROUNDINGS) else None


absf = float_op("absf", "Clears the sign of a float.", "abs", operands=UNARY, owner=dialect)
copysign = float_op(
    "copysign", "The first float with the sign of the second.", "copysign", owner=dialect
)


@elementwise(
    "sincos",
    COSTLY,
    dialect,
    **of_one_type(FLOATS, UNARY, FASTMATH, [Result("sin"), Result("cos")]),
)
def sincos(op: Operation, x: Array) -> list[Array]:
    """The sine and the cosine."""
    return [rounded(part(widened(x)), op[OPERAND].type) for part in (np.sin, np.cos)]


@elementwise("fma", 0, dialect, **on_floats(LHS, RHS, Operand("addend")))
def fma(op: Operation, a: Array, b: Array, c: Array) -> Array:
    """`a * b + c`, rounded once."""
    if op.result.type.element is F64:
        return _on_each(_fma_of_doubles)(a, b, c)
    product, c = widened(a) * widened(b), widened(c)  # narrower floats multiply exactly
    total = np.asarray(product + c)
    error = (product - (total - (total - product))) + (c - (total - product))
    # Rounding an inexact sum to an odd double keeps it off the ties of any narrower type.
    even_and_inexact = (np.abs(error) > 0) & (total.view(np.int64) % 2 == 0)
    odd = np.where(even_and_inexact, np.nextafter(total, error * math.inf), total)
    return rounded(odd, op.result.type)


def _fma_of_doubles(a: float, b: float, c: float) -> float:
    from fractions import Fraction

    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


_CLAMP = on_floats(OPERAND, Operand("min"), Operand("max"))
_CLAMP["format"] = (
    f"$operand `to` ` ` `[` $min `,` $max `]` {FLAG_FORMATS[FASTMATH]} attr-dict `:` type($operand)"
)


@elementwise("clampf", COSTLY, dialect, **_CLAMP)
def clampf(op: Operation, x: Array, low: Array, high: Array) -> Array:
    """The nearest float between two bounds."""
    return maximum(minimum(x, high), low)


_BASE = LHS.typed(FLOATS)


@elementwise(
    "fpowi",
    COSTLY,
    dialect,
    operands=[_BASE, RHS.typed(INTEGERS)],
    results=[
        RESULT.typed(TypeOf(_BASE, "failed to verify that all of {lhs, result} have same type"))
    ],
    attrs=[FASTMATH],
    format=f"$lhs `,` $rhs {FLAG_FORMATS[FASTMATH]} attr-dict `:` type($lhs) `,` type($rhs)",
)
def fpowi(op: Operation, x: Array, n: Array) -> Array:
    """A float to the power of a signed integer."""
    x, n = widened(x), signed(n, op[RHS].type)
    magnitude = np.float_power(np.abs(x), widened(n))
    return rounded(np.where(n % 2, np.copysign(magnitude, x), magnitude), op.result.type)


@fpowi.checks_types
def _check_power(op: Operation) -> None:
    base, power = op.operand_types
    require(
        (base is base.element) == (power is power.element),
        "requires the same shape for all operands and results",
    )


def _classification(mnemonic: str, summary: str, test: Callable[[Array, float], Any]) -> OpDef:
    """The test is given magnitudes, and the least normal one of their type."""

    def meaning(op: Operation, x: Array) -> Any:
        element = op[OPERAND].type.element
        assert isinstance(element, FloatType)
        return test(np.abs(widened(x)), element.format.least_normal)

    return elementwise(
        mnemonic,
        owner=dialect,
        summary=summary,
        operands=[OPERAND.typed(FLOATS)],
        results=[RESULT.typed(truth_values(OPERAND))],
        attrs=[FASTMATH],
        format="$operand attr-dict `:` type($operand)",
    )(meaning)


isnan = _classification("isnan", "Whether a float is NaN.", lambda x, _: np.isnan(x))
isinf = _classification("isinf", "Whether a float is infinite.", lambda x, _: np.isinf(x))
isfinite = _classification("isfinite", "Whether a float is finite.", lambda x, _: np.isfinite(x))
isnormal = _classification(
    "isnormal",
    "Whether a float is finite, and neither zero nor subnormal.",
    lambda x, least: np.isfinite(x) & (x >= least),
)


_integer_op = partial(integer_op, owner=dialect)

absi = _integer_op("absi", "The magnitude of a signed integer.", "abs", operands=UNARY)
ctpop = _integer_op(
    "ctpop", "Counts the one bits.", "bitwise_count", COSTLY, view=unsigned, operands=UNARY
)


@elementwise("ctlz", COSTLY, dialect, **of_one_type(INTEGERS, UNARY))
def ctlz(op: Operation, x: Array) -> Array:
    """Counts the zero bits above the highest one."""
    type = op.result.type
    bits = unsigned(x, type)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return wrapped(width_of(type) - np.bitwise_count(bits).astype(np.int64), type)


@elementwise("cttz", COSTLY, dialect, **of_one_type(INTEGERS, UNARY))
def cttz(op: Operation, x: Array) -> Array:
    """Counts the zero bits below the lowest one."""
    type = op.result.type
    bits = signed(x, type)
    return wrapped(np.bitwise_count(unsigned(~bits & bits - 1, type)), type)


def _integer_power(x: Array, n: Array) -> Array:
    if np.any((x == 0) & (n < 0)):
        raise Undefined("division by zero")
    # Only 1 and -1 have a reciprocal that does not round to zero.
    return np.where(n < 0, np.power(x, n % 2) * (np.abs(x) == 1), np.power(x, np.maximum(n, 0)))


ipowi = _integer_op(
    "ipowi", "An integer to a signed power.", _integer_power, COSTLY, effects=[MayBeUndefined()]
)


@folds(powf, fpowi, ipowi)
def _first_power(op: Operation, known: Known, x: Value, power: Value) -> Folded:
    """x ** 1 -> x"""
    # As an exponent, a true `i1` is -1.
    return x if known.equals(power, 1) and power.type.element is not I1 else None
