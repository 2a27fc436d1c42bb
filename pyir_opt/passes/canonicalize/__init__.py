"""Brings a program to its simplest form that gives the same bits.

Each op tries its own folds first, then the rules in `transforms.scalar_rules`, then the `RULES` of
the modules here. Each module has the name of a dialect, and is loaded only if the program has an op
of that dialect or comes to have one. In place of `RULES` it may have a function `rules_for(defn)`,
which loads no more than that kind of op needs. `blocks` and `edges` do what no rule on
one op can.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Annotated, Literal

from pyir_opt.dialects import MODELLED
from pyir_opt.ir import Block, IRError, OpDef, Operation, Region, traits
from pyir_opt.ir.verifier import may_use_before_definition
from pyir_opt.passes.canonicalize import blocks
from pyir_opt.rewrite import Rewriter, Rule, define_pass
from pyir_opt.rewrite.worklist import Worklist
from pyir_opt.transforms import scalar_rules
from pyir_opt.transforms.dead_ops import erase_dead
from pyir_opt.transforms.folding import fold_rules
from pyir_opt.transforms.hoisting import share_constant


@define_pass()
def canonicalize(
    root: Operation,
    rw: Rewriter,
    *,
    max_iterations: Annotated[int, "The most rounds of rules and clean-up; -1 for any."] = 10,
    top_down: Annotated[bool, "Start from the first op, not the last."] = True,
    region_simplify: Annotated[
        Literal["disabled", "normal", "aggressive"],
        "Unless disabled, simplify branches and blocks. If aggressive, merge equal blocks too.",
    ] = "normal",
    disable_patterns: Annotated[tuple[str, ...], "Rules to leave out."] = (),
    enable_patterns: Annotated[tuple[str, ...], "The only rules to use."] = (),
    test_convergence: Annotated[bool, "Fail if the rounds run out."] = False,
    max_num_rewrites: Annotated[int, "Accepted for mlir-opt's sake, and ignored."] = -1,
) -> None:
    """Fold constants, apply exact identities, and erase what is dead or unreachable."""
    ops = root.walk()[1:]
    holders = [root, *[op for op in ops if op.regions]]

    def is_wanted(rule: Rule) -> bool:
        is_enabled = not enable_patterns or rule.name in enable_patterns
        return is_enabled and rule.name not in disable_patterns

    def share_constants(ops: Sequence[Operation]) -> None:
        if is_wanted(share_constant):
            worklist.sweep(share_constant, [op for op in ops if op.defn.traits & traits.CONSTANT])

    def rules_for(defn: OpDef) -> list[Rule]:
        if defn.dialect_name not in present:
            # A rule has built the first op of a dialect, whose rules may start from any op.
            present.add(defn.dialect_name)
            worklist.rules_for.clear()
        return list(filter(is_wanted, _rules_for(defn, present)))

    present = {defn.dialect_name for defn in {op.defn for op in ops}}
    worklist: Worklist = Worklist(rules_for, rw)
    worklist.skips = _cyclic_blocks(holders).__contains__
    share_constants(ops)
    _clean_up(holders, ops, rw, "disabled")
    rounds = 0
    while rounds != max_iterations:
        rounds += 1
        rw.take_touched()
        worklist.run(ops if top_down else ops[::-1])
        for region in _branching(holders):
            blocks.forward_arguments(region, rw, worklist)
        # New constants stay where they were built until the rules have settled, and are then shared
        # in program order. That leaves them in the order that MLIR's tests expect.
        # Sharing may let more rules fire. A walk for each of those would take quadratic time.
        unshared = worklist.take_new_constants() and root.walk()[1:]
        while unshared:
            share_constants(unshared)
            worklist.revisit(rw.take_touched())
            unshared = worklist.take_new_constants()
        # Commits erase what loses its last use, but not what loses the effect in its body.
        if not _clean_up(holders, holders[1:], rw, region_simplify):
            return
        ops = root.walk()[1:]
        share_constants(ops)
    if test_convergence:
        raise IRError(f"canonicalize did not converge in {rounds} iterations", root.origin)


def _rules_for(defn: OpDef, present: set[str]) -> list[Rule]:
    """The rules to try on a kind of op. One dialect's rules may start from another's ops."""
    rules = [*fold_rules(defn), *scalar_rules.RULES]
    for name in (defn.dialect_name, *sorted(present - {defn.dialect_name})):
        if module := _module_of(name):
            rules += module.rules_for(defn) if hasattr(module, "rules_for") else module.RULES
    return rules


@cache
def _module_of(dialect: str) -> ModuleType | None:
    name = f"{__name__}.{dialect}"
    return import_module(name) if dialect in MODELLED and find_spec(name) else None


def _cyclic_blocks(ops: Sequence[Operation]) -> set[Block]:
    """The graph regions where a rule could chase a cycle, and the blocks inside them."""
    cyclic: set[Block] = set()
    for op in ops:
        for region in op.regions:
            is_cyclic = may_use_before_definition(region) and _uses_later_value(region.blocks[0])
            if is_cyclic or op.block in cyclic:
                cyclic.update(region.blocks)
    return cyclic


def _uses_later_value(block: Block) -> bool:
    return any(
        (holder := user.ancestor_in(block)) and holder.order <= op.order
        for op in block.ops
        for result in op.results
        for user in result.users
    )


def _branching(holders: Sequence[Operation]) -> list[Region]:
    """The regions of these ops that have branches between blocks."""
    return [region for op in holders for region in op.regions if len(region.blocks) > 1]


def _clean_up(
    holders: Sequence[Operation], maybe_dead: Sequence[Operation], rw: Rewriter, level: str
) -> bool:
    """The edits that no rule on one op can make. Returns whether there were any."""
    changed_before, rw.changed = rw.changed, False
    try:
        for region in _branching(holders):
            from pyir_opt.passes.canonicalize import edges  # Few programs have branches.

            blocks.erase_unreachable(region, rw)
            if level != "disabled":
                blocks.merge_chains(region, rw)
                edges.simplify(region, rw)
                blocks.erase_unreachable(region, rw)
                blocks.erase_unused_arguments(region, rw)
            if level == "aggressive":
                edges.merge_identical_blocks(region, rw)
        erase_dead(maybe_dead, rw)
        return rw.changed
    finally:
        rw.changed |= changed_before
