"""Simplifies the edges between a region's blocks, and merges blocks that are the same.

As in `blocks`, each step is one sweep, and every block must be reachable.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from pyir_opt.buffers.accesses import is_tensor
from pyir_opt.dialects import arith, cf, is_loaded
from pyir_opt.ir import Block, Memo, Operation, Region, Value, traits
from pyir_opt.passes.canonicalize.blocks import blocks_that_run, owner_of
from pyir_opt.passes.canonicalize.cf import Target, build_branch, targets_of, without_cases
from pyir_opt.passes.canonicalize.conditions import assume
from pyir_opt.passes.canonicalize.regions import is_overwritten
from pyir_opt.rewrite import Rewriter

_BRANCHES = (cf.br, cf.cond_br, cf.switch)


def simplify(region: Region, rw: Rewriter) -> None:
    _skip_empty_blocks(region, rw)
    blocks = blocks_that_run(region)
    entrances, branches = _entrances(blocks), {block: block.terminator for block in blocks}
    cases = Memo(_case_by_successor)
    for block in region.blocks:
        if not entrances[block]:
            continue
        (source, index), *others = entrances[block]
        branch = source.terminator
        if branch is not branches[source]:
            continue  # This sweep has replaced it, and the new branch may have other edges.
        if branch.defn is cf.cond_br and others == [(source, 1)]:
            _select_arguments(branch, rw)
        elif branch.defn is cf.cond_br and not others:
            _assume_in(block, branch, 1 - index, rw)
        elif branch.defn is cf.switch and not others and index == 0:
            _drop_excluded_cases(block, branch, rw)
        elif branch.defn is cf.switch and not others and index in cases[branch]:
            _assume_in(block, branch, cases[branch][index], rw)


def _case_by_successor(switch: Operation) -> dict[int, int]:
    return {index: case for case, index in cf.switch_cases(switch).items()}


def _entrances(blocks: Sequence[Block]) -> dict[Block, list[tuple[Block, int]]]:
    """For each block, the blocks that branch to it, and which of their successors it is."""
    entrances = defaultdict(list)
    for block in blocks:
        for index, successor in enumerate(block.successors):
            entrances[successor].append((block, index))
    return entrances


def _skip_empty_blocks(region: Region, rw: Rewriter) -> None:
    """A branch to a block that only branches on goes straight to that block's target.

    Successors have their turn first, so one step passes a whole chain of such blocks.
    """
    for block in reversed(blocks_that_run(region)):
        if (branch := block.terminator).defn in _BRANCHES:
            old = targets_of(branch)
            if (new := list(map(_beyond, old))) != old:
                rw.replace(branch, build_branch(branch, new, rw))
                rw.commit("skip-empty-block", branch, "skipped a block that only branches on")


def _beyond(target: Target) -> Target:
    block, values = target
    jump = block.terminator
    if block.first is not jump or jump.defn is not cf.br or jump.attrs.entries:
        return target
    is_private = all(user is jump for arg in block.args for user in arg.users)
    if jump.successors[0] is block or not is_private:
        return target
    passed = dict(zip(block.args, values, strict=True))
    return jump.successors[0], [passed.get(value, value) for value in jump.operands]


def _select_arguments(branch: Operation, rw: Rewriter) -> None:
    """cond_br c, ^a(x), ^a(y) -> br ^a(select(c, x, y))"""
    target = branch.successors[0]
    if any(is_overwritten(arg, rw) for arg in target.args):
        return
    rw.before(branch)
    values = [
        x if x is y else rw.build(arith.select, branch[cf.CONDITION], x, y, types=[x.type]).result
        for x, y in zip(*cf.successor_operands(branch), strict=True)
    ]
    rw.replace(branch, rw.build(cf.br, values, successors=[target]))
    rw.commit("select-block-arguments", branch, "chose a block's arguments with selects")


def _assume_in(block: Block, branch: Operation, number: int, rw: Rewriter) -> None:
    """The block runs only when what the branch tests is this number."""
    if assume(branch.operands[0], number, block, branch, rw):
        rw.commit("propagate-condition", branch, "the tested value is known in a successor")


def _drop_excluded_cases(default: Block, switch: Operation, rw: Rewriter) -> None:
    """In the default of a switch, a second switch on the same value has none of its cases."""
    second = default.terminator
    if second.defn is not cf.switch or second[cf.FLAG] is not switch[cf.FLAG]:
        return
    if excluded := cf.switch_cases(second).keys() & cf.switch_cases(switch).keys():
        rw.replace(second, without_cases(second, excluded, rw))
        rw.commit("drop-excluded-cases", second, "an earlier switch has taken these cases")


def merge_identical_blocks(region: Region, rw: Rewriter) -> None:
    """Keeps one of the blocks that have the same ops. Operands that differ become arguments."""
    blocks = blocks_that_run(region)
    entrances = _entrances(blocks)
    groups: dict[Hashable, list[Block]] = defaultdict(list)
    for block in blocks[1:]:
        is_known = all(source.terminator.defn in _BRANCHES for source, _ in entrances[block])
        if is_known and _may_merge(block):
            groups[_outline(block)].append(block)
    redirected: dict[Block, Target] = {}
    """For each block of a group: the one that stays, and the values for its new arguments."""
    frozen: set[Block] = set()
    """The blocks whose branches will change. They wait for the next sweep."""
    for group in groups.values():
        sources = {source for block in group for source, _ in entrances[block]}
        is_free = frozen.isdisjoint(group) and not any(source in redirected for source in sources)
        if len(group) > 1 and is_free and (extras := _generalize(group, rw)):
            redirected |= {block: (group[0], extras[block]) for block in group}
            frozen |= sources
    if not redirected:
        return
    for branch in [block.terminator for block in blocks if block in frozen]:
        targets = [
            (kept, [*values, *extra])
            for block, values in targets_of(branch)
            for kept, extra in [redirected.get(block, (block, ()))]
        ]
        rw.replace(branch, build_branch(branch, targets, rw))
    rw.erase_blocks(region, {block for block, (kept, _) in redirected.items() if block is not kept})
    rw.commit("merge-identical-blocks", owner_of(region), "merged blocks that have the same ops")


def _may_merge(block: Block) -> bool:
    ops = block.ops
    if block in block.successors or any(
        op.regions or op.defn.traits & traits.UNKNOWN for op in ops
    ):
        return False
    values = [*block.args, *(result for op in ops for result in op.results)]
    return all(user.block is block for value in values for user in value.users)


def _outline(block: Block) -> Hashable:
    """All that there is to a block, but for which values it takes from outside."""
    ops = block.ops
    values = [*block.args, *(result for op in ops for result in op.results)]
    numbers = {value: number for number, value in enumerate(values)}
    return block.arg_types, *(
        (
            op.defn,
            op.attrs,
            op.result_types,
            op.successors,
            *(numbers.get(x, x.type) for x in op.operands),
        )
        for op in ops
    )


def _generalize(group: Sequence[Block], rw: Rewriter) -> dict[Block, list[Value]] | None:
    """Gives the first block an argument for each operand that differs, and returns their values."""
    kept = group[0]
    uses: dict[tuple[Value, ...], list[tuple[Operation, int]]] = defaultdict(list)
    for ops in zip(*(block.ops for block in group), strict=True):
        for position, values in enumerate(zip(*(op.operands for op in ops), strict=True)):
            if values[0].block is not kept and len(set(values)) > 1:
                uses[values].append((ops[0], position))
    # An argument has no buffer of its own, and is an affine symbol only in a function's own blocks.
    keeps_roles = not is_loaded("affine") or (
        kept.parent and kept.parent.defn.traits & traits.ISOLATED
    )
    if any(is_tensor(values[0]) or not keeps_roles for values in uses):
        return None
    for values, places in uses.items():
        arg = kept.add_argument(values[0].type)
        for op, position in places:
            rw.set_operand(op, position, arg)
    return {block: [values[index] for values in uses] for index, block in enumerate(group)}
