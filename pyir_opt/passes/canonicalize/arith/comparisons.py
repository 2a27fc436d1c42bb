"""Rules for comparisons, and for choosing by their results."""

from __future__ import annotations

import math

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith import CMPF_PREDICATE, CMPI_PREDICATE, LHS, OPERAND, RHS
from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.ir import I1, IntegerType, Operation, splat_of
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.folding import build_splat

_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


@rule(arith.xori)
def invert_comparison(op: Operation, rw: Rewriter) -> Outcome:
    """not (x < y) -> x >= y, on integers"""
    if not ((comparison := op[LHS].made_by(arith.cmpi)) and ACTUAL.equals(op[RHS], 1)):
        return None
    predicate = comparison[CMPI_PREDICATE]
    opposite = predicate[:-2] + _OPPOSITE[predicate[-2:]]
    return rw.build(arith.cmpi, *comparison.operands, attrs=[CMPI_PREDICATE(opposite)])


@rule(arith.cmpi)
def compare_narrow(op: Operation, rw: Rewriter) -> Outcome:
    """ext(x) == ext(y) -> x == y"""
    if op[CMPI_PREDICATE] not in ("eq", "ne") or not (narrow := arith.before_extension(op)):
        return None
    _, x, y = narrow
    return rw.build(arith.cmpi, x, y, attrs=op.attrs)


@rule(arith.cmpf)
def compare_as_integers(op: Operation, rw: Rewriter) -> Outcome:
    """float(x) < c -> x < c, if the conversion is exact"""
    conversion, relation = arith.converted_exactly(op[LHS]), op[CMPF_PREDICATE][1:]
    if not (conversion and relation in _OPPOSITE and (constant := splat_of(op[RHS]))):
        return None
    x, bound, is_signed = conversion[OPERAND], constant.value, conversion.defn is arith.sitofp
    if math.isnan(bound):
        return None
    count = 1 << width_of(x.type)
    least = -count // 2 if is_signed else 0
    truth = arith.settle(relation, (least, least + count - 1), (bound, bound))
    if truth is None and bound != math.floor(bound):
        # No integer equals the bound, so x < 3.2 is x <= 3, and x >= 3.2 is x > 3.
        truth = {"eq": False, "ne": True}.get(relation)
        relation = "le" if relation[0] == "l" else "gt"
    if truth is not None:
        return build_splat(rw, truth, op.result.type)
    sign = "" if relation in ("eq", "ne") else "s" if is_signed else "u"
    y = build_splat(rw, math.floor(bound), x.type)
    return y and rw.build(arith.cmpi, x, y, attrs=[CMPI_PREDICATE(sign + relation)])


@rule(arith.select)
def swap_select(op: Operation, rw: Rewriter) -> Outcome:
    """select(not c, x, y) -> select(c, y, x)"""
    condition, x, y = op.operands
    negation = condition.made_by(arith.xori)
    if not (negation and ACTUAL.equals(negation[RHS], 1)):
        return None
    rw.set_operands(op, [negation[LHS], y, x])
    return op


@rule(arith.select)
def merge_selects(op: Operation, rw: Rewriter) -> Outcome:
    """select(c, select(c, x, _), y) -> select(c, x, y), and likewise on the other side"""
    operands = list(op.operands)
    for side in (1, 2):
        inner = operands[side].made_by(arith.select)
        if inner and inner[arith.CONDITION] is op[arith.CONDITION]:
            operands[side] = inner.operands[side]
            return rw.build(arith.select, *operands)
    return None


@rule(arith.select)
def extend_condition(op: Operation, rw: Rewriter) -> Outcome:
    """select(c, 1, 0) -> extui(c), and select(c, 0, 1) -> extui(not c)"""
    condition, x, y = op.operands
    type = op.result.type
    holds_truth = isinstance(type.element, IntegerType) and width_of(type) >= 1
    if not holds_truth or condition.type is not type.with_element(I1):
        return None
    if ACTUAL.equals(x, 0) and ACTUAL.equals(y, 1) and (true := build_splat(rw, 1, condition.type)):
        condition = rw.build(arith.xori, condition, true).result
    elif not (ACTUAL.equals(x, 1) and ACTUAL.equals(y, 0)):
        return None
    return condition if type.element is I1 else rw.build(arith.extui, condition, types=[type])


RULES = [
    invert_comparison,
    compare_narrow,
    compare_as_integers,
    swap_select,
    merge_selects,
    extend_condition,
]
