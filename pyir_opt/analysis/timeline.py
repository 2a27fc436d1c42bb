"""Which reads and writes of memory may run between two ops.

The ops of a function are numbered in an order that puts each after all that dominate it. Call the
number an op's *time*. Control mostly goes forward in time. Where it can go back, in a loop or along
a branch, there is a *cycle*, from the time that it goes back to until the time that it leaves from.

Let `a` dominate `b`. All that runs after `a` last ran, and before `b`, lies in one span of time. It
starts at `a`. It ends at `b`, or at the end of the last cycle that starts within it:

    1  %a = load %m
    2  for ... {
    3    %b = load %m         The span from %a to %b ends at 5, so it holds the store.
    4    store %x, %m
    5  }

The arms of a branch that were not taken are left out of the span, as *gaps*.

For each place in memory, the times of the ops that write it are kept in a sorted list, and so are
those of the ops that read it. A question then takes a few binary searches, however far apart the
ops are. A timeline stays true while a pass erases ops, replaces values by equal ones, and moves
reads. It knows nothing of ops that are built later.
"""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from pyir_opt.analysis.addresses import Address, address_of
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import places_read, places_written
from pyir_opt.buffers.places import ANYWHERE, CALLER, UNKNOWN, Place, Places
from pyir_opt.ir import Block, Memo, Operation, Region, traits
from pyir_opt.ir.dominance import walk_dominator_tree
from pyir_opt.ir.flow import flow_of

_MOST_GAPS = 8
"""Only the nearest gaps are left out, so that a question stays cheap deep inside branches."""

_WIDE_PLACES = (CALLER, UNKNOWN, ANYWHERE)
"""These overlap other places than themselves."""

Span = tuple[int, int]
"""The times after the first, up to and including the second."""


class _Context(NamedTuple):
    """What lies on the way to a block."""

    gaps: tuple[Span, ...] = ()
    """The nearest come first."""
    horizon: int = 0
    """If not 0, the start of a region around it that may run at any time, like an unknown op's."""


class Timeline:
    """Holds the ops in the regions of `root`, but for those in nested functions."""

    def __init__(self, aliases: Aliases, root: Operation) -> None:
        self._aliases, self._root = aliases, root
        self._now = 0
        self.times: dict[Operation, int] = {}
        """The ops that control can reach, in the order of time."""
        self._ends = {root: sys.maxsize}
        """For an op with regions, the time at which it is over."""
        self._dominated: dict[Block, Span] = {}
        self._contexts: dict[Block, _Context] = {}
        self._back_edges: list[Span] = []
        for region in root.regions:
            self._number_region(region, _Context())
        self._cycles = _Cycles(self._back_edges)

    # Questions.

    def dominates(self, first: Operation, op: Operation) -> bool:
        """An op that has been erased dominates nothing."""
        if not first.block:
            return False
        return self._end(first) < self.times[op] <= self._dominated[first.block][1]

    def is_written_between(self, first: Operation, op: Operation, read: Iterable[Place]) -> bool:
        """Whether what `op` reads in these places may have changed since `first`, its dominator."""
        return self._writes.any_in(self._between(first, op), read, address_of(op))

    def is_read_between(self, first: Operation, op: Operation, written: Iterable[Place]) -> bool:
        """Whether what `op` overwrites may have been read since `first`, its dominator, began."""
        return self._reads.any_in(self._between(first, op), written, address_of(op))

    def is_written_in(self, loop: Operation, op: Operation, read: Iterable[Place]) -> bool:
        """Whether the loop may change what `op` reads. The op's operands must be from outside."""
        return self._writes.any_in([self._inside(loop)], read, address_of(op))

    def may_run_late(self, op: Operation) -> bool:
        """Whether it lies in a region that may run at any time."""
        return bool(op.block and self._contexts[op.block].horizon)

    def last_chance(self, op: Operation) -> int:
        """The latest time from which control may still come to the op."""
        return sys.maxsize if self.may_run_late(op) else self._cycles.extend(0, self._end(op))

    def may_run_after(self, op: Operation, earlier: Operation) -> bool:
        return self.last_chance(op) > self._end(earlier)

    def _end(self, op: Operation) -> int:
        return self._ends.get(op) or self.times[op]

    def _inside(self, op: Operation) -> Span:
        return self.times.get(op, 0), self._ends[op]

    def _between(self, first: Operation, op: Operation) -> list[Span] | None:
        """The spans of all that may run from the one to the other, or None if that is not known."""
        holder = first.parent
        assert holder and op.block
        start, (gaps, horizon) = self.times[first], self._contexts[op.block]
        if start < horizon:
            return None
        if holder.defn.traits & traits.GRAPH:  # Its ops may run in any order.
            return [self._inside(holder)]
        spans, end = [], self._cycles.extend(start, self._end(op) - 1)
        for low, high in gaps:
            # An arm that a cycle holds may have been taken on an earlier trip.
            if low < start or self._cycles.extend(start, low) > low:
                break
            spans.append((high, end))
            end = low
        return [*spans, (start, end)]

    @cached_property
    def _writes(self) -> _Accesses:
        return self._index(places_written)

    @cached_property
    def _reads(self) -> _Accesses:
        return self._index(places_read)

    def _index(self, places_of: Callable[[Aliases, Operation], frozenset[Place]]) -> _Accesses:
        accesses = _Accesses(self._aliases.places)
        own = [] if self._root.defn.traits & traits.ISOLATED else [(self._root, 0)]
        for op, time in (*own, *self.times.items()):
            if op.block and (places := places_of(self._aliases, op)):
                accesses.add(time + bool(op.regions), places, address_of(op))
        return accesses

    # Numbering.

    def _number_op(self, op: Operation, context: _Context) -> None:
        self._now = self.times[op] = self._now + 1
        own = op.defn.traits
        if not op.regions or own & traits.ISOLATED:
            self._now += bool(op.regions)
            return
        # The op's own accesses take the next time. They may alternate with its regions.
        self._now = start = self._now + 1
        is_cycle = own & traits.REPEATS or op.defn.effects.accesses
        if own & traits.ONE_KERNEL or self._aliases.hides_flow(op):
            context, is_cycle = context._replace(horizon=start), True
        are_arms = not is_cycle and len(op.regions) > 1 and _runs_one_region(op)
        for region in op.regions:
            gap = (start, self._now)
            self._number_region(region, _after_gap(context, gap) if are_arms else context)
        self._now = self._ends[op] = self._now + 1
        if is_cycle:
            self._back_edges.append((start, self._now))

    def _number_region(self, region: Region, outer: _Context) -> None:
        predecessors: dict[Block, list[Block]] = defaultdict(list)
        for block in region.blocks:
            for successor in block.successors:
                predecessors[successor].append(block)
        starts: dict[Block, int] = {}
        ends: dict[Block, int] = {}
        contexts = [outer]
        # Any order of siblings is right. As written, the blocks of a loop are mostly together.
        for block, entering in walk_dominator_tree(region, as_written=True):
            if not entering:
                self._dominated[block] = (starts[block], self._now)
                contexts.pop()
                continue
            context = contexts[-1]
            if len(sources := predecessors[block]) == 1:
                context = _after_gap(context, (ends[sources[0]], self._now))
            contexts.append(context)
            self._contexts[block] = context
            self._now = starts[block] = self._now + 1
            for op in block.ops:
                self._number_op(op, context)
            ends[block] = self._now
            self._back_edges += [(starts[to], self._now) for to in block.successors if to in starts]


def _runs_one_region(op: Operation) -> bool:
    """Whether control never goes from one of its regions to another."""
    return all(edge.source is op or edge.target is op for edge in flow_of(op))


def _after_gap(context: _Context, gap: Span) -> _Context:
    is_empty = gap[0] == gap[1]
    return context if is_empty else context._replace(gaps=(gap, *context.gaps)[:_MOST_GAPS])


class _Cycles:
    def __init__(self, back_edges: list[Span]) -> None:
        back_edges = sorted(back_edges)
        self._starts = [start for start, _ in back_edges]
        # A cycle that starts within another one, but ends after it, extends it.
        ends: list[int] = []
        later: list[Span] = []
        for start, end in reversed(back_edges):
            while later and later[-1][0] <= end:
                end = max(end, later.pop()[1])
            later.append((start, end))
            ends.append(end)
        self._latest = [ends[::-1]]
        """A sparse table: `_latest[k][i]` is the latest end of the 2**k cycles from the i-th on."""
        for level in range(len(ends).bit_length() - 1):
            row = self._latest[level]
            self._latest.append(list(map(max, row, row[1 << level :])))

    def extend(self, start: int, end: int) -> int:
        """Returns the end of a span, once that holds each cycle that starts within it."""
        low, high = bisect_right(self._starts, start), bisect_right(self._starts, end)
        if low >= high:
            return end
        level = (high - low).bit_length() - 1
        return max(end, self._latest[level][low], self._latest[level][high - (1 << level)])


class _Accesses:
    """The times of all the reads, or of all the writes, in one sorted list for each key.

    An access is listed under each of its places, and under `("near", wide)` for each wide place
    that it may overlap. If its address is exclusive, it is also listed under that, with and without
    the offsets. The accesses that only touch a neighbouring element can then be counted off.
    """

    def __init__(self, places: Places) -> None:
        self._places = places
        self._times: dict[Hashable, list[int]] = defaultdict(list)
        self._wide_ones = Memo(self._find_wide_ones)

    def _find_wide_ones(self, place: Place) -> list[Place]:
        return [wide for wide in _WIDE_PLACES if self._places.overlap([place], [wide])]

    def add(self, time: int, places: frozenset[Place], address: Address | None) -> None:
        near = {("near", wide) for place in places for wide in self._wide_ones[place]}
        for key in (*places, *near):
            self._times[key].append(time)
            if address and address.is_exclusive:
                self._times[key, address.memref, address.terms].append(time)
                self._times[key, address].append(time)

    def any_in(
        self, spans: list[Span] | None, places: Iterable[Place], address: Address | None
    ) -> bool:
        """Whether an access in these spans may touch these places, at the address if given."""
        if spans is None:
            return True
        # An unknown op may be a barrier, past which a neighbour's access is another thread's.
        if address and (not address.is_exclusive or self._count(UNKNOWN, spans)):
            address = None
        for key in self._keys_that_overlap(places):
            count = self._count(key, spans)
            if count and address:
                count -= self._count((key, address.memref, address.terms), spans)
                count += self._count((key, address), spans)
            if count:
                return True
        return False

    def _keys_that_overlap(self, places: Iterable[Place]) -> Iterator[Hashable]:
        for place in places:
            if place in _WIDE_PLACES:
                yield "near", place
            else:
                yield from (place, *self._wide_ones[place])

    def _count(self, key: Hashable, spans: list[Span]) -> int:
        if not (times := self._times.get(key)):
            return 0
        return sum(bisect_right(times, end) - bisect_right(times, start) for start, end in spans)
