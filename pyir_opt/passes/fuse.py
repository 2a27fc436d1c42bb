"""Fusion, by the method that suits each op."""

from __future__ import annotations

from itertools import chain

from pyir_opt.buffers.accesses import reads_elements
from pyir_opt.dialects import is_loaded
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.elementwise.profit import Policy
from pyir_opt.transforms.elementwise.schedule import fuse_linalg_ops


@define_pass()
def fuse(root: Operation, rw: Rewriter) -> None:
    """Merge ops into fewer kernels: fuse-elementwise, then fuse-groups on `nn` ops."""
    fuse_linalg_ops(root, rw, Policy())
    if is_loaded("nn"):  # Otherwise there is no `nn` op, and loading the dialect takes time.
        from pyir_opt.transforms.groups.schedule import form_groups

        form_groups(root, rw, _is_at_graph_level)


def _is_at_graph_level(op: Operation) -> bool:
    """Whether it is an `nn` op, or a loop nest that reads from one or is read by one."""
    if not op.regions:
        return op.defn.dialect_name == "nn"
    producers = (value.op for value in op.operands if value.op and reads_elements(op, value))
    consumers = (user for x in op.results for user in x.users if reads_elements(user, x))
    return any(other.defn.dialect_name == "nn" for other in chain(producers, consumers))
