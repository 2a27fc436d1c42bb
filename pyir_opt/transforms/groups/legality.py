"""Whether some ops make a good group: one loop nest, with temporaries the size of one row."""

from __future__ import annotations

from collections.abc import Container, Sequence

from pyir_opt.analysis.axes import AxesFinder, Sharing, whole_read
from pyir_opt.analysis.shapes.arithmetic import product
from pyir_opt.ir import Operation, Value
from pyir_opt.rewrite import Miss

MOST_MEMBERS = 64
"""A longer loop body gains little, and the limit keeps each merge O(1)."""
_MOST_REPEATED_WORK = 8
"""So many additions take about as long as a store and a load that miss the cache."""


def sharing_fault(
    members: Sequence[Operation], escaping: Container[Value], finder: AxesFinder
) -> Miss | None:
    """Members that have no axes, such as constants, are only along for the ride."""
    if len(members) > MOST_MEMBERS:
        return Miss(f"a group has at most {MOST_MEMBERS} members")
    if value := whole_read(members, finder):
        return Miss(f"all of {value!r} is needed at once")
    sharing = Sharing([op for op in members if finder.of(op)], escaping, finder)
    repeated = [op for op in sharing.axes if sharing.repeats(op)]
    if sum(sharing.work[op] or 0 for op in repeated) > _MOST_REPEATED_WORK:
        return Miss("too much work would be repeated")
    once = {op: axes for op, axes in sharing.axes.items() if op not in repeated}
    # A row is what some member needs whole. Without such a member, it is one element.
    with_rows = {op: axes for op, axes in once.items() if axes.private}
    trips = product(axis.extent for axis in sharing.shared)
    for op, axes in (with_rows or once).items():
        if product(axes.extents[loop] for loop in axes.parallel) != trips:
            return Miss(_why_rows_differ(sharing))
        is_whole = axes.private and not axes.parallel
        if is_whole and (axes.kind != "reduction" or sharing.is_read(op)):
            return Miss(f"{op.name} takes a whole tensor, which leaves no axis to share")
    return None


def _why_rows_differ(sharing: Sharing) -> str:
    reducing = [axes for axes in sharing.axes.values() if axes.reduces]
    if len({(axes.extents, axes.private) for axes in reducing}) > 1 and not sharing.conflict:
        return "they reduce along different axes"
    return sharing.conflict or "they do not share all their parallel axes"
