"""`--print-ir-diff`: one unified diff for each pass, in colour on a terminal.

`listing` gives the module's lines before and after the pass, and `alignment` pairs them up as rows.
This file groups the changed rows into hunks, and prints them under a summary line.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby
from operator import attrgetter
from typing import NamedTuple

from rich.console import Console
from rich.style import Style

from pyir_opt.debug.alignment import Row, align, changed_words
from pyir_opt.debug.listing import Lister
from pyir_opt.ir import Module
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import Instrumentation, Step
from pyir_opt.syntax import PrintOptions

_CONTEXT = 3
_OPS_IN_SUMMARY = 3
_FUNCTION = re.compile(
    r' *(?:func\.func (?:\w+ )?@|"func\.func".*?\bsym_name = )(?:"([^"]*)"|([\w.$-]+))'
)

_LONGEST_CONTEXT = 240
"""Unchanged lines are cut to this length, since a model's signature may fill a screen."""

_TITLE, _HEADING = Style(bold=True), Style(color="cyan")
_LINE = {"-": Style(color="red"), "+": Style(color="green")}
_WORD = {sign: style + Style(reverse=True) for sign, style in _LINE.items()}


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


def _summary(before: Snapshot, after: Snapshot, rows: Sequence[Row]) -> str:
    """Returns a line such as `12 -> 9 ops (-3 tensor.empty), +2 -5 lines`."""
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


class DiffPrinter(Instrumentation):
    def __init__(self, passes: Collection[str], options: PrintOptions) -> None:
        self.passes = passes
        self.lister = Lister(options)
        self.current: Snapshot | None = None
        """The module as it is now, if that is known."""

    def before_pass(self, step: Step, module: Module) -> None:
        if step.name not in self.passes:
            self.current = None
        elif self.current is None:
            self.current = Snapshot.of(module, self.lister)

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        if before := self.current:
            self.current = Snapshot.of(module, self.lister) if changed else before
            print(spell_diff(step.name, before, self.current), file=sys.stderr)


def spell_diff(name: str, before: Snapshot, after: Snapshot) -> str:
    """Returns the diff of the pass or rewrite called `name`, in colour if stderr supports it.

    It uses only rich's styles, since rich's layout is slow on a large model.
    """
    console = Console(stderr=True)
    coloured = bool(console.color_system) and not console.no_color

    def paint(text: str, style: Style) -> str:
        return style.render(text) if coloured else text

    def changed_line(sign: str, line: str, other: str | None) -> str:
        if other is None or not coloured:
            return paint(sign + line, _LINE[sign])
        pieces = [(sign, False), *changed_words(line, other)]
        return "".join(paint(text, (_WORD if differs else _LINE)[sign]) for text, differs in pieces)

    rows = align(before.lines, after.lines)
    lines = [paint(printable(f"=== {name}: {_summary(before, after, rows)}"), _TITLE)]
    if before.lines != after.lines:
        lines += [paint(f"--- before {name}", _TITLE), paint(f"+++ after {name}", _TITLE)]
    for hunk in hunks(rows):
        lines.append(paint(hunk.heading, _HEADING))
        for changed, group in groupby(hunk.rows, attrgetter("changed")):
            run = list(group)
            if changed:
                lines += [changed_line("-", old, new) for old, new in run if old is not None]
                lines += [changed_line("+", new, old) for old, new in run if new is not None]
            else:
                lines += map(_context, run)
    return "\n".join(lines)


def _context(row: Row) -> str:
    line = f" {row.old}"
    return line if len(line) <= _LONGEST_CONTEXT else f"{line[:_LONGEST_CONTEXT]} ..."
