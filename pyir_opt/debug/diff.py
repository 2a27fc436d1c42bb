"""`--print-ir-diff`: one diff for each pass.

`listing` or `compact` gives the module's lines before and after the pass, and `alignment` pairs
them up as rows. This file groups the changed rows into hunks, which `painting` writes.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby
from operator import attrgetter
from typing import NamedTuple

from pyir_opt.debug.alignment import Row, align
from pyir_opt.debug.listing import Lister
from pyir_opt.debug.painting import Painter, painter_for
from pyir_opt.debug.parts import Parts
from pyir_opt.ir import Module, Operation
from pyir_opt.rewrite import Instrumentation, Rewrite, Step
from pyir_opt.syntax import PrintOptions

_OPS_IN_SUMMARY = 3
_FUNCTION = re.compile(
    r' *(?:func\.func (?:\w+ )?@|"func\.func".*?\bsym_name = )(?:"([^"]*)"|([\w.$-]+))'
)


class Snapshot(NamedTuple):
    lines: list[str]
    """In the compact view, one of these holds all the lines of a formula."""
    ops: Counter[str]
    row_ops: Sequence[Operation] = ()
    """In the compact view, the op of each of the `lines`."""

    @staticmethod
    def of(module: Module, lister: Lister) -> Snapshot:
        ops, options = Counter([op.defn.name for op in module.walk()[1:]]), lister.printer.options
        if not options.is_compact:
            return Snapshot(lister.lines(module), ops)
        from pyir_opt.debug.compact import compact_lines

        runs = groupby(compact_lines(module, options), attrgetter("op"))
        rows = [(op, "\n".join([line.spell() for line in lines])) for op, lines in runs]
        return Snapshot([text for _, text in rows], ops, [op for op, _ in rows])


class Hunk(NamedTuple):
    function: str
    """The name of the function that the hunk is in, if any."""
    old_start: int
    """How many lines come before the hunk in the old text."""
    new_start: int
    rows: Sequence[Row]

    @property
    def spans(self) -> str:
        old = _span(self.old_start, sum(row.old is not None for row in self.rows))
        new = _span(self.new_start, sum(row.new is not None for row in self.rows))
        return f"-{old} +{new}"


def _span(start: int, count: int) -> str:
    return f"{start + 1 if count else start},{count}"


def hunks(rows: Sequence[Row], context: int = Painter.context) -> Iterator[Hunk]:
    """Groups the changed rows, with some context. No hunk has changes of two functions."""
    old_starts = [0, *accumulate(row.old is not None for row in rows)]
    new_starts = [0, *accumulate(row.new is not None for row in rows)]
    runs = _runs_of_changes(rows, context)
    end = 0
    for number, (function, first, last) in enumerate(runs, 1):
        following = runs[number][1] if number < len(runs) else len(rows)
        start, end = max(first - context, end), min(last + 1 + context, following)
        yield Hunk(function, old_starts[start], new_starts[start], rows[start:end])


def _runs_of_changes(rows: Sequence[Row], context: int) -> list[tuple[str, int, int]]:
    """Returns the function, the first row and the last row of each run of changes."""
    runs: list[tuple[str, int, int]] = []
    function = ""
    for index, (old, new) in enumerate(rows):
        if header := _FUNCTION.match(new or old or ""):
            function = header[1] or header[2] or ""
        if old != new:
            continues = runs and runs[-1][0] == function and index - runs[-1][2] <= 2 * context + 1
            runs.append((function, runs.pop()[1] if continues else index, index))
    return runs


def _summary(before: Snapshot, after: Snapshot, rows: Sequence[Row]) -> str:
    """Returns a line such as `12 -> 9 ops (-3 tensor.empty), +2 -5 lines`."""
    changed = [row for row in rows if row.changed]
    if not changed and before.ops == after.ops:
        return (
            "no change in the compact view"
            if before is not after and after.row_ops
            else "no change"
        )
    growth = {name: after.ops[name] - before.ops[name] for name in before.ops + after.ops}
    largest = sorted(filter(growth.get, growth), key=lambda name: -abs(growth[name]))
    named = [f"{growth[name]:+} {name}" for name in largest[:_OPS_IN_SUMMARY]]
    named += ["..."] * (len(largest) > _OPS_IN_SUMMARY)
    ops = f"{before.ops.total()} -> {after.ops.total()} ops"
    ops += f" ({', '.join(named)})" if named else ""
    added = sum(row.new is not None for row in changed)
    removed = sum(row.old is not None for row in changed)
    return ops if after.row_ops else f"{ops}, +{added} -{removed} lines"


class DiffPrinter(Instrumentation):
    def __init__(self, passes: Collection[str], options: PrintOptions) -> None:
        self.passes = passes
        self.lister = Lister(options)
        self.current: Snapshot | None = None
        """The module as it is now, if that is known."""
        self.parts = Parts()

    def before_pass(self, step: Step, module: Module) -> None:
        self.parts = Parts()
        if step.name not in self.passes:
            self.current = None
        elif self.current is None:
            self.current = Snapshot.of(module, self.lister)

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        if self.current and self.current.row_ops:
            self.parts.follow(rewrite)

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        if before := self.current:
            self.current = Snapshot.of(module, self.lister) if changed else before
            print(spell_diff(step.name, before, self.current, self.parts), file=sys.stderr)


def spell_diff(name: str, before: Snapshot, after: Snapshot, parts: Parts | None = None) -> str:
    """Returns the diff of the pass or rewrite called `name`."""
    is_compact = bool(after.row_ops)
    painter, rows = painter_for(is_compact), align(before.lines, after.lines)
    lines = [painter.title(f"=== {name}: {_summary(before, after, rows)}")]
    if parts and is_compact:
        rows = list(_with_parts(rows, after, parts))
    if before.lines != after.lines and not is_compact:
        lines += [painter.title(f"--- before {name}"), painter.title(f"+++ after {name}")]
    for hunk in hunks(rows, painter.context):
        heading = "@@" if is_compact else f"@@ {hunk.spans} @@"
        lines.append(
            painter.heading(heading + f" func.func @{hunk.function}" * bool(hunk.function))
        )
        lines += painter.rows(hunk.rows)
    return "\n".join(lines)


def _with_parts(rows: Sequence[Row], after: Snapshot, parts: Parts) -> Iterator[Row]:
    """Writes above each changed op which ops it was made of, if there were several."""
    new_ops = iter(after.row_ops)
    for row in rows:
        op = None if row.new is None else next(new_ops)
        if op and row.new and row.changed and (names := parts.of(op)):
            indent = row.new.removesuffix(row.new.lstrip())
            row = Row(row.old, f"{indent}// fused from {', '.join(names)}\n{row.new}")
        yield row
