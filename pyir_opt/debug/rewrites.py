"""The hooks that follow single rewrites: `--remarks` and `--rewrite-limit`."""

from __future__ import annotations

from collections.abc import Callable, Collection

from pyir_opt.ir import Diagnostic, Module
from pyir_opt.rewrite import Instrumentation, Remark, Rewrite, Step, StopRewriting


class Remarks(Instrumentation):
    """Reports what these passes did, and why they declined."""

    def __init__(self, passes: Collection[str], report: Callable[[Diagnostic], None]) -> None:
        self.passes = passes
        self.report = report

    def wants_remarks(self, step: Step) -> bool:
        return step.name in self.passes

    def on_remark(self, step: Step, remark: Remark) -> None:
        self.report(Diagnostic("remark", f"{remark.message} [{step.name}]", remark.op.origin))


class RewriteLimit(Instrumentation):
    """Ends the pipeline after this many rewrites, with valid IR."""

    def __init__(self, limit: int) -> None:
        self.remaining = limit

    def before_pass(self, step: Step, module: Module) -> None:
        if self.remaining <= 0:
            raise StopRewriting

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        self.remaining -= 1
        if self.remaining <= 0:
            raise StopRewriting
