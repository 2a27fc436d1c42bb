"""The options of elementwise fusion. The algorithm is in `transforms.elementwise`."""

from __future__ import annotations

from typing import Annotated

from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.elementwise import Policy, fuse_linalg_ops


@define_pass()
def fuse_elementwise(
    root: Operation,
    rw: Rewriter,
    *,
    multi_use: Annotated[bool, "Fuse a producer that has other users, as one more result."] = True,
    siblings: Annotated[bool, "Merge ops that read the same data in the same loops."] = True,
    recompute: Annotated[int, "The most cheap ops that a body may have and run more often."] = 8,
    max_operands: Annotated[int, "The most operands that a fused op may have."] = 64,
) -> None:
    """Merge linalg ops that can share their loops, without adding costly work."""
    fuse_linalg_ops(root, rw, Policy(multi_use, siblings, recompute, max_operands))
