"""Fusing a group's members. That often leaves one `linalg.generic`, and else fewer temporaries."""

from __future__ import annotations

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import nn
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.elementwise import Fuser, Policy, fuse_block, plan_same_loops

_POLICY = Policy(multi_use=True, siblings=True, recompute=8, max_operands=64)


def fuse_members(group: Operation, rw: Rewriter, shapes: Shapes) -> None:
    fuser = Fuser(group.body, rw, _POLICY, shapes)
    listeners, rw.listeners = rw.listeners, []  # that a reduction does not fuse is no news here
    fuse_block(fuser)
    rw.listeners = listeners
    if all((nest := fuser.nests.of(op)) and not nest.reductions for op in nn.members(group)):
        _merge_strangers(fuser, nn.members(group))


def _merge_strangers(fuser: Fuser, ops: list[Operation]) -> None:
    """Elementwise siblings that share no input, which `fuse-elementwise` would leave apart."""
    for op in reversed(ops[:-1]):
        guest, host = fuser.nests.of(op), fuser.nests.of(ops[-1])
        if guest and host and fuser.have_equal_loops(guest, host):
            plan = plan_same_loops(guest, host)
            if plan:
                fuser.fuse(plan, "fuse-siblings", "merged with an op that has the same loops")
