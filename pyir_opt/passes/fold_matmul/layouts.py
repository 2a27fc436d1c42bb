"""Layouts: which of a product's loops run along each axis of a tensor.

If `[6, 4]` is collapsed to `[24]`, two loops run along the new axis, the slower one first. To
follow a tensor through a reshape, loops are split as finely as it needs. That changes no IR, and
parts that still run together in every operand are joined again at the end.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise

from pyir_opt.dialects.tensor import Groups, is_ambiguous
from pyir_opt.ir import Extent, Shape


class Loop:
    def __init__(self, size: Extent) -> None:
        self.size = size
        self.parts: list[Loop] = []

    def split(self, *sizes: Extent) -> list[Loop]:
        self.parts = [Loop(size) for size in sizes]
        return self.parts


Layout = list[list[Loop]]
"""The loops of each axis. An axis of extent 1 may have none."""

_UNIT = Loop(1)


def leaves(loops: Iterable[Loop]) -> list[Loop]:
    """Replaces each loop that has been split by its smallest parts."""
    return [leaf for loop in loops for leaf in (leaves(loop.parts) if loop.parts else [loop])]


def flat(layout: Layout) -> list[Loop]:
    return leaves([loop for axis in layout for loop in axis])


def size_of(loops: Iterable[Loop]) -> Extent:
    size = 1
    for loop in leaves(loops):
        if loop.size is None:
            return None
        size *= loop.size
    return size


def shape_of(layout: Layout) -> Shape:
    return tuple(map(size_of, layout))


def same_layout(a: Layout, b: Layout) -> bool:
    return a == b or list(map(leaves, a)) == list(map(leaves, b))


def distribute(loops: Sequence[Loop], shape: Shape) -> Layout | None:
    """Lays the loops out along a shape with as many elements, splitting them where needed.

    Static axes take their loops from the front and from the back. What lies between them must be
    one dynamic axis, or one dynamic loop. Returns None if no split fits, as for `4x6` to `6x4`.
    """
    rest, extents = leaves(loops), list(shape)
    if 0 in shape:
        return None
    front, back = _take_static_axes(rest, extents, 0), _take_static_axes(rest, extents, -1)
    if front is None or back is None:
        return None
    if extents == [None]:
        return [*front, rest, *back]
    if len(rest) == 1 and rest[0].size is None and extents:
        return [*front, *[[part] for part in rest[0].split(*extents)], *back]
    layout = front + back
    if extents or size_of(rest) != 1 or (rest and not layout):
        return None
    if rest:
        layout[-1] += rest
    return layout


def _take_static_axes(loops: list[Loop], extents: list[Extent], end: int) -> Layout | None:
    """Removes extents and their loops from one end, 0 or -1, for as long as both are static."""
    layout: Layout = []
    while extents and (wanted := extents[end]) is not None:
        rest = loops.copy()
        axis: list[Loop] = []
        while rest and (size := rest[end].size) and (wanted > 1 or (size == 1 and not axis)):
            if wanted % size == 0:
                axis.append(rest.pop(end))
                wanted //= size
            elif size % wanted:
                return None
            elif end == 0:
                rest[:1] = rest[0].split(wanted, size // wanted)
            else:
                rest[-1:] = rest[-1].split(size // wanted, wanted)
        if wanted > 1:  # A dynamic loop is in the way.
            loops[:] = leaves(loops)
            break
        loops[:] = rest
        del extents[end]
        layout.append(axis[::-1] if end else axis)
    return layout[::-1] if end else layout


def join(loops: Sequence[Loop], operands: Sequence[Sequence[Loop]]) -> Layout:
    """Joins the parts of each loop again, wherever they are adjacent in all operands with them."""
    joined: Layout = []
    for loop in loops:
        parts = leaves([loop])
        joined.append(parts[:1])
        for a, b in pairwise(parts):
            if all((a, b) in pairwise(order) for order in operands if a in order or b in order):
                joined[-1].append(b)
            else:
                joined.append([b])
    return joined


def refine(old: Layout, new: Layout) -> tuple[Shape, Groups, Groups]:
    """Finds the shape of least rank that collapses to both of two layouts of the same loops.

    Returns it with the groups of both collapses. An axis without loops stays an axis of extent 1.
    """
    queues = [
        deque((axis, loop) for axis, loops in enumerate(side) for loop in leaves(loops) or [_UNIT])
        for side in (old, new)
    ]
    pieces: dict[tuple[int, ...], list[Loop]] = {}  # Each lies in one old axis and one new axis.
    axes = [0, 0]
    while any(queues):
        # Both sides reach each loop together, so one waits while the other passes a unit axis.
        at_unit = [side for side, queue in enumerate(queues) if queue and queue[0][1] is _UNIT]
        for side in at_unit or (0, 1):
            axes[side], loop = queues[side].popleft()
        pieces.setdefault(tuple(axes), []).append(loop)
    old_groups, new_groups = (
        tuple(tuple(i for i, at in enumerate(pieces) if at[side] == axis) for axis in range(rank))
        for side, rank in enumerate((len(old), len(new)))
    )
    return shape_of(list(pieces.values())), old_groups, new_groups


def can_regroup(old: Layout, new: Layout) -> bool:
    """It cannot if an axis would be split into two dynamic extents, since neither is known."""
    shape, groups, _ = refine(old, new)
    return not is_ambiguous(shape, groups)
