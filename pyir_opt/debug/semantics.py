"""`--verify-semantics`: run each function before and after each pass."""

from __future__ import annotations

import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pyir_opt import plugins
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Diagnostic, IRError, Module, quote
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import Instrumentation, Step, spell_pipeline
from pyir_opt.runtime import DataFile, Difference, Reference, find_entry
from pyir_opt.runtime.datafile import pack
from pyir_opt.syntax import print_ir


class SemanticsChecker(Instrumentation):
    """Watches one module. `data` holds the arguments of the function `entry`."""

    def __init__(self, data: DataFile | None = None, entry: str = "main") -> None:
        self.data = data
        self.entry = entry
        self.reference: Reference | None = None
        self.failed = False
        self._before: Module | None = None

    def before_pass(self, step: Step, module: Module) -> None:
        if self.reference is None:
            self.reference = Reference(module, self._given_inputs(module))
        self._before = self._before or module.clone()

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        assert self.reference
        if not changed:
            return
        if found := self.reference.follow(module, exact=not step.changes_rounding):
            self.failed = True
            raise self.blame(step, found)
        self._before = None

    def blame(self, step: Step, found: Difference) -> Exception:
        """What to raise."""
        assert self._before
        message = f"the pass '{step.name}' changed what {found.function} does: {found.what}"
        note = Diagnostic("note", _save_reproducer(self._before, step, found))
        return IRError(message, found.origin, note)

    def after_failure(self, step: Step, module: Module) -> None:
        self.failed = True

    def _given_inputs(self, module: Module) -> dict[str, Sequence[Array]]:
        if self.data is None:
            return {}
        name, function = find_entry(module, self.entry)
        return {name: self.data.arguments(function.body.arg_types)}


def tally(checkers: Sequence[SemanticsChecker]) -> str:
    """The functions that were not checked, and then how many were."""
    references = [one.reference for one in checkers if one.reference and not one.failed]
    excuses = [pair for reference in references for pair in reference.not_checked.items()]
    checked = sum(len(reference.checked) for reference in references)
    total = checked + len(excuses)
    lines = [printable(f"{name}: not checked: {reason}") for name, reason in excuses]
    count = f"verify-semantics: checked {checked} of {total} function{'s' * (total != 1)}"
    return "\n".join([*lines, count])


def _save_reproducer(before: Module, step: Step, found: Difference) -> str:
    """Save the pass's input, and say how to see the difference again."""
    pipeline = spell_pipeline([step])
    resources = {"external_resources": {"mlir_reproducer": {"pipeline": quote(pipeline)}}}
    before.metadata = before.metadata | resources
    try:
        folder = Path(tempfile.mkdtemp(prefix="pyir-miscompile-"))
        program, inputs = folder / "before.mlir", folder / "inputs.npz"
        program.write_bytes(print_ir(before).encode(errors="surrogateescape"))
        command = ["pyir-opt", str(program), f"--pass-pipeline={pipeline}", "--verify-semantics"]
        command += [f"--load={file}" for file in plugins.files]
        if found.case:
            inputs.write_bytes(pack(found.case.args, found.case.outcome.results))
            command += [f"--inputs={inputs}", f"--entry={found.function}"]
    except OSError as error:
        return f"no reproducer was saved: {error.strerror}"
    return f"to reproduce: {shlex.join([*command, '--allow-unregistered-dialect'])}"
