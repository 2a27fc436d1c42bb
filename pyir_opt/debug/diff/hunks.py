"""What a pass changed, as data: hunks of rows, the words that differ, and a summary.

`printer` shows it in a terminal.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from pyir_opt.debug.diff.alignment import Row, equal_ends
from pyir_opt.debug.diff.listing import Lister
from pyir_opt.ir import Module

_CONTEXT = 3
_OPS_IN_SUMMARY = 3
_WORD = re.compile(r"[%#^@]?[\w.$-]+|\s+|.")
_FUNCTION = re.compile(
    r' *(?:func\.func (?:\w+ )?@|"func\.func".*?\bsym_name = )(?:"([^"]*)"|([\w.$-]+))'
)


class Snapshot(NamedTuple):
    lines: list[str]
    ops: Counter[str]

    @staticmethod
    def of(module: Module, lister: Lister) -> Snapshot:
        ops = Counter([op.defn.name for op in module.walk()[1:]])
        return Snapshot(lister.listing(module).lines, ops)


class Hunk(NamedTuple):
    function: str
    """The name of the function that the hunk is in, if any."""
    old_start: int
    """How many lines come before the hunk in the old text."""
    new_start: int
    rows: Sequence[Row]

    @property
    def heading(self) -> str:
        old = _span(self.old_start, sum(row.old is not None for row in self.rows))
        new = _span(self.new_start, sum(row.new is not None for row in self.rows))
        return f"@@ -{old} +{new} @@" + (f" func.func @{self.function}" if self.function else "")


def _span(start: int, count: int) -> str:
    return f"{start + 1 if count else start},{count}"


def hunks(rows: Sequence[Row]) -> Iterator[Hunk]:
    """Groups the changed rows, with some context. No hunk has changes of two functions."""
    old_starts = [0, *accumulate(row.old is not None for row in rows)]
    new_starts = [0, *accumulate(row.new is not None for row in rows)]
    runs = _runs_of_changes(rows)
    end = 0
    for number, (function, first, last) in enumerate(runs, 1):
        following = runs[number][1] if number < len(runs) else len(rows)
        start, end = max(first - _CONTEXT, end), min(last + 1 + _CONTEXT, following)
        yield Hunk(function, old_starts[start], new_starts[start], rows[start:end])


def _runs_of_changes(rows: Sequence[Row]) -> list[tuple[str, int, int]]:
    """Returns the function, the first row and the last row of each run of changes."""
    runs: list[tuple[str, int, int]] = []
    function = ""
    for index, (old, new) in enumerate(rows):
        if header := _FUNCTION.match(new or old or ""):
            function = header[1] or header[2] or ""
        if old != new:
            continues = runs and runs[-1][0] == function and index - runs[-1][2] <= 2 * _CONTEXT + 1
            runs.append((function, runs.pop()[1] if continues else index, index))
    return runs


Piece = tuple[str, bool]
"""Part of a line, and whether it differs from the line on the other side."""


def changed_words(line: str, other: str) -> list[Piece]:
    words, others = _WORD.findall(line), _WORD.findall(other)
    if len(words) == len(others):
        marks = [word != counterpart for word, counterpart in zip(words, others, strict=True)]
    else:
        head, tail = equal_ends(words, others)
        unclaimed = Counter(others[head : len(others) - tail])
        marks = [False] * len(words)
        for index in range(head, len(words) - tail):
            marks[index] = unclaimed[words[index]] <= 0
            unclaimed[words[index]] -= 1
    for index in range(1, len(words) - 1):
        if words[index].isspace():
            marks[index] = marks[index - 1] and marks[index + 1]
    runs = groupby(range(len(words)), marks.__getitem__)
    return [("".join([words[index] for index in run]), mark) for mark, run in runs]


def summary(before: Snapshot, after: Snapshot, rows: Sequence[Row]) -> str:
    """`12 -> 9 ops (-3 tensor.empty), +2 -5 lines`"""
    changed = [row for row in rows if row.changed]
    if not changed:
        return "no change"
    growth = {name: after.ops[name] - before.ops[name] for name in before.ops + after.ops}
    largest = sorted(filter(growth.get, growth), key=lambda name: -abs(growth[name]))
    named = [f"{growth[name]:+} {name}" for name in largest[:_OPS_IN_SUMMARY]]
    named += ["..."] * (len(largest) > _OPS_IN_SUMMARY)
    ops = f"{before.ops.total()} -> {after.ops.total()} ops"
    added = sum(row.new is not None for row in changed)
    removed = sum(row.old is not None for row in changed)
    return ops + (f" ({', '.join(named)})" if named else "") + f", +{added} -{removed} lines"
