"""Finds the definition of each `%name` in printed IR, from the text alone."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_STRING_OR_NAME = re.compile(r'"(?:[^"\\]|\\.)*"|(%[\w.$-]+)')
_RESULTS = re.compile(r"\s*(?:%[\w.$:-]+(?:, | = ))*")


class Binding(NamedTuple):
    """One value, or one group of results. Two regions may each have their own `%in`."""

    name: str
    line: int
    """The line on which it first appears."""


class Mention(NamedTuple):
    start: int
    end: int
    binding: Binding
    defines: bool


def mentions(lines: Iterable[str]) -> Iterator[list[Mention]]:
    """Yields, for each line, the value names in it."""
    visible: ChainMap[str, Binding] = ChainMap()
    for number, line in enumerate(lines):
        if line.lstrip().startswith("}") and len(visible.maps) > 1:
            visible = visible.parents
        outer = visible
        if line.rstrip().endswith("{"):
            visible = visible.new_child()  # it gets the arguments that this line declares
        results = _RESULTS.match(line)
        found = []
        for match in _STRING_OR_NAME.finditer(line):
            if name := match[1]:
                # A result may have the name of an enclosing op's result, not yet in scope.
                is_result = bool(results and match.end() <= results.end())
                is_first = name not in (outer.maps[0] if is_result else visible)
                scope = outer if is_result else visible
                if is_first:
                    scope[name] = Binding(name, number)
                found.append(Mention(*match.span(), scope[name], is_result or is_first))
        yield found
