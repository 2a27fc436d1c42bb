"""What running an op may do, besides giving its results."""

from __future__ import annotations

from pyir_opt.ir import traits
from pyir_opt.ir.operation import Operation
from pyir_opt.ir.types import AnyMemRefType

NO_EFFECT = 0
MAY_FAIL = 1
"""It may fail an assert: it must run, but it may move, and a duplicate of it may go."""
ANY_EFFECT = 2

_HANDS_ON = traits.TERMINATOR | traits.YIELDS
_HARMLESS = traits.PURE | _HANDS_ON


def effect_of(op: Operation) -> int:
    """The strongest effect of the op and of those inside it."""
    own = op.defn.traits
    if own & _HARMLESS:
        effect = NO_EFFECT
    elif own & traits.ASSERTS:
        effect = MAY_FAIL
    elif own & traits.PURE_ON_TENSORS and not _touches_memory(op):
        effect = NO_EFFECT
    else:
        return ANY_EFFECT
    for region in op.regions:
        for block in region.blocks:
            inner = block.first
            while inner:
                if inner.regions or not inner.defn.traits & _HARMLESS:
                    effect = max(effect, effect_of(inner))
                    if effect == ANY_EFFECT:
                        return effect
                inner = inner.next
    return effect


def _touches_memory(op: Operation) -> bool:
    return any(isinstance(value.type, AnyMemRefType) for value in op.operands)


def is_dead(op: Operation) -> bool:
    """Whether erasing the op would change nothing."""
    for result in op.results:
        if result.users:
            return False
    return not op.defn.traits & _HANDS_ON and effect_of(op) == NO_EFFECT
