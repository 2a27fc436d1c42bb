"""Rules for `complex`."""

from __future__ import annotations

from pyir_opt.dialects import arith, complex
from pyir_opt.dialects.arith import OPERAND
from pyir_opt.ir import ComplexType, FloatType, Operation
from pyir_opt.ir.constraints import is_signless
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.rewrite.patterns import Capture, op_pattern

_X, _Y = Capture("x"), Capture("y")
_PART_OF_NEGATION = op_pattern(complex.re, complex.im)(
    op_pattern(complex.neg)(op_pattern(complex.create)(_X, _Y))
)


@rule(complex.re, complex.im)
def negate_part(op: Operation, rw: Rewriter) -> Outcome:
    """re(-create(x, y)) -> -x, and im(-create(x, y)) -> -y"""
    match = _PART_OF_NEGATION.match(op)
    return rw.build(arith.negf, match[_X if op.defn is complex.re else _Y]) if match else None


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
    if from_complex or to_complex:
        return rw.build(complex.bitcast, x, types=[type])
    # Unlike `complex.bitcast`, this one takes no signed or unsigned integer.
    if all(is_signless(end) or isinstance(end, FloatType) for end in (x.type, type)):
        return rw.build(arith.bitcast, x, types=[type])
    return None


RULES = [negate_part, merge_complex_bitcasts]
