"""Brings a program to its simplest form that gives the same bits.

Each op tries its own folds first, then the rules in `transforms.scalar_rules`, then the `RULES` of
the module here that has its dialect's name. A module is loaded only if the program has an op of
that dialect. `blocks` does what no rule on one op can.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Literal

from pyir_opt.dialects import MODELLED
from pyir_opt.ir import Block, IRError, Operation, Region, traits
from pyir_opt.ir.verifier import may_use_before_definition
from pyir_opt.passes.canonicalize import blocks
from pyir_opt.rewrite import Rewriter, Rule, define_pass
from pyir_opt.rewrite.worklist import Worklist
from pyir_opt.transforms import scalar_rules
from pyir_opt.transforms.dead_ops import erase_dead
from pyir_opt.transforms.folding import fold_rules

_DIALECTS = ("cf", "scf", "tensor", "linalg", "nn")
_SCALAR_DIALECTS = ("arith", "math", "affine")


@define_pass()
def canonicalize(
    root: Operation,
    rw: Rewriter,
    *,
    max_iterations: Annotated[int, "The most rounds of rules and clean-up; -1 for any."] = 10,
    top_down: Annotated[bool, "Start from the first op, not the last."] = True,
    region_simplify: Annotated[
        Literal["disabled", "normal", "aggressive"],
        "Unless disabled, merge blocks and drop their unused arguments.",
    ] = "normal",
    disable_patterns: Annotated[tuple[str, ...], "Rules to leave out."] = (),
    enable_patterns: Annotated[tuple[str, ...], "The only rules to use."] = (),
    test_convergence: Annotated[bool, "Fail if the rounds run out."] = False,
    max_num_rewrites: Annotated[int, "Accepted for mlir-opt's sake, and ignored."] = -1,
) -> None:
    """Fold constants, apply exact identities, and erase what is dead or unreachable."""
    ops = root.walk()[1:]
    # Ops with regions, and the regions that have branches between blocks.
    holders = [root, *[op for op in ops if op.regions]]
    branching = [region for op in holders for region in op.regions if len(region.blocks) > 1]
    merge = region_simplify != "disabled"
    rules = _chosen(_rules_for(ops), enable_patterns, disable_patterns)
    worklist = Worklist(rules, rw)
    worklist.skips = _skipped_blocks(holders).__contains__
    _clean_up(branching, ops, rw, merge=False)
    rounds = 0
    while rounds != max_iterations:
        rounds += 1
        worklist.run(ops if top_down else ops[::-1])
        for region in branching:
            blocks.forward_arguments(region, rw, worklist)
        # Commits erase what loses its last use, but not what loses the effect in its body.
        if not _clean_up(branching, holders[1:], rw, merge):
            return
        ops = root.walk()[1:]
    if test_convergence:
        raise IRError(f"canonicalize did not converge in {rounds} iterations", root.origin)


def _rules_for(ops: Sequence[Operation]) -> list[Rule]:
    present = {defn.dialect_name for defn in {op.defn for op in ops}}
    present.add("arith")  # Any dialect's rules may build its ops.
    built_in = [name for name in _SCALAR_DIALECTS + _DIALECTS if name in present]
    folds = fold_rules(*built_in, *sorted(present.difference(MODELLED)))
    modules = [import_module(f"{__name__}.{name}") for name in _DIALECTS if name in present]
    return [*folds, *scalar_rules.RULES, *[rule for module in modules for rule in module.RULES]]


def _chosen(rules: list[Rule], enabled: Sequence[str], disabled: Sequence[str]) -> list[Rule]:
    wanted = [rule for rule in rules if not enabled or rule.name in enabled]
    return [rule for rule in wanted if rule.name not in disabled]


def _skipped_blocks(ops: Sequence[Operation]) -> set[Block]:
    """The implied bodies of named ops, and the graph regions where a rule could chase a cycle."""
    skipped: set[Block] = set()
    for op in ops:
        for region in op.regions:
            fixed = op.defn.traits & traits.FIXED_BODY or op.block in skipped
            if fixed or (may_use_before_definition(region) and _uses_later_value(region.blocks[0])):
                skipped.update(region.blocks)
    return skipped


def _uses_later_value(block: Block) -> bool:
    return any(
        (holder := user.ancestor_in(block)) and holder.order <= op.order
        for op in block.ops
        for result in op.results
        for user in result.users
    )


def _clean_up(
    branching: Sequence[Region], maybe_dead: Sequence[Operation], rw: Rewriter, merge: bool
) -> bool:
    """The edits that no rule on one op can make. Returns whether there were any."""
    changed_before, rw.changed = rw.changed, False
    try:
        for region in branching:
            blocks.erase_unreachable(region, rw)
            if merge:
                blocks.merge_chains(region, rw)
                blocks.erase_unused_arguments(region, rw)
        erase_dead(maybe_dead, rw)
        return rw.changed
    finally:
        rw.changed |= changed_before
