"""Branches whose outcome is known. What follows for whole blocks is in `blocks`."""

from __future__ import annotations

from pyir_opt.dialects import cf
from pyir_opt.ir import Operation, integer_of
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(cf.cond_br, cf.switch)
def take_known_branch(op: Operation, rw: Rewriter) -> Outcome:
    """A branch on a constant, or whose targets and operands are all the same -> cf.br"""
    if integer_of(op.operands[0]) is not None:
        target, values = cf.follow(op, integer_of)
        return rw.build(cf.br, values, successors=[target])
    if len(set(op.successors)) > 1:
        return None
    first, *others = cf.successor_operands(op)
    same = all(values == first for values in others)
    return rw.build(cf.br, first, successors=op.successors[:1]) if same else None


RULES = [take_known_branch]
