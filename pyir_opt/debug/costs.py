"""`--print-cost`: what the module costs at the start, and after each pass."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence

from pyir_opt.analysis.cost import UNKNOWN_EXTENT, Cost, cost_of
from pyir_opt.ir import Module
from pyir_opt.ir.spelling import bare_or_quoted
from pyir_opt.rewrite import Instrumentation, Step

COST_HEADINGS = ("kernels", "bytes moved", "bytes allocated", "peak live bytes", "costly")


class CostPrinter(Instrumentation):
    def __init__(self, as_json: bool, unknown_extent: int | None) -> None:
        self.as_json = as_json
        self.unknown_extent = UNKNOWN_EXTENT if unknown_extent is None else unknown_extent
        self.rows: list[tuple[str, Cost]] = []

    def before_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        self.rows = [("input", cost_of(module, self.unknown_extent))]

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        cost = cost_of(module, self.unknown_extent) if changed else self.rows[-1][1]
        self.rows.append((step.name, cost))

    def after_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        records = [{"pass": name, **cost._asdict()} for name, cost in self.rows]
        print(json.dumps(records) if self.as_json else self._table(), file=sys.stderr)

    def _table(self) -> str:
        cells: list[Sequence[str]] = [("pass", *COST_HEADINGS)]
        cells += [(name, *(f"{n:,}" for n in cost.figures)) for name, cost in self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, figures, widths)])
            for name, *figures in cells
        ]
        if any(cost.estimated for _, cost in self.rows):
            lines.append(f"Each unknown extent or number of trips counts as {self.unknown_extent}.")
        if names := sorted({name for _, cost in self.rows for name in cost.uncounted}):
            listed = ", ".join(map(bare_or_quoted, names))
            lines.append(f"The figures leave out the work of {listed}.")
        return "\n".join(lines)
