"""Opens the groups that `fuse` makes, since their walls hide ops from the other passes."""

from __future__ import annotations

from pyir_opt.dialects import is_loaded
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def ungroup(root: Operation, rw: Rewriter) -> None:
    """Replace each group of `nn` ops by its members."""
    if not is_loaded("nn"):  # There is no group then, and loading the dialect takes time.
        return
    from pyir_opt.dialects import nn

    for op in [op for op in root.walk() if op.defn is nn.group]:
        # A group with a linalg op stays, since `fuse` might not make it again.
        if op.block and not any(member.regions for member in nn.members(op)):
            for value, result in zip(op.body.terminator.operands, op.results, strict=True):
                if value.block is op.body:
                    value.name = result.name
            rw.replace(op, rw.before(op).inline_body(op.body))
            rw.commit("inline-group", op, "replaced the group by its members")
