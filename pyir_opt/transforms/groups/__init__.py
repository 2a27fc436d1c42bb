"""Fusion groups: ops of either level that can run as one loop nest go into an `nn.group`.

A *node* is a group, or an op that could be a member of one. To read the pass in order:

    nodes      which ops are nodes, and who consumes whom
    queries    a use that needs only a shape gets out of the way
    schedule   which nodes are tried together, and when
    legality   whether their members share the axes that make them one loop nest
    ordering   what has to move to bring them together, and whether that makes a cycle
    assemble   the edit itself, and what a group's results are
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pyir_opt.analysis.axes import AxesFinder
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import nn, scf
from pyir_opt.ir import Block, Operation, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.groups.nodes import Graph
from pyir_opt.transforms.groups.queries import ask_shapes_earlier
from pyir_opt.transforms.groups.schedule import Schedule


def form_groups(root: Operation, rw: Rewriter, may_join: Callable[[Operation], bool]) -> None:
    """Goes on until a round changes nothing, so a second run would change nothing either."""
    aliases, blocks = rw.aliases, list(_blocks(root))
    while blocks:
        finder = AxesFinder(Shapes(root))
        graphs = [Graph(block, finder, aliases, may_join) for block in blocks]
        for graph in graphs:
            ask_shapes_earlier(graph, rw)
        blocks = [graph.block for graph in graphs if Schedule(graph, rw).run()]


def _blocks(op: Operation) -> Iterator[Block]:
    """Left out are the insides of kernels, and blocks in which a use may precede its definition."""
    for region in op.regions:
        for block in reverse_postorder(region) if region.blocks else ():
            if not op.defn.traits & (traits.GRAPH | traits.UNKNOWN):
                yield block
            for inner in block.ops:
                if inner.regions and not (inner.defn.axes or inner.defn in (nn.group, scf.forall)):
                    yield from _blocks(inner)
