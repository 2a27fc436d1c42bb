"""When a constant scale may move.

Moving a float scale across a sum or a cast, gathering two into one, and multiplying by a reciprocal
all change rounding. So each needs `scale=true`, or the `fastmath` flags that allow it. Even then, a
scale stays where it is if moving it would make ordinary numbers overflow or vanish.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from pyir_opt.dialects import arith
from pyir_opt.ir import FloatType, Operation, Type, number_attr

_WIDE_EXPONENT = 8
"""The exponent bits of `f32` and `bf16`. With fewer, ordinary sums overflow unless scaled first."""

_EXACT_INTEGERS = 1 << 53


def may_be_reassociated(op: Operation) -> bool:
    """Whether the op could be a scale whose own flags let it move."""
    return op.defn in (arith.mulf, arith.divf) and "reassoc" in op[arith.FASTMATH]


def flags_allow(op: Operation, *, across_sum: bool) -> bool:
    """Whether the op's `fastmath` flags let a scale move. The op is that scale, or in its way."""
    if op.defn is arith.extf:
        return "contract" in op[arith.FASTMATH]  # The rounding to the narrow type goes away.
    needed = ["reassoc"]
    if across_sum:
        needed.append("nsz")  # (-1 * x) + (-1 * -x) is 0.0, but -1 * (x + -x) is -0.0.
    if op.defn is arith.divf:
        needed.append("arcp")
    return all(flag in op[arith.FASTMATH] for flag in needed)


def is_power_of_two(number: float) -> bool:
    """Dividing by such a number gives the same bits as multiplying by its reciprocal."""
    return abs(math.frexp(number)[0]) == 0.5


def widens(source: Type, result: Type) -> bool:
    """Whether a scale may move from before a cast between these types to after it.

    A wider integer holds every value too, but would not wrap where the narrow one did.
    """
    if not (isinstance(source, FloatType) and isinstance(result, FloatType)):
        return source is result
    old, new = source.format, result.format
    precise = new.fraction_bits >= old.fraction_bits and new.exponent_bits >= old.exponent_bits
    return source is result or (precise and new.specials == "ieee" and new.maximum >= old.maximum)


def overflows_easily(type: Type) -> bool:
    """Whether a sum of this type may stay finite only because its terms are scaled first."""
    return isinstance(type, FloatType) and type.format.exponent_bits < _WIDE_EXPONENT


def why_not_across(product: Operation) -> str | None:
    """Says why no scale can cross the sums in the body of a linalg product."""
    ops, element = product.body.ops, product.result.type.element
    if any(op.defn is arith.ori for op in ops):
        return "a scale does not distribute over 'and' and 'or'"
    # `nsw` and `nuw` were promised of the scaled terms, and need not hold for unscaled ones.
    flags = [op[arith.OVERFLOW] for op in ops if op.defn in (arith.addi, arith.muli)]
    if overflows_easily(element) or any(one != arith.OVERFLOW.default for one in flags):
        return f"the sums could overflow {element}"
    return None


def gather(factors: Iterable[float], type: Type) -> float | None:
    """Multiplies the factors. Returns None if a partial product is no normal number of the type."""
    total: float = 1
    for factor in factors:
        total *= factor
        if not _is_normal(total, type):
            return None
    return total


def _is_normal(number: float, type: Type) -> bool:
    if isinstance(type, FloatType):
        return type.format.least_normal <= abs(number) <= type.format.maximum
    return abs(number) < _EXACT_INTEGERS and number_attr(number, type).value == number
