"""Computes, once, what a program computes from its weights at every call. In reading order:

    plan     which ops depend only on constants, and which of their results are worth storing
    results  runs those ops in the interpreter, and makes constants of the arrays

A plan is made from types alone. Only a run shows that an assert fails or that a result merely
repeats itself. Such an op is then declined, and the next plan stores what it reads instead.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated

from pyir_opt.dialects.builders import build_constant, build_empty
from pyir_opt.ir import Operation
from pyir_opt.passes.fold_weights.plan import Group, Plan, needs
from pyir_opt.rewrite import Rewriter, define_pass

_MOST_PLANS = 8
"""Each plan takes linear time, and a long chain could ask for one more for each of its ops."""


@define_pass()
def fold_weights(
    root: Operation,
    rw: Rewriter,
    *,
    small: Annotated[int, "A result of up to this many bytes need not replace a weight."] = 4096,
) -> None:
    """Compute the ops whose inputs are all constants, unless the constants would grow."""
    declined: dict[Operation, str] = {}
    for _ in range(_MOST_PLANS):
        plan, before = Plan(root, rw.aliases, small, declined), len(declined)
        for group in plan.groups():
            declined |= plan.decline_growth(group) or _fold(group, rw)
        if len(declined) == before:
            break
    for op, reason in (plan.too_large | declined).items():
        if op.block:
            rw.remark(op, f"not folded: {reason}")


def _fold(group: Group, rw: Rewriter) -> dict[Operation, str]:
    """Folds as much of the group as it can. Returns the ops that must stay, each with why."""
    from pyir_opt.passes.fold_weights.results import compute_results  # This loads NumPy.

    constants, declined = compute_results(group)
    if not constants:
        return declined
    remark = f"computed {', '.join(map(repr, constants))} from constants"
    for op in reversed(group.ops):
        for result in filter(constants.__contains__, op.results):
            constant = build_constant(rw.before(op), constants[result])
            constant.name = result.name
            rw.replace_uses(result, constant, partial(needs, value=result))
        # Even an op with an assert may go, since the run has shown that it passes.
        if not any(needs(user, result) for result in op.results for user in result.users):
            _erase(op, rw)
    rw.commit("fold-weights", group.ops[-1], remark)
    return declined


def _erase(op: Operation, rw: Rewriter) -> None:
    """An op that only overwrote one of the results gets an empty tensor instead."""
    for result in op.results:
        if result.users:
            rw.replace_uses(result, build_empty(rw.before(op), result.type), unread=True)
    rw.erase(op)
