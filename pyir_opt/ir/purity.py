"""What running an op may do, besides giving its results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from pyir_opt.ir import traits
from pyir_opt.ir.aliasing import sources_of
from pyir_opt.ir.interfaces import CHECKS_EXTENTS, WRITABLE_ARGUMENTS, written_operands
from pyir_opt.ir.operation import Operation, Value
from pyir_opt.ir.search import reachable
from pyir_opt.ir.types import AnyMemRefType

NO_EFFECT = 0
"""It may be merged, moved or dropped."""
MAY_FAIL = 1
"""It may fail an assert or a check: it must run, but it may move, and a duplicate of it may go."""
ANY_EFFECT = 2
"""It must stay where it is. Effects are ordered, so `max` gives the strongest."""

_HANDS_ON = traits.TERMINATOR | traits.YIELDS


KnownSharing = dict[Value, bool]
"""Whether each value met so far may have a writable argument's buffer.

Whoever asks about every op of a chain passes one along, so that the chain is followed once.
"""


def checks_extents(op: Operation) -> bool:
    """Whether the op has a run-time check that could fail, as far as its types tell."""
    answer = CHECKS_EXTENTS.by_definition[op.defn]
    return answer(op) if answer else False


def effect_of(
    op: Operation,
    known: KnownSharing | None = None,
    may_fail: Callable[[Operation], bool] = checks_extents,
) -> int:
    """The strongest effect of the op and of those inside it.

    A caller that knows more about extents than the types tell passes its own `may_fail`.
    """
    own = op.defn.traits
    if own & traits.IN_PLACE and writes_argument(op, known):
        return ANY_EFFECT
    effects = op.defn.effects
    if effects.on_any_memory or effects.draws_random or (effects.accesses and _touches_memory(op)):
        return ANY_EFFECT
    effect = MAY_FAIL if effects.may_fail or may_fail(op) else NO_EFFECT
    for region in op.regions:
        for block in region.blocks:
            inner = block.first
            while inner:
                # Most ops of a body are pure scalar ones, which are not worth a call.
                if (
                    inner.regions
                    or not inner.defn.effects.pure
                    or CHECKS_EXTENTS.by_definition[inner.defn]
                ):
                    effect = max(effect, effect_of(inner, known, may_fail))
                    if effect == ANY_EFFECT:
                        return effect
                inner = inner.next
    return effect


def _touches_memory(op: Operation) -> bool:
    return any(isinstance(value.type, AnyMemRefType) for value in op.operands)


def writes_argument(op: Operation, known: KnownSharing | None = None) -> bool:
    """Whether the op may write into a writable argument, where the caller will see it."""
    written = [op.operands[position] for position in written_operands(op)]
    return bool(written) and shares_argument(written, op, known)


def shares_argument(
    values: Iterable[Value], user: Operation, known: KnownSharing | None = None
) -> bool:
    """Whether any may have the buffer of a writable argument of the function around `user`."""
    function = user.function
    if not (writable := _writable_positions(function)):
        return False
    known = {} if known is None else known
    passed: list[Value] = []
    for value in reachable(values, lambda one: () if one in known else sources_of(one)):
        if known.get(value) or (value.argument_of is function.body and value.index in writable):
            known[value] = True
            for later in reversed(passed):  # some of them were on the way, and others beside it
                if any(map(known.get, sources_of(later))):
                    known[later] = True
            return True
        passed.append(value)
    known.update(dict.fromkeys(passed, False))
    return False


def is_dead(
    op: Operation,
    known: KnownSharing | None = None,
    may_fail: Callable[[Operation], bool] = checks_extents,
) -> bool:
    """Whether erasing the op would change nothing."""
    for result in op.results:
        if result.users:
            return False
    if op.defn.traits & _HANDS_ON or effect_of(op, known, may_fail) != NO_EFFECT:
        return False
    if not _writable_positions(op.function):
        return True  # as in nearly every function, which spares the walk
    return not any(writes_argument(inner, known) for inner in op.walk())


def _writable_positions(function: Operation) -> Collection[int]:
    ask = WRITABLE_ARGUMENTS.of(function)
    return ask(function) if ask else ()
