"""Arithmetic, comparison and logic on each element."""

from __future__ import annotations

import operator
from functools import reduce
from math import inf

from pyir_opt.dialects import cf, nn
from pyir_opt.importers.paddle.converters import converts
from pyir_opt.importers.paddle.structured import truth
from pyir_opt.importers.paddle.tensors import Number, Tensor, where
from pyir_opt.ir import F32, I1, OpDef, Type, require


def unary(name: str, defn: OpDef) -> None:
    @converts(name)
    def convert(x: Tensor) -> Tensor:
        return x.apply(defn)


def _binary(name: str, defn: OpDef, on_truth: OpDef | None = None) -> None:
    @converts(name)
    def convert(x: Tensor, y: Tensor) -> Tensor:
        x, y = _promoted(x, y)
        return x.apply(on_truth if on_truth and x.element is I1 else defn, y)


def _logical(name: str, defn: OpDef) -> None:
    @converts(name)
    def convert(x: Tensor, y: Tensor) -> Tensor:
        return x.cast(I1).apply(defn, y.cast(I1))


def _promoted(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """A float outranks an integer, then a tensor a single number, then a wide type a narrow one."""
    leader = max(x, y, key=lambda one: (one.is_float, one.rank > 0, one.element.bitwidth))
    return x.cast(leader.element), y.cast(leader.element)


for _name in (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "rsqrt", "erf", "abs", "square"),
    *("reciprocal", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
):
    unary(_name, nn.dialect.ops[_name])
unary("bitwise_not", nn.not_)

_binary("add", nn.add, nn.or_)
_binary("subtract", nn.sub)
_binary("multiply", nn.mul, nn.and_)
_binary("divide", nn.div)
_binary("floor_divide", nn.floor_div)
_binary("remainder", nn.mod)
_binary("elementwise_pow", nn.pow_)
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
    if not isinstance(factor, Tensor) and (bias_after_scale or not bias):
        return x.apply(nn.scale, scale=factor, bias=bias)
    factor = factor.cast(x.element) if isinstance(factor, Tensor) else factor
    return x * factor + bias if bias_after_scale else (x + bias) * factor


@converts("increment")
def increment(x: Tensor, *, value: float) -> Tensor:
    return x + value


@converts("pow")
def power(x: Tensor, *, y: float) -> Tensor:
    return x.apply(nn.square) if y == 2 else x.apply(nn.pow_, y)


@converts("clip")
def clip(x: Tensor, low: Number, high: Number) -> Tensor:
    tensors = [one.cast(x.element) if isinstance(one, Tensor) else None for one in (low, high)]
    least, most = (None if isinstance(one, Tensor) else one for one in (low, high))
    return x.apply(nn.clip, *tensors, min=least, max=most)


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
    require(decimals == 0, "rounds to decimals, which is not supported")
    return x.apply(nn.round_) if x.is_float else x


@converts("sign")
def sign(x: Tensor) -> Tensor:
    return (x > 0).cast(x.element) - (x < 0).cast(x.element)


@converts("isnan")
def isnan(x: Tensor) -> Tensor:
    return x.apply(nn.not_equal, x)


@converts("isinf")
def isinf(x: Tensor) -> Tensor:
    return abs(x if x.is_float else x.cast(F32)).apply(nn.equal, inf)


@converts("isfinite")
def isfinite(x: Tensor) -> Tensor:
    return abs(x if x.is_float else x.cast(F32)) < inf


@converts("fmax")
def fmax(x: Tensor, y: Tensor) -> Tensor:
    return where(isnan(x), y, where(x < y, y, x))


@converts("fmin")
def fmin(x: Tensor, y: Tensor) -> Tensor:
    return where(isnan(x), y, where(x > y, y, x))


@converts("where", overwrites=1)
def select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return where(condition, *_promoted(x, y))


@converts("masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return where(mask.cast(I1), value.cast(x.element), x)


@converts("lerp")
def lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return x + weight * (y - x)


@converts("add_n")
def add_n(terms: list[Tensor]) -> Tensor:
    require(terms, "needs at least one tensor")
    return reduce(operator.add, terms)


@converts("assert")
def check(condition: Tensor, shown: list[Tensor] | None) -> tuple[()]:
    message = cf.MESSAGE("an assertion of the Paddle program failed")
    condition.builder.build(cf.assert_, truth(condition), attrs=[message])
    return ()
