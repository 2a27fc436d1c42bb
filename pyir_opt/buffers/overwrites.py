"""Which tensors some op may overwrite, for a pass that asks that of many and adds no write.

`Aliases.writes` searches anew from each value, which is quadratic along a chain of views, selects
or loops. Here one search answers for all the values that it meets.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from pyir_opt.buffers.aliases import Aliases
from pyir_opt.ir import Operation, Value
from pyir_opt.ir.search import reachable


class Overwritten:
    """The values that may be overwritten, under any name, by an op that `counts`."""

    def __init__(self, aliases: Aliases, counts: Callable[[Operation], bool]) -> None:
        self._aliases, self._counts = aliases, counts
        self._known: dict[Value, bool] = {}

    def __contains__(self, value: Value) -> bool:
        if value not in self._known:
            self._search(value)
        return self._known[value]

    def _search(self, value: Value) -> None:
        """Goes forwards to all the names of the buffer, and then back from the written ones."""
        givers: dict[Value, list[Value]] = defaultdict(list)

        def takers(name: Value) -> Iterator[Value]:
            for user in () if name in self._known else name.users:
                for taker in self._aliases.passed_to(user, name):
                    givers[taker].append(name)
                    yield taker

        names = list(reachable([value], takers))
        written = set(reachable(filter(self._is_written, names), givers.__getitem__))
        self._known.update({name: name in written for name in names})

    def _is_written(self, name: Value) -> bool:
        if name in self._known:
            return self._known[name]
        return any(self._aliases.is_write(user, name) and self._counts(user) for user in name.users)
