"""One run of `pyir-opt` on one chunk of its input."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyir_opt.cli.files import load_module
from pyir_opt.cli.options import Flags, print_options
from pyir_opt.ir import Diagnostic, IRError, Module, Source
from pyir_opt.plugins import read_pipeline
from pyir_opt.rewrite import Step
from pyir_opt.syntax import PrintOptions

ALL_PASSES = "all"


class Job(NamedTuple):
    flags: Flags
    source: Source
    steps: list[Step]
    report: Callable[[Diagnostic], None]
    """Shows a diagnostic, or checks it under `--verify-diagnostics`."""
    started: float
    """When the job began, by `time.perf_counter`."""

    @property
    def print_options(self) -> PrintOptions:
        return print_options(self.flags)

    def read_module(self) -> Module:
        """Reads the input again, as it was before any pass."""
        return load_module(self.source, self.flags["allow_unregistered_dialect"])

    def chosen_passes(self, *names: str) -> set[str]:
        """Returns the passes that a flag's values name, such as `cse,fuse` or `all`."""
        return {
            step.name for step in (self.steps if ALL_PASSES in names else read_pipeline(*names))
        }

    def watched_passes(self, names: str) -> set[str]:
        """Like `chosen_passes`, but refuses a list of which none runs, as it would show nothing."""
        chosen, running = self.chosen_passes(names), self.chosen_passes(ALL_PASSES)
        if chosen and chosen.isdisjoint(running):
            pipeline = ",".join(step.name for step in self.steps)
            raise IRError(f"'{names}' is not among the passes that run: {pipeline or 'none'}")
        return chosen


def replays_whole_file(flags: Flags) -> bool:
    """Whether the input is one reproducer, which a new reproducer may then replace."""
    return flags["run_reproducer"] and not flags["split_input_file"]
