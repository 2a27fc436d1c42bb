"""Sets of integers that come in runs, such as times or bytes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator


class Intervals:
    """A set of integers, kept as the sorted bounds of its half-open intervals."""

    def __init__(self) -> None:
        self.bounds: list[int] = []

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.bounds[::2], self.bounds[1::2], strict=True)

    def __contains__(self, number: int) -> bool:
        return bisect_right(self.bounds, number) % 2 == 1

    def add(self, start: int, stop: int) -> None:
        if start < stop:
            first, last = bisect_left(self.bounds, start), bisect_right(self.bounds, stop)
            self.bounds[first:last] = [start] * (first % 2 == 0) + [stop] * (last % 2 == 0)

    def first_shared(self, other: Intervals) -> int | None:
        """The first integer that is in both sets. It takes time for the smaller set only."""
        few, many = (self, other) if len(self.bounds) < len(other.bounds) else (other, self)
        for start, stop in few:
            passed = bisect_right(many.bounds, start)
            if passed % 2:
                return start
            if passed < len(many.bounds) and many.bounds[passed] < stop:
                return many.bounds[passed]
        return None

    def coarsened(self, count: int) -> Iterator[tuple[int, int]]:
        """At most that many intervals. If there are more, the first ones are joined into one."""
        bounds = self.bounds[:1] + self.bounds[max(1, len(self.bounds) - 2 * count + 1) :]
        return zip(bounds[::2], bounds[1::2], strict=True)
