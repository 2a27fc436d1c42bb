"""Records the module as a pipeline leaves it after each pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import NamedTuple

from pyir_opt.analysis.cost import cost_of
from pyir_opt.debug.diff.listing import Lister, Listing
from pyir_opt.debug.views.costs import COST_HEADINGS
from pyir_opt.ir import Diagnostic, Module
from pyir_opt.rewrite import Instrumentation, Step
from pyir_opt.syntax import PrintOptions


class Stage(NamedTuple):
    title: str
    listing: Listing
    measures: Mapping[str, float]
    """The figures for the chart, by their headings."""
    remarks: Sequence[Diagnostic] = ()
    failed: bool = False


class Recorder(Instrumentation):
    def __init__(self, title: str, options: PrintOptions) -> None:
        self.title = title
        self.lister = Lister(options)
        self.stages: list[Stage] = []
        self.remarks: list[Diagnostic] = []
        self.started = 0.0

    def before_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        self.stages.append(self._stage("input", module))

    def before_pass(self, step: Step, module: Module) -> None:
        self.remarks, self.started = [], perf_counter()

    def wants_remarks(self, step: Step) -> bool:
        return True

    def on_remark(self, step: Step, remark: Diagnostic) -> None:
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
