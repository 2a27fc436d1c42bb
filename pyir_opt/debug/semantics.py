"""`--verify-semantics`: run each function before and after each pass."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pyir_opt.debug.crashes import replay_command, spell_reproducer
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Diagnostic, IRError, Module
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import Instrumentation, Step
from pyir_opt.rewrite.manager import tidy
from pyir_opt.runtime import DataFile, Difference, Reference, find_entry, functions_overlapping
from pyir_opt.runtime.datafile import pack

if TYPE_CHECKING:
    from pyir_opt.debug.proofs.prover import Prover


class SemanticsChecker(Instrumentation):
    """Checks the passes on one module. `data` holds the arguments of the function `entry`.

    With `strict`, a change that could not be checked is an error too.
    """

    def __init__(self, data: DataFile | None, entry: str, *, strict: bool) -> None:
        self.strict = strict
        self.data = data
        self.entry = entry
        self.reference: Reference | None = None
        self.prover: Prover | None = None
        """If there is one, it tries each change before the runs do."""
        self.failed = False
        self.begun: list[Step] = []
        """The steps that have begun. After a failure, the last one is at fault."""
        self._before: Module | None = None

    def before_pass(self, step: Step, module: Module) -> None:
        if self.reference is None:
            self.reference = Reference(module, self._given_inputs(module))
        self.begun.append(step)
        self._before = self._before or module.clone()

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        assert self.reference and self._before
        if not (changed or self.reference.is_out_of_date(module)):
            return
        self.failed = True  # This stays set if the meaning of a plugin's op raises.
        if not changed:
            tidy(step, module)  # The pass bypassed the Rewriter, so the IR is not yet verified.
        rounded = functions_overlapping(self._before, step.rounding_targets(self._before))
        prover, before = self.prover, self._before
        refuted = prover and prover.follow(before, module, self.reference, rounded, by=step.name)
        differs = self.reference.follow(module, rounded, step.name, is_external=step.is_external)
        if found := differs or refuted:
            raise self.blame(step, found)
        self.failed, self._before = False, None

    def after_pipeline(self, steps: Sequence[Step], module: Module) -> None:
        """Reports unchecked changes only now, since a later pass may yet show a real fault."""
        changes = self.reference.unchecked_changes if self.reference else []
        if self.prover:
            changes = [change for change in changes if not self.prover.vouches_for(change.function)]
        if self.strict and changes:
            function, reason, origin, name = changes[0]
            message = f"the pass '{name}' changed {function}, and that was not checked: {reason}"
            advice = "--verify-semantics=best-effort accepts changes that are not checked"
            raise IRError(message, origin, Diagnostic("note", advice))

    def blame(self, step: Step, found: Difference) -> Exception:
        """Returns the exception that reports the difference."""
        assert self._before
        message = f"the pass '{step.name}' changed what {found.function} does: {found.what}"
        notes = self.prover.explain(found) if self.prover else []
        flag = (
            "--verify-semantics=prove" if self.prover and not found.case else "--verify-semantics"
        )
        notes.append(_save_reproducer(self._before, step, found, flag))
        return IRError(message, found.origin, *(Diagnostic("note", note) for note in notes))

    def after_failure(self, step: Step, module: Module) -> None:
        self.failed = True

    def _given_inputs(self, module: Module) -> dict[str, Sequence[Array]]:
        if self.data is None:
            return {}
        name, function = find_entry(module, self.entry)
        return {name: self.data.arguments_of(function)}


def tally(checkers: Sequence[SemanticsChecker]) -> str:
    """Lists the functions that were not checked, and then says how many were."""
    references = [one.reference for one in checkers if one.reference and not one.failed]
    unchecked = [pair for reference in references for pair in reference.not_checked.items()]
    checked = sum(len(reference.checked) for reference in references)
    total = checked + len(unchecked)
    lines = [printable(f"{name}: not checked: {reason}") for name, reason in unchecked]
    count = f"verify-semantics: checked {checked} of {total} function{'s' * (total != 1)}"
    return "\n".join([*lines, count])


def _save_reproducer(before: Module, step: Step, found: Difference, flag: str) -> str:
    """Saves the pass's input, and returns a note on how to see the difference again."""
    flags = [flag]
    try:
        folder = Path(tempfile.mkdtemp(prefix="pyir-miscompile-"))
        program, inputs = folder / "before.mlir", folder / "inputs.npz"
        program.write_bytes(spell_reproducer(before, [step]).encode(errors="surrogateescape"))
        if found.case:
            inputs.write_bytes(pack(found.case.args, found.case.outcome.results))
            flags += [f"--inputs={inputs}", f"--entry={found.function}"]
    except OSError as error:
        return f"no reproducer was saved: {error.strerror}"
    command = replay_command(str(program), [step], *flags, "--allow-unregistered-dialect")
    return f"to reproduce: {command}"
