"""Runs a pipeline's steps on a module, and keeps the module valid between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyir_opt.dialects import is_loaded
from pyir_opt.ir import Block, IRError, Module, Operation, uniquify_names, verify
from pyir_opt.ir.names import names_under
from pyir_opt.rewrite.hooks import Instrumentation, StopRewriting
from pyir_opt.rewrite.passes import Step
from pyir_opt.rewrite.record import Rewrite

if TYPE_CHECKING:
    from pyir_opt.rewrite.repair import Repair
    from pyir_opt.rewrite.rewriter import Rewriter


class PassCrash(Exception):
    """A bug in a pass, never a fault in the input. `__cause__` is what went wrong."""

    def __init__(self, step: Step, what: str) -> None:
        super().__init__(f"the pass '{step.name}' {what}")
        self.step = step


def run_steps(module: Module, steps: Sequence[Step], hooks: Sequence[Instrumentation] = ()) -> None:
    """Raises `IRError` if a pass refuses the module, and `PassCrash` if one is at fault."""
    for hook in hooks:
        hook.before_pipeline(steps, module)
    _run_until_stopped(module, steps, hooks)
    for hook in reversed(hooks):
        hook.after_pipeline(steps, module)


def _run_until_stopped(
    module: Module, steps: Sequence[Step], hooks: Sequence[Instrumentation]
) -> None:
    if not steps:
        return
    # These bring in analyses, which a round trip skips.
    from pyir_opt.rewrite.repair import Repair
    from pyir_opt.rewrite.rewriter import Rewriter

    repair = Repair(module)
    names = names_under(module)
    for step in steps:
        try:
            for hook in hooks:
                hook.before_pass(step, module)
        except StopRewriting:
            return
        rw = (step.definition.rewriter_class or Rewriter)(step, hooks)
        try:
            finished, names = _run_step(step, module, rw, repair, names)
        except (IRError, PassCrash):
            for hook in reversed(hooks):
                hook.after_failure(step, module)
            raise
        for hook in reversed(hooks):
            hook.after_pass(step, module, rw.changed)
        if not finished:
            return
        if step.is_external and rw.changed:
            repair = Repair(module)  # Another tool's in-place choices count as the input's.


def _run_step(
    step: Step, module: Module, rw: Rewriter, repair: Repair, names: set[str]
) -> tuple[bool, set[str]]:
    """Returns whether no hook stopped the pass, and the module's `names` as they are after it."""
    from pyir_opt.rewrite.rewriter import Rewriter

    options = {name.replace("-", "_"): value for name, value in step.options.items()}
    finished = True
    repair.before_pass(rw)
    try:
        for target in step.targets(module):
            step.definition(target, rw, **options)
        rw.erase_unused()
    except StopRewriting:
        finished = False
    except (IRError, MemoryError, BrokenPipeError):
        raise
    except Exception as cause:
        raise PassCrash(step, f"raised {type(cause).__name__}: {cause}") from cause
    if rw.changed:
        # These edits are no rewrites to count or stop at: the pass is not valid without them.
        rw.hooks = [_AsRepairs(rw.hooks)]
        if rw.edits:
            rw.commit("uncommitted-edits", module)
        repairing = Rewriter(step, rw.hooks)
        repairing.listeners, repairing.edited = rw.listeners, rw.edited
        if not rw.settled:
            repair.after_pass(repairing)
        if is_loaded("affine"):
            from pyir_opt.rewrite.roles import repair_symbols

            repair_symbols(module, repairing)
        names = tidy(step, module, None if rw.is_bypassed else _affected_ops(rw), names)
        if argument := repair.lost_update(rw):
            raise PassCrash(step, f"lost a write to {argument!r}, which the caller could see")
    return finished, names


class _AsRepairs(Instrumentation):
    """Passes each rewrite on to these hooks as a repair."""

    def __init__(self, hooks: Sequence[Instrumentation]) -> None:
        self.hooks = hooks

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        for hook in self.hooks:
            hook.after_repair(step, rewrite)


def _affected_ops(rw: Rewriter) -> set[Operation]:
    """The edited ops with their parents and children, whose checks may look at them."""
    edited = {op for op in rw.edited if isinstance(op, Operation) and op.block}
    parents = {block.parent for block in rw.edited if isinstance(block, Block) and block.parent}
    return edited.union(parents, *(op.children for op in edited if op.regions))


def tidy(
    step: Step, module: Module, edited: set[Operation] | None = None, taken: set[str] | None = None
) -> set[str]:
    """Makes names unique and verifies the module. Returns the names that it then has."""
    names = uniquify_names(module, taken)
    try:
        verify(module, edited)
    except IRError as cause:
        raise PassCrash(step, f"left invalid IR:\n{cause}") from cause
    return names
