"""Records the accesses of trips that run at once, to see whether they are independent.

Each loop that is running on lanes is a *level*. At a level, every lane has a number that tells its
trip apart from the other trips of that loop, in this or any other lane of the loops around it. An
access is recorded with those numbers. When a level ends, each element that was written within it
must have been touched under one number only. The level around it then inherits the records.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Operation
from pyir_opt.runtime.memory import Allocation, Index, MemRef
from pyir_opt.runtime.nests.values import Lanes
from pyir_opt.runtime.outcome import OutOfSteps

MOST_RECORDED = 1 << 22
"""How many elements the journal may hold, which keeps it to some tens of megabytes."""
_LEAST_A_RECORD = 64
"""A record counts as at least this many elements, for the objects that it is made of."""


class MustRunInOrder(Exception):
    """These loops cannot run on lanes."""

    def __init__(self, loops: Iterable[Operation]) -> None:
        self.loops = list(loops)


class JournalFull(Exception):
    """Fewer trips must run at once."""


class _Access(NamedTuple):
    memref: MemRef
    positions: Array
    numbers: Sequence[Array]
    """The lanes' numbers at each level, which broadcast against the positions."""
    restore: Callable[[], None] | None
    """What undoes it, if it is a write."""

    @property
    def writes(self) -> bool:
        return self.restore is not None


class Journal:
    def __init__(self, written: Iterable[MemRef], tensors: Sequence[Array]) -> None:
        self._written: dict[Allocation, set[range]] = {}
        """The bytes that the nest may write. Reads of others cannot conflict, and are not recorded.

        So the buffers in an arena cost no more than if each had an allocation of its own.
        """
        for memref in written:
            self._written.setdefault(memref.allocation, set()).add(memref.span)
        self._unrecorded: set[Allocation] = set()
        """The allocations in which it has read other bytes."""
        self._tensors = tensors
        """The tensors that the nest uses. One may view memory, and its reads are never seen."""
        self._accesses: list[_Access] = []
        self.size = 0
        """How many elements it holds."""
        self._checked = range(0)
        """The accesses of the level that ended last."""
        self._latest: dict[Operation, tuple[Lanes, MemRef, Array]] = {}
        self._current: tuple[Operation, Lanes, int]

    def expect(self, op: Operation, lanes: Lanes, own_axes: int) -> None:
        """Announces an op that touches memory. Its positions end in the axes of its vector."""
        self._current = op, lanes, own_axes

    def reserve(self, elements: int) -> None:
        self.size += max(elements, _LEAST_A_RECORD)
        self.foresee(0)

    def foresee(self, elements: int) -> None:
        """Gives up now if this many more elements would not fit, so that less work is lost."""
        if self.size + elements > MOST_RECORDED:
            raise JournalFull

    def may_write(self, allocation: Allocation) -> None:
        """Starts to record accesses to memory that the nest has come by, unless it is too late."""
        if allocation not in self._unrecorded:
            self._written[allocation] = {range(allocation.data.nbytes)}

    @property
    def has_reads(self) -> bool:
        """Whether the nest has read memory that it may also write."""
        return not all(access.writes for access in self._accesses)

    def record(self, memref: MemRef, at: Index, writes: bool) -> None:
        """This is the `Watcher` of memory."""
        op, lanes, own_axes = self._current
        if writes and not self._sees_all_reads(memref):
            raise MustRunInOrder(lanes.loops)
        span, written = memref.span, self._written.get(memref.allocation, ())
        if not any(one.start < span.stop and span.start < one.stop for one in written):
            self._unrecorded.add(memref.allocation)
            return
        positions = np.asarray(at)
        # A reduction touches the same elements on every trip, and one record says it all.
        latest = self._latest.get(op)
        if latest and latest[:2] == (lanes, memref) and _same(latest[2], positions):
            return
        self._latest[op] = lanes, memref, positions
        if writes and (loops := lanes.sharing(positions.shape[: positions.ndim - own_axes])):
            raise MustRunInOrder(loops)
        self.reserve(positions.size)
        numbers = [one.reshape(one.shape + (1,) * own_axes) for one in lanes.numbers]
        if positions.min(initial=0) < 0:
            positions, *numbers = np.broadcast_arrays(positions, *numbers)
            active = positions >= 0
            positions, numbers = positions[active], [one[active] for one in numbers]
        restore = memref.save(positions) if writes else None
        self._accesses.append(_Access(memref, positions, numbers, restore))

    def _sees_all_reads(self, memref: MemRef) -> bool:
        allocation, span = memref.allocation, memref.span
        if any(np.may_share_memory(one, allocation.data) for one in self._tensors):
            return False
        written = self._written.get(allocation, ())
        return any(one.start <= span.start and span.stop <= one.stop for one in written)

    def undo(self, first: int = 0) -> None:
        """Takes back the accesses from this one onwards."""
        while len(self._accesses) > first:
            if restore := self._accesses.pop().restore:
                restore()
        self._checked = range(0)

    @contextmanager
    def level(self, loops: Sequence[Operation]) -> Iterator[None]:
        """Checks that the trips of the last of these loops, which run in here, are independent.

        If it raises `MustRunInOrder`, it has undone them.
        """
        first, size = len(self._accesses), self.size
        try:
            try:
                yield
            except OutOfSteps:
                self._check(first, loops)  # A lane may have looped for long on a wrong value.
                raise
            self._check(first, loops)
        except MustRunInOrder:
            self.undo(first)
            self.size = size
            raise

    def _check(self, first: int, loops: Sequence[Operation]) -> None:
        # If all the accesses were in one inner level, then its check has implied this one.
        if self._checked == (checked := range(first, len(self._accesses))):
            return
        self._checked = checked
        by_allocation: dict[Allocation, list[_Access]] = {}
        for access in self._accesses[first:]:
            by_allocation.setdefault(access.memref.allocation, []).append(access)
        for accesses in by_allocation.values():
            if _conflict(accesses, len(loops) - 1):
                depth = next(depth for depth in range(len(loops)) if _conflict(accesses, depth))
                raise MustRunInOrder([loops[depth]])


def _same(a: Array, b: Array) -> bool:
    """This is several times faster than `np.array_equal` on small arrays."""
    return a.shape == b.shape and a.tobytes() == b.tobytes()


def _conflict(accesses: Sequence[_Access], depth: int) -> bool:
    """Whether an element of an allocation is written under one number, and used under another."""
    if not any(access.writes for access in accesses):
        return False
    # Views may divide the memory into elements in different ways, so this counts in a common unit.
    unit = math.gcd(*(n for one in accesses for n in (one.memref.base, one.memref.element_bytes)))
    touched = [(*_in_units(one, unit, depth), one.writes) for one in accesses]
    writer = np.empty(accesses[0].memref.allocation.data.nbytes // unit, np.int32)
    for cells, numbers, writes in sorted(touched, key=lambda one: one[2]):
        writer[cells] = numbers if writes else -1
    for cells, numbers, _ in touched:
        found = writer[cells]
        if ((found != numbers) & (found >= 0)).any():
            return True
    return False


def _in_units(access: _Access, unit: int, depth: int) -> tuple[Array, Array]:
    """Returns the cells that it touches, and the number of the lane that touches each."""
    memref, cells, numbers = access.memref, access.positions, access.numbers[depth]
    if (width := memref.element_bytes // unit) > 1:
        cells, numbers = cells[..., None] * width + np.arange(width), numbers[..., None]
    return cells + memref.base // unit if memref.base else cells, numbers
