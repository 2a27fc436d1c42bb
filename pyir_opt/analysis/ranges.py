"""Bounds on an integer, from the few ops that lead to it. Each op declares its `RANGE`.

This is no data-flow analysis: it keeps no state, and gives up a few ops above the value.
"""

from __future__ import annotations

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.ir import I1, IntAttr, Operation, Type, Value, splat_of
from pyir_opt.ir.interfaces import RANGE, Range

_DEPTH = 4
# The orders of its operands under which each relation holds.
_HOLDS_FOR = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _signed_limits(type: Type) -> Range:
    half = 1 << width_of(type) >> 1
    return -half, max(half - 1, 0)


def signed_range(value: Value, depth: int = _DEPTH) -> Range:
    """Returns bounds on the value, read as a signed integer. Both bounds are inclusive."""
    if isinstance(known := splat_of(value), IntAttr):
        number = -known.value if known.type is I1 else known.value
        return number, number
    least, most = _signed_limits(value.type)
    if depth and value.op and (answer := RANGE.of(value.op)):
        low, high = answer(value.op, lambda operand: signed_range(operand, depth - 1))
        if least <= low and high <= most:  # Otherwise the op may have wrapped around.
            return low, high
    return least, most


def settled_comparison(op: Operation) -> bool | None:
    """The answer of an `arith.cmpi`, if its operands are one value or their ranges settle it."""
    (x, y), predicate = op.operands, op[arith.CMPI_PREDICATE]
    orders = "=" if x is y else _possible_orders(x, y, is_signed=predicate[0] != "u")
    answers = {order in _HOLDS_FOR[predicate[-2:]] for order in orders}
    return answers.pop() if len(answers) == 1 else None


def _possible_orders(x: Value, y: Value, is_signed: bool) -> str:
    """Returns those of `<`, `=` and `>` that may hold between the two values."""
    view = signed_range if is_signed else _unsigned_range
    (x_low, x_high), (y_low, y_high) = view(x), view(y)
    overlap = x_low <= y_high and y_low <= x_high
    return "<" * (x_low < y_high) + "=" * overlap + ">" * (x_high > y_low)


def _unsigned_range(value: Value) -> tuple[int, int]:
    """A signed range that crosses zero has both the least and the greatest unsigned number."""
    (low, high), count = signed_range(value), 1 << width_of(value.type)
    return (0, count - 1) if low < 0 <= high else (low % count, high % count)
