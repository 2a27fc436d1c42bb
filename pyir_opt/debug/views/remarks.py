"""`--remarks`: what passes did, and why they declined."""

from __future__ import annotations

from collections.abc import Callable, Collection

from pyir_opt.ir import Diagnostic
from pyir_opt.rewrite import Instrumentation, Step


class Remarks(Instrumentation):
    def __init__(self, passes: Collection[str], report: Callable[[Diagnostic], None]) -> None:
        self.passes = passes
        self.report = report

    def wants_remarks(self, step: Step) -> bool:
        return step.name in self.passes

    def on_remark(self, step: Step, remark: Diagnostic) -> None:
        self.report(remark._replace(message=f"{remark.message} [{step.name}]"))
