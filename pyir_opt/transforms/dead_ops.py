"""Dead code elimination."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyir_opt.buffers.legality import is_dead
from pyir_opt.ir import Memo, Operation
from pyir_opt.ir.purity import checks_extents
from pyir_opt.rewrite import Rewriter

if TYPE_CHECKING:
    from pyir_opt.analysis.shapes import Shapes


def erase_dead(ops: Sequence[Operation], rw: Rewriter) -> None:
    """Erases those of the ops that are dead, and whatever only they used."""
    shapes = Memo(_shapes_in)

    def may_fail(op: Operation) -> bool:
        return checks_extents(op) and shapes[op.function].may_fail(op)

    # A commit also erases the ops that only the erased one used, unless they check extents. Going
    # backwards, the sweep comes to those after their users.
    for op in reversed(ops):
        if op.block and is_dead(rw.aliases, op, may_fail=may_fail):
            rw.erase(op)
            rw.commit("erase-dead-op", op, f"erased an unused {op.name}")


def _shapes_in(function: Operation) -> Shapes:
    from pyir_opt.analysis.shapes import Shapes  # a program with static shapes never needs it

    return Shapes(function)
