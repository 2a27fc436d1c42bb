"""Breadth-first search, without recursion."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Yields the starts and all that they reach, once each, nearest first."""
    queue = list(dict.fromkeys(starts))
    seen = set(queue)
    for item in queue:  # the loop also visits what is appended meanwhile
        yield item
        for neighbour in neighbours(item):
            if neighbour not in seen:
                seen.add(neighbour)
                queue.append(neighbour)
