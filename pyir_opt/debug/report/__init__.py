"""`--report`: one HTML page with the IR after each pass, side by side.

A `Recorder` keeps the module's text after each pass. `Grid` lays those texts out in columns, so
that an op stays on one row from the first column to the last, and `page.js` draws the grid.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from importlib.resources import files
from itertools import accumulate, count, pairwise
from string import Template
from time import perf_counter
from typing import Any, NamedTuple

from pyir_opt.analysis.cost import cost_of
from pyir_opt.debug.alignment import align, changed_words
from pyir_opt.debug.bindings import Mention, mentions
from pyir_opt.debug.costs import COST_HEADINGS
from pyir_opt.debug.listing import Lister, Listing
from pyir_opt.ir import Module
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import Instrumentation, Remark, Step
from pyir_opt.syntax import PrintOptions

Row = dict[int, int]
"""Maps each column that has a line on this row to the number of that line."""

Piece = tuple[str, str, int | None]
"""Some text, its CSS classes, and the number of the value that it names."""


class Stage(NamedTuple):
    title: str
    listing: Listing
    measures: Mapping[str, float]
    """The figures for the chart, by their headings."""
    remarks: Sequence[Remark] = ()
    failed: bool = False


class Recorder(Instrumentation):
    def __init__(self, title: str, options: PrintOptions) -> None:
        self.title = title
        self.lister = Lister(options)
        self.stages: list[Stage] = []
        self.remarks: list[Remark] = []
        self.started = 0.0

    def before_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        self.stages.append(self._stage("input", module))

    def before_pass(self, step: Step, module: Module) -> None:
        self.remarks, self.started = [], perf_counter()

    def wants_remarks(self, step: Step) -> bool:
        return True

    def on_remark(self, step: Step, remark: Remark) -> None:
        self.remarks.append(remark)

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        time = {"time, ms": round(1000 * (perf_counter() - self.started), 1)}
        stage = self._stage(str(step), module) if changed else self.stages[-1]
        self.stages.append(
            Stage(str(step), stage.listing, {**stage.measures, **time}, self.remarks)
        )

    def after_failure(self, step: Step, module: Module) -> None:
        """The module may now be unprintable, so the failed pass's column shows its input."""
        self.stages.append(Stage(str(step), self.stages[-1].listing, {}, self.remarks, True))

    def _stage(self, title: str, module: Module) -> Stage:
        cost = dict(zip(COST_HEADINGS, cost_of(module), strict=False))
        return Stage(title, self.lister.listing(module), {"ops": len(module.walk()) - 1, **cost})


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
            while old is not None and column - 1 not in rows[-1]:  # An earlier pass removed these.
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
        """Returns the remarks by row. Each is on its op's row before the pass, or else after it."""
        rows: dict[int, int] = {}
        for at in (column, column - 1) if column else ():
            lines = self.stages[at].listing.line_of_offset
            rows |= {offset: self.row_of[at, line] for offset, line in lines.items()}
        remarks = defaultdict(list)
        for remark in self.stages[column].remarks:
            remarks[rows.get(remark.op.origin.offset, 0)].append(printable(remark.message))
        return remarks


def render_page(recorders: Sequence[Recorder]) -> str:
    """Returns the HTML. There is one recorder for each chunk of the input."""
    runs = [{"title": one.title, **Grid(one.stages).as_data()} for one in recorders if one.stages]
    # With no `<` in it, the user's text cannot end the script that holds it.
    data = json.dumps(runs, separators=(",", ":")).replace("<", "\\u003c")
    folder, kinds = files(__name__), ("html", "css", "js")
    html, css, js = (folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in kinds)
    return Template(html).substitute(css=css, js=js, data=data)
