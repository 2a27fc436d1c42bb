"""Choosing offsets for boxes of known size and lifetime, so that no two meet and the top is low.

No packing is lower than the *peak*, the most bytes that live at one time, and to find the lowest is
NP-hard. We take the largest box first, and give each the smallest gap that it fits among the boxes
that live when it does. If some end up above the peak, they move forward in the order, and we try
again a few times.

To find the gaps without looking at every other box, a segment tree over time keeps the bytes that
are taken as merged intervals. Placing a box then takes O(log n) steps.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from pyir_opt.ir.intervals import Intervals

_MOST_TRIES = 8
_CLOSE_ENOUGH = 1000
"""A packing within one part in so many of the peak gets no further try."""
_MOST_GAPS = 32
"""Each node of the tree offers only its highest gaps, which keeps the time linear."""
_MOST_GROWTH = 1.25
"""A host may grow to this multiple of its size. The caller is left holding the extra bytes."""


class Box(NamedTuple):
    size: int
    alignment: int
    lifetime: range


class Place(NamedTuple):
    host: int | None
    """The number of the host that it lies in, or None for the arena."""
    offset: int


def pack_with_hosts(boxes: Sequence[Box], hosts: Sequence[Box]) -> list[Place]:
    """Each host is memory that boxes may use before its lifetime, if fewer bytes are allocated."""

    def allocated(places: list[Place]) -> int:
        sizes: dict[int | None, int] = {i: host.size for i, host in enumerate(hosts)}
        for box, at in zip(boxes, places, strict=True):
            sizes[at.host] = max(sizes.get(at.host, 0), at.offset + box.size)
        return sum(sizes.values())

    if not boxes:
        return []
    places = _place(boxes, hosts)
    plans, rooms = [places], list(hosts)
    if hosts and allocated(places) >= peak(boxes) + sum(host.size for host in hosts):
        plans.insert(0, _place(boxes, []))  # If it is as good, the results are left alone.
    for _ in range(_MOST_TRIES):
        left_out = [box for box, at in zip(boxes, places, strict=True) if at.host is None]
        if not _enlarge(rooms, hosts, left_out):
            break
        plans.append(places := _place(boxes, rooms))
    return min(plans, key=allocated)


def _enlarge(rooms: list[Box], hosts: Sequence[Box], left_out: list[Box]) -> bool:
    """Makes room for each box in the host that is just too small. Returns whether any has grown."""
    unchanged = sorted(range(len(rooms)), key=lambda i: (rooms[i].size, rooms[i].lifetime.start))
    for box in sorted(left_out, key=lambda box: -box.size):
        if smaller := bisect_left(unchanged, box.size, key=lambda i: rooms[i].size):
            host = hosts[number := unchanged[smaller - 1]]
            if box.size <= _MOST_GROWTH * host.size and box.lifetime.stop <= host.lifetime.start:
                rooms[number] = host._replace(size=box.size)
                del unchanged[smaller - 1]
    return len(unchanged) < len(rooms)


def _place(boxes: Sequence[Box], hosts: Sequence[Box]) -> list[Place]:
    """The hosts are laid below the arena, each with a wall above it that no box can cross."""
    everything = [*boxes, *hosts]
    always = range(max(box.lifetime.stop for box in everything))
    alignment = max(box.alignment for box in everything)
    fixed, bases = [], [0]
    for host in hosts:
        wall = bases[-1] + host.size
        bases.append(_aligned(wall + 1, alignment))
        fixed += [(host, bases[-2]), (Box(bases[-1] - wall, 1, always), wall)]
    goal = max(peak(everything) - sum(host.size for host in hosts), 0)
    offsets = _pack(boxes, fixed, bases[-1] + goal)
    rooms = [bisect_right(bases, offset) - 1 for offset in offsets]
    return [
        Place(room if room < len(hosts) else None, offset - bases[room])
        for room, offset in zip(rooms, offsets, strict=True)
    ]


def peak(boxes: Sequence[Box]) -> int:
    changes: dict[int, int] = defaultdict(int)
    for box in boxes:
        changes[box.lifetime.start] += box.size
        changes[box.lifetime.stop] -= box.size
    return max(accumulate(changes[time] for time in sorted(changes)), default=0)


def _pack(boxes: Sequence[Box], fixed: Sequence[tuple[Box, int]], goal: int) -> list[int]:
    """The offsets of the lowest packing that we find around some boxes that have theirs already."""
    starts = sorted({box.lifetime.start for box in (*boxes, *(box for box, _ in fixed))})
    priorities = [box.size for box in boxes]
    tries = []
    for _ in range(_MOST_TRIES):
        taken, offsets = _Occupancy(starts), [0] * len(boxes)
        for box, offset in fixed:
            taken.add(box, offset)
        for i in sorted(range(len(boxes)), key=lambda i: -priorities[i]):
            if boxes[i].size:
                offsets[i] = taken.best_fit(boxes[i])
                taken.add(boxes[i], offsets[i])
        tries.append(offsets)
        if _top(boxes, offsets) <= goal + goal // _CLOSE_ENOUGH:
            break
        for i, box in enumerate(boxes):
            if offsets[i] + box.size > goal:
                priorities[i] *= 2
    return min(tries, key=lambda offsets: _top(boxes, offsets))


def _top(boxes: Sequence[Box], offsets: Sequence[int]) -> int:
    return max(offset + box.size for box, offset in zip(boxes, offsets, strict=True))


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


class _Occupancy:
    """Which bytes are taken when. Two boxes meet only if both live when one of them starts.

    So the leaves of the tree are the `starts`. Node `n` has the children `2n` and `2n + 1`.
    """

    def __init__(self, starts: list[int]) -> None:
        self._starts = starts
        self._leaves = 1 << len(starts).bit_length()
        self._covering: dict[int, Intervals] = defaultdict(Intervals)
        """The bytes of the boxes that live all through a node's times, but not its parent's."""
        self._starting: dict[int, Intervals] = defaultdict(Intervals)
        """The bytes of the boxes that start at one of a node's times."""

    def _leaf(self, time: int) -> int:
        """The leaf of the first start that is not before the time."""
        return self._leaves + bisect_right(self._starts, time - 1)

    def _cover(self, lifetime: range) -> Iterator[int]:
        """The fewest nodes whose times make up the lifetime."""
        low, high = self._leaf(lifetime.start), self._leaf(lifetime.stop)
        while low < high:
            if low % 2:
                yield low
            if high % 2:
                yield high - 1
            low, high = (low + 1) // 2, high // 2

    def _path(self, time: int) -> list[int]:
        """The leaf of a start, and all nodes above it."""
        leaf = self._leaf(time)
        return [leaf >> level for level in range(leaf.bit_length())]

    def add(self, box: Box, offset: int) -> None:
        for node in self._cover(box.lifetime):
            self._covering[node].add(offset, offset + box.size)
        for node in self._path(box.lifetime.start):
            self._starting[node].add(offset, offset + box.size)

    def best_fit(self, box: Box) -> int:
        """The offset in the smallest gap that holds the box, or else above all that it meets."""
        met = [self._covering.get(node) for node in self._path(box.lifetime.start)]
        met += [self._starting.get(node) for node in self._cover(box.lifetime)]
        taken = sorted(part for one in met if one for part in one.coarsened(_MOST_GAPS))
        gaps, floor = [], 0
        for start, stop in taken:
            if _aligned(floor, box.alignment) + box.size <= start:
                gaps.append((start - floor, floor))
            floor = max(floor, stop)
        return _aligned(min(gaps)[1] if gaps else floor, box.alignment)
