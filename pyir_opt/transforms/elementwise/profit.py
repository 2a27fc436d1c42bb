"""Whether a fusion pays. Costly work never runs more often. Cheap work may, to save traffic."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

from pyir_opt.ir import Shape, Type, storage_size
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.elementwise.nest import Access, Nest
from pyir_opt.transforms.elementwise.plan import Plan

_MOST_COPIES = 4
"""The most copies of a cheap producer. Each may need a copy of the whole chain before it."""
_LARGEST_SLICED_BODY = 64
"""The most ops in a body that several slices copy. There may be any number of slices."""
_TYPICAL_EXTENT = 64
"""The extent assumed for a `?` when sizes are compared. Legality never depends on it."""


class Policy(NamedTuple):
    """The options of the pass."""

    multi_use: bool = True
    siblings: bool = True
    reductions: bool = True
    recompute: int = 8
    """Eight additions take about as long as a store and a load that miss the cache."""
    max_operands: int = 64
    """A loop over more streams gains nothing, and the limit keeps each rewrite O(1)."""

    @property
    def too_wide(self) -> Miss:
        return Miss(f"the fused op would have more than {self.max_operands} operands")

    def check(self, plan: Plan) -> Miss | None:
        guest, host = plan.guest, plan.host
        if plan.kept and plan.forwarded and not self.multi_use:
            return Miss("it has other users, and multi-use is off")
        at_most = len(guest.op.operands) + len(host.op.operands)
        if at_most > self.max_operands and _count_operands(plan) > self.max_operands:
            return self.too_wide
        if not repeats_work(plan):
            return None
        if self.is_cheap(guest) and not (guest.body.work and _is_compute_bound(host)):
            return None
        growth = _growth(plan)
        often = f"{growth:.4g} times as often" if growth else "more often"
        return Miss(f"would run {guest.body.costly or 'its body'} {often}")

    def is_cheap(self, nest: Nest) -> bool:
        return not nest.body.costly and nest.body.work <= self.recompute

    def allows_copies(self, guest: Nest, reads: int, shares: list[float]) -> bool:
        """Whether to copy the guest into `reads` whole reads, and into slices of these shares."""
        if not reads and math.fsum(shares) <= 1 + 1e-9:
            return len(shares) == 1 or guest.body.work <= _LARGEST_SLICED_BODY
        return self.is_worth_copying(guest, reads + len(shares))

    def is_worth_copying(self, nest: Nest, copies: int = 2) -> bool:
        """Whether the copies load fewer bytes than storing the result and loading it would move."""
        if not self.is_cheap(nest) or nest.body.has_extracts or nest.reductions:
            return False
        if len(nest.outputs) != 1:
            return False
        inputs, result = sum(map(_bytes, nest.reads)), _bytes(nest.outputs[0])
        if 2 * inputs <= result:
            return True  # No limit is needed, since a chain of ops that double their data is short.
        return copies <= _MOST_COPIES and copies * inputs < inputs + copies * result

    def is_worth_gathering(self, guest: Nest, host: Nest) -> bool:
        """Whether to run the guest at each point of the host's loops, in place of its own."""
        before, after = _points(guest.extents), _points(host.extents)
        if before and after and after <= before:
            return True
        return self.is_cheap(guest) and sum(bool(access.shape) for access in guest.inputs) <= 1


def _count_operands(plan: Plan) -> int:
    fused = plan.fused()
    return len({access.key for access in fused.inputs}) + len(fused.outputs)


def repeats_work(plan: Plan) -> bool:
    return plan.repeating != () and (_growth(plan) or math.inf) > 1


def _growth(plan: Plan) -> float | None:
    """How many times as often the guest's body would run, if that is known."""
    extents, repeating = plan.host.extents, plan.repeating
    if repeating is not None:
        return _points(tuple(extents[loop] for loop in repeating))
    before, after = _points(plan.guest.extents), _points(extents)
    return after / before if before and after else None


def _points(extents: Shape) -> int | None:
    return None if None in extents else math.prod(extent or 0 for extent in extents)


def _is_compute_bound(nest: Nest) -> bool:
    """A reduction that revisits every operand, as a contraction does, is not limited by traffic."""
    return bool(nest.reductions) and not any(map(nest.visits_once, nest.inputs + nest.outputs))


def _bytes(access: Access) -> int:
    return _typical_size(access.value.type) if access.shape else 0


@cache
def _typical_size(type: Type) -> int:
    count = math.prod(_TYPICAL_EXTENT if extent is None else extent for extent in type.shape)
    return count * storage_size(type.element)
