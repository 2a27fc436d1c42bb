"""Rules for arithmetic on integers, which wraps and so may be regrouped freely."""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith import LHS, OVERFLOW, RHS
from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.ir import INDEX, Operation, Value, constant_of, splat_of
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.rewrite.patterns import Capture
from pyir_opt.transforms.folding import build_splat

_SUMS = (arith.addi, arith.subi)
_BITWISE = (arith.andi, arith.ori, arith.xori)

_X, _Y = Capture("x"), Capture("y")
_NEGATED_TERM = _X + _Y * -1
_CANCELLED_MINUEND = (_X - _Y) - _X


class _Offset(NamedTuple):
    """The sum `sign * x + offset`, in exact integers."""

    x: Value
    sign: int
    offset: int


def _as_offset(op: Operation | None, *, is_signed: bool) -> _Offset | None:
    """Reads `x + c`, `x - c` or `c - x`, with the constant taken as signed or as unsigned."""
    if op is None:
        return None
    sign = -1 if op.defn is arith.subi else 1
    for x, x_sign, constant, constant_sign in (
        (op[LHS], 1, op[RHS], sign),
        (op[RHS], sign, op[LHS], 1),
    ):
        if attr := splat_of(constant):
            count = 1 << width_of(x.type)
            number = int(attr.value) % count
            if is_signed and 2 * number >= count:
                number -= count
            return _Offset(x, x_sign, constant_sign * number)
    return None


def _as_two_offsets(op: Operation, *, is_signed: bool) -> tuple[Operation, _Offset] | None:
    """The inner op of two that each add or subtract a constant, and the sum that both make."""
    outer = _as_offset(op, is_signed=is_signed)
    inner_op = outer.x.made_by(*_SUMS) if outer else None
    if not (outer and inner_op and (inner := _as_offset(inner_op, is_signed=is_signed))):
        return None
    offset = outer.sign * inner.offset + outer.offset
    return inner_op, _Offset(inner.x, outer.sign * inner.sign, offset)


def _common_flags(op: Operation, inner: Operation) -> tuple[str, ...]:
    return tuple(flag for flag in op[OVERFLOW] if flag in inner[OVERFLOW])


def _gather_offsets(op: Operation, rw: Rewriter) -> Outcome:
    """(x + a) + b -> x + (a + b), and likewise with either op a subtraction"""
    if not (as_signed := _as_two_offsets(op, is_signed=True)):
        return None
    as_unsigned = _as_two_offsets(op, is_signed=False)
    assert as_unsigned
    inner, (x, sign, signed) = as_signed
    unsigned = as_unsigned[1].offset
    subtracts_twice = op.defn is inner.defn is arith.subi and op[LHS].op is inner and sign > 0
    if subtracts_twice:
        signed, unsigned = -signed, -unsigned
    # If neither op wraps, the exact result is in range. The new op has the same exact result,
    # provided that its constant has not wrapped. With `c - x` and c < 0, an old op always did.
    count = 1 << width_of(x.type)
    holds = {
        "nsw": -count <= 2 * signed < count,
        "nuw": unsigned < count and (unsigned >= 0 or sign < 0),
    }
    flags = [OVERFLOW(tuple(flag for flag in _common_flags(op, inner) if holds[flag]))]
    if not (constant := build_splat(rw, signed, x.type)):
        return None
    if sign < 0:
        return rw.build(arith.subi, constant, x, attrs=flags)
    return rw.build(arith.subi if subtracts_twice else arith.addi, x, constant, attrs=flags)


@rule(*_SUMS, arith.muli, *_BITWISE, arith.maxsi, arith.minsi, arith.maxui, arith.minui)
def gather_constants(op: Operation, rw: Rewriter) -> Outcome:
    """(x + a) + b -> x + (a + b), and likewise for differences and each associative op"""
    if op.defn in _SUMS:
        return _gather_offsets(op, rw)
    # A product drops its overflow flags, which spoke of other factors.
    inner, b = op[LHS].made_by(op.defn), op[RHS]
    if not (inner and splat_of(b) and splat_of(inner[RHS]) and width_of(b.type) <= 64):
        return None
    x, a = inner.operands
    return None if constant_of(x) else rw.build(op.defn, x, rw.build(op.defn, a, b).result)


@rule(arith.addi)
def subtract_negated(op: Operation, rw: Rewriter) -> Outcome:
    """x + y * -1 -> x - y"""
    match = _NEGATED_TERM.match(op)
    return rw.build(arith.subi, match[_X], match[_Y]) if match else None


@rule(arith.subi)
def cancel_minuend(op: Operation, rw: Rewriter) -> Outcome:
    """(x - y) - x -> 0 - y"""
    match = _CANCELLED_MINUEND.match(op)
    if not (match and (zero := build_splat(rw, 0, op.result.type))):
        return None
    return rw.build(arith.subi, zero, match[_Y], attrs=[OVERFLOW(_common_flags(*match.ops))])


@rule(*_BITWISE)
def extend_last(op: Operation, rw: Rewriter) -> Outcome:
    """ext(x) & ext(y) -> ext(x & y), and likewise for each bitwise op"""
    if not (narrow := arith.before_extension(op)):
        return None
    extension, x, y = narrow
    return rw.build(extension, rw.build(op.defn, x, y).result, types=op.result_types)


@rule(arith.addui_extended, arith.mulsi_extended, arith.mului_extended)
def drop_high_half(op: Operation, rw: Rewriter) -> Outcome:
    """An extended sum or product whose second result is unused -> the plain one"""
    if op.results[1].users:
        return None
    plain = rw.build(arith.addi if op.defn is arith.addui_extended else arith.muli, *op.operands)
    return [plain.result, plain.result]  # Nothing sees the second.


@rule(arith.mulsi_extended)
def extend_sign(op: Operation, rw: Rewriter) -> Outcome:
    """mulsi_extended(x, 1) -> x, extsi(x < 0)"""
    x, y = op.operands
    # A true `i1` is -1 here, and `extsi` cannot give an index.
    if width_of(x.type) <= 1 or x.type.element is INDEX:
        return None
    if not (ACTUAL.equals(y, 1) and (zero := build_splat(rw, 0, x.type))):
        return None
    is_negative = rw.build(arith.cmpi, x, zero, attrs=[arith.CMPI_PREDICATE("slt")]).result
    return [x, rw.build(arith.extsi, is_negative, types=[x.type]).result]


RULES = [
    gather_constants,
    subtract_negated,
    cancel_minuend,
    extend_last,
    drop_high_half,
    extend_sign,
]
