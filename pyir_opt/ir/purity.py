"""The effects of an op and of the ops inside it, summed up as one of three levels.

A write into a tensor's buffer does not count here. Whether one can be seen depends on whose buffer
it is, which `buffers.legality` knows.
"""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.ir.interfaces import CHECKS_EXTENTS
from pyir_opt.ir.operation import Operation
from pyir_opt.ir.types import AnyMemRefType, DialectType

NO_EFFECT = 0
"""It may be merged, moved or dropped."""
MAY_FAIL = 1
"""It may fail an assert or a check: it must run, but it may move, and a duplicate of it may go."""
ANY_EFFECT = 2
"""It must stay where it is. The levels are ordered, so `max` gives the strongest."""


def checks_extents(op: Operation) -> bool:
    """Whether the op has a run-time check that could fail, as far as its types tell."""
    answer = CHECKS_EXTENTS.by_definition[op.defn]
    return answer(op) if answer else False


def effect_of(op: Operation, may_fail: Callable[[Operation], bool] = checks_extents) -> int:
    """A caller that knows more about extents than the types tell passes its own `may_fail`."""
    effects = op.defn.effects
    if effects.on_any_memory or effects.draws_random or (effects.accesses and _touches_memory(op)):
        return ANY_EFFECT
    effect = MAY_FAIL if effects.may_fail or may_fail(op) else NO_EFFECT
    for region in op.regions:
        for block in region.blocks:
            inner = block.first
            while inner:
                # Most ops of a body are pure scalar ones, which are not worth a call.
                defn = inner.defn
                if inner.regions or not defn.effects.pure or CHECKS_EXTENTS.by_definition[defn]:
                    effect = max(effect, effect_of(inner, may_fail))
                    if effect == ANY_EFFECT:
                        return effect
                inner = inner.next
    return effect


def may_be_dropped(op: Operation, may_fail: Callable[[Operation], bool] = checks_extents) -> bool:
    """Whether the op need not run if its results are unused. It may read and allocate memory."""
    effects = op.defn.effects
    if changes_memory(op) or effects.draws_random or effects.may_fail or may_fail(op):
        return False
    return all(may_be_dropped(inner, may_fail) for inner in op.children)


def changes_memory(op: Operation) -> bool:
    """Whether it may write or free memory. The ops in its regions do not count."""
    effects = op.defn.effects
    return not effects.only_reads and (effects.on_any_memory or _touches_memory(op))


def is_repeatable(op: Operation) -> bool:
    """Whether a second run on the same operands and memory gives the same and adds nothing.

    It may read memory, and it may fail. The ops in its regions do not count.
    """
    effects = op.defn.effects
    return not (effects.allocates or effects.draws_random or changes_memory(op))


def accesses_pointer(op: Operation) -> bool:
    """Whether it reads, writes or frees a value of a dialect's own type, which may lie anywhere."""
    accessed = op.defn.effects.accessed
    positions = accessed(op) if accessed else ()
    return any(isinstance(op.operands[position].type, DialectType) for position in positions)


def _touches_memory(op: Operation) -> bool:
    if op.defn.effects.allocates or op.defn.effects.freed:
        return True
    kinds = {type(value.type) for value in (*op.operands, *op.results)}
    if DialectType in kinds and accesses_pointer(op):
        return True
    return any(issubclass(kind, AnyMemRefType) for kind in kinds)
