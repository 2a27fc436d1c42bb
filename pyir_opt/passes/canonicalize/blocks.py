"""Simplifies a region of several blocks. Each step is one sweep, so that its cost is linear."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from pyir_opt.dialects import cf
from pyir_opt.ir import Block, Memo, Operation, Region, Value
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.flow import Edge, flow_of
from pyir_opt.ir.search import reachable
from pyir_opt.rewrite import Rewriter
from pyir_opt.rewrite.worklist import Worklist


def blocks_that_run(region: Region) -> list[Block]:
    """The reachable blocks in reverse postorder, or none if an earlier step emptied the region."""
    return reverse_postorder(region) if region.blocks and region.blocks[0].last else []


def owner_of(region: Region) -> Operation:
    assert region.op
    return region.op


def erase_unreachable(region: Region, rw: Rewriter) -> None:
    running = blocks_that_run(region)
    if 0 < len(running) < len(region.blocks):
        rw.erase_blocks(region, set(region.blocks).difference(running))
        rw.commit("erase-unreachable-blocks", owner_of(region), "erased the blocks that never run")


def forward_arguments(region: Region, rw: Rewriter, worklist: Worklist) -> None:
    """Replace each argument that can get only one value, applying the rules on the way.

    A branch that folds as a result is then known to be gone when its targets have their turn.
    """
    blocks = blocks_that_run(region)
    position = {block: index for index, block in enumerate(blocks)}
    loop_heads = {to for at in blocks for to in at.successors if position[to] <= position[at]}
    sources: dict[Block, dict[Block, None]] = defaultdict(dict)
    edges = Memo(_edges)
    for block in blocks:
        if block in sources and block not in loop_heads and block.args:
            _forward_into(block, list(sources[block]), edges, rw)
            worklist.revisit(rw.take_touched())
        if block in sources or block in loop_heads or block is blocks[0]:
            for successor in block.successors:
                sources[successor][block] = None


_Edges = dict[Block | Operation, list[Edge]]


def _edges(branch: Operation) -> _Edges:
    """The branch's edges, by their target.

    Rules may replace its operands, but a branch that gets other successors is a new op.
    """
    edges: _Edges = defaultdict(list)
    for edge in flow_of(branch):
        edges[edge.target].append(edge)
    return edges


def _forward_into(
    block: Block, sources: list[Block], edges: Memo[Operation, _Edges], rw: Rewriter
) -> None:
    rows: list[Sequence[Value]] = []
    for branch in (source.last for source in sources):
        if not (branch and branch.defn.flow):
            return
        rows += [edge.passed for edge in edges[branch][block]]
    for arg in block.args:
        if arg.users and len({row[arg.index] for row in rows}) == 1:
            rw.replace_uses(arg, rows[0][arg.index])
            rw.commit("forward-block-argument", block.terminator)


def merge_chains(region: Region, rw: Rewriter) -> None:
    """Append to each block the one that only it branches to. Every block must be reachable."""
    blocks = blocks_that_run(region)
    entrances = Counter(successor for block in blocks for successor in block.successors)
    merged: set[Block] = set()
    for block in blocks:
        while (last := block.last) and last.defn is cf.br and entrances[last.successors[0]] == 1:
            merged.add(last.successors[0])
            rw.at_end(block).inline(last.successors[0], last.operands)
            rw.erase(last)
    if merged:
        rw.erase_blocks(region, merged)
        rw.commit("merge-blocks", owner_of(region), "merged blocks that always run in a row")


def erase_unused_arguments(region: Region, rw: Rewriter) -> None:
    """Erase the block arguments that are unused, or only passed on to other unused ones."""
    blocks = blocks_that_run(region)
    branches = {
        last: cf.successor_operands(last)
        for block in blocks
        if (last := block.last) and last.successors and last.defn.flow
    }
    fixed = {to for at in blocks if at.last not in branches for to in at.successors}
    unused = {arg for block in blocks[1:] if block not in fixed for arg in block.args}
    unused -= _needed_values(branches, unused)
    if not unused:
        return
    for branch, each in branches.items():
        kept = [
            [values[arg.index] for arg in target.args if arg not in unused]
            for target, values in zip(branch.successors, each, strict=True)
        ]
        values, attrs = cf.with_successor_operands(branch, kept)
        rw.set_operands(branch, values)
        rw.set_attrs(branch, attrs)
    rw.erase_values(owner_of(region), unused)
    rw.commit("erase-block-arguments", owner_of(region), "erased unused block arguments")


def _needed_values(
    branches: dict[Operation, Sequence[Sequence[Value]]], args: set[Value]
) -> set[Value]:
    """The arguments that an op or a condition reads, and every value passed on to one of them."""
    feeds: dict[Value, list[Value]] = defaultdict(list)
    needed = [arg for arg in args if any(user not in branches for user in arg.users)]
    for branch, each in branches.items():
        needed += () if branch.defn is cf.br else branch.operands[:1]
        for target, values in zip(branch.successors, each, strict=True):
            for arg, value in zip(target.args, values, strict=True):
                (feeds[arg] if arg in args else needed).append(value)
    return set(reachable(needed, feeds.__getitem__))
