"""Branches and loops whose course is known. The values that they carry are in `carried`."""

from __future__ import annotations

from pyir_opt.dialects import scf
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.ir import Operation, integer_of
from pyir_opt.passes.canonicalize import carried
from pyir_opt.rewrite import Miss, Outcome, Rewriter, rule


@rule(scf.if_)
def take_known_arm(op: Operation, rw: Rewriter) -> Outcome:
    """if true {a} else {b} -> a"""
    if (condition := integer_of(op[scf.CONDITION])) is None:
        return None
    blocks = op.regions[0 if condition else 1].blocks
    return rw.inline_body(blocks[0]) if blocks else []


@rule(scf.index_switch)
def take_known_case(op: Operation, rw: Rewriter) -> Outcome:
    """A switch on a constant -> its case"""
    if (selector := integer_of(op[scf.SELECTOR])) is None:
        return None
    by_case = dict(zip(op[scf.CASES], op.regions[1:], strict=True))
    return rw.inline_body(by_case.get(selector, op.regions[0]).blocks[0])


@rule(scf.execute_region)
def inline_region(op: Operation, rw: Rewriter) -> Outcome:
    """execute_region {a} -> a"""
    straight = len(op.regions[0].blocks) == 1 and op.body.terminator.defn is scf.yield_
    return rw.inline_body(op.body) if straight and not op[scf.NO_INLINE] else None


@rule(scf.for_)
def unroll_short_loop(op: Operation, rw: Rewriter) -> Outcome:
    """A loop of one trip -> its body"""
    bounds = (scf.LOWER_BOUND, scf.UPPER_BOUND, scf.STEP)
    lower, upper, step = (scf.known_bound(op, ACTUAL, op[bound]) for bound in bounds)
    if lower is None or upper is None or step is None or not lower < upper <= lower + step:
        return None
    if not (verdict := rw.keeps_roles(op.results, op.body.terminator.operands)):
        return Miss(verdict.reason)
    return rw.inline_body(op.body, [op[scf.LOWER_BOUND], *op[scf.INITS]])


@rule(scf.condition)
def leave_loop_at_once(op: Operation, rw: Rewriter) -> Outcome:
    """while {a; condition(false)} do {b} -> a"""
    if integer_of(op[scf.CONDITION]) != 0:
        return None
    loop = op.parent
    assert loop
    rw.replace(loop, rw.before(loop).inline_body(loop.body, loop.operands)[1:])
    return op


RULES = [
    take_known_arm,
    take_known_case,
    inline_region,
    unroll_short_loop,
    leave_loop_at_once,
    *carried.RULES,
]
