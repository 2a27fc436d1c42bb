"""When a scale may move.

Moving a float scale across a sum or a cast, gathering two, or multiplying by a reciprocal changes
rounding, so each needs `scale=true` or the `fastmath` flags that allow it. Even then a scale stays
where moving it would make ordinary numbers overflow or vanish.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from pyir_opt.dialects import arith
from pyir_opt.ir import FloatType, Operation, Type, number_attr

_WIDE_EXPONENT = 8
"""That of `f32` and `bf16`. With fewer bits, ordinary sums overflow unless scaled first."""

_EXACT_INTEGERS = 1 << 53


def may_be_reassociated(op: Operation) -> bool:
    """Whether it could be a scale that its own flags set free."""
    return op.defn in (arith.mulf, arith.divf) and "reassoc" in op[arith.FASTMATH]


def flags_allow(op: Operation, *, across_sum: bool) -> bool:
    """Whether the op's `fastmath` flags let a scale move: the op is that scale, or in its way."""
    if op.defn is arith.extf:
        return "contract" in op[arith.FASTMATH]  # the rounding to the narrow type goes away
    needed = ["reassoc"]
    if across_sum:
        needed.append("nsz")  # (-1 * x) + (-1 * -x) is 0.0, but -1 * (x + -x) is -0.0
    if op.defn is arith.divf:
        needed.append("arcp")
    return all(flag in op[arith.FASTMATH] for flag in needed)


def is_power_of_two(number: float) -> bool:
    """Dividing by one and multiplying by its reciprocal round the same real number."""
    return abs(math.frexp(number)[0]) == 0.5


def widens(source: Type, result: Type) -> bool:
    """Whether a scale may cross this cast, from before it to after it.

    A wider integer has every value too, but would not wrap where the narrow one did.
    """
    if not (isinstance(source, FloatType) and isinstance(result, FloatType)):
        return source is result
    old, new = source.format, result.format
    precise = new.fraction_bits >= old.fraction_bits and new.exponent_bits >= old.exponent_bits
    return source is result or (precise and new.specials == "ieee" and new.maximum >= old.maximum)


def overflows_easily(type: Type) -> bool:
    """Whether a sum of this type may depend on its terms being scaled first."""
    return isinstance(type, FloatType) and type.format.exponent_bits < _WIDE_EXPONENT


def gather(factors: Iterable[float], type: Type) -> float | None:
    """Their product, if each step of it is an ordinary number of the type: not 0, inf or NaN."""
    total: float = 1
    for factor in factors:
        total *= factor
        if not _is_ordinary(total, type):
            return None
    return total


def _is_ordinary(number: float, type: Type) -> bool:
    if isinstance(type, FloatType):
        return type.format.least_normal <= abs(number) <= type.format.maximum
    return abs(number) < _EXACT_INTEGERS and number_attr(number, type).value == number
