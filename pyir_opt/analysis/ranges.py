"""What a short look at an integer's definition says about its value."""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.ir import I1, IntAttr, Interface, Operation, Type, Value, splat_of

Range = tuple[int, int]
"""The least and the greatest signed value."""

RANGE: Interface[Callable[[Operation, Callable[[Value], Range]], Range]] = Interface()
"""The range of an op's result, given a way to ask for those of its operands."""

_DEPTH = 4
# The orders of its operands under which each relation holds.
_HOLDS_FOR = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def signed_limits(type: Type) -> Range:
    half = 1 << width_of(type) >> 1
    return -half, max(half - 1, 0)


def signed_range(value: Value, depth: int = _DEPTH) -> Range:
    if isinstance(known := splat_of(value), IntAttr):
        number = -known.value if known.type is I1 else known.value
        return number, number
    least, most = signed_limits(value.type)
    if depth and value.op and (answer := RANGE.of(value.op)):
        low, high = answer(value.op, lambda operand: signed_range(operand, depth - 1))
        if least <= low and high <= most:  # else it may have wrapped
            return low, high
    return least, most


def settled_comparison(op: Operation) -> bool | None:
    """The answer of an `arith.cmpi`, if its operands are one value or their ranges settle it."""
    (x, y), predicate = op.operands, op[arith.CMPI_PREDICATE]
    orders = "=" if x is y else _possible_orders(x, y, is_signed=predicate[0] != "u")
    answers = {order in _HOLDS_FOR[predicate[-2:]] for order in orders}
    return answers.pop() if len(answers) == 1 else None


def _possible_orders(x: Value, y: Value, is_signed: bool) -> str:
    """Which of `<`, `=` and `>` may hold between them."""
    view = signed_range if is_signed else _unsigned_range
    (x_low, x_high), (y_low, y_high) = view(x), view(y)
    overlap = x_low <= y_high and y_low <= x_high
    return "<" * (x_low < y_high) + "=" * overlap + ">" * (x_high > y_low)


def _unsigned_range(value: Value) -> tuple[int, int]:
    """A signed range that crosses zero has both the least and the greatest unsigned number."""
    (low, high), count = signed_range(value), 1 << width_of(value.type)
    return (0, count - 1) if low < 0 <= high else (low % count, high % count)


@RANGE.on(arith.index_cast, arith.extsi, arith.trunci)
def _same_number(op: Operation, range_of: Callable[[Value], Range]) -> Range:
    return range_of(op.operands[0])


@RANGE.on(arith.extui)
def _unsigned_number(op: Operation, range_of: Callable[[Value], Range]) -> Range:
    return 0, (1 << width_of(op.operands[0].type)) - 1


@RANGE.on(arith.maxsi, arith.minsi)
def _extremum(op: Operation, range_of: Callable[[Value], Range]) -> Range:
    low, high = map(max if op.defn is arith.maxsi else min, *map(range_of, op.operands))
    return low, high
