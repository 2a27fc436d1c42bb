"""Fusion, by the method that suits each op."""

from __future__ import annotations

from pyir_opt.dialects import is_loaded
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.elementwise import Policy, fuse_linalg_ops


@define_pass()
def fuse(root: Operation, rw: Rewriter) -> None:
    """Merge ops into fewer kernels: fuse-elementwise on linalg ops, fuse-groups on `nn` ops."""
    fuse_linalg_ops(root, rw, Policy())
    if is_loaded("nn"):  # else no op is of it, and loading it would cost more than a small file
        from pyir_opt.transforms.groups import form_groups

        form_groups(root, rw, lambda op: op.defn.dialect_name == "nn")
