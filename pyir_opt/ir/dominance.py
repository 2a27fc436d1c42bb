"""Which blocks of a region every path to another block goes through."""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.ir.operation import Block, Operation, Region, Value


def reverse_postorder(region: Region) -> list[Block]:
    """The blocks that the entry reaches, each before its successors except along a loop."""
    entry = region.blocks[0]
    seen, finished, stack = {entry}, [], [(entry, iter(entry.successors))]
    while stack:
        block, successors = stack[-1]
        if following := next((one for one in successors if one not in seen), None):
            seen.add(following)
            stack.append((following, iter(following.successors)))
        else:
            finished.append(block)
            stack.pop()
    return finished[::-1]


def immediate_dominators(region: Region) -> dict[Block, Block]:
    """For each reachable block; the entry is its own. By Cooper, Harvey and Kennedy's method."""
    blocks = reverse_postorder(region)
    rank = {block: i for i, block in enumerate(blocks)}
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    # Latest first: the meeting point then only climbs, so a block with many costs linear time.
    for block in reversed(blocks):
        for successor in block.successors:
            predecessors[successor].append(block)
    dominator = {blocks[0]: blocks[0]}
    changed = True
    while changed:
        changed = False
        for block in blocks[1:]:
            meeting, *others = (one for one in predecessors[block] if one in dominator)
            for other in others:
                while meeting is not other:
                    if rank[meeting] > rank[other]:
                        meeting = dominator[meeting]
                    else:
                        other = dominator[other]
            changed |= dominator.get(block) is not meeting
            dominator[block] = meeting
    return dominator


def walk_dominator_tree(region: Region) -> Iterator[tuple[Block, bool]]:
    """Each reachable block twice: with True before those that it dominates, and False after."""
    if not region.blocks:
        return
    children: dict[Block, list[Block]] = {block: [] for block in region.blocks}
    if len(region.blocks) > 1:
        for block, parent in immediate_dominators(region).items():
            if block is not parent:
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
