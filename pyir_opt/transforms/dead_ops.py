"""Which ops may go: those with no used result and no effect.

A check of extents at run time is an effect, unless the code before the op proves that it passes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from pyir_opt.buffers.legality import is_dead
from pyir_opt.ir import Memo, Operation
from pyir_opt.ir.purity import checks_extents
from pyir_opt.rewrite import Miss, Rewriter

if TYPE_CHECKING:
    from pyir_opt.analysis.shapes import Shapes


def _shapes_by_function() -> Memo[Operation, Shapes]:
    from pyir_opt.analysis.shapes import Shapes  # A program with static shapes never needs it.

    return Memo(Shapes)


def shapes_around(op: Operation, rw: Rewriter) -> Shapes:
    """The shape analysis of the op's function, which all rules of the running pass share."""
    return rw.shared(_shapes_by_function)[op.function]


def _check_may_fail(rw: Rewriter, op: Operation) -> bool:
    return checks_extents(op) and shapes_around(op, rw).may_fail(op)


def needed_check(op: Operation, rw: Rewriter) -> Miss | None:
    """A reason not to drop the op, if nothing before it proves what it checks."""
    if _check_may_fail(rw, op):
        return Miss(f"not simplified: {op.name} checks an extent at run time")
    return None


def erase_dead(ops: Sequence[Operation], rw: Rewriter) -> bool:
    """Erases those of the ops that are dead, and whatever only they used. Says whether any was."""
    may_fail, erased = partial(_check_may_fail, rw), False
    # A commit also erases the ops that only the erased one used, unless they check extents. Going
    # backwards, the sweep comes to those after their users.
    for op in reversed(ops):
        if op.block and is_dead(rw.aliases, op, may_fail):
            rw.erase(op)
            rw.commit("erase-dead-op", op, f"erased an unused {op.name}")
            erased = True
    return erased
