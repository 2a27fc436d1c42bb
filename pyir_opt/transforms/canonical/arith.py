"""Identities of `arith` that hold for every bit. The rules for its casts are in `casts`."""

from __future__ import annotations

import math

from pyir_opt.analysis.ranges import settled_comparison, signed_range
from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.ir import (
    FloatAttr,
    OpDef,
    Operation,
    Value,
    constant_of,
    number_attr,
    splat_of,
    traits,
)
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.canonical import casts
from pyir_opt.transforms.canonical.constants import build_uniform, is_number
from pyir_opt.transforms.canonical.folding import folding
from pyir_opt.transforms.canonical.hoisting import share_constant

# Adding +0.0 is not here, since it turns -0.0 into +0.0.
_NEUTRAL: dict[OpDef, float] = {
    **dict.fromkeys([arith.addi, arith.subi, arith.ori, arith.xori, arith.maxui], 0),
    **dict.fromkeys([arith.shli, arith.shrsi, arith.shrui], 0),
    **dict.fromkeys([arith.muli, arith.divsi, arith.divui, arith.floordivsi], 1),
    **dict.fromkeys([arith.ceildivsi, arith.ceildivui], 1),
    **dict.fromkeys([arith.andi, arith.minui], -1),
    **dict.fromkeys([arith.mulf, arith.divf], 1.0),
    **dict.fromkeys([arith.maxnumf, arith.minnumf], math.nan),
    arith.addf: -0.0,
    arith.subf: 0.0,
    arith.maximumf: -math.inf,
    arith.minimumf: math.inf,
}
# No float is here: an infinity or a NaN times 0.0 is NaN.
_ABSORBING = {arith.muli: 0, arith.andi: 0, arith.minui: 0, arith.ori: -1, arith.maxui: -1}
_IDEMPOTENT = (
    arith.andi, arith.ori, arith.maxsi, arith.minsi, arith.maxui, arith.minui,
    arith.maximumf, arith.minimumf, arith.maxnumf, arith.minnumf,
)  # fmt: skip
_MIRRORED = str.maketrans("lg", "gl")  # slt becomes sgt, and uge becomes ule


@rule(lambda defn: defn.traits & traits.COMMUTATIVE and defn.dialect_name == "arith", arith.cmpi)
def put_constant_last(op: Operation, rw: Rewriter) -> Outcome:
    """c + x -> x + c, and c < x -> x > c"""
    if not constant_of(op.operands[0]) or constant_of(op.operands[1]):
        return None
    rw.set_operands(op, op.operands[::-1])
    if op.defn is arith.cmpi:
        mirrored = op[arith.CMPI_PREDICATE].translate(_MIRRORED)
        rw.set_attrs(op, op.attrs.updated(arith.CMPI_PREDICATE(mirrored)))
    return op


@rule(*_NEUTRAL)
def drop_neutral(op: Operation, rw: Rewriter) -> Outcome:
    """x * 1 -> x, and likewise for each op's neutral element"""
    x, y = op.operands
    return x if is_number(y, _NEUTRAL[op.defn]) else None


@rule(*_ABSORBING)
def keep_absorbing(op: Operation, rw: Rewriter) -> Outcome:
    """x * 0 -> 0, and likewise for each integer op's absorbing element"""
    y = op.operands[1]
    return y if is_number(y, _ABSORBING[op.defn]) else None


@rule(arith.divf)
def multiply_by_reciprocal(op: Operation, rw: Rewriter) -> Outcome:
    """x / 8 -> x * 0.125, for a power of two: both round the same real number"""
    x, y = op.operands
    divisor = splat_of(y)
    if not isinstance(divisor, FloatAttr) or abs(math.frexp(divisor.value)[0]) != 0.5:
        return None
    format, reciprocal = divisor.type.format, 1 / divisor.value
    if format.width > 64 or not format.least_normal <= abs(reciprocal) <= format.maximum:
        return None
    factor = build_uniform(rw, number_attr(reciprocal, divisor.type), y.type)
    return factor and rw.build(arith.mulf, x, factor, attrs=op.attrs)


@rule(arith.remsi, arith.remui)
def remainder_by_one(op: Operation, rw: Rewriter) -> Outcome:
    """x % 1 -> 0"""
    return build_uniform(rw, 0, op.result.type) if is_number(op.operands[1], 1) else None


@rule(*_IDEMPOTENT, arith.subi, arith.xori)
def combine_with_itself(op: Operation, rw: Rewriter) -> Outcome:
    """max(x, x) -> x, and for integers x - x -> 0"""
    x, y = op.operands
    if x is not y:
        return None
    return x if op.defn in _IDEMPOTENT else build_uniform(rw, 0, x.type)


@rule(arith.addi, arith.muli, arith.andi, arith.ori, arith.xori)
def gather_constants(op: Operation, rw: Rewriter) -> Outcome:
    """(x + a) + b -> x + (a + b), without the promises, which were about other sums"""
    inner, b = op.operands[0].made_by(op.defn), op.operands[1]
    if not (inner and splat_of(b) and splat_of(inner.operands[1]) and width_of(b.type) <= 64):
        return None
    x, a = inner.operands
    return None if constant_of(x) else rw.build(op.defn, x, rw.build(op.defn, a, b).result)


def _other_operand(op: Operation | None, known: Value) -> Value | None:
    if op is None or known not in op.operands:
        return None
    x, y = op.operands
    return y if x is known else x


@rule(arith.subi)
def cancel_addition(op: Operation, rw: Rewriter) -> Outcome:
    """(x + y) - y -> x"""
    total, y = op.operands
    return _other_operand(total.made_by(arith.addi), y)


@rule(arith.addi)
def cancel_subtraction(op: Operation, rw: Rewriter) -> Outcome:
    """(x - y) + y -> x"""
    for difference, y in (op.operands, op.operands[::-1]):
        if (inner := difference.made_by(arith.subi)) and inner.operands[1] is y:
            return inner.operands[0]
    return None


@rule(arith.xori)
def cancel_xor(op: Operation, rw: Rewriter) -> Outcome:
    """(x ^ y) ^ y -> x"""
    a, b = op.operands
    return _other_operand(a.made_by(arith.xori), b) or _other_operand(b.made_by(arith.xori), a)


@rule(arith.negf)
def cancel_negation(op: Operation, rw: Rewriter) -> Outcome:
    """-(-x) -> x"""
    inner = op.operands[0].made_by(arith.negf)
    return inner.operands[0] if inner else None


@rule(arith.maxsi, arith.minsi)
def decide_extremum(op: Operation, rw: Rewriter) -> Outcome:
    """max(x, y) -> x, if x cannot be below y"""
    for low, high in (op.operands, op.operands[::-1]):
        if signed_range(low)[1] <= signed_range(high)[0]:
            return high if op.defn is arith.maxsi else low
    return None


@rule(arith.cmpi)
def decide_comparison(op: Operation, rw: Rewriter) -> Outcome:
    """x < y -> true or false, if they are one value or their ranges settle it"""
    answer = settled_comparison(op)
    return None if answer is None else build_uniform(rw, answer, op.result.type)


@rule(arith.select)
def decide_select(op: Operation, rw: Rewriter) -> Outcome:
    """select(true, x, y) -> x, select(c, x, x) -> x, and select(c, true, false) -> c"""
    condition, x, y = op.operands
    if known := splat_of(condition):
        return x if known.value else y
    if condition.type is x.type and is_number(x, 1) and is_number(y, 0):
        return condition
    return x if x is y else None


@rule(arith.select)
def swap_select(op: Operation, rw: Rewriter) -> Outcome:
    """select(not c, x, y) -> select(c, y, x)"""
    condition, x, y = op.operands
    negation = condition.made_by(arith.xori)
    if not (negation and is_number(negation.operands[1], 1)):
        return None
    rw.set_operands(op, [negation.operands[0], y, x])
    return op


RULES = [
    share_constant,
    casts.narrow_literal,
    folding(arith.dialect),
    put_constant_last,
    drop_neutral,
    keep_absorbing,
    multiply_by_reciprocal,
    remainder_by_one,
    combine_with_itself,
    gather_constants,
    cancel_addition,
    cancel_subtraction,
    cancel_xor,
    cancel_negation,
    decide_extremum,
    decide_comparison,
    decide_select,
    swap_select,
    *casts.RULES,
]
