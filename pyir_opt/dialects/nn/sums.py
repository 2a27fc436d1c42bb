"""The precision in which `nn` adds floats.

Adding n terms one by one is off by at most n roundings, relative to the sum of their magnitudes. So
a *short* sum is accumulated in its element type, and a *long* one in f64. Which of the two it is
depends on the number of terms, and never on whether a type states that number.

One f64 accumulator serves both kinds. An addition or a division of narrower floats gives the same
bits when it is done in f32 or f64 and then rounded, since those have over twice the precision.
"""

from __future__ import annotations

from pyir_opt.dialects.scalars import Scalar, convert
from pyir_opt.ir import F32, F64, FloatType, Type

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
