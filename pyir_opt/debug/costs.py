"""`--print-cost`: what the module costs at the start, and after each pass."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence

from pyir_opt.analysis.cost import UNKNOWN_EXTENT, Cost, cost_of
from pyir_opt.ir import Module
from pyir_opt.ir.spelling import bare_or_quoted
from pyir_opt.rewrite import Instrumentation, Step

_ARENA = "arena bytes"
_HEADINGS = ("kernels", "bytes moved", "bytes allocated", "peak live bytes", _ARENA, "costly")


def named_figures(cost: Cost, *, with_arena: bool) -> dict[str, int]:
    """Most programs have no arena, and get no column for it."""
    named = zip(_HEADINGS, cost.figures, strict=True)
    return {name: figure for name, figure in named if with_arena or name != _ARENA}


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
        has_arena = any(cost.arena for _, cost in self.rows)
        rows = [(name, named_figures(cost, with_arena=has_arena)) for name, cost in self.rows]
        cells: list[Sequence[str]] = [("pass", *rows[0][1])]
        cells += [(name, *(f"{n:,}" for n in figures.values())) for name, figures in rows]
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
