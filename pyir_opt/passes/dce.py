"""Dead code elimination."""

from collections.abc import Iterable

from pyir_opt.analysis.choices import find_choices
from pyir_opt.analysis.destinations import Destinations
from pyir_opt.ir import Operation, is_dead
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.rewrite.blanks import release_needless


@define_pass()
def dce(root: Operation, rw: Rewriter) -> None:
    """Erase the ops that have no used result and no effect."""
    erase_dead(root.walk()[1:], rw)
    release_needless(rw, find_choices(root, Destinations()))


def erase_dead(ops: Iterable[Operation], rw: Rewriter) -> None:
    # A commit also erases the ops that only the erased one used, so one sweep is enough.
    for op in ops:
        if op.block and is_dead(op):
            rw.erase(op)
            rw.commit("erase-dead-op", op, f"erased an unused {op.name}")
