"""The dumps, reports and checks that mlir-opt has, with its wording, so that its tests match."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from time import perf_counter
from typing import NamedTuple

from pyir_opt.ir import IRError, Module, Operation, Source
from pyir_opt.ir.diagnostics import printable_lines
from pyir_opt.ir.symbols import symbol_name
from pyir_opt.plugins import find_dialect
from pyir_opt.rewrite import Instrumentation, Rewrite, Step
from pyir_opt.syntax import PrintOptions, parse_module, print_ir

_IRREGULAR = {
    "canonicalize": "Canonicalizer",
    "cse": "CSE",
    "dce": "DCE",
    "inline": "Inliner",
    "symbol-dce": "SymbolDCE",
}
_RULE = f"==={'-' * 73}==="


def _pass_title(step: Step) -> str:
    return _IRREGULAR.get(step.name) or step.name.title().replace("-", "")


def _report_heading(title: str) -> str:
    return "\n".join([_RULE, f"... {title} ...".center(len(_RULE)).rstrip(), _RULE])


# ---- `--mlir-print-ir-before` and the related flags

Emit = Callable[[Step, Operation, str], None]
"""Writes one dump. It gets the pass, the op that the pass runs on, and the text."""


class Selection(NamedTuple):
    before: Collection[str]
    after: Collection[str]
    only_changes: bool
    only_failures: bool
    module_scope: bool


class Dumps(Instrumentation):
    def __init__(self, wanted: Selection, options: PrintOptions, emit: Emit) -> None:
        self.wanted = wanted
        self.options = options
        self.emit = emit
        self.old_texts: dict[Operation, str] = {}

    def before_pass(self, step: Step, module: Module) -> None:
        if step.name in self.wanted.before:
            self._dump(step, f"Before {_pass_title(step)}", self._texts(step, module, self.options))
        if self.wanted.only_changes and step.name in self.wanted.after:
            self.old_texts = self._texts(step, module, self.options)

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        if step.name in self.wanted.after and not self.wanted.only_failures:
            texts = self._texts(step, module, self.options).items()
            new = {op: text for op, text in texts if text != self.old_texts.get(op)}
            self._dump(step, f"After {_pass_title(step)}", new)

    def after_failure(self, step: Step, module: Module) -> None:
        if step.name in self.wanted.after:
            texts = self._texts(step, module, self.options._replace(generic=True))
            self._dump(step, f"After {_pass_title(step)} Failed", texts)

    def _texts(self, step: Step, module: Module, options: PrintOptions) -> dict[Operation, str]:
        ops = step.targets(module)
        if self.wanted.module_scope:
            return dict.fromkeys(ops, print_ir(module, options))
        local = options._replace(local_scope=True)
        if options.is_compact:
            from pyir_opt.debug.compact import print_compact

            return {op: print_compact(op, options) for op in ops}
        return {op: print_ir(op, options if op is module else local) for op in ops}

    def _dump(self, step: Step, when: str, texts: dict[Operation, str]) -> None:
        for op, text in texts.items():
            title = f"{when} ({step.name})"
            if self.wanted.module_scope:
                symbol = symbol_name(op)
                title += f" ('{op.name}' operation{f': @{symbol}' if symbol else ''})"
            self.emit(step, op, f"// -----// IR Dump {title} //----- //\n{text}\n")


def to_stderr(step: Step, op: Operation, text: str) -> None:
    sys.stderr.write(printable_lines(text))


class FileTree:
    """Writes each dump to a numbered file, in folders that nest as the ops do."""

    def __init__(self, root: str, write: Callable[[str, str], None]) -> None:
        self.root = root
        self.write = write
        self.numbers: dict[Operation, int] = {}
        """The number of each op's latest dump. A dump inside an op that has none takes up 0."""

    def __call__(self, step: Step, op: Operation, text: str) -> None:
        lineage = [op]
        while parent := lineage[0].parent:
            lineage.insert(0, parent)
        folder = os.path.join(self.root, *map(_folder_name, lineage))
        self.numbers[op] = self.numbers.get(op, -1) + 1
        numbers = "".join(f"{self.numbers.setdefault(each, 0)}_" for each in lineage)
        os.makedirs(folder, exist_ok=True)
        self.write(os.path.join(folder, f"{numbers}{step.name}.mlir"), text)


def _folder_name(op: Operation) -> str:
    """Replaces characters such as `/`, so that a symbol cannot lead out of the tree."""
    name = symbol_name(op) or "no-symbol-name"
    return re.sub(r"[^\w$.-]", "_", f"{op.name.replace('.', '_')}_{name}")[:200]


# ---- `--mlir-timing` and `--mlir-pass-statistics`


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
        self._end_lap(_pass_title(step))

    def after_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        self.lap_started, self.printing = perf_counter(), True

    def close(self) -> None:
        if self.printing:
            self._end_lap("Output")
        total = perf_counter() - self.started
        rest = total - sum(seconds for _, seconds in self.laps)
        lines = [
            _report_heading("Execution time report"),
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
        lines = [_report_heading("Pass statistics report")]
        for step, counts in self.passes:
            width = len(str(max(counts.values(), default=0)))
            lines.append(_pass_title(step))
            lines += [f"  (S) {count:{width}} {name}" for name, count in sorted(counts.items())]
        print("\n".join(lines), end="\n\n", file=sys.stderr)


# ---- `--verify-roundtrip`

_EVERYTHING = PrintOptions(generic=True, locations=True, renumber=True)


class RoundTrip(Instrumentation):
    """Checks that the input prints, in both forms, as text that reads back as the same IR."""

    def before_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        original = print_ir(module.clone(), _EVERYTHING)
        for form in ("custom", "generic"):
            text = print_ir(module, PrintOptions(generic=form == "generic", locations=True))
            copy = parse_module(Source(text, f"<{form} form>"), find_dialect, True)
            if print_ir(copy, _EVERYTHING) != original:
                raise IRError(f"the {form} form does not read back as the same IR", module.origin)
