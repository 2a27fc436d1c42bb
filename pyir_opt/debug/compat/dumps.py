"""`--mlir-print-ir-before` and related flags: the IR around passes, as mlir-opt shows it."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from pyir_opt.debug.compat.titles import pass_title
from pyir_opt.ir import Module, Operation
from pyir_opt.ir.diagnostics import printable_lines
from pyir_opt.ir.symbols import symbol_name
from pyir_opt.rewrite import Instrumentation, Step
from pyir_opt.syntax import PrintOptions, print_ir

Emit = Callable[[Step, Operation, str], None]
"""Takes the dump of an op that a pass runs on."""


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
            self._dump(step, f"Before {pass_title(step)}", self._texts(step, module, self.options))
        if self.wanted.only_changes and step.name in self.wanted.after:
            self.old_texts = self._texts(step, module, self.options)

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        if step.name in self.wanted.after and not self.wanted.only_failures:
            texts = self._texts(step, module, self.options).items()
            new = {op: text for op, text in texts if text != self.old_texts.get(op)}
            self._dump(step, f"After {pass_title(step)}", new)

    def after_failure(self, step: Step, module: Module) -> None:
        if step.name in self.wanted.after:
            texts = self._texts(step, module, self.options._replace(generic=True))
            self._dump(step, f"After {pass_title(step)} Failed", texts)

    def _texts(self, step: Step, module: Module, options: PrintOptions) -> dict[Operation, str]:
        ops = [module] if self.wanted.module_scope else step.targets(module)
        local = options._replace(local_scope=True)
        return {op: print_ir(op, options if op is module else local) for op in ops}

    def _dump(self, step: Step, when: str, texts: dict[Operation, str]) -> None:
        for op, text in texts.items():
            self.emit(step, op, f"// -----// IR Dump {when} ({step.name}) //----- //\n{text}\n")


def to_stderr(step: Step, op: Operation, text: str) -> None:
    sys.stderr.write(printable_lines(text))


class FileTree:
    """Writes each dump to a numbered file, in folders that nest as the ops do."""

    def __init__(self, root: str, write: Callable[[str, str], None]) -> None:
        self.root = root
        self.write = write
        self.counts: Counter[Operation] = Counter()

    def __call__(self, step: Step, op: Operation, text: str) -> None:
        lineage = [op]
        while parent := lineage[0].parent:
            lineage.insert(0, parent)
        folder = os.path.join(self.root, *map(_folder_name, lineage))
        numbers = "".join(f"{self.counts[ancestor]}_" for ancestor in lineage)
        self.counts[op] += 1
        os.makedirs(folder, exist_ok=True)
        self.write(os.path.join(folder, f"{numbers}{step.name}.mlir"), text)


def _folder_name(op: Operation) -> str:
    """A symbol may hold `/` or `..`, and must not lead out of the tree."""
    name = symbol_name(op) or "no-symbol-name"
    return re.sub(r"[^\w$-]", "_", f"{op.name}_{name}")[:200]
