"""One run of `pyir-opt` on one chunk of its input."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pyir_opt.ir import Diagnostic, IRError, Source, did_you_mean
from pyir_opt.passes import registry
from pyir_opt.rewrite import Step, parse_pipeline
from pyir_opt.syntax import PrintOptions

ALL_PASSES = "all"

Flags = Mapping[str, Any]
"""The value of each of the command's options, by click's name for it."""


class Job(NamedTuple):
    flags: Flags
    source: Source
    steps: list[Step]
    report: Callable[[Diagnostic], None]
    """Shows a diagnostic, or checks it under `--verify-diagnostics`."""

    @property
    def print_options(self) -> PrintOptions:
        return PrintOptions(
            generic=self.flags["mlir_print_op_generic"],
            locations=self.flags["mlir_print_debuginfo"],
            local_scope=self.flags["mlir_print_local_scope"],
        )

    def chosen_passes(self, names: str) -> set[str]:
        """The passes meant by a flag's value, such as `cse,fuse` or `all`."""
        if names == ALL_PASSES:
            return {step.name for step in self.steps}
        for name in names.split(","):
            if name not in registry.names:
                raise IRError(f"'{name}' is not a pass{did_you_mean(name, registry.names)}")
        return {step.name for step in parse_pipeline(names, registry)}
