"""Elementwise fusion: linalg ops that can share their loops become one `linalg.generic`.

A producer or a sibling, the *guest*, moves into a later op, the *host*. To read it in order:

    nest       an op as loops, accesses and a body, which can be changed on paper
    schedule   which pairs are tried, and when
    plan       whether the guest can run in the host's loops; `loops` removes a reshape in the way
    profit     whether it should
    ordering   what has to move for the fused op to come before its users
    merge      the edit itself; `store` writes the result back
    tidy       what one op can shed by itself
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.analysis.destinations import Destinations
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.ir import Block, Operation, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.passes.fuse_elementwise.schedule import Schedule
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def fuse_elementwise(root: Operation, rw: Rewriter) -> None:
    """Merge linalg ops that can share their loops, without adding costly work."""
    destinations = Destinations()
    for block in _blocks_with_loops(root):
        Schedule(block, rw, destinations).run()


def _blocks_with_loops(op: Operation) -> Iterator[Block]:
    """Users' blocks first. Left out are those in which a use may come before its definition."""
    for region in op.regions:
        for block in reversed(reverse_postorder(region)) if region.blocks else ():
            holders = [inner for inner in block.ops if inner.regions]
            others = [inner for inner in holders if not INDEXING.of(inner)]
            for inner in others:
                yield from _blocks_with_loops(inner)
            if len(others) < len(holders) and not op.defn.traits & (traits.GRAPH | traits.UNKNOWN):
                yield block
