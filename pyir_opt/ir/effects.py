"""What running an op may do, besides giving its results."""

from __future__ import annotations

from collections.abc import Iterable

from pyir_opt.ir import traits
from pyir_opt.ir.aliasing import sources_of
from pyir_opt.ir.interfaces import WRITABLE_ARGUMENTS, written_operands
from pyir_opt.ir.operation import Operation, Value
from pyir_opt.ir.search import reachable
from pyir_opt.ir.types import AnyMemRefType

NO_EFFECT = 0
"""It may be merged, moved or dropped."""
MAY_FAIL = 1
"""It may fail an assert: it must run, but it may move, and a duplicate of it may go."""
ANY_EFFECT = 2
"""It must stay where it is. Effects are ordered, so `max` gives the strongest."""

_HANDS_ON = traits.TERMINATOR | traits.YIELDS
_HARMLESS = traits.PURE | _HANDS_ON
_PURE_OR_IN_PLACE = traits.PURE | traits.IN_PLACE


def effect_of(op: Operation) -> int:
    """The strongest effect of the op and of those inside it."""
    own = op.defn.traits
    if own & traits.IN_PLACE and writes_argument(op):
        return ANY_EFFECT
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
                # Most ops of a body are pure scalar ones, which are not worth a call.
                if inner.regions or inner.defn.traits & _PURE_OR_IN_PLACE != traits.PURE:
                    effect = max(effect, effect_of(inner))
                    if effect == ANY_EFFECT:
                        return effect
                inner = inner.next
    return effect


def _touches_memory(op: Operation) -> bool:
    return any(isinstance(value.type, AnyMemRefType) for value in op.operands)


def writes_argument(op: Operation) -> bool:
    """Whether the op may write into a writable argument, where the caller will see it."""
    written = [op.operands[position] for position in written_operands(op)]
    return bool(written) and shares_argument(written, op)


def shares_argument(values: Iterable[Value], user: Operation) -> bool:
    """Whether any may have the buffer of a writable argument of the function around `user`."""
    function = user.function
    if not ((ask := WRITABLE_ARGUMENTS.of(function)) and (writable := ask(function))):
        return False
    sources = reachable(values, sources_of)
    return any(value.argument_of is function.body and value.index in writable for value in sources)


def is_dead(op: Operation) -> bool:
    """Whether erasing the op would change nothing."""
    for result in op.results:
        if result.users:
            return False
    if op.defn.traits & _HANDS_ON or effect_of(op) != NO_EFFECT:
        return False
    return not (writes_argument(op) or (op.regions and any(map(writes_argument, op.walk()[1:]))))
