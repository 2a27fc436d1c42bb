"""An op waits for the last other reader of its operand, if nothing needs its result until then."""

from __future__ import annotations

from pyir_opt.analysis.buffers import Owner
from pyir_opt.analysis.destinations import accumulators
from pyir_opt.analysis.liveness import OPAQUE, Liveness
from pyir_opt.analysis.uses import is_tensor
from pyir_opt.ir import NO_EFFECT, Operation, Value, effect_of, traits
from pyir_opt.ir.interfaces import elementwise_operands
from pyir_opt.rewrite import Rewriter

_NEVER_OVERWRITTEN = (Owner.CALLER, Owner.CONSTANT, Owner.NOBODY)


def delay(rw: Rewriter, live: Liveness, op: Operation, value: Value) -> bool:
    """Move the op to where the value dies, and have the walk come back to it there."""
    buffer = live.buffer_of(value)
    position = buffer.last_read
    if len(op.results) > 1 or not live.now < position < len(live.uses.ops) - 1:
        return False
    reader = live.uses.ops[position]
    if not (op.block and reader.block and _is_needed_only_after(op, reader)):
        return False
    others = [one for one in op.operands + live.uses.captures.get(op, []) if is_tensor(one)]
    for other in map(live.buffer_of, others):
        outlives = other.owner in _NEVER_OVERWRITTEN or other.last_read > position
        if other is not buffer and not outlives:
            return False  # we would keep one buffer to free another
    if any(live.destinations.is_overwritten(one, reader) for one in others):
        return False
    rivals = [reader, *live.waiting.get(position, ())]
    if any(_may_overwrite(rival, value, live) for rival in rivals) or effect_of(op) != NO_EFFECT:
        return False
    rw.after(reader).move(op)
    live.delay(op, position)
    rw.commit("delay-op", op, f"moved below the last other reader of {value!r}")
    return True


def _is_needed_only_after(op: Operation, reader: Operation) -> bool:
    assert op.block
    users = (user.ancestor_in(op.block) for user in op.result.users)
    return op.is_used and all(user is None or user.order > reader.order for user in users)


def _may_overwrite(op: Operation, value: Value, live: Liveness) -> bool:
    if (
        op.defn.traits & (OPAQUE | traits.IN_PLACE)
        or op.defn.effects.call
        or (op.regions and not op.defn.effects.written)
    ):
        return True
    positions = [position for result in op.results for position in elementwise_operands(op, result)]
    root, buffer = live.destinations.view_root, live.buffer_of(value)
    return any(
        root(operand) is root(value) or live.buffers.get(operand) is buffer
        for operand in (op.operands[position] for position in positions + accumulators(op))
    )
