"""Arithmetic, comparison and logic on each element of a tensor."""

from __future__ import annotations

import operator
from functools import reduce
from math import inf

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.broadcasting import broadcastable
from pyir_opt.importers.paddle.checks import assert_all, check, check_nonzero
from pyir_opt.importers.paddle.converters import converts
from pyir_opt.importers.paddle.tensors import Number, Tensor, as_tensor, equal, representable, where
from pyir_opt.ir import BF16, F16, F32, I1, I8, I16, I32, OpDef, Type, require, wrap

INTEGER_TO_FLOAT_OPS = "exp", "expm1", "log", "log1p", "log2", "log10"
"""These give `float32` for integers, although a saved program states the operand's type."""


def unary(name: str, defn: OpDef) -> None:
    @converts(name)
    def convert(x: Tensor) -> Tensor:
        return x.apply(defn)


def _as_float(x: Tensor) -> Tensor:
    return x if x.is_float else x.cast(F32)


def _unary_on_floats(name: str) -> None:
    @converts(name)
    def convert(x: Tensor) -> Tensor:
        return _as_float(x).apply(nn.dialect.ops[name])


def _binary(name: str, defn: OpDef, on_bools: OpDef | None = None) -> None:
    @converts(name)
    def convert(x: Tensor, y: Tensor) -> Tensor:
        x, y = broadcastable(*_promoted(x, y))
        return x.apply(on_bools if on_bools and x.element is I1 else defn, y)


def _logical(name: str, defn: OpDef) -> None:
    @converts(name)
    def convert(x: Tensor, y: Tensor) -> Tensor:
        x, y = broadcastable(x.cast(I1), y.cast(I1))
        return x.apply(defn, y)


def _promoted(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Casts both operands to the type of one of them.

    A float wins over an integer. Failing that, a tensor with axes wins over one of rank 0, and
    then the wider type wins.
    """
    winner = max(x, y, key=lambda one: (one.is_float, one.rank > 0, one.element.bitwidth))
    return x.cast(winner.element), y.cast(winner.element)


for _name in INTEGER_TO_FLOAT_OPS:
    _unary_on_floats(_name)
for _name in (
    *("sqrt", "rsqrt", "erf", "abs", "square", "reciprocal"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
):
    unary(_name, nn.dialect.ops[_name])
unary("bitwise_not", nn.not_)

_binary("add", nn.add, nn.or_)
_binary("subtract", nn.sub)
_binary("multiply", nn.mul, nn.and_)
_binary("maximum", nn.maximum)
_binary("minimum", nn.minimum)
_binary("equal", nn.equal)
_binary("not_equal", nn.not_equal)
_binary("less_than", nn.less)
_binary("less_equal", nn.less_equal)
_binary("greater_than", nn.greater)
_binary("greater_equal", nn.greater_equal)
for _name in "and", "or", "xor":
    _binary(f"bitwise_{_name}", nn.dialect.ops[_name])
    _logical(f"logical_{_name}", nn.dialect.ops[_name])


@converts("divide")
def divide(x: Tensor, y: Tensor) -> Tensor:
    return _division(nn.div, x, y)


@converts("remainder")
def remainder(x: Tensor, y: Tensor) -> Tensor:
    return _division(nn.mod, x, y)


def _division(defn: OpDef, x: Tensor, y: Tensor) -> Tensor:
    if not (x.is_float or y.is_float):
        check_nonzero(y, "a divisor that is not zero")
    x, y = broadcastable(*_promoted(x, y))
    if x.element in (I8, I16):  # C++ divides these as `int`, so -128 / -1 wraps around.
        return x.cast(I32).apply(defn, y.cast(I32)).cast(x.element)
    return x.apply(defn, y)


@converts("floor_divide")
def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """As in Python, `1 // 0.1` is 9, although `1 / 0.1` rounds to 10."""
    if not (x.is_float or y.is_float):
        return _division(nn.floor_div, x, y)
    x, y = broadcastable(*_promoted(x, y))
    if x.element in (F16, BF16):
        return floor_divide(x.cast(F32), y.cast(F32)).cast(x.element)
    # This is the remainder with the sign of `x`. It is exact, so `x - rest` is a multiple of `y`.
    rest = abs(x) % abs(y)
    rest = where(x < 0, -rest, rest)
    rounded_up = (abs(rest) > 0) & (rest < 0).apply(nn.xor, y < 0)
    quotient = (x - rest) / y - rounded_up.cast(x.element)
    whole = floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    # The plain quotient has the right sign for a zero, and is the answer for a divisor of zero.
    return where(equal(y, 0), x / y, where(equal(quotient, 0), x / y * 0, whole))


@converts("elementwise_pow")
def elementwise_pow(x: Tensor, y: Tensor) -> Tensor:
    """In Paddle, the integer 0 to a negative power is 0."""
    x, y = broadcastable(*_promoted(x, y))
    return x.apply(nn.pow_, y if x.is_float else where(equal(x, 0), abs(y), y))


@converts("logical_not")
def logical_not(x: Tensor) -> Tensor:
    return x.cast(I1).apply(nn.not_)


@converts("cast")
def cast(x: Tensor, *, dtype: Type) -> Tensor:
    return x.cast(dtype)


@converts("scale")
def scale(x: Tensor, factor: Number, *, bias: float, bias_after_scale: bool) -> Tensor:
    if x.element is I1:
        return scale(x.cast(F32), factor, bias=bias, bias_after_scale=bias_after_scale).cast(I1)
    factor = factor.cast(x.element) if isinstance(factor, Tensor) else _wrapped(factor, x)
    bias = _wrapped(bias, x)
    if not isinstance(factor, Tensor) and (bias_after_scale or not bias):
        return x.apply(nn.scale, scale=factor, bias=bias)
    return x * factor + bias if bias_after_scale else (x + bias) * factor


def _wrapped(number: float, x: Tensor) -> float:
    """A number that is too large for an integer tensor wraps around."""
    return wrap(int(number), x.element) if not x.is_float and abs(number) < 1 << 63 else number


@converts("increment")
def increment(x: Tensor, *, value: float) -> Tensor:
    return x + value


@converts("pow")
def power(x: Tensor, *, y: float) -> Tensor:
    return x.apply(nn.square) if y == 2 else x.apply(nn.pow_, y)


@converts("clip")
def clip(x: Tensor, low: Number, high: Number) -> Tensor:
    need = "a minimum that is at most its maximum"
    if isinstance(low, Tensor) or isinstance(high, Tensor):
        low, high = (as_tensor(x.builder, bound, x.element) for bound in (low, high))
        check(low.apply(nn.less_equal, high), need)
        return x.apply(nn.clip, low, high)
    require(representable(low, x.element) <= representable(high, x.element), f"needs {need}")
    return x.apply(nn.clip, None, None, min=low, max=high)


@converts("floor")
def floor(x: Tensor) -> Tensor:
    return x.apply(nn.floor) if x.is_float else x


@converts("ceil")
def ceiling(x: Tensor) -> Tensor:
    return x.apply(nn.ceil) if x.is_float else x


@converts("trunc")
def trunc(x: Tensor) -> Tensor:
    return where(x < 0, ceiling(x), floor(x))


@converts("round")
def rounded(x: Tensor, *, decimals: int = 0) -> Tensor:
    if not x.is_float or not decimals:
        return x.apply(nn.round_) if x.is_float else x
    require(abs(decimals) <= 308, f"cannot round to {decimals} decimals")
    unit = 10.0 ** abs(decimals)
    near = rounded(x * unit) / unit if decimals > 0 else rounded(x / unit) * unit
    return where(isfinite(x), near, x)


@converts("sign")
def sign(x: Tensor) -> Tensor:
    signs = (x > 0).cast(x.element) - (x < 0).cast(x.element)
    return where(isnan(x), x, signs) if x.is_float else signs


@converts("isnan")
def isnan(x: Tensor) -> Tensor:
    return x.apply(nn.not_equal, x)


@converts("isinf")
def isinf(x: Tensor) -> Tensor:
    return abs(_as_float(x)).apply(nn.equal, inf)


@converts("isfinite")
def isfinite(x: Tensor) -> Tensor:
    return abs(_as_float(x)) < inf


@converts("fmax")
def fmax(x: Tensor, y: Tensor) -> Tensor:
    x, y = broadcastable(*_promoted(x, y))
    return where(isnan(x), y, where(x < y, y, x))


@converts("fmin")
def fmin(x: Tensor, y: Tensor) -> Tensor:
    x, y = broadcastable(*_promoted(x, y))
    return where(isnan(x), y, where(x > y, y, x))


@converts("where", overwrites=1)
def select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return where(*broadcastable(condition, *_promoted(x, y)))


@converts("masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return where(*broadcastable(mask.cast(I1), value.cast(x.element), x))


@converts("lerp")
def lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    x, y, weight = broadcastable(x, y, weight)
    return x + weight * (y - x)


@converts("add_n")
def add_n(terms: list[Tensor]) -> Tensor:
    """Paddle skips a term that has no elements."""
    require(terms, "needs at least one tensor")
    return reduce(operator.add, [x for x in terms if 0 not in x.shape] or terms)


@converts("assert")
def assertion(condition: Tensor, shown: list[Tensor] | None) -> tuple[()]:
    assert_all(condition.cast(I1), "an assertion of the Paddle program failed")
    return ()
