"""Follows a pass's fusions, to tell which ops each fused op was made of."""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.ir import Operation, Origin
from pyir_opt.rewrite import Rewrite


class Fusion(NamedTuple):
    guest: Fusion | list[str]
    """An earlier fusion, or the names of one op's results."""
    host: Fusion | list[str]


class Parts:
    def __init__(self) -> None:
        self._by_host: dict[Operation, Fusion] = {}
        self._by_origin: dict[Origin, Fusion] = {}
        """Each fusion gives its op a new origin, which any copy of that op then shares."""

    def follow(self, rewrite: Rewrite) -> None:
        for guest, host in rewrite.absorbed.items():
            if any(result in rewrite.replacements for result in guest.results):
                continue  # It was merged with an equal op, which does no more than before.
            self._by_host[host] = self._by_origin[host.origin] = Fusion(
                self._by_origin.get(guest.origin) or _names(guest),
                self._by_host.get(host) or _names(host),
            )

    def of(self, op: Operation) -> list[str]:
        """Returns the names that its parts had, producers first, or none if it was not fused."""
        names: dict[str, None] = {}
        pending: list[Fusion | list[str]] = [self._by_host.get(op) or []]
        seen: set[int] = set()
        while pending:
            part = pending.pop()
            if not isinstance(part, Fusion):
                names.update(dict.fromkeys(part))
            elif id(part) not in seen:
                seen.add(id(part))
                pending += [part.host, part.guest]
        return list(names)


def _names(op: Operation) -> list[str]:
    return [result.name for result in op.results if result.name] or [op.name]
