"""What the page needs to draw the arenas of each function. `page/arena.js` draws them."""

from __future__ import annotations

from typing import Any

from pyir_opt.analysis.arenas import Arena, arenas_of
from pyir_opt.debug.report.lineage import Lineage
from pyir_opt.dialects import func
from pyir_opt.ir.diagnostics import printable
from pyir_opt.ir.symbols import symbol_name

Drawing = dict[str, Any]
"""{function, steps, rooms}. Each room is an arena: {value, size, returned, boxes}.

A box is [value, offset, size, start, stop]. Its times count the `steps`, which are the stretches in
which no buffer starts or ends, so that a long loop takes no more width than one op.
"""


def drawings_of(lineage: Lineage) -> list[Drawing]:
    functions = (op for op in lineage.after.ops if op.defn is func.func)
    return [
        {"function": printable(f"@{symbol_name(function)}"), **_draw(arenas, lineage)}
        for function in functions
        if (arenas := arenas_of(function))
    ]


def _draw(arenas: list[Arena], lineage: Lineage) -> Drawing:
    lives = [tenant.lifetime for arena in arenas for tenant in arena.tenants]
    times = sorted({time for life in lives for time in (life.start, life.stop)})
    step, numbers = {time: number for number, time in enumerate(times)}, lineage.numbers
    rooms = [
        {
            "value": numbers[arena.memory],
            "size": arena.size,
            "returned": arena.is_returned,
            "boxes": [
                [numbers[view.result], offset, size, step[life.start], step[life.stop]]
                for view, offset, size, life, _, _ in arena.tenants
            ],
        }
        for arena in sorted(arenas, key=lambda arena: arena.is_returned)
    ]
    return {"steps": max(len(times) - 1, 1), "rooms": rooms}
