"""`--external`: another tool's work on the module, as a pass.

The tool gives back only text, in which any value may have a new name. `matching` finds the op of
the module that each op of that text was, and `grafting` then edits the module until it equals the
text. So an op that the tool left alone is the same object as before, with its name and its place in
the input, and every hook sees the edits as it would those of a built-in pass.

This pass is in no registry. A pipeline is text that an input may hold, and an input must not be
able to run a command.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyir_opt.debug.external.grafting import VerbatimRewriter, graft
from pyir_opt.ir import IRError, Module, Operation
from pyir_opt.rewrite import Rewriter, Step, define_pass


class ToolFailure(IRError):
    """The tool ran, but gave no valid module."""

    def __init__(self, command: str, verb: str, symptom: str = "") -> None:
        super().__init__(f"the command '{command}' {verb}")
        self.command = command
        self.verb = verb
        self.symptom = symptom
        """Tells this failure from others with that verb, in words that fit a smaller input too."""


def external_step(
    command: str, flags: Sequence[str], run: Callable[[Module], Module], *, is_exact: bool = False
) -> Step:
    """`run` returns what the tool makes of a module, and `flags` ask for this step again.

    Unless it `is_exact`, the tool may change rounding.
    """

    @define_pass(changes_rounding=False if is_exact else _ops_on_floats)
    def external(module: Module, rw: Rewriter, *, command: str = "") -> None:
        graft(module, run(module), rw)
        if rw.edits:
            erased = (op for kind, op in rw.edits if kind == "erased" and op.results)
            rw.commit(command, next(erased, rw.edits[0][1]))

    external.flags, external.rewriter_class = tuple(flags), VerbatimRewriter
    return Step(external, {"command": command})


def _ops_on_floats(module: Operation, command: str) -> list[Operation]:
    """A function without any has nothing to round, so it is held to every bit on every input."""
    from pyir_opt.runtime.compare import may_hold_floats  # Only the checker needs NumPy.

    ops = module.walk()
    return [op for op in ops if any(map(may_hold_floats, op.operand_types + op.result_types))]
