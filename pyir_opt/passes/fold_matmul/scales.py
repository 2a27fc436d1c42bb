"""When a scale may move. It may change the last places of a result, and no more than that."""

from __future__ import annotations

from collections.abc import Iterable

from pyir_opt.ir import FloatType, Type, number_attr

_WIDE_EXPONENT = 8
"""That of `f32` and `bf16`. With fewer bits, ordinary sums overflow unless scaled first."""

_EXACT_INTEGERS = 1 << 53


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
