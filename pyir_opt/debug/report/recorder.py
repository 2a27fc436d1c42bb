"""The hook that gathers what the page shows. `page/run.js` describes the data that it gives."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from time import perf_counter
from typing import Any, NamedTuple

from pyir_opt.analysis.cost import cost_of
from pyir_opt.debug.compact import compact_lines
from pyir_opt.debug.costs import named_figures
from pyir_opt.debug.lines import Line, LinePrinter
from pyir_opt.debug.listing import BriefAliases
from pyir_opt.debug.report.arenas import Drawing, drawings_of
from pyir_opt.debug.report.grid import Grid
from pyir_opt.debug.report.lineage import Fate, Lineage
from pyir_opt.debug.report.notes import Note, Notebook, error_note
from pyir_opt.ir import IRError, Module, uniquify_names
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import Instrumentation, PassCrash, Remark, Rewrite, Step
from pyir_opt.syntax import PrintOptions


class Stage(NamedTuple):
    """The input, or the module after a pass. A pass that changes nothing adds no listing."""

    title: str
    listing: int
    measures: dict[str, float]
    notes: list[Note]
    fates: Sequence[Fate] = ()

    def as_data(self) -> dict[str, Any]:
        notes = [note.as_data() for note in self.notes]
        return self._asdict() | {"title": printable(self.title), "notes": notes}


class Recorder(Instrumentation):
    def __init__(self, title: str, options: PrintOptions, *, timed: bool) -> None:
        """With `timed`, the page has each pass's time, and so differs from run to run."""
        self.title, self.options, self.timed = title, options, timed
        self.aliases = BriefAliases(options)
        """One for all the listings, so that an alias keeps its number."""
        self.grids = {"full": Grid(), "compact": Grid()}
        self.drawings: list[list[Drawing]] = []
        """Those of the arenas in each listing."""
        self.stages: list[Stage] = []
        self.has_finished = False

    def before_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        uniquify_names(module)
        self.lineage = Lineage(module)
        self._add_listing(module)
        self.stages.append(Stage("input", 0, self._measure(module), []))

    def before_pass(self, step: Step, module: Module) -> None:
        self.notebook, self.started = Notebook(), perf_counter()

    def wants_remarks(self, step: Step) -> bool:
        return True

    def on_remark(self, step: Step, remark: Remark) -> None:
        self.notebook.add_remark(remark)

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        self.lineage.add_rewrite(len(self.notebook.records), rewrite)
        self.notebook.add_rewrite("rewrite", rewrite)

    def after_repair(self, step: Step, rewrite: Rewrite) -> None:
        self.lineage.add_rewrite(len(self.notebook.records), rewrite)
        self.notebook.add_rewrite("repair", rewrite)

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        milliseconds = round(1000 * (perf_counter() - self.started), 1)
        fates = self.lineage.end_pass(module, changed)
        if changed:
            self._add_listing(module)
        measures = self._measure(module) if changed else self.stages[-1].measures
        if self.timed:
            measures = measures | {"time, ms": milliseconds}
        notes = self.notebook.notes(self.lineage)
        self.stages.append(Stage(str(step), self.lineage.after.listing, measures, notes, fates))

    def after_failure(self, step: Step, module: Module) -> None:
        """The module may now be unprintable, so the failed pass's column shows its input."""
        self.stages.append(Stage(str(step), self.lineage.after.listing, {}, []))

    def after_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        self.has_finished = True

    def close(self) -> None:
        """Notes the error that is ending the run: the last pass's, or that of a check on it."""
        error = sys.exception()
        if self.stages and not self.has_finished and isinstance(error, IRError | PassCrash):
            self.stages[-1].notes.append(error_note(error, self.lineage))

    def _add_listing(self, module: Module) -> None:
        body = LinePrinter(self.options, self.aliases).lines(module)
        above, below = (
            [Line(module, (printable(text),)) for text in definitions]
            for definitions in (self.aliases.before(), self.aliases.after())
        )
        compact = compact_lines(module, self.options._replace(generic=False))
        self.grids["full"].add([*above, *body, *below], self.lineage)
        self.grids["compact"].add(_join_formulas(compact), self.lineage)
        self.drawings.append(drawings_of(self.lineage))

    def _measure(self, module: Module) -> dict[str, float]:
        cost = cost_of(module)
        figures = named_figures(cost, with_arena=cost.arena > 0)
        return {"ops": len(self.lineage.after.ops) - 1, **figures}

    def as_data(self) -> dict[str, Any]:
        places = [[note.place for note in stage.notes] for stage in self.stages]
        return {
            "title": printable(self.title),
            "opensCompact": self.options.is_compact,
            "stages": [stage.as_data() for stage in self.stages],
            "drawings": self.drawings,
            "grids": {name: grid.as_data(places) for name, grid in self.grids.items()},
        }


def _join_formulas(lines: Iterable[Line]) -> Iterator[Line]:
    """Makes one line of each formula, with line breaks in it, so that it is on one row."""
    for op, run in groupby(lines, attrgetter("op")):
        pieces = [piece for line in run for piece in ("\n", *line.pieces)]
        yield Line(op, tuple(pieces[1:]))
