"""What the `nn` side and the linalg side both ask about the function around a product."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import destination_of, is_needed
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import can_read
from pyir_opt.ir import FloatType, Operation, Type, Value, ignored_operands, traits

_SHORT_CHAIN = 8
"""A chain is always followed this far. Beyond that, each step is paid from a shared budget."""


class Options(NamedTuple):
    """The options of `fold-matmul`, which its definition describes."""

    scale: bool
    results: bool
    split_sums: bool


class Context:
    def __init__(self, func: Operation, aliases: Aliases, options: Options) -> None:
        self.func, self.aliases, self.options = func, aliases, options
        self.shapes = Shapes(func)

    def moves_scales(self, element: Type) -> bool:
        """Whether scales may move without `fastmath` flags. An integer wraps alike in any order."""
        return self.options.scale or not isinstance(element, FloatType)

    def may_reach(self, value: Value, reader: Operation, depth: int) -> bool:
        """Whether a product may read a value that lies this far up the chain to its input.

        Without the budget, many products on one very long chain would take quadratic time.
        """
        if depth >= _SHORT_CHAIN:
            self._budget -= 1
            if self._budget <= 0:
                return False
        return bool(can_read(self.aliases, value, reader))

    @cached_property
    def _budget(self) -> int:
        return _SHORT_CHAIN * len(self.func.walk())


def only_user(value: Value) -> Operation | None:
    """Returns the op that has the value's one real use, if that op is in the value's block."""
    found = None
    for user, count in value.users.items():
        if count > 1 or len(value.users) > 1:
            count -= _idle_uses(user, value)
        if count > 1 or (count and found):
            return None
        found = user if count else found
    return found if found and found.block is value.block else None


def _idle_uses(user: Operation, value: Value) -> int:
    """Counts the uses that need only the value's buffer, or a shape that its `outs` has too."""
    if user.defn.traits & traits.SHAPE_ONLY and value.op and value.op.regions:
        return destination_of(value) is not None
    if user.defn.traits & traits.VIEW and user.operands[0] is value:
        return not is_needed(user.results[0])
    return sum(user.operands[position] is value for position in ignored_operands(user))
