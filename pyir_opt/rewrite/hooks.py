"""How tools watch a pipeline: diffs, timing, remarks, bisection and the like are all hooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.ir import Module, Operation
from pyir_opt.rewrite.passes import Step
from pyir_opt.rewrite.record import Rewrite


class StopRewriting(Exception):
    """Raised by a hook to end the pipeline early. The module is left valid."""


class Remark(NamedTuple):
    op: Operation
    message: str
    declined: bool
    """True if it came with no edit, and so says why something was not done."""


class Instrumentation:
    """Override what you need. The `after_` hooks of several instruments run in reverse order."""

    def before_pipeline(self, steps: Sequence[Step], module: Module) -> None: ...

    def after_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        """Every pass has run, or a hook has stopped them. Not called after a failure."""

    def before_pass(self, step: Step, module: Module) -> None: ...

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        """The module has been verified."""

    def after_failure(self, step: Step, module: Module) -> None:
        """The module may be invalid."""

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        """One rule has fired, or an algorithm has taken one whole step."""

    def after_repair(self, step: Step, rewrite: Rewrite) -> None:
        """The manager has cleaned up after the pass. That is no rewrite to count or to stop at."""

    def wants_remarks(self, step: Step) -> bool:
        return False

    def on_remark(self, step: Step, remark: Remark) -> None: ...

    def close(self) -> None:
        """A command has printed its result, or has failed: the time for a closing report."""
