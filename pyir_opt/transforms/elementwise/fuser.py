"""Carrying out a plan, if the ops and the buffers around the two nests allow it.

The guest's body moves to the top of the host's, and the fused op stays in the host's place. The
time that this takes does not depend on the size of the host's body.
"""

from __future__ import annotations

from functools import cached_property

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import destination_of, reads_elements
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import can_relocate, has_pinned_buffers, may_share
from pyir_opt.dialects import linalg
from pyir_opt.ir import Block, Memo, Operation, Value
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.rewrite.worklist import Worklist
from pyir_opt.transforms.elementwise.nest import Nest, Nests
from pyir_opt.transforms.elementwise.plan import Plan, compose
from pyir_opt.transforms.elementwise.profit import Policy
from pyir_opt.transforms.elementwise.store import copy_of, move_to_loops, store
from pyir_opt.transforms.indices import remap_indices
from pyir_opt.transforms.sinking import Sinking, can_sink, plan_sinking, replace_unread, sink


def _pinned_by_function() -> Memo[Operation, bool]:
    return Memo(has_pinned_buffers)


class Fuser:
    """The state that all fusions in one block share."""

    def __init__(self, block: Block, rw: Rewriter, policy: Policy, shapes: Shapes) -> None:
        self.block = block
        self.rw = rw
        self.policy = policy
        self.shapes = shapes
        self.nests = Nests(block, reductions=policy.reductions)
        self.unfolded: set[Operation] = set()
        """The ops whose bodies have got new values since they were last folded."""
        self._has_pinned_buffers = rw.shared(_pinned_by_function)[block.terminator.function]

    def host(self, op: Operation) -> Nest | None:
        """Returns the op's nest, if it could take in another op.

        One with too many operands is refused before any plan is made. Each of its producers would
        ask for a plan, and each plan takes time in proportion to the number of operands.
        """
        return self.nests.of(op) if len(op.operands) <= self.policy.max_operands else None

    @cached_property
    def scalar_rules(self) -> Worklist:
        """The rules of `canonicalize` for a body. Only a run that fuses needs to load them."""
        from pyir_opt.transforms.folding import fold_rules
        from pyir_opt.transforms.hoisting import share_constant
        from pyir_opt.transforms.scalar_rules import RULES

        return Worklist(lambda defn: [*fold_rules(defn), share_constant, *RULES], self.rw)

    def assess(self, plan: Plan | Miss) -> Sinking | Miss:
        """Returns what must move for the fusion to be made, or why it will not be made."""
        if isinstance(plan, Miss):
            return plan
        aliases, guest = self.rw.aliases, plan.guest
        sinking = self.policy.check(plan) or _plan_sinking(aliases, self.shapes, plan)
        if isinstance(sinking, Miss) or not (self._has_pinned_buffers or guest.body.effect):
            return sinking
        followers = set(sinking.followers)
        if not (verdict := can_sink(aliases, self.shapes, guest.op, plan.host.op, followers)):
            return Miss(verdict.reason)
        return _check_writes(aliases, plan) or sinking

    def fuse(self, plan: Plan | Miss, name: str, remark: str, *, copy: bool = False) -> bool:
        """Makes the fusion if it may be made. With `copy`, the guest also stays where it is.

        The remark has `{host}` where the host is to be named.
        """
        if isinstance(plan, Miss) or isinstance(sinking := self.assess(plan), Miss):
            return False
        guest, remark = plan.guest, remark.format(host=plan.host.op.label)
        if copy:
            plan = plan._replace(guest=copy_of(guest))
        if plan.kept:
            plan = _sink_followers(self.rw, plan, sinking)
        fused = _merge(self.rw, plan)
        self.nests.changed(fused.op, fused.body)
        self.unfolded.add(fused.op)
        self.rw.commit(name, guest.op, remark)
        return True


def _plan_sinking(aliases: Aliases, shapes: Shapes, plan: Plan) -> Sinking | Miss:
    """An op that needs only a value's shape or buffer stays where it is, and gets a stand-in."""
    if not plan.kept:
        return Sinking()
    guest, host = plan.guest.op, plan.host.op
    forwarded = {access.value for access, _ in plan.forwarded}

    def must_follow(user: Operation, value: Value) -> bool:
        has_stand_in = value.op is guest or value.type.static
        if user is host and value in forwarded:
            return not has_stand_in and value in host[linalg.INITS]
        return not has_stand_in or reads_elements(user, value)

    results = [guest.results[number] for number in plan.kept]
    return plan_sinking(aliases, shapes, [guest, host], results, must_follow)


def _check_writes(aliases: Aliases, plan: Plan) -> Miss | None:
    """Interleaving the two nests must not change what happens to any pinned buffer."""
    guest, host = plan.guest, plan.host
    # A kept result is now written between the host's reads, and a reshaped one to another buffer.
    moved = [guest.outputs[number] for number in plan.kept]
    for out in moved + [out for out in host.outputs if out.groups is not None]:
        if out.result and not (verdict := can_relocate(aliases, out.result)):
            return Miss(verdict.reason)
    overwritten = {out.value for out in host.outputs if host.visits_once(out)}
    for out in guest.outputs:
        is_visible = aliases.is_pinned(out.value) and not aliases.is_carried(out.value)
        if is_visible and overwritten.isdisjoint((out.value, out.result)):
            return Miss("its write to an argument would be lost")
    # The host may overwrite an element only at the very point where the guest reads it.
    for out in (out for out in host.outputs if aliases.is_pinned(out.value)):
        read_elsewhere = guest.op.captures() + [
            access.value
            for access in guest.reads
            if host.reductions
            or access.value not in (out.value, *guest.op[linalg.INITS])
            or compose(access.map, plan.loops) is not out.map
        ]
        if any(may_share(aliases, out.value, value) for value in read_elsewhere):
            return Miss("its consumer overwrites what it reads")
    return None


def _sink_followers(rw: Rewriter, plan: Plan, sinking: Sinking) -> Plan:
    """Moves the followers below the host. Returns the plan with the host's new `outs`."""
    guest, host = plan.guest, plan.host
    forwarded = {access.value for access, _ in plan.forwarded}
    for user, value in sinking.other_uses:
        if user is host.op and value in forwarded and value not in user[linalg.INITS]:
            continue  # This input is about to go.
        stand_in = destination_of(value) if value.op is guest.op else None
        new = replace_unread(rw, user, value, stand_in)
        if user is host.op:
            outputs = [o._replace(value=new) if o.value is value else o for o in host.outputs]
            host = host._replace(outputs=outputs)
    sink(rw, sinking.followers, host.op)
    return plan._replace(host=host)


def _merge(rw: Rewriter, plan: Plan) -> Nest:
    guest, host, fused = plan.guest, plan.host, plan.fused()
    if host.body.has_indices and host.old_loops:
        remap_indices(rw, host.op.body, host.old_loops)
    if guest.body.has_indices:
        move_to_loops(rw, guest, plan.loops)

    *ops, end = guest.op.body.ops
    rw.at_start(host.op.body)
    for op in ops:
        rw.move(op)
    for access, number in plan.forwarded:
        rw.replace_uses(access.arg, end.operands[number])
    yielded = host.yielded + [end.operands[number] for number in plan.kept]
    rw.erase(end)

    rw.absorb(host.op, guest.op)
    store(rw, fused, yielded)
    kept = set(plan.kept)
    for number, out in enumerate(guest.outputs):
        if out.result and number not in kept:
            rw.replace_uses(out.result, out.value, unread=True)
    rw.erase(guest.op)
    return fused
