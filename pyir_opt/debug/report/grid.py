"""Lays the stages out in columns, so that an op stays on one row from the first to the last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import accumulate, count, pairwise
from typing import Any

from pyir_opt.debug.bindings import Mention, mentions
from pyir_opt.debug.diff.alignment import align
from pyir_opt.debug.diff.hunks import changed_words
from pyir_opt.debug.report.stages import Stage
from pyir_opt.ir.diagnostics import printable

Row = dict[int, int]
"""Maps each column that has a line on this row to the number of that line."""

Piece = tuple[str, str, int | None]
"""Some text, its CSS classes, and the number of the value that it names."""


class Grid:
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.rows: list[Row] = [{0: line} for line in range(len(stages[0].listing.lines))]
        for column in range(1, len(stages)):
            self._add_column(column)
        self.row_of = {place: index for index, row in enumerate(self.rows) for place in row.items()}
        """Maps a column and a line number to their row."""
        self.cells: dict[Hashable, int] = defaultdict(count().__next__)
        """Numbers the distinct cells, since most lines are the same in several columns."""
        self.values: dict[Hashable, int] = defaultdict(count().__next__)

    def _add_column(self, column: int) -> None:
        earlier, rows, lines = iter(self.rows), [], count()
        for old, new in align(*(self.stages[at].listing.lines for at in (column - 1, column))):
            rows.append(next(earlier) if old is not None else {})
            while old is not None and column - 1 not in rows[-1]:  # lines that went before
                rows.append(next(earlier))
            if new is not None:
                rows[-1][column] = next(lines)
        self.rows = [*rows, *earlier]

    def as_data(self) -> dict[str, Any]:
        columns = [
            {
                "title": printable(stage.title),
                "failed": stage.failed,
                "measures": stage.measures,
                "cells": self._cells(column),
                "remarks": self._remarks(column),
            }
            for column, stage in enumerate(self.stages)
        ]
        return {"columns": columns, "cells": list(self.cells)}

    def _line(self, row: Row, column: int) -> str | None:
        return self.stages[column].listing.lines[row[column]] if column in row else None

    def _cells(self, column: int) -> list[int | None]:
        """Returns each row's cell, by number. A cell holds a kind of change and a line's pieces."""
        cells: list[int | None] = [None] * len(self.rows)
        lines = self.stages[column].listing.lines
        for number, (line, names) in enumerate(zip(lines, mentions(lines), strict=True)):
            index = self.row_of[column, number]
            before = self._line(self.rows[index], column - 1) if column else line
            change = "" if before == line else "added" if before is None else "edited"
            cells[index] = self.cells[change, self._pieces(column, line, before or line, names)]
        return cells

    def _pieces(
        self, column: int, line: str, before: str, names: Sequence[Mention]
    ) -> tuple[Piece, ...]:
        """Cuts a line wherever a name or a run of changed words begins or ends."""
        runs = changed_words(line, before) if line != before else [(line, False)]
        starts = accumulate((len(text) for text, _ in runs), initial=0)
        changes_at = dict(zip(starts, (differs for _, differs in runs), strict=False))
        name_at = {name.start: name for name in names}
        cuts = sorted({*changes_at, *name_at, *(name.end for name in names), len(line)})
        pieces, differs = [], False
        for start, end in pairwise(cuts):
            differs, name = changes_at.get(start, differs), name_at.get(start)
            classes = "word" * differs + " definition" * bool(name and name.defines)
            pieces.append((line[start:end], classes, name and self._value(column, name)))
        return tuple(pieces)

    def _value(self, column: int, name: Mention) -> int:
        """Numbers a value. It has the same number in every column in which it keeps its name."""
        return self.values[name.binding.name, self.row_of[column, name.binding.line]]

    def _remarks(self, column: int) -> dict[int, list[str]]:
        """Returns the remarks by row: that of the op before the pass, or else after it."""
        rows: dict[int, int] = {}
        for at in (column, column - 1) if column else ():
            lines = self.stages[at].listing.line_of_offset
            rows |= {offset: self.row_of[at, line] for offset, line in lines.items()}
        remarks = defaultdict(list)
        for remark in self.stages[column].remarks:
            remarks[rows.get(remark.origin.offset, 0)].append(printable(remark.message))
        return remarks
