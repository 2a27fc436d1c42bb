"""`--print-ir-diff`: one unified diff a pass, in colour on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from rich.console import Console
from rich.style import Style

from pyir_opt.debug.diff.alignment import Row, align
from pyir_opt.debug.diff.hunks import Snapshot, changed_words, hunks, summary
from pyir_opt.debug.diff.listing import Lister
from pyir_opt.ir import Module
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import Instrumentation, Step
from pyir_opt.syntax import PrintOptions

_LONGEST_CONTEXT = 240
"""A model's signature may fill a screen, and is context for any change just below it."""

_TITLE, _HEADING = Style(bold=True), Style(color="cyan")
_LINE = {"-": Style(color="red"), "+": Style(color="green")}
_WORD = {sign: style + Style(reverse=True) for sign, style in _LINE.items()}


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
    """Returns the diff of the pass or rewrite called `name`, in colour if stderr supports it."""
    console = Console(stderr=True)
    painter = _Painter(coloured=bool(console.color_system) and not console.no_color)
    return "\n".join(painter.lines(name, before, after))


class _Painter:
    """Colours a diff. It uses only rich's styles, since rich's layout is slow on a large model."""

    def __init__(self, coloured: bool) -> None:
        self.coloured = coloured

    def lines(self, name: str, before: Snapshot, after: Snapshot) -> Iterator[str]:
        rows = align(before.lines, after.lines)
        yield self._paint(printable(f"=== {name}: {summary(before, after, rows)}"), _TITLE)
        if before.lines != after.lines:
            yield self._paint(f"--- before {name}", _TITLE)
            yield self._paint(f"+++ after {name}", _TITLE)
        for hunk in hunks(rows):
            yield self._paint(hunk.heading, _HEADING)
            for changed, run in groupby(hunk.rows, attrgetter("changed")):
                alike = list(run)
                yield from self._changes(alike) if changed else map(_context, alike)

    def _changes(self, rows: Sequence[Row]) -> Iterator[str]:
        yield from (self._line("-", old, new) for old, new in rows if old is not None)
        yield from (self._line("+", new, old) for old, new in rows if new is not None)

    def _line(self, sign: str, line: str, other: str | None) -> str:
        if other is None or not self.coloured:
            return self._paint(sign + line, _LINE[sign])
        pieces = [(sign, False), *changed_words(line, other)]
        return "".join(
            [(_WORD if differs else _LINE)[sign].render(text) for text, differs in pieces]
        )

    def _paint(self, text: str, style: Style) -> str:
        return style.render(text) if self.coloured else text


def _context(row: Row) -> str:
    line = f" {row.old}"
    return line if len(line) <= _LONGEST_CONTEXT else f"{line[:_LONGEST_CONTEXT]} ..."
