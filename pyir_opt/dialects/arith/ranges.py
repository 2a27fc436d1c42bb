"""Bounds on an integer, from the few ops that lead to it. Each op declares its `RANGE`.

This is no data-flow analysis: it keeps no state, and gives up a few ops above the value.
"""

from __future__ import annotations

from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.dialects.folds import ACTUAL, Known
from pyir_opt.ir import I1, IntAttr, Value
from pyir_opt.ir.interfaces import RANGE, Range

_DEPTH = 4


def signed_range(value: Value, known: Known = ACTUAL, depth: int = _DEPTH) -> Range:
    """Returns bounds on the value, read as a signed integer. Both bounds are inclusive."""
    if isinstance(attr := known.splat(value), IntAttr):
        number = -attr.value if attr.type is I1 else attr.value
        return number, number
    half = 1 << width_of(value.type) >> 1
    least, most = -half, max(half - 1, 0)
    if depth and value.op and (answer := RANGE.of(value.op)):
        low, high = answer(value.op, lambda operand: signed_range(operand, known, depth - 1))
        if least <= low and high <= most:  # Otherwise the op may have wrapped around.
            return low, high
    return least, most


def unsigned_range(value: Value, known: Known) -> Range:
    """A signed range that crosses zero has both the least and the greatest unsigned number."""
    (low, high), count = signed_range(value, known), 1 << width_of(value.type)
    return (0, count - 1) if low < 0 <= high else (low % count, high % count)
