"""Common subexpression elimination. Fusion uses it too, so it is in `transforms.merging`."""

from __future__ import annotations

from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.merging import Merger


@define_pass()
def cse(root: Operation, rw: Rewriter) -> None:
    """Merge ops that compute the same values."""
    Merger(rw).merge_inside(root)
