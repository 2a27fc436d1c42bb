"""f(x), g(x) -> (f, g)(x). Both tensors stay, but what the two ops share is loaded once."""

from __future__ import annotations

from pyir_opt.ir import Operation, Value
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.matching import plan_same_data, plan_same_loops
from pyir_opt.transforms.elementwise.nest import Access, Nest
from pyir_opt.transforms.elementwise.plan import Plan
from pyir_opt.transforms.elementwise.reshapes import before_reshapes

_MOST_HOSTS = 4
"""How many of the ops that share an input with it, the nearest first, an op tries to join."""

Source = Operation | Value


class Siblings:
    """For one sweep, which must meet the nests from the last to the first."""

    def __init__(self, fuser: Fuser) -> None:
        self.fuser = fuser
        self.later_readers: dict[Source, list[Operation]] = {}
        """The nests met so far that read each source, the nearest last."""

    def meet(self, nest: Nest) -> None:
        sources, op = _sources(nest), nest.op
        remark = "merged with an op over the same data"
        for source, mine in sources.items():
            plan = self._nearest_plan(nest, mine, source)
            if plan and self.fuser.fuse(plan, "fuse-siblings", remark):
                op = plan.host.op
                break
        for source in sources:
            later = self.later_readers.setdefault(source, [])
            if op not in later[-_MOST_HOSTS:]:
                later.append(op)

    def _nearest_plan(self, guest: Nest, mine: Access, source: Source) -> Plan | None:
        fuser = self.fuser
        for op in self.later_readers.get(source, [])[: -_MOST_HOSTS - 1 : -1]:
            host = fuser.host(op) if op.order > guest.op.order else None
            if not (host and (theirs := _sources(host).get(source))):
                continue
            if plan := plan_same_data(guest, mine, host, theirs):
                return plan
            if fuser.have_equal_loops(guest, host) and (plan := plan_same_loops(guest, host)):
                return plan
        return None


def _sources(nest: Nest) -> dict[Source, Access]:
    """Where its tensors come from. The results of one op count as one source."""
    sources: dict[Source, Access] = {}
    for access in nest.inputs:
        if access.shape:
            value = before_reshapes(access.value)
            sources.setdefault(value.op or value, access)
    return sources
