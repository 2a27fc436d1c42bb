"""The ops that run one of their regions once: `scf.if`, `index_switch` and `execute_region`."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import arith, cf, func, scf
from pyir_opt.dialects.builders import build_constant
from pyir_opt.ir import FALSE, Block, Operation, Value, integer_of, traits
from pyir_opt.passes.canonicalize.conditions import assume, negated
from pyir_opt.passes.canonicalize.regions import is_bare, is_inside, is_overwritten, take_region
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(scf.if_)
def take_known_arm(op: Operation, rw: Rewriter) -> Outcome:
    """if true {a} else {b} -> a"""
    if (condition := integer_of(op[scf.CONDITION])) is None:
        return None
    return take_region(op, op.regions[0 if condition else 1], rw)


@rule(scf.index_switch)
def take_known_case(op: Operation, rw: Rewriter) -> Outcome:
    """A switch on a constant, or with no case -> its case, or its default"""
    if (selector := integer_of(op[scf.SELECTOR])) is None and op[scf.CASES]:
        return None
    chosen = (i for i, case in enumerate(op[scf.CASES], 1) if case == selector)
    return take_region(op, op.regions[next(chosen, 0)], rw)


@rule(scf.execute_region)
def inline_region(op: Operation, rw: Rewriter) -> Outcome:
    """execute_region {a} -> a"""
    straight = len(op.regions[0].blocks) == 1 and op.body.terminator.defn is scf.yield_
    return take_region(op, op.regions[0], rw) if straight and not op[scf.NO_INLINE] else None


@rule(scf.execute_region)
def inline_blocks(op: Operation, rw: Rewriter) -> Outcome:
    """execute_region {blocks} -> those blocks, where the region around it may have several"""
    block, parent = op.block, op.parent
    if not (block and parent and parent.defn in (func.func, scf.execute_region)):
        return None
    if not _has_plain_blocks(op):
        return None
    # Taking all such ops of the block, from the last, moves each op after them only once.
    for one in reversed(block.ops):
        if _has_plain_blocks(one):
            _branch_through(one, block, rw)
    return op


def _has_plain_blocks(op: Operation) -> bool:
    if op.defn is not scf.execute_region or op[scf.NO_INLINE] or len(op.regions[0].blocks) == 1:
        return False
    ends = (block.terminator for block in op.blocks)
    return all(end.successors or not end.defn.traits & traits.UNKNOWN for end in ends)


def _branch_through(op: Operation, block: Block, rw: Rewriter) -> None:
    """Splits the op's block, and puts the op's own blocks between the two halves."""
    blocks, op.regions[0].blocks = op.blocks, []
    rest = rw.before(op).split_block(op, op.result_types)
    rw.build(cf.br, [], successors=blocks[:1])
    rw.insert_blocks(blocks, after=block)
    for end in [one.terminator for one in blocks if one.terminator.defn is scf.yield_]:
        rw.replace(end, rw.before(end).build(cf.br, end.operands, successors=[rest]))
    rw.replace(op, rest.args)


@rule(scf.if_)
def propagate_condition(op: Operation, rw: Rewriter) -> Outcome:
    """if c {f(c)} else {g(c)} -> if c {f(true)} else {g(false)}"""
    arms = zip((1, 0), op.blocks, strict=False)
    changes = [assume(op[scf.CONDITION], truth, arm, op, rw) for truth, arm in arms]
    return op if any(changes) else None


@rule(scf.if_)
def select_outer_values(op: Operation, rw: Rewriter) -> Outcome:
    """if c {yield x} else {yield y} -> select(c, x, y), where both come from outside"""
    yields = (block.terminator.operands for block in op.blocks)
    choices = [
        (result, pair)
        for result, *pair in zip(op.results, *yields, strict=True)
        if result.users and not any(is_inside(value, op) for value in pair)
        if not is_overwritten(result, rw)
    ]
    for result, pair in choices:
        chosen = rw.build(arith.select, op[scf.CONDITION], *pair, types=[result.type]).result
        chosen.name = result.name if len(op.results) == 1 else ""
        rw.replace_uses(result, chosen)
    return op if choices else None


@rule(scf.if_)
def swap_arms(op: Operation, rw: Rewriter) -> Outcome:
    """if not c {a} else {b} -> if c {b} else {a}"""
    if not (op.regions[1].blocks and (condition := negated(op[scf.CONDITION]))):
        return None
    rw.set_operand(op, 0, condition)
    op.regions = op.regions[::-1]
    return op


@rule(scf.if_)
def merge_nested_ifs(op: Operation, rw: Rewriter) -> Outcome:
    """if c {if d {a}} -> if select(c, d, false) {a}"""
    inner, end = op.body.first, op.body.terminator
    if not (inner and inner.defn is scf.if_ and inner.next is end):
        return None
    if not (is_bare(op.regions[1]) and is_bare(inner.regions[1])):
        return None
    # Each result must come from the inner op, and be the same on both ways that skip `a`.
    if any(value.op is not inner for value in end.operands) or _otherwise(op) != [
        _otherwise(inner)[value.index] for value in end.operands
    ]:
        return None
    # An `andi` would not do: `d` may be poison when `c` is false.
    conditions = op[scf.CONDITION], inner[scf.CONDITION], build_constant(rw, FALSE)
    rw.set_operand(op, 0, rw.build(arith.select, *conditions).result)
    rw.replace(inner, rw.before(inner).inline_body(inner.body))
    return op


def _otherwise(op: Operation) -> Sequence[Value]:
    return op.blocks[1].terminator.operands if op.results else []


@rule(scf.if_)
def merge_adjacent_ifs(op: Operation, rw: Rewriter) -> Outcome:
    """if c {a} else {b}; if c {x} else {y} -> if c {a; x} else {b; y}"""
    run = [op]
    while (earlier := run[-1].previous) and _can_join(earlier, run[-1], rw):
        run.append(earlier)
    run.reverse()
    while (later := run[-1].next) and _can_join(run[-1], later, rw):
        run.append(later)
    if len(run) == 1:
        return None
    first = run[0]
    if not first.regions[1].blocks:
        rw.before(first).at_end(first.regions[1].append(Block())).build(scf.yield_, [])
    for side, arm in enumerate(first.blocks):
        end, given = arm.terminator, dict(zip(first.results, arm.terminator.operands, strict=True))
        for one in run[1:]:
            is_opposite = _test_of(one) != _test_of(first)
            for block in one.regions[side ^ is_opposite].blocks:
                # In this arm, an earlier op's result is what that op yields here.
                for user in (user for inner in block.ops for user in inner.walk()):
                    for position, value in enumerate(user.operands):
                        if value in given:
                            rw.set_operand(user, position, given[value])
                given |= zip(one.results, rw.before(end).inline_body(block), strict=True)
        rw.set_operands(end, given.values())
    rw.set_results(first, [result for one in run for result in one.results])
    for one in run[1:]:
        one.results = ()
        rw.erase(one)
    return op


def _test_of(op: Operation) -> tuple[Value, bool]:
    """The value that an `scf.if` tests, and what that must be for its first arm to run."""
    condition = op[scf.CONDITION]
    return (opposite, False) if (opposite := negated(condition)) else (condition, True)


def _can_join(first: Operation, second: Operation, rw: Rewriter) -> bool:
    if not first.defn is second.defn is scf.if_ or first.attrs is not second.attrs:
        return False
    if _test_of(first)[0] is not _test_of(second)[0]:
        return False
    return all(rw.keeps_roles(first.results, arm.terminator.operands) for arm in first.blocks)


KNOWN_COURSE = [take_known_arm, take_known_case, inline_region]
RULES = [
    inline_blocks,
    propagate_condition,
    merge_adjacent_ifs,
    select_outer_values,
    swap_arms,
    merge_nested_ifs,
]
