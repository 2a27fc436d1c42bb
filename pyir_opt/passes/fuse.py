"""Fusion, by the method that suits each op."""

from __future__ import annotations

from pyir_opt.dialects import is_loaded
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.elementwise.profit import Policy
from pyir_opt.transforms.elementwise.schedule import fuse_linalg_ops


@define_pass()
def fuse(root: Operation, rw: Rewriter) -> None:
    """Merge ops into fewer kernels: fuse-elementwise on linalg ops, fuse-groups on `nn` ops."""
    fuse_linalg_ops(root, rw, Policy())
    if is_loaded("nn"):  # Otherwise there is no `nn` op, and loading the dialect takes time.
        from pyir_opt.transforms.groups.schedule import form_groups

        form_groups(root, rw, lambda op: op.defn.dialect_name == "nn")
