"""Writes a test's CHECK lines from what its RUN lines print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyir_opt.debug.checks.authorship import directive_pattern
from pyir_opt.debug.checks.patterns import FUNCTION, Section


def with_checks(text: str, checks: Mapping[str, Sequence[Section]], stale: Sequence[str]) -> str:
    """Returns the test without the directives of the `stale` prefixes, and with the new ones."""
    directive = directive_pattern(*stale)
    kept = [line for line in text.removesuffix("\n").split("\n") if not directive.match(line)]
    above: list[list[str]] = [[] for _ in range(len(kept) + 1)]
    for prefix, wanted in checks.items():
        for position, section in zip(_positions(kept, wanted), wanted, strict=True):
            above[position] += section.spell(prefix)
    ending = "\r" * text.partition("\n")[0].endswith("\r")
    lines = []
    for line, comments in zip(kept, above, strict=False):
        indent = line.removesuffix(line.lstrip())
        lines += [*(indent + comment + ending for comment in comments), line]
    return "\n".join([*lines, *(comment + ending for comment in above[-1]), ""])


def _positions(lines: Sequence[str], wanted: Sequence[Section]) -> list[int]:
    """Returns the line above which each section goes: that of its function, if order allows."""
    places: dict[str, list[int]] = {}
    for index, line in reversed(list(enumerate(lines))):
        if header := FUNCTION.match(line):
            places.setdefault(header["name"], []).append(index)
    positions: list[int] = []
    for section in wanted:
        left = places.get(section.function, [])
        while left and positions and left[-1] < positions[-1]:
            left.pop()
        positions.append(left.pop() if left else positions[-1] if positions else len(lines))
    return positions
