"""Whether a fusion pays. Costly work never multiplies; cheap work may, to save traffic."""

from __future__ import annotations

import math

from pyir_opt.ir import Shape, storage_size
from pyir_opt.passes.fuse_elementwise.nest import Access, Nest
from pyir_opt.passes.fuse_elementwise.plan import Plan
from pyir_opt.rewrite import Miss

MOST_OPERANDS = 64
"""A loop over more streams than this gains nothing, and the limit keeps each rewrite O(1)."""
MOST_COPIES = 4
"""Of a cheap producer. Along a chain each copy needs copies of all before it."""
_CHEAP_WORK = 8
"""So many additions take about as long as a store and a load that miss the cache."""
_TYPICAL_EXTENT = 64
"""Stands for `?` when sizes are weighed, and never when legality is."""


def repeats_work(plan: Plan) -> bool:
    return plan.idle != () and (_growth(plan) or math.inf) > 1


def profit_fault(plan: Plan) -> Miss | None:
    guest, host = plan.guest, plan.host
    if len(guest.inputs) + len(plan.kept) + len(host.op.operands) - 1 > MOST_OPERANDS:
        return Miss(f"the fused op would have more than {MOST_OPERANDS} operands")
    if not repeats_work(plan):
        return None
    growth = _growth(plan)
    often = f"{growth:.4g} times as often" if growth else "more often"
    if guest.body.costly:
        return Miss(f"would run {guest.body.costly} {often}")
    if guest.body.work > _CHEAP_WORK or (guest.body.work and _rereads_everything(host)):
        return Miss(f"would run its body {often}")
    return None


def _growth(plan: Plan) -> float | None:
    """How many times as often the guest's body would run, if that is known."""
    extents, idle = plan.host.extents, plan.idle
    if idle is not None:
        return _points(tuple(extents[loop] for loop in idle))
    before, after = _points(plan.guest.extents), _points(extents)
    return after / before if before and after else None


def _points(extents: Shape) -> int | None:
    return None if None in extents else math.prod(extent or 0 for extent in extents)


def _rereads_everything(nest: Nest) -> bool:
    """Like a contraction, it is bound by arithmetic and not by traffic."""
    return bool(nest.reductions) and not any(map(nest.visits_once, nest.inputs))


def is_worth_copying(guest: Nest) -> bool:
    """Whether each reader had better compute it again than read it."""
    if guest.body.costly or guest.body.work > _CHEAP_WORK or len(guest.outputs) > 1:
        return False
    return sum(map(_bytes, guest.reads)) <= _bytes(guest.outputs[0])


def _bytes(access: Access) -> int:
    if not access.shape:
        return 0
    count = math.prod(_TYPICAL_EXTENT if extent is None else extent for extent in access.shape)
    return count * storage_size(access.value.type.element)
