"""Each accumulator gets a fill of its own, just before it.

An accumulator, such as the `outs` of a matmul, is read and then overwritten. If several start from
one fill, a bufferizer copies it for each, and a copy costs more than a fill. Also, the later a fill
runs, the more dead buffers there are for it to take.
"""

from __future__ import annotations

from pyir_opt.buffers.accesses import accumulators, is_fill
from pyir_opt.ir import Memo, Operation, Value, traits, written_operands
from pyir_opt.rewrite import Rewriter
from pyir_opt.rewrite.repair import empty_like, erase_needless_ops, find_choices

_MOST_VIEWS = 4
"""How many reshapes may lie between a fill and its accumulator."""


def give_out_fills(rw: Rewriter, function: Operation) -> None:
    aliases = rw.aliases
    is_open_fill: Memo[Operation, bool] = Memo(
        lambda op: is_fill(op) and bool(aliases.open_destinations(op))
    )
    shared: set[Operation | None] = set()
    for op in function.walk():
        for position in written_operands(op) if op.block else ():
            steps = _steps_from(op.operands[position], op)
            if not (steps and is_open_fill[steps[0]] and position in accumulators(op)):
                continue
            if not (_is_own(steps, op) or _is_tiled(op, position)):
                _give(rw, steps, op, position)
                shared.update(steps)
    if any(op and op.block for op in shared):  # A fill may now be only an ignored `outs`.
        choices = find_choices(function, rw.aliases).items()
        erase_needless_ops(rw, {result: over for result, over in choices if over.op in shared})


def _steps_from(value: Value, user: Operation) -> list[Operation]:
    """The op and then the reshapes that give the value, if the user could as well run them."""
    steps: list[Operation] = []
    while value.op and len(steps) <= _MOST_VIEWS and _may_move(value.op, user):
        steps.insert(0, value.op)
        if value.op.defn.traits & (traits.VIEW | traits.SLICE) != traits.VIEW:
            return steps
        value = value.op.operands[0]
    return []


def _may_move(op: Operation, user: Operation) -> bool:
    """A fill may move into a loop, where it replaces a copy, but not into an unknown op."""
    holder: Operation | None = user
    while holder and holder.block is not op.block:
        holder = holder.parent
        if holder and holder.defn.traits & traits.UNKNOWN:
            return False
    return holder is not None and op.order < holder.order


def _is_tiled(op: Operation, position: int) -> bool:
    """Whether the op puts back a part that may have been computed in a slice of that tensor."""
    users = op.operands[position].users
    return not op.regions and any(user.defn.traits & traits.SLICE for user in users)


def _is_own(steps: list[Operation], user: Operation) -> bool:
    """Whether the fill serves only this user, and only other fills or views run in between."""
    if any(sum(step.result.users.values()) > 1 for step in steps):
        return False
    op = steps[0].next
    while op and op is not user and (op.defn.traits & _NO_WORK or is_fill(op)):
        op = op.next
    return op is user


_NO_WORK = traits.VIEW | traits.UNSET | traits.CONSTANT | traits.SHAPE_ONLY


def _give(rw: Rewriter, steps: list[Operation], user: Operation, position: int) -> None:
    start = steps[0].operands[-1]
    copies = {start: empty_like(rw, start, user)}
    rw.before(user)
    for step in steps:
        rw.insert(step.clone(copies))
    rw.set_operand(user, position, copies[steps[-1].result])
    rw.commit("give-fill", user, f"starts from a fill of its own, not from {steps[0].result!r}")
