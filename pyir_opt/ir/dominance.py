"""Dominance: a block dominates another if every path from the entry to that one goes through it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from pyir_opt.ir.memo import Memo
from pyir_opt.ir.operation import Block, Operation, Region, Value
from pyir_opt.ir.traits import ISOLATED


def _depth_first(region: Region) -> tuple[dict[Block, Block], list[Block]]:
    """Returns the parents in a depth-first search, keyed in preorder, and the postorder."""
    entry = region.blocks[0]
    parents, finished, stack = {entry: entry}, [], [(entry, iter(entry.successors))]
    while stack:
        block, successors = stack[-1]
        if following := next((one for one in successors if one not in parents), None):
            parents[following] = block
            stack.append((following, iter(following.successors)))
        else:
            finished.append(block)
            stack.pop()
    return parents, finished


def reverse_postorder(region: Region) -> list[Block]:
    """The blocks that the entry reaches, each before its successors except along a loop."""
    return _depth_first(region)[1][::-1]


def immediate_dominators(region: Region) -> dict[Block, Block]:
    """Maps each reachable block, in reverse postorder, to its dominator, and the entry to itself.

    This is Lengauer and Tarjan's algorithm, which takes O(m log n) time however loops nest. Blocks
    are numbered in preorder. The semidominator of a block is the first from which a path leads to
    it through later blocks only. It is also the immediate dominator, unless a block between the
    two in the search tree has an earlier semidominator. Then those two have the same dominator.
    """
    parents, postorder = _depth_first(region)
    blocks = list(parents)
    number = {block: i for i, block in enumerate(blocks)}
    predecessors: list[list[int]] = [[] for _ in blocks]
    for block in blocks:
        for successor in block.successors:
            predecessors[number[successor]].append(number[block])
    semi = list(range(len(blocks)))
    ancestor = [number[parents[block]] for block in blocks]
    best = list(semi)  # The block with the earliest semidominator on the way up to `ancestor`.

    def best_above(start: int, current: int) -> int:
        """Returns the `best` of the ancestors after `current`, and compresses that path."""
        path = [start]
        while ancestor[path[-1]] > current:
            path.append(ancestor[path[-1]])
        for upper, lower in pairwise(reversed(path)):
            best[lower] = min(best[lower], best[upper], key=semi.__getitem__)
            ancestor[lower] = ancestor[upper]
        return best[start]

    semidominated: list[list[int]] = [[] for _ in blocks]
    rival = list(semi)  # The best of the blocks between each block and its semidominator.
    for current in reversed(range(len(blocks))):
        for later in semidominated[current]:
            rival[later] = best_above(later, current)
        for source in predecessors[current]:
            semi[current] = min(semi[current], semi[best_above(source, current)])
        semidominated[semi[current]].append(current)
    dominator: list[int] = []
    for own, other in zip(semi, rival, strict=True):
        dominator.append(dominator[other] if semi[other] < own else own)
    return {block: blocks[dominator[number[block]]] for block in reversed(postorder)}


def walk_dominator_tree(
    region: Region, *, as_written: bool = False
) -> Iterator[tuple[Block, bool]]:
    """Yields each reachable block with True, then those that it dominates, then it with False.

    Siblings in the tree come in reverse postorder, or else `as_written`.
    """
    if len(region.blocks) <= 1:
        for block in region.blocks:
            yield from ((block, True), (block, False))
        return
    children: dict[Block, list[Block]] = {block: [] for block in region.blocks}
    parents = immediate_dominators(region)
    for block in region.blocks if as_written else parents:
        if (parent := parents.get(block, block)) is not block:
            children[parent].append(block)
    stack = [(region.blocks[0], True)]
    while stack:
        block, entering = stack.pop()
        yield block, entering
        if entering:
            stack.append((block, False))
            stack.extend((child, True) for child in reversed(children[block]))


def defined_before(value: Value, op: Operation) -> bool:
    """Whether the value comes earlier in the op's block or in one around it.

    That is enough for the op to use it. A value from another block of a region gives False.
    """
    block = value.block
    ancestor = op.ancestor_in(block) if block else None
    return ancestor is not None and (value.op is None or value.op.order < ancestor.order)


class Dominance:
    """Answers for any two places, reading each region once. Make a new one after edges change."""

    def __init__(self) -> None:
        self._spans = Memo(_spans_in_dominator_tree)

    def dominates(self, a: Block, b: Block) -> bool:
        """Whether every path to `b` goes through `a`. `b` may be in a region nested in that of `a`.

        A block dominates itself, and every block of its region that cannot be reached.
        """
        inner: Block | None = b
        while inner and inner.region is not a.region:
            inner = inner.parent.block if inner.parent else None
        if inner is None or a.region is None:
            return inner is a
        spans = self._spans[a.region]
        return inner not in spans or spans[inner].start in spans.get(a, ())

    def is_available(self, value: Value, op: Operation) -> bool:
        """Whether the op may use the value: it is defined on every path there, and is in scope."""
        block = value.block
        if not (block and block.parent and op.block and self.dominates(block, op.block)):
            return False
        is_isolated = block.parent.defn.traits & ISOLATED
        if op.function is not (block.parent if is_isolated else block.parent.function):
            return False
        return op.ancestor_in(block) is None or defined_before(value, op)


def _spans_in_dominator_tree(region: Region) -> dict[Block, range]:
    """Each reachable block's span starts within the spans of just the blocks that dominate it."""
    spans: dict[Block, range] = {}
    for time, (block, entering) in enumerate(walk_dominator_tree(region)):
        spans[block] = range(time if entering else spans[block].start, time)
    return spans
