"""Which of a product's loops run along each axis of a tensor.

An axis that a reshape made of several has several loops, the slowest first. To follow a tensor
through a reshape, loops are split as finely as it needs. That is only on paper, and does no harm:
parts that still run together in every operand are joined again at the end.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from pyir_opt.dialects.tensor import Groups, is_ambiguous
from pyir_opt.ir import Extent, Shape


class Loop:
    __slots__ = ("parts", "size")

    def __init__(self, size: Extent) -> None:
        self.size = size
        self.parts: list[Loop] = []

    def split(self, *sizes: Extent) -> list[Loop]:
        self.parts = [Loop(size) for size in sizes]
        return self.parts


Layout = list[list[Loop]]
"""The loops of each axis. An axis of extent 1 may have none."""


def leaves(loops: Iterable[Loop]) -> list[Loop]:
    found = []
    for loop in loops:
        if loop.parts:
            found += leaves(loop.parts)
        else:
            found.append(loop)
    return found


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


def cut(loops: Sequence[Loop], shape: Shape) -> Layout | None:
    """Deal loops out to axes that hold as many elements, if no loop would straddle two of them."""
    rest, extents = leaves(loops), list(shape)
    if 0 in shape:
        return None
    front = _cut_end(rest, extents, 0)
    back = _cut_end(rest, extents, -1)
    if front is None or back is None:
        return None
    if len(extents) == 1 and extents[0] is None:
        return [*front, rest, *back]
    if len(rest) == 1 and rest[0].size is None and extents:
        return [*front, *[[part] for part in rest[0].split(*extents)], *back]
    layout = front + back
    if extents or size_of(rest) != 1 or (rest and not layout):
        return None
    if rest:
        layout[-1] += rest
    return layout


def _cut_end(loops: list[Loop], extents: list[Extent], end: int) -> Layout | None:
    """Take axes off one end, 0 or -1, for as long as they and their loops have known sizes."""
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
        if wanted > 1:
            loops[:] = leaves(loops)
            break
        loops[:] = rest
        del extents[end]
        layout.append(axis[::-1] if end else axis)
    return layout[::-1] if end else layout


def join(loops: Sequence[Loop], operands: Sequence[Sequence[Loop]]) -> Layout:
    """The new loops, in the old order: runs of each loop's parts that no operand has apart."""
    joined: Layout = []
    for loop in loops:
        parts = leaves([loop])
        joined.append(parts[:1])
        for pair in pairwise(parts):
            if all(_together(*pair, order) for order in operands):
                joined[-1].append(pair[1])
            else:
                joined.append([pair[1]])
    return joined


def _together(first: Loop, second: Loop, order: Sequence[Loop]) -> bool:
    return (first, second) in pairwise(order) or not (first in order or second in order)


def refine(old: Layout, new: Layout) -> tuple[Layout, Groups, Groups]:
    """The fewest axes that two layouts of the same loops both collapse from, and their groups."""
    sides = [[leaves(axis) for axis in layout] for layout in (old, new)]
    homes = [{loop: i for i, axis in enumerate(side) for loop in axis} for side in sides]
    pieces: Layout = []
    groups: list[list[list[int]]] = [[[] for _ in side] for side in sides]

    def add(piece: list[Loop], axes: Sequence[int]) -> None:
        for side, axis in zip(groups, axes, strict=True):
            if side:
                side[axis].append(len(pieces))
        pieces.append(piece)

    reached = [0, 0]
    runs = groupby(flat(old), lambda loop: (homes[0][loop], homes[1][loop]))
    ends: list[tuple[list[Loop], list[int]]] = [([], [len(old), len(new)])]
    for piece, axes in [*((list(run), list(axes)) for axes, run in runs), *ends]:
        # Each axis without loops that lies before this piece is a piece of extent 1.
        while any(ones := [reached[side] < axes[side] for side in (0, 1)]):
            add([], [max(0, reached[side] - (not ones[side])) for side in (0, 1)])
            reached = [reached[side] + ones[side] for side in (0, 1)]
        if piece:
            add(piece, axes)
            reached = [axis + 1 for axis in axes]
    of_old, of_new = (tuple(map(tuple, side)) for side in groups)
    return pieces, of_old, of_new


def can_regroup(old: Layout, new: Layout) -> bool:
    """Not if an axis would be split into two unknown extents, which its own does not give."""
    pieces, groups, _ = refine(old, new)
    return not is_ambiguous(shape_of(pieces), groups)


def same_layout(a: Layout, b: Layout) -> bool:
    return a == b or list(map(leaves, a)) == list(map(leaves, b))
