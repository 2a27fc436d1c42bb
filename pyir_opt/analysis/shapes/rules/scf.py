"""Extents through branches and loops. A region's equalities end with the region."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.analysis.shapes.inference import SHAPE_RULE, Inference, by_traits
from pyir_opt.analysis.shapes.polynomials import Size, age_of
from pyir_opt.analysis.shapes.rules.arith import assume
from pyir_opt.dialects import scf
from pyir_opt.ir import Operation, Value


@SHAPE_RULE.on(scf.if_, scf.index_switch, scf.execute_region)
def _branches(op: Operation, sizes: Inference) -> None:
    age, blocks = sizes.age, op.blocks
    if any(block.terminator.defn is not scf.yield_ for block in blocks):
        by_traits(op, sizes)
        return
    for block in blocks:
        with sizes.scope():
            if op.defn is scf.if_ and block is op.body:
                assume(op.operands[0], sizes)
            sizes.walk_block(block)
    ends = [block.terminator for block in blocks]
    moments = list(map(sizes.moment_after, ends))
    for result in op.results:
        axes = zip(*(sizes.extents(end.operands[result.index]) for end in ends), strict=True)
        sizes.define(result, [_common(yielded, moments, age, sizes) for yielded in axes])


def _common(yielded: Sequence[Size], moments: list[int], age: int, sizes: Inference) -> Size | None:
    """A size from before the branches that each of them yields."""
    simplify = sizes.facts.simplify
    found = list(map(simplify, yielded, moments))
    for candidate in (*yielded[:2], *found[:2]):
        if age_of(candidate) <= age and [simplify(candidate, at) for at in moments] == found:
            return candidate
    return None


def _keep_invariant(
    firsts: Sequence[Value], args: Sequence[Value], nexts: Sequence[Value], sizes: Inference
) -> list[list[Size | None]]:
    """The extents that no iteration changes, by induction. Call it at the end of the body."""
    kept: list[list[Size | None]] = []
    for values in zip(firsts, args, nexts, strict=True):
        kept.append([])
        for first, current, following in zip(*map(sizes.extents, values), strict=True):
            stays = sizes.simplify(following) in map(sizes.simplify, (first, current))
            kept[-1].append(first if stays else None)
            if stays and first != current:
                sizes.facts.reveal(current, first)
    return kept


@SHAPE_RULE.on(scf.for_)
def _for(op: Operation, sizes: Inference) -> None:
    body = op.body
    with sizes.scope():
        sizes.walk_block(body)
        kept = _keep_invariant(op.operands[3:], body.args[1:], body.terminator.operands, sizes)
    for result, extents in zip(op.results, kept, strict=True):
        sizes.define(result, extents)


@SHAPE_RULE.on(scf.while_)
def _while(op: Operation, sizes: Inference) -> None:
    before, after = (region.blocks[0] for region in op.regions)
    sizes.walk_block(before)  # it runs at least once, and is the last to run
    for value, *receivers in zip(
        before.terminator.operands[1:], after.args, op.results, strict=True
    ):
        for receiver in receivers:
            sizes.define(receiver, sizes.extents(value))
    with sizes.scope():
        sizes.walk_block(after)
        _keep_invariant(op.operands, before.args, after.terminator.operands, sizes)


@SHAPE_RULE.on(scf.forall)
def _forall(op: Operation, sizes: Inference) -> None:
    for shared, arg in zip(reversed(op.operand_groups()[-1]), reversed(op.body.args), strict=False):
        sizes.define(arg, sizes.extents(shared))
    by_traits(op, sizes)
