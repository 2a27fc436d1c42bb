"""What both levels ask about the function around a product."""

from __future__ import annotations

from functools import cached_property

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import destination_of
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.ir import FloatType, Operation, Type, Value, ignored_operands, traits

_SHORT_CHAIN = 8


class Context:
    def __init__(self, func: Operation, aliases: Aliases, may_round: bool) -> None:
        self.func = func
        self._may_round = may_round
        self.shapes = Shapes(func)
        self.aliases = aliases

    def moves_scales(self, element: Type) -> bool:
        """Whether scales may move without any `fastmath` flag. Integers wrap alike anywhere."""
        return self._may_round or not isinstance(element, FloatType)

    @cached_property
    def _steps_left(self) -> int:
        return _SHORT_CHAIN * len(self.func.walk())

    def may_walk_on(self, depth: int) -> bool:
        """False only if many products share a very long chain, which would take quadratic time."""
        if depth < _SHORT_CHAIN:
            return True
        self._steps_left -= 1
        return self._steps_left > 0


def only_user(value: Value) -> Operation | None:
    """The op that has the value's one use, if it is in the value's block."""
    found = None
    for user, count in value.users.items():
        if count > 1 or len(value.users) > 1:
            count -= _idle_uses(user, value)
        if count > 1 or (count and found):
            return None
        found = user if count else found
    return found if found and found.block is value.block else None


def _idle_uses(user: Operation, value: Value) -> int:
    """An ignored `outs` is no use. Nor is asking for an extent that the value's own `outs` has."""
    if user.defn.traits & traits.SHAPE_ONLY and value.op and value.op.regions:
        return destination_of(value) is not None
    return sum(user.operands[position] is value for position in ignored_operands(user))
