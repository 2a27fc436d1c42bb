"""Whether a plan gives the same values and effects as the two ops did, and a valid op."""

from __future__ import annotations

from pyir_opt.buffers.accesses import is_tensor
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import can_move, may_share
from pyir_opt.ir import ANY_EFFECT, MAY_FAIL, AffineMap, Operation
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.elementwise.nest import Access, Nest, idle_loops
from pyir_opt.transforms.elementwise.plan import Plan, compose, reducing

_DEEPEST_INDEX = 12
"""Indices such as `d0 + d1` nest deeper with each fusion, and cost more than they save."""


def checked(plan: Plan) -> Plan | Miss:
    """The plan, or why it cannot be carried out."""
    return _coverage_fault(plan) or _reduction_fault(plan) or _indexing_fault(plan) or plan


def incomplete(guest: Nest, made: Access) -> Miss:
    """Why no one point of the guest's loops has a finished element of that result."""
    if guest.reductions and idle_loops(made.map, made.shape, guest.extents):
        return Miss("it is a reduction, whose result is not ready until its loops end")
    return Miss("it does not write each element of its result exactly once")


def _coverage_fault(plan: Plan) -> Miss | None:
    effect, idle = plan.guest.body.effect, plan.idle
    if effect == ANY_EFFECT:
        return Miss("its body has effects")
    if plan.kept and idle != ():
        return Miss("it has other users, and its consumer does not visit each element once")
    if effect == MAY_FAIL and (idle is None or not all(plan.host.extents[loop] for loop in idle)):
        return Miss("its consumer might skip one of its asserts")
    return None


def _reduction_fault(plan: Plan) -> Miss | None:
    """An accumulator must meet its elements in the same order, or a sum would round otherwise."""
    guest, host = plan.guest, plan.host
    for out in guest.outputs:
        idle = idle_loops(out.map, out.shape, guest.extents)
        if idle is None or (idle and not (plan.kept and set(idle) <= set(guest.reductions))):
            return incomplete(guest, out)
    if not guest.reductions or not (mine := plan.reductions):
        return None
    if mine != (reducing(host) or tuple(sorted(mine))):
        return Miss("the two reduce along different loops, or in a different order")
    return None


def _indexing_fault(plan: Plan) -> Miss | None:
    guest, host, loops = plan.guest, plan.host, plan.loops
    if loops.depth > _DEEPEST_INDEX:
        return Miss("its indices would grow too complex")
    for mine, loop in zip(guest.extents, loops.positions, strict=True):
        if loop is not None and mine is not None and host.extents[loop] not in (None, mine):
            return Miss("the types disagree about an extent")
        if loop is None and mine not in (None, 1) and _reads_unknown_extents(plan):
            return Miss("its consumer's indices were never checked against its extents")
    for access in guest.inputs:
        if None in access.map.positions and _gains_a_bound(access.map, loops):
            return Miss("an operand that it reads in part would come to bound a loop")
    if not host.outputs:
        fused = plan.fused()
        if not any(is_tensor(access.value) for access in fused.inputs + fused.outputs):
            return Miss("the op would be left without a tensor")
    # The guest's operands bound each loop that its result did, unless that loop runs once.
    if 1 in host.extents and not any(out.map.is_permutation for out in host.outputs):
        fused = plan.fused()
        if fused.unbounded(fused.inputs + fused.outputs):
            return Miss("a loop would be left without a bound")
    return None


def _reads_unknown_extents(plan: Plan) -> bool:
    """Whether the host computes an index on an axis whose type does not say how long it is."""
    reads = [zip(read.map.positions, read.shape, strict=True) for read, _ in plan.forwarded]
    return any((None, None) in axes for axes in reads)


def _gains_a_bound(map: AffineMap, loops: AffineMap) -> bool:
    """`d0 + d1` may turn into `d0`, which says that the axis is exactly as long as the loop."""
    pairs = zip(map.positions, compose(map, loops).positions, strict=True)
    return any(before is None and after is not None for before, after in pairs)


def sinking_fault(aliases: Aliases, plan: Plan, sunk: list[Operation]) -> Miss | None:
    """Why the guest's other users may not move below the host, if so."""
    following, along = plan.host.op.next, set(sunk)
    assert following
    for op in sunk:
        if not (verdict := can_move(aliases, op, following, along)):
            return Miss(verdict.reason)
    return None


def buffer_fault(aliases: Aliases, plan: Plan, sunk: list[Operation]) -> Miss | None:
    """Why pinned buffers keep the guest out of the host, if so."""
    guest, host = plan.guest, plan.host
    if not (verdict := can_move(aliases, guest.op, host.op, set(sunk))):
        return Miss(verdict.reason)
    # A result that is kept shares the host's loops, and a regrouped one gets a reshaped buffer.
    moved = [guest.outputs[number] for number in plan.kept]
    moved += [out for out in host.outputs if out.groups is not None]
    if any(aliases.is_pinned(out.value) for out in moved):
        return Miss("a write to a buffer that is updated in place would move")
    overwritten = {out.value for out in host.outputs if host.visits_once(out)}
    for out in guest.outputs:
        is_seen = aliases.is_pinned(out.value) and not aliases.is_carried(out.value)
        if is_seen and overwritten.isdisjoint((out.value, out.result)):
            return Miss("its write to an argument would be lost")
    return _overwrite_fault(aliases, plan)


def _overwrite_fault(aliases: Aliases, plan: Plan) -> Miss | None:
    """The host may overwrite an element of a pinned buffer only at the point that reads it."""
    guest, host = plan.guest, plan.host
    for out in (out for out in host.outputs if aliases.is_pinned(out.value)):
        read_elsewhere = guest.op.captures() + [
            access.value
            for access in guest.reads
            if host.reductions
            or access.value not in (out.value, *[own.value for own in guest.outputs])
            or compose(access.map, plan.loops) is not out.map
        ]
        if any(may_share(aliases, out.value, value) for value in read_elsewhere):
            return Miss("its consumer overwrites what it reads")
    return None
