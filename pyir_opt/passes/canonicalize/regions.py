"""What the `scf` and `affine` rules share about the regions of loops and branches."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.buffers.accesses import is_tensor
from pyir_opt.ir import Operation, Region, Value, traits
from pyir_opt.rewrite import Miss, Outcome, Rewriter, rule

_WITH_OWN_STACK = (
    "scf.for", "scf.forall", "scf.parallel", "affine.for", "affine.parallel", "memref.alloca_scope",
)  # fmt: skip
"""The ops that free, when their body ends, what an `alloca` in it has allocated."""


def take_region(op: Operation, region: Region, rw: Rewriter, args: Sequence[Value] = ()) -> Outcome:
    """Inlines a region of at most one block, which is all that the op runs, and only once."""
    if not region.blocks:
        return []
    (block,) = region.blocks
    if keeps_stack(op):
        return Miss("the body has an alloca, which would outlive it")
    if not (verdict := rw.keeps_roles(op.results, block.terminator.operands)):
        return Miss(verdict.reason)
    return rw.inline_body(block, args)


def keeps_stack(op: Operation) -> bool:
    """Whether the op frees, when its body ends, something that the body allocated on the stack."""
    return op.name in _WITH_OWN_STACK and any(map(_leaves_on_stack, op.children))


def _leaves_on_stack(op: Operation) -> bool:
    if op.defn.traits & traits.ON_STACK:
        return True
    return op.name not in _WITH_OWN_STACK and any(map(_leaves_on_stack, op.children))


def is_inside(value: Value, op: Operation) -> bool:
    """For a value that is used directly in one of the op's blocks."""
    return bool(value.block and value.block.parent is op)


def is_bare(region: Region) -> bool:
    """Whether it has no op but a terminator."""
    return all(block.first is block.last for block in region.blocks)


def is_overwritten(value: Value, rw: Rewriter) -> bool:
    """Whether it is a tensor whose buffer an op may write, so that an equal one will not do."""
    return is_tensor(value) and any(rw.aliases.writes(value))


def forward_outer_yields(loop: Operation, rw: Rewriter) -> Outcome:
    """For a loop that runs at least once: a value from outside that it yields is its result."""
    pairs = [
        (result, value)
        for result, value in zip(loop.results, loop.body.terminator.operands, strict=True)
        if result.users and not is_inside(value, loop) and not is_overwritten(result, rw)
        if rw.keeps_roles([result], [value])
    ]
    for result, value in pairs:
        rw.replace_uses(result, value)
    return loop if pairs else None


@rule(lambda defn: defn.name in ("scf.if", "affine.if"))
def erase_empty_else(op: Operation, rw: Rewriter) -> Outcome:
    """if c {a} else {} -> if c {a}"""
    otherwise = op.regions[1]
    if op.results or not otherwise.blocks or not is_bare(otherwise):
        return None
    rw.erase_blocks(otherwise, otherwise.blocks)
    return op
