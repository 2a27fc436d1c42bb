"""Poison spreads through arithmetic. As a rule, this costs nothing to programs without poison."""

from __future__ import annotations

from pyir_opt.dialects import ub
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.ir import OpDef, Operation
from pyir_opt.rewrite import Outcome, Rewriter, rule


def _needs_every_operand(defn: OpDef) -> bool:
    return defn.dialect_name in ("arith", "math", "index") and defn.name != "arith.select"


@rule(_needs_every_operand)
def spread_poison(op: Operation, rw: Rewriter) -> Outcome:
    """x + poison -> poison, and likewise for all arithmetic"""
    # A poison tensor of unknown shape would lose the extents that the other operand gives.
    if not (any(map(ACTUAL.is_poison, op.operands)) and op.results[0].type.static):
        return None
    return [rw.build(ub.poison, types=[type]).result for type in op.result_types]


RULES = [spread_poison]
