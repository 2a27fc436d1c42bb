"""Dead code elimination."""

from __future__ import annotations

from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.rewrite.repair import erase_needless_ops, find_choices
from pyir_opt.transforms.dead_ops import erase_dead


@define_pass()
def dce(root: Operation, rw: Rewriter) -> None:
    """Erase the ops that have no used result and no effect."""
    erase_dead(root.walk()[1:], rw)
    erase_needless_ops(rw, find_choices(root, rw.aliases))
