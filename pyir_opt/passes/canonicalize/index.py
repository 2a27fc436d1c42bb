"""Rules for `index`. Each holds for an index of any width."""

from __future__ import annotations

from pyir_opt.dialects import index
from pyir_opt.ir import Operation
from pyir_opt.passes.canonicalize.arith import integers
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.rewrite.patterns import Capture, OneOf, op_pattern

_X, _Y = Capture("x"), Capture("y")
_compare, _subtract = op_pattern(index.cmp), op_pattern(index.sub)
_DIFFERENCE_WITH_ZERO = OneOf(_compare(_subtract(_X, _Y), 0), _compare(0, _subtract(_X, _Y)))

_BITWISE = (index.and_, index.or_, index.xor)
_EXTREMA = (index.maxs, index.maxu, index.mins, index.minu)

gather_constants = rule(index.add, index.mul, *_BITWISE, *_EXTREMA)(
    integers.gather_constants.function
)


@rule(index.cmp)
def compare_terms(op: Operation, rw: Rewriter) -> Outcome:
    """x - y == 0 -> x == y"""
    if op[index.PREDICATE] not in ("eq", "ne") or not (match := _DIFFERENCE_WITH_ZERO.match(op)):
        return None
    return rw.build(index.cmp, match[_X], match[_Y], attrs=op.attrs)


RULES = [gather_constants, compare_terms]
