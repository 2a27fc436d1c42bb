"""Functions of floats. Each is computed on doubles, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from pyir_opt.dialects.arith.family import (
    BOOLS,
    FLOATS,
    INTEGERS,
    Compute,
    apply,
    check_truth_values,
    elementwise,
    like_first_operand,
    on_floats,
    truth_values,
)
from pyir_opt.dialects.arith.flags import FASTMATH
from pyir_opt.dialects.arith.floats import maximum, minimum
from pyir_opt.dialects.arith.forms import Arithmetic, Flagged, Test, WrittenFlags
from pyir_opt.dialects.arith.numbers import round_half_away, rounded, signed, widened
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import F64, Dialect, DictAttr, FloatType, OpDef, Operation, Type, require
from pyir_opt.ir.traits import COSTLY
from pyir_opt.syntax import Draft, Name, Printer

dialect = Dialect("math", attributes=())


def _function(
    mnemonic: str, summary: str, compute: Compute, traits: int = COSTLY, arity: int = 1
) -> OpDef:
    def meaning(op: Operation, *operands: Array) -> Array:
        doubles = map(widened, np.broadcast_arrays(*operands))
        return rounded(apply(compute, *doubles), op.result.type)

    meaning.__doc__ = summary
    return elementwise(mnemonic, traits, dialect, **on_floats(arity))(meaning)


def _on_each(function: Callable[..., float]) -> Callable[..., Array]:
    """For what Python can compute and NumPy cannot."""

    def compute(*operands: Array) -> Array:
        lanes = np.broadcast_arrays(*operands)
        results = map(function, *(map(float, operand.flat) for operand in lanes))
        return np.fromiter(results, float, lanes[0].size).reshape(lanes[0].shape)

    return compute


def _reciprocal_root(x: Array) -> Any:
    return 1 / np.sqrt(x)


acos = _function("acos", "The inverse cosine.", "arccos")
acosh = _function("acosh", "The inverse hyperbolic cosine.", "arccosh")
asin = _function("asin", "The inverse sine.", "arcsin")
asinh = _function("asinh", "The inverse hyperbolic sine.", "arcsinh")
atan = _function("atan", "The inverse tangent.", "arctan")
atan2 = _function("atan2", "The angle of the point (second, first).", "arctan2", arity=2)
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
powf = _function("powf", "A float to the power of a float.", "float_power", arity=2)
round = _function("round", "Rounds to a whole number, ties away from zero.", round_half_away)
roundeven = _function("roundeven", "Rounds to a whole number, ties to even.", "rint")
rsqrt = _function("rsqrt", "One over the square root.", _reciprocal_root)
sin = _function("sin", "The sine.", "sin")
sinh = _function("sinh", "The hyperbolic sine.", "sinh")
sqrt = _function("sqrt", "The square root.", "sqrt")
tan = _function("tan", "The tangent.", "tan")
tanh = _function("tanh", "The hyperbolic tangent.", "tanh")
trunc = _function("trunc", "Rounds toward zero to a whole number.", "trunc")


@elementwise("absf", 0, dialect, **on_floats(1))
def absf(op: Operation, x: Array) -> Any:
    """Clears the sign of a float."""
    return np.abs(x)


@elementwise("copysign", 0, dialect, **on_floats(2))
def copysign(op: Operation, x: Array, y: Array) -> Any:
    """The first float with the sign of the second."""
    return np.copysign(x, y)


@elementwise("sincos", COSTLY, dialect, **on_floats(1) | {"results": [FLOATS, FLOATS]})
def sincos(op: Operation, x: Array) -> list[Array]:
    """The sine and the cosine."""
    return [rounded(part(widened(x)), op.operands[0].type) for part in (np.sin, np.cos)]


@elementwise("fma", 0, dialect, **on_floats(3))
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


class ClampForm(Arithmetic):
    terminal = "CLAMP"

    def write(self, op: Operation, p: Printer) -> str:
        value, *bounds = op.operands
        attrs = self.write_attrs(op, p)
        return f" {value.name} to [{p.values(bounds)}]{attrs} : {p.show(value.type)}"


@elementwise("clampf", COSTLY, dialect, **on_floats(3) | {"form": ClampForm(FASTMATH)})
def clampf(op: Operation, x: Array, low: Array, high: Array) -> Array:
    """The nearest float between two bounds."""
    return maximum(minimum(x, high), low)


class IntegerPowerForm(Flagged):
    terminal = "INTEGER_POWER"

    def read(
        self,
        op: Draft,
        values: list[Name],
        flags: WrittenFlags | None,
        attrs: DictAttr | None,
        base: Type,
        power: Type,
    ) -> None:
        op.use(values, [base, power])
        self.read_attrs(op, flags, attrs)
        op.types = [base]

    def write(self, op: Operation, p: Printer) -> str:
        return f" {p.values(op.operands)}{self.write_attrs(op, p)} : {p.types(op.operands)}"


@elementwise(
    "fpowi",
    COSTLY,
    dialect,
    operands=[FLOATS, INTEGERS],
    results=[FLOATS],
    attrs=[FASTMATH],
    form=IntegerPowerForm(FASTMATH),
    infer=like_first_operand,
)
def fpowi(op: Operation, x: Array, n: Array) -> Array:
    """A float to the power of a signed integer."""
    x, n = widened(x), signed(n, op.operands[1].type)
    magnitude = np.float_power(np.abs(x), widened(n))
    return rounded(np.where(n % 2, np.copysign(magnitude, x), magnitude), op.result.type)


@fpowi.checks_types
def _check_power(op: Operation) -> None:
    base, power = op.operand_types
    require(base is op.result.type, "failed to verify that all of {lhs, result} have same type")
    require(
        (base is base.element) == (power is power.element),
        "requires the same shape for all operands and results",
    )


def _classification(mnemonic: str, summary: str, test: Callable[[Array, float], Any]) -> OpDef:
    """The test is given magnitudes, and the least normal one of their type."""

    def meaning(op: Operation, x: Array) -> Any:
        element = op.operands[0].type.element
        assert isinstance(element, FloatType)
        return test(np.abs(widened(x)), element.format.least_normal)

    meaning.__doc__ = summary
    return elementwise(
        mnemonic,
        owner=dialect,
        operands=[FLOATS],
        results=[BOOLS],
        attrs=[FASTMATH],
        form=Test(),
        check_types=[check_truth_values],
        infer=truth_values,
    )(meaning)


isnan = _classification("isnan", "Whether a float is NaN.", lambda x, _: np.isnan(x))
isinf = _classification("isinf", "Whether a float is infinite.", lambda x, _: np.isinf(x))
isfinite = _classification("isfinite", "Whether a float is finite.", lambda x, _: np.isfinite(x))
isnormal = _classification(
    "isnormal",
    "Whether a float is finite, and neither zero nor subnormal.",
    lambda x, least: np.isfinite(x) & (x >= least),
)
