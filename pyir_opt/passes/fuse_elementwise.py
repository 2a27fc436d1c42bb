"""The options of elementwise fusion. The algorithm is in `transforms.elementwise`."""

from __future__ import annotations

from typing import Annotated

from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.elementwise.profit import Policy
from pyir_opt.transforms.elementwise.schedule import fuse_linalg_ops

_DEFAULT = Policy()


@define_pass()
def fuse_elementwise(
    root: Operation,
    rw: Rewriter,
    *,
    multi_use: Annotated[
        bool, "Fuse a producer that has other users, as one more result."
    ] = _DEFAULT.multi_use,
    siblings: Annotated[
        bool, "Merge ops that read the same data in the same loops."
    ] = _DEFAULT.siblings,
    reductions: Annotated[
        bool, "Also fuse reductions, and the ops that read their results."
    ] = _DEFAULT.reductions,
    recompute: Annotated[
        int, "The most cheap ops that a body may have and run more often."
    ] = _DEFAULT.recompute,
    max_operands: Annotated[
        int, "The most operands that a fused op may have."
    ] = _DEFAULT.max_operands,
) -> None:
    """Merge linalg ops that can share their loops, without adding costly work."""
    fuse_linalg_ops(root, rw, Policy(multi_use, siblings, reductions, recompute, max_operands))
