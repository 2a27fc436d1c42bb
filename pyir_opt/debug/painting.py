"""Writes the rows of a diff, in colour if stderr supports it.

It uses only rich's styles, since rich's layout is slow on a large model.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from rich.console import Console
from rich.style import Style

from pyir_opt.debug.alignment import Row, align, changed_words, defined_names, small_edits
from pyir_opt.ir.diagnostics import printable

_TITLE, _HEADING = Style(bold=True), Style(color="cyan")
_LINE = {"-": Style(color="red"), "+": Style(color="green")}
_WORD = {sign: style + Style(reverse=True) for sign, style in _LINE.items()}


class Painter:
    """Writes a unified diff: the old lines of each run of changes, and then its new ones."""

    context = 3
    """How many unchanged rows to show around a change."""
    longest_context = 240
    """Unchanged lines are cut to this length, since a model's signature may fill a screen."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self.coloured = bool(console.color_system) and not console.no_color

    def title(self, text: str) -> str:
        return self._paint(printable(text), _TITLE)

    def heading(self, text: str) -> str:
        return self._paint(text, _HEADING)

    def rows(self, rows: Iterable[Row]) -> Iterator[str]:
        for changed, group in groupby(rows, attrgetter("changed")):
            run = list(group)
            if changed:
                yield from (self._changed("-", old, new) for old, new in run if old is not None)
                yield from (self._changed("+", new, old) for old, new in run if new is not None)
            else:
                yield from (self._unchanged(row.old or "") for row in run)

    def _changed(self, sign: str, line: str, other: str | None = None) -> str:
        if other is None or not self.coloured:
            return self._paint(sign + line, _LINE[sign])
        pieces = [(sign, False), *changed_words(line, other)]
        return "".join(self._paint(text, (_WORD if new else _LINE)[sign]) for text, new in pieces)

    def _unchanged(self, line: str) -> str:
        most = self.longest_context
        return f" {line}" if len(line) < most else f" {line[: most - 1]} ..."

    def _paint(self, text: str, style: Style) -> str:
        return style.render(text) if self.coloured else text


class CompactPainter(Painter):
    """Shows a row that changed only in part once, as `~ ... [-old-]{+new+} ...`.

    A row holds all the lines of one formula, so that those of two formulas never mix.
    """

    context = 1
    longest_context = 116

    def rows(self, rows: Iterable[Row]) -> Iterator[str]:
        added: list[str] = []
        """These wait until the run's removed lines have been written."""
        for old, new in rows:
            once = None if old is None or new is None else self._once(old, new)
            if once is None:
                yield from (self._changed("-", line) for line in _lines(old))
                added += [self._changed("+", line) for line in _lines(new)]
            else:
                yield from (*added, *once)
                added = []
        yield from added

    def _once(self, old: str, new: str) -> list[str] | None:
        """Returns None if they define other values, or differ too much to be read as one."""
        olds, news = _lines(old), _lines(new)
        if old == new:
            return [self._unchanged(olds[0] + " ..." * (len(olds) > 1))]
        if defined_names(olds[0]).lstrip() != defined_names(news[0]).lstrip():
            return None
        if not (edits := small_edits(olds[0], news[0])):
            return None
        return [self._edited(edits), *self.rows(align(olds[1:], news[1:]))]

    def _edited(self, pairs: list[tuple[str, str]]) -> str:
        if all(old == new for old, new in pairs):
            return self._unchanged("".join(old for old, _ in pairs))
        pieces = ["~"]
        for old, new in pairs:
            if old == new:
                pieces.append(old)
            else:
                pieces += [self._marked("[-", old, "-]", "-"), self._marked("{+", new, "+}", "+")]
        return "".join(pieces)

    def _marked(self, opening: str, text: str, closing: str, sign: str) -> str:
        """Spaces at the start stay outside the brackets."""
        words = text.lstrip()
        spaces = text.removesuffix(words)
        return spaces + self._paint(opening + words + closing, _LINE[sign]) if words else spaces


def _lines(row: str | None) -> list[str]:
    return [] if row is None else row.split("\n")


def painter_for(compact: bool) -> Painter:
    return CompactPainter() if compact else Painter()
