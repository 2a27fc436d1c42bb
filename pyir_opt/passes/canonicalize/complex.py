"""Rules for `complex`."""

from __future__ import annotations

from pyir_opt.dialects import arith, complex
from pyir_opt.dialects.arith import OPERAND
from pyir_opt.ir import ComplexType, Operation
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(complex.re, complex.im)
def negate_part(op: Operation, rw: Rewriter) -> Outcome:
    """re(-create(x, y)) -> -x, and im(-create(x, y)) -> -y"""
    negation = op[complex.COMPLEX].made_by(complex.neg)
    if not (negation and (parts := negation[complex.COMPLEX].made_by(complex.create))):
        return None
    return rw.build(arith.negf, parts.operands[op.defn is complex.im])


@rule(complex.bitcast, arith.bitcast)
def merge_complex_bitcasts(op: Operation, rw: Rewriter) -> Outcome:
    """bitcast(bitcast(x)) -> bitcast(x), by way of a complex number or to one"""
    if not (inner := op[OPERAND].made_by(complex.bitcast, arith.bitcast)):
        return None
    x, type = inner[OPERAND], op.result.type
    if x.type is type:
        return x
    from_complex, to_complex = isinstance(x.type, ComplexType), isinstance(type, ComplexType)
    if from_complex and to_complex:
        return None  # No one op does that.
    cast = complex.bitcast if from_complex or to_complex else arith.bitcast
    return rw.build(cast, x, types=[type])


RULES = [negate_part, merge_complex_bitcasts]
