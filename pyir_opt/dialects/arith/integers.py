"""Arithmetic on integers.

Where MLIR's result is poison, as after a shift by the whole width, a meaning gives some fixed
number: the program is still right if a `select` drops it. Only what may trap raises `Undefined`.
The meanings ignore `nsw`, `nuw` and `exact`, which are in `flags`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pyir_opt.dialects.arith.family import (
    BINARY,
    EXACT,
    INTEGERS,
    LHS,
    OVERFLOW,
    RHS,
    Compute,
    View,
    apply,
    are_natural,
    elementwise,
    integer_op,
    matching_pair,
    of_one_type,
    on_sizes,
    truth_values,
)
from pyir_opt.dialects.arith.numbers import signed, unsigned, width_of, wrapped
from pyir_opt.dialects.arith.ranges import signed_range
from pyir_opt.dialects.folds import (
    Folded,
    Known,
    combine_with_itself,
    folds,
    has_absorbing,
    has_neutral,
)
from pyir_opt.dialects.numeric import GIVES_POISON, Array, Undefined, np
from pyir_opt.ir import Key, OpDef, Operation, Result, TypeOf, Value, integer_of
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.extents import Size, Symbols
from pyir_opt.ir.interfaces import RANGE, Range
from pyir_opt.ir.opdef import Declaration
from pyir_opt.ir.traits import COMMUTATIVE, COSTLY

addi = integer_op("addi", "Adds integers.", "add", COMMUTATIVE, flags=OVERFLOW)
subi = integer_op("subi", "Subtracts integers.", "subtract", flags=OVERFLOW)
muli = integer_op("muli", "Multiplies integers.", "multiply", COMMUTATIVE, flags=OVERFLOW)
andi = integer_op("andi", "Bitwise and.", "bitwise_and", COMMUTATIVE)
ori = integer_op("ori", "Bitwise or.", "bitwise_or", COMMUTATIVE)
xori = integer_op("xori", "Bitwise exclusive or.", "bitwise_xor", COMMUTATIVE)
maxsi = integer_op("maxsi", "The signed maximum.", "maximum", COMMUTATIVE)
minsi = integer_op("minsi", "The signed minimum.", "minimum", COMMUTATIVE)
maxui = integer_op("maxui", "The unsigned maximum.", "maximum", COMMUTATIVE, view=unsigned)
minui = integer_op("minui", "The unsigned minimum.", "minimum", COMMUTATIVE, view=unsigned)


def _name_multiple_of_vscale(op: Operation) -> list[str]:
    """mlir-opt calls the product of 8 and `vector.vscale` `%c8_vscale`."""
    for factor, other in (op.operands, op.operands[::-1]):
        if other.made_by("vector.vscale") and (number := integer_of(factor)) is not None:
            return [f"c{number}_vscale"]
    return []


muli.result_hint = _name_multiple_of_vscale

on_sizes(addi, lambda e, a, b: a + b)
on_sizes(subi, lambda e, a, b: a - b)
on_sizes(muli, lambda e, a, b: a * b)
on_sizes(maxsi, lambda e, a, b: e.maximum(a, b))
on_sizes(minsi, lambda e, a, b: e.minimum(a, b))
on_sizes(andi, None, lambda e, a, b: 0 if 0 in (a, b) else b if a == 1 else a if b == 1 else None)
on_sizes(ori, None, lambda e, a, b: 1 if 1 in (a, b) else b if a == 0 else a if b == 0 else None)
on_sizes(xori, None, lambda e, a, b: a ^ b if {a, b} <= {0, 1} else None)


@RANGE.on(maxsi, minsi)
def _range_of_extremum(op: Operation, range_of: Callable[[Value], Range]) -> Range:
    low, high = map(max if op.defn is maxsi else min, *map(range_of, op.operands))
    return low, high


_shift = partial(integer_op, effects=[MayBeUndefined()])

shli = _shift("shli", "Shifts left.", "left_shift", view=unsigned, flags=OVERFLOW)
shrsi = _shift("shrsi", "Shifts right, copying the sign.", "right_shift", flags=EXACT)
shrui = _shift("shrui", "Shifts zeros in from the left.", "right_shift", view=unsigned, flags=EXACT)


@GIVES_POISON.on(shli, shrsi, shrui)
def _shifts_too_far(op: Operation, x: Array, amount: Array) -> Array:
    return unsigned(amount, op.result.type) >= width_of(op.result.type)


def _division(
    mnemonic: str, summary: str, compute: Compute, view: View, flags: Key[Any] | None = None
) -> OpDef:
    may_overflow = view is signed and compute != "fmod"

    def meaning(op: Operation, x: Array, y: Array) -> Array:
        type = op.result.type
        x, y = view(x, type), view(y, type)
        if not np.all(y):
            raise Undefined("division by zero")
        if may_overflow and np.any((y == -1) & (x == -1 << width_of(type) - 1)):
            raise Undefined("signed division overflows")
        return wrapped(apply(compute, x, y), type)

    declared: Declaration = {**of_one_type(INTEGERS, BINARY, flags), "effects": [MayBeUndefined()]}
    return elementwise(mnemonic, COSTLY, summary=summary, **declared)(meaning)


def _divide_toward_zero(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, y)) // y


def _divide_upward(x: Array, y: Array) -> Any:
    return x // y + (x % y != 0)


divsi = _division("divsi", "Signed division, toward zero.", _divide_toward_zero, signed, EXACT)
divui = _division("divui", "Unsigned division.", "floor_divide", unsigned, EXACT)
ceildivsi = _division("ceildivsi", "Signed division, upward.", _divide_upward, signed)
ceildivui = _division("ceildivui", "Unsigned division, upward.", _divide_upward, unsigned)
floordivsi = _division("floordivsi", "Signed division, downward.", "floor_divide", signed)
remsi = _division("remsi", "The signed remainder, with the dividend's sign.", "fmod", signed)
remui = _division("remui", "The unsigned remainder.", "fmod", unsigned)


def _quotient(e: Symbols, a: Size, b: Size) -> Size | None:
    return e.floor_div(a, b) if b != 0 and are_natural(e, a, b) else None


def _signed_quotient(e: Symbols, a: Size, b: Size) -> Size | None:
    exact = e.exact_div(a, b)
    return _quotient(e, a, b) if exact is None else exact


def _upward_quotient(e: Symbols, a: Size, b: Size) -> Size | None:
    if b == 0 or not are_natural(e, a, b):
        return None
    if (exact := e.exact_div(a, b)) is not None:
        return exact
    # The sum must not wrap around, and is provably natural only where it cannot.
    return e.floor_div(a + b - 1, b) if are_natural(e, a + b, b) else None


def _remainder(e: Symbols, a: Size, b: Size) -> Size | None:
    quotient = _quotient(e, a, b)
    return None if quotient is None else a - b * quotient


on_sizes(divsi, _signed_quotient)
on_sizes(divui, _quotient)
on_sizes(ceildivsi, _upward_quotient)
on_sizes(ceildivui, _upward_quotient)
on_sizes(floordivsi, lambda e, a, b: e.floor_div(a, b))
on_sizes(remsi, _remainder)
on_sizes(remui, _remainder)


_SUM_MISMATCH = "failed to verify that all of {lhs, rhs, sum} have same type"


@elementwise(
    "addui_extended",
    COMMUTATIVE,
    operands=matching_pair(INTEGERS),
    results=[
        Result("sum", TypeOf(LHS.typed(INTEGERS), _SUM_MISMATCH)),
        Result("overflow", truth_values(LHS)),
    ],
    format="$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($overflow)",
    result_hint=lambda _: ("sum", "overflow"),
)
def addui_extended(op: Operation, x: Array, y: Array) -> tuple[Array, Array]:
    """The sum of unsigned integers, and its carry."""
    type = op.results[0].type
    total = wrapped(unsigned(x, type) + unsigned(y, type), type)
    return total, unsigned(total, type) < unsigned(x, type)


def _full_product(mnemonic: str, summary: str, view: View) -> OpDef:
    def meaning(op: Operation, x: Array, y: Array) -> list[Array]:
        type = op.results[0].type
        product = view(x, type).astype(object) * view(y, type).astype(object)
        halves = (product, product >> width_of(type))
        return [wrapped(np.asarray(half % (1 << 64), np.uint64), type) for half in halves]

    declared = of_one_type(INTEGERS, BINARY, results=[Result("low"), Result("high")])
    declared["result_hint"] = lambda _: ("low", "high")
    return elementwise(mnemonic, COMMUTATIVE, summary=summary, **declared)(meaning)


mulsi_extended = _full_product("mulsi_extended", "Both halves of a signed product.", signed)
mului_extended = _full_product("mului_extended", "Both halves of an unsigned product.", unsigned)


has_neutral(0, addi, subi, ori, xori, maxui, shli, shrsi, shrui)
has_neutral(1, muli, divsi, divui, floordivsi, ceildivsi, ceildivui)
has_neutral(-1, andi, minui)
has_absorbing(0, muli, andi, minui)
has_absorbing(-1, ori, maxui)
folds(andi, ori, maxsi, minsi, maxui, minui)(combine_with_itself)


@folds(subi, xori)
def _combine_with_itself(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """x - x and x ^ x -> 0"""
    return 0 if x is y else None


@folds(remsi, remui)
def _remainder_by_one(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """x % 1 -> 0"""
    return 0 if known.equals(y, 1) else None


def _other_operand(op: Operation | None, one: Value) -> Value | None:
    if op is None or one not in op.operands:
        return None
    return op[RHS] if op[LHS] is one else op[LHS]


@folds(subi)
def _cancel_addition(op: Operation, known: Known, total: Value, y: Value) -> Folded:
    """(x + y) - y -> x"""
    return _other_operand(total.made_by(addi), y)


@folds(subi)
def _cancel_difference(op: Operation, known: Known, x: Value, difference: Value) -> Folded:
    """x - (x - y) -> y"""
    inner = difference.made_by(op.defn)
    return inner[RHS] if inner and inner[LHS] is x else None


@folds(addi)
def _cancel_subtraction(op: Operation, known: Known, a: Value, b: Value) -> Folded:
    """(x - y) + y -> x"""
    for difference, y in ((a, b), (b, a)):
        if (inner := difference.made_by(subi)) and inner[RHS] is y:
            return inner[LHS]
    return None


@folds(xori)
def _cancel_xor(op: Operation, known: Known, a: Value, b: Value) -> Folded:
    """(x ^ y) ^ y -> x"""
    return _other_operand(a.made_by(op.defn), b) or _other_operand(b.made_by(op.defn), a)


@folds(andi, ori, maxsi, minsi, maxui, minui)
def _drop_repeated_operand(op: Operation, known: Known, a: Value, b: Value) -> Folded:
    """(x & y) & y -> x & y, and likewise for each idempotent op"""
    for whole, y in ((a, b), (b, a)):
        if (inner := whole.made_by(op.defn)) and y in inner.operands:
            return whole
    return None


def _are_complements(known: Known, a: Value, b: Value) -> bool:
    masks = _other_operand(a.made_by(xori), b), _other_operand(b.made_by(xori), a)
    return any(mask and known.equals(mask, -1) for mask in masks)


@folds(andi)
def _and_complement(op: Operation, known: Known, a: Value, b: Value) -> Folded:
    """x & ~x -> 0"""
    return 0 if _are_complements(known, a, b) else None


@folds(ori)
def _or_complement(op: Operation, known: Known, a: Value, b: Value) -> Folded:
    """x | ~x -> -1"""
    return -1 if _are_complements(known, a, b) else None


@folds(addui_extended, mului_extended)
def _extend_neutral(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """x + 0 and x * 1 -> x, with no carry or high half"""
    return (x, 0) if known.equals(y, 0 if op.defn is addui_extended else 1) else None


@folds(mulsi_extended, mului_extended)
def _extend_zero(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """x * 0 -> 0 in both halves"""
    return (y, y) if known.equals(y, 0) else None


@folds(maxsi, minsi)
def decide_extremum(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """max(x, y) -> x, if x cannot be below y"""
    for low, high in ((x, y), (y, x)):
        if signed_range(low, known)[1] <= signed_range(high, known)[0]:
            return high if op.defn is maxsi else low
    return None
