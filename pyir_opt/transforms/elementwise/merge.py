"""Carrying out a plan: the guest's body moves to the top of the host's."""

from __future__ import annotations

from pyir_opt.buffers.accesses import destination_of
from pyir_opt.dialects.builders import build_empty
from pyir_opt.ir import Operation, TensorType, Value
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.elementwise.bodies import Body
from pyir_opt.transforms.elementwise.nest import Access, Nest
from pyir_opt.transforms.elementwise.ordering import Moves
from pyir_opt.transforms.elementwise.plan import Plan, compose
from pyir_opt.transforms.elementwise.store import store
from pyir_opt.transforms.indices import remap_indices


def merge(rw: Rewriter, plan: Plan, moves: Moves) -> Body:
    """Returns what is known of the fused body. The cost does not depend on the host's."""
    guest, host = plan.guest.op, plan.host.op
    if moves.sunk or moves.released:
        plan = _make_room(rw, plan, moves)
    fused = plan.fused()
    _remap_both(rw, plan)

    *ops, end = guest.body.ops
    rw.at_start(host.body)
    for op in ops:
        rw.move(op)
    for access, number in plan.forwarded:
        rw.replace_uses(access.arg, end.operands[number])
    yielded = plan.host.yielded + [end.operands[number] for number in plan.kept]
    rw.erase(end)

    gone = [
        (out.result, out.value) for i, out in enumerate(plan.guest.outputs) if i not in plan.kept
    ]
    host.origin = host.origin.fused_with([guest.origin])
    store(rw, fused, yielded)
    for result, init in gone:
        assert result
        rw.replace_uses(result, init)  # whatever is left wants only its shape or its buffer
    rw.erase(guest)
    return fused.body


def _remap_both(rw: Rewriter, plan: Plan) -> None:
    guest, host = plan.guest, plan.host
    if host.body.has_indices and host.old_loops:
        remap_indices(rw, host.op.body, host.old_loops)
    if guest.body.has_indices:
        loops = compose(guest.old_loops, plan.loops) if guest.old_loops else plan.loops
        remap_indices(rw, guest.op.body, loops)


def _make_room(rw: Rewriter, plan: Plan, moves: Moves) -> Plan:
    guest, host = plan.guest, plan.host
    for user, value in moves.released:
        stand_in = _stand_in(rw.before(user), value, guest.op)
        rw.set_operands(user, [stand_in if one is value else one for one in user.operands])
        if user is host.op:
            outputs = [o._replace(value=stand_in) if o.value is value else o for o in host.outputs]
            host = host._replace(outputs=outputs)
    rw.after(host.op)
    for op in moves.sunk:
        rw.move(op)
    return plan._replace(host=host)


def _stand_in(rw: Rewriter, value: Value, guest: Operation) -> Value:
    """A tensor with the same extents that is ready earlier."""
    if value.op is guest and (init := destination_of(value)):
        return init
    assert isinstance(value.type, TensorType)
    return build_empty(rw, value.type)


def copy_of(nest: Nest) -> Nest:
    """The nest of a new op that is in no block and has no users."""
    copies: dict[Value, Value] = {}
    op = nest.op.clone(copies)

    def copied(access: Access) -> Access:
        return access._replace(
            arg=copies[access.arg], result=access.result and copies[access.result]
        )

    inputs, outputs = list(map(copied, nest.inputs)), list(map(copied, nest.outputs))
    return nest._replace(op=op, inputs=inputs, outputs=outputs)
