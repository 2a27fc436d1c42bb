"""Buffers, and whether two of them may become one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.analysis.bufferization.schedule import Interval
from pyir_opt.ir import Memo, Operation, Value
from pyir_opt.ir.intervals import Intervals


class Need(NamedTuple):
    """A time during which an op needs a value."""

    interval: Interval
    op: Operation
    value: Value


class Conflict(NamedTuple):
    """Why a buffer cannot be shared: a read that a write would harm, or else a fixed reason."""

    reason: str = ""
    needs: Sequence[Need] = ()
    tick: int = 0

    @property
    def need(self) -> Need | None:
        """The read in the way. Finding it takes a search, which only a remark pays for."""
        return next((one for one in self.needs if self.tick in range(*one.interval)), None)


class Buffer:
    """Values that may lie in the same memory."""

    def __init__(self, born: int) -> None:
        self.values: list[Value] = []
        self.needs: list[Need] = []
        self.needed, self.written = Intervals(), Intervals()
        self.read_only = ""
        """Why nothing may write it, if that is so."""
        self.born = born
        """The first tick at which any of its values exists."""
        self.confined_to = 0
        """Each trip of the loop that starts on this tick needs memory of its own for it."""

    def need(self, interval: Interval, op: Operation, value: Value) -> None:
        self.needed.add(*interval)
        self.needs.append(Need(interval, op, value))

    def conflict_with(self, other: Buffer) -> Conflict | None:
        """What goes wrong if the other's writes land in this buffer."""
        if self.read_only and other.written.bounds:
            return Conflict(self.read_only)
        if (tick := self.needed.first_shared(other.written)) is not None:
            return Conflict(needs=self.needs, tick=tick)
        if self.born < other.confined_to:
            return Conflict("the trips of a loop would share its buffer")
        return None

    def absorb(self, other: Buffer) -> None:
        self.values += other.values
        self.needs += other.needs
        for mine, theirs in ((self.written, other.written), (self.needed, other.needed)):
            for start, stop in theirs:
                mine.add(start, stop)
        self.read_only = self.read_only or other.read_only
        self.born = min(self.born, other.born)
        self.confined_to = max(self.confined_to, other.confined_to)


class Buffers(Memo[Value, Buffer]):
    """The buffer that each value is in so far."""

    def merge(self, a: Buffer, b: Buffer) -> Buffer:
        small, large = (a, b) if len(a.values) < len(b.values) else (b, a)
        if small is not large:
            large.absorb(small)
            self.update(dict.fromkeys(small.values, large))
        return large
