"""`--mlir-timing` and `--mlir-pass-statistics`, laid out as mlir-opt's reports are."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from time import perf_counter

from pyir_opt.debug.compat.titles import pass_title, report_heading
from pyir_opt.ir import Module
from pyir_opt.rewrite import Instrumentation, Rewrite, Step


class Timing(Instrumentation):
    """A pass's time includes verifying its result. Other hooks' time goes to `Rest`."""

    def __init__(self, started: float) -> None:
        self.started = started
        self.lap_started = perf_counter()
        self.laps = [("Parser", self.lap_started - started)]
        self.printing = False

    def before_pass(self, step: Step, module: Module) -> None:
        self.lap_started = perf_counter()

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        self._end_lap(pass_title(step))

    def after_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        self.lap_started, self.printing = perf_counter(), True

    def close(self) -> None:
        if self.printing:
            self._end_lap("Output")
        total = perf_counter() - self.started
        rest = total - sum(seconds for _, seconds in self.laps)
        lines = [
            report_heading("Execution time report"),
            f"  Total Execution Time: {total:.4f} seconds\n",
            "  ----Wall Time----  ----Name----",
        ]
        for name, seconds in [*self.laps, ("Rest", rest), ("Total", total)]:
            lines.append(f"  {seconds:8.4f} ({seconds / total:6.1%})  {name}")
        print("\n".join(lines), file=sys.stderr)

    def _end_lap(self, name: str) -> None:
        self.laps.append((name, perf_counter() - self.lap_started))


class Statistics(Instrumentation):
    """How often each pass made each of its rewrites."""

    def __init__(self) -> None:
        self.passes: list[tuple[Step, Counter[str]]] = []

    def before_pass(self, step: Step, module: Module) -> None:
        self.passes.append((step, Counter()))

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        self.passes[-1][1][rewrite.name] += 1

    def close(self) -> None:
        lines = [report_heading("Pass statistics report")]
        for step, counts in self.passes:
            width = len(str(max(counts.values(), default=0)))
            lines.append(pass_title(step))
            lines += [f"  (S) {count:{width}} {name}" for name, count in sorted(counts.items())]
        print("\n".join(lines), end="\n\n", file=sys.stderr)
