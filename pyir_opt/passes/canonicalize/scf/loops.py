"""`scf.for` and `scf.while`."""

from __future__ import annotations

from pyir_opt.dialects import arith, scf
from pyir_opt.dialects.builders import build_constant
from pyir_opt.ir import FALSE, TRUE, Operation, integer_of
from pyir_opt.passes.canonicalize.conditions import assume
from pyir_opt.passes.canonicalize.regions import forward_outer_yields, take_region
from pyir_opt.rewrite import Outcome, Rewriter, rule

_OPPOSITES = {"eq": "ne", "slt": "sge", "sgt": "sle", "ult": "uge", "ugt": "ule"}


@rule(scf.for_)
def unroll_short_loop(op: Operation, rw: Rewriter) -> Outcome:
    """A loop of one trip -> its body"""
    if scf.known_trips(op) != 1:
        return None
    return take_region(op, op.regions[0], rw, [op[scf.LOWER_BOUND], *op[scf.INITS]])


@rule(scf.for_)
def forward_last_trip(op: Operation, rw: Rewriter) -> Outcome:
    """A loop that has a trip, and yields x from outside -> x"""
    return forward_outer_yields(op, rw) if scf.known_trips(op) else None


@rule(scf.condition)
def leave_loop_at_once(op: Operation, rw: Rewriter) -> Outcome:
    """while {a; condition(false)} do {b} -> a"""
    if integer_of(op[scf.CONDITION]) != 0:
        return None
    loop = op.parent
    assert loop
    rw.replace(loop, rw.before(loop).inline_body(loop.body, loop.operands)[1:])
    return op


@rule(scf.while_)
def assume_loop_condition(op: Operation, rw: Rewriter) -> Outcome:
    """while {condition(x < n) x} do {f(x < n)} -> while {condition(x < n) x} do {f(true)}"""
    test, body = op.body.terminator, op.blocks[1]
    condition, passed = test[scf.CONDITION], dict(zip(body.args, test[scf.PASSED], strict=True))
    changes = [assume(arg, 1, body, op, rw) for arg in body.args if passed[arg] is condition]
    if not (known := condition.made_by(arith.cmpi)):
        return op if any(changes) else None
    holds = known[arith.CMPI_PREDICATE]
    compared = [arg for arg in body.args if passed[arg] in known.operands]
    for user in dict.fromkeys(user for arg in compared for user in arg.users):
        if user.defn is arith.cmpi and [passed.get(x, x) for x in user.operands] == known.operands:
            asked = user[arith.CMPI_PREDICATE]
            if asked == holds or _OPPOSITES.get(asked) == holds or _OPPOSITES.get(holds) == asked:
                rw.replace(
                    user, [build_constant(rw.before(user), TRUE if asked == holds else FALSE)]
                )
                changes.append(True)
    return op if any(changes) else None


@rule(scf.while_)
def align_arguments(op: Operation, rw: Rewriter) -> Outcome:
    """while (x, y) {condition(c) y, x} -> while (x, y) {condition(c) x, y}"""
    (before, after), test = op.blocks, op.body.terminator
    passed = list(test[scf.PASSED])
    if passed == before.args or len(passed) != len(before.args) or {*passed} != {*before.args}:
        return None
    order = sorted(range(len(passed)), key=lambda position: passed[position].index)
    rw.set_operands(test, [test[scf.CONDITION], *before.args])
    rw.set_arguments(after, [after.args[position] for position in order])
    rw.set_results(op, [op.results[position] for position in order])
    return op


RULES = [
    unroll_short_loop,
    forward_last_trip,
    leave_loop_at_once,
    assume_loop_condition,
    align_arguments,
]
