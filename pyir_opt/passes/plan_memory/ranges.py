"""Where the live ranges of a group's owners end, among the blocks of one region.

An owner is defined in its *home* block. It is *live* at the start of a block if a path leads from
there to a use of the group, through blocks that the home strictly dominates. A search from each
owner would take quadratic time on a long chain of branches, so one search answers for them all.

A path can leave the blocks that a home strictly dominates only for one that is no deeper than the
home in the dominator tree. So call the depth of a path that of its shallowest block, and the *need*
of a block the greatest depth of any path from it to a use. The owners that are live in a block are
then those whose homes dominate it and are shallower than its need.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from heapq import heappop, heappush
from itertools import count

from pyir_opt.ir import Block, Region
from pyir_opt.ir.dominance import immediate_dominators


class BlockGraph:
    """The reachable blocks of a region, with their places in the dominator tree."""

    def __init__(self, region: Region) -> None:
        self.dominator = immediate_dominators(region)
        self.depth: dict[Block, int] = {}
        self.predecessors: dict[Block, list[Block]] = defaultdict(list)
        for block, dominator in self.dominator.items():
            self.depth[block] = self.depth.get(dominator, -1) + 1
            for successor in block.successors:
                self.predecessors[successor].append(block)


class LiveRanges:
    def __init__(self, graph: BlockGraph, homes: Collection[Block], users: Iterable[Block]) -> None:
        self._depth = graph.depth
        self._floor = min(graph.depth[home] for home in homes)
        self._needs = _needs_above(self._floor, graph, users)
        self.ends: dict[Block, list[Block]] = {home: [home] for home in homes}
        """For each home, the blocks in which its owners may die: itself, and those in which they
        are live but not in every successor, or that have no successor."""
        home_above: dict[Block, Block | None] = {}
        for block in sorted(self._needs, key=graph.depth.__getitem__):
            dominator = graph.dominator[block]
            home = home_above[block] = (
                dominator if dominator in homes else home_above.get(dominator)
            )
            need, least = self._need(block), min(map(self._need, block.successors), default=0)
            while home and least < need and least <= graph.depth[home]:
                if self.is_live(home, block):
                    self.ends[home].append(block)
                home = home_above.get(home)

    def is_live(self, home: Block, block: Block) -> bool:
        """The home must dominate the block, or one of its predecessors."""
        return self._depth[home] < self._need(block)

    def _need(self, block: Block) -> int:
        return self._needs.get(block, self._floor)


def _needs_above(floor: int, graph: BlockGraph, users: Iterable[Block]) -> dict[Block, int]:
    """Dijkstra's search for the widest path, backwards from the uses. It stops at the floor."""
    needs: dict[Block, int] = {}
    heap: list[tuple[int, int, Block]] = []
    tie_breakers = count()
    for block in users:
        heappush(heap, (-graph.depth[block], next(tie_breakers), block))
    while heap and (need := -heap[0][0]) > floor:
        *_, block = heappop(heap)
        if block not in needs:
            needs[block] = need
            for earlier in graph.predecessors[block]:
                heappush(heap, (-min(need, graph.depth[earlier]), next(tie_breakers), earlier))
    return needs
