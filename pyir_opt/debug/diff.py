"""`--print-ir-diff`: one unified diff a pass."""

from __future__ import annotations

import sys
from collections.abc import Collection
from difflib import unified_diff

from pyir_opt.ir import Module
from pyir_opt.rewrite import Instrumentation, Step
from pyir_opt.syntax import PrintOptions, print_ir


class DiffPrinter(Instrumentation):
    def __init__(self, passes: Collection[str], options: PrintOptions) -> None:
        self.passes = passes
        self.options = options
        self.before: list[str] = []

    def before_pass(self, step: Step, module: Module) -> None:
        if step.name in self.passes:
            self.before = print_ir(module, self.options).splitlines(keepends=True)

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        if step.name in self.passes:
            after = print_ir(module, self.options).splitlines(keepends=True)
            lines = unified_diff(self.before, after, f"before {step.name}", f"after {step.name}")
            sys.stderr.write("".join(lines) or f"=== {step.name}: no change\n")
