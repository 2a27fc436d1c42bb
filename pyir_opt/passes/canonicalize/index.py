"""Rules for `index`. Each holds for an index of any width."""

from __future__ import annotations

from pyir_opt.dialects import index
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.ir import Operation
from pyir_opt.passes.canonicalize.arith import integers
from pyir_opt.rewrite import Outcome, Rewriter, rule

_BITWISE = (index.and_, index.or_, index.xor)
_EXTREMA = (index.maxs, index.maxu, index.mins, index.minu)

gather_constants = rule(index.add, index.mul, *_BITWISE, *_EXTREMA)(
    integers.gather_constants.function
)


@rule(index.cmp)
def compare_terms(op: Operation, rw: Rewriter) -> Outcome:
    """x - y == 0 -> x == y"""
    if op[index.PREDICATE] not in ("eq", "ne"):
        return None
    for value, other in (op.operands, op.operands[::-1]):
        if (difference := value.made_by(index.sub)) and ACTUAL.equals(other, 0):
            return rw.build(index.cmp, *difference.operands, attrs=op.attrs)
    return None


RULES = [gather_constants, compare_terms]
