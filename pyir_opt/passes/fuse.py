"""Fusion, by the method that suits each op."""

from __future__ import annotations

from pyir_opt.ir import Operation
from pyir_opt.passes.fuse_elementwise import fuse_elementwise
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def fuse(root: Operation, rw: Rewriter) -> None:
    """Merge ops into fewer kernels: fuse-elementwise on linalg ops."""
    fuse_elementwise(root, rw)
