"""Elementwise fusion: linalg ops that can share their loops become one `linalg.generic`.

A producer or a sibling, the *guest*, moves into a later op, the *host*. To read it in order:

    nest       an op as loops, accesses and a body, which can be changed on paper
    schedule   what is tried, and when: `producers`, `siblings`, and the simplifications of
               `tidy` and `results`
    matching   the `plan` by which the guest would run in the host's loops; `loops` removes a
               reshape in the way
    legality   whether it can
    profit     whether it should
    ordering   what has to move for the fused op to come before its users
    merge      the edit itself; `store` writes the result back, and `indices` follows the new loops

`slices`, `gathers` and `bridges` deal with the tensor ops that stand between two linalg ops.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.ir import Block, Operation, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.matching import plan_same_loops
from pyir_opt.transforms.elementwise.profit import Policy
from pyir_opt.transforms.elementwise.schedule import fuse_block

__all__ = ["Fuser", "Policy", "fuse_block", "fuse_linalg_ops", "plan_same_loops"]


def fuse_linalg_ops(root: Operation, rw: Rewriter, policy: Policy) -> None:
    for block, shapes in _blocks_with_loops(root, Shapes(root)):
        fuse_block(Fuser(block, rw, policy, shapes))


def _blocks_with_loops(op: Operation, shapes: Shapes) -> Iterator[tuple[Block, Shapes]]:
    """Users' blocks first. Left out are those in which a use may come before its definition."""
    if op.defn.traits & traits.ISOLATED:
        shapes = Shapes(op)
    for region in op.regions:
        for block in reversed(reverse_postorder(region)) if region.blocks else ():
            holders = [inner for inner in block.ops if inner.regions]
            others = [inner for inner in holders if not INDEXING.of(inner)]
            for inner in others:
                yield from _blocks_with_loops(inner, shapes)
            if len(others) < len(holders) and not op.defn.traits & (traits.GRAPH | traits.UNKNOWN):
                yield block, shapes
