"""`--rewrite-limit`: ends a pipeline after so many rewrites, with valid IR."""

from __future__ import annotations

from pyir_opt.ir import Module
from pyir_opt.rewrite import Instrumentation, Rewrite, Step, StopRewriting


class RewriteLimit(Instrumentation):
    def __init__(self, limit: int) -> None:
        self.remaining = limit

    def before_pass(self, step: Step, module: Module) -> None:
        if self.remaining <= 0:
            raise StopRewriting

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        self.remaining -= 1
        if self.remaining <= 0:
            raise StopRewriting
