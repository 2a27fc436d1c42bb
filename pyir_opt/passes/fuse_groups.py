"""Fusion groups for all ops. The algorithm is in `transforms.groups`."""

from __future__ import annotations

from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.groups.schedule import form_groups


@define_pass()
def fuse_groups(root: Operation, rw: Rewriter) -> None:
    """Group reductions with the elementwise work around them, each group one loop nest."""
    form_groups(root, rw, lambda op: True)
