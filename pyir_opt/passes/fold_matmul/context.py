"""What both levels ask about the function around a product."""

from __future__ import annotations

from pyir_opt.analysis.destinations import Destinations
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects.func import is_writable_argument
from pyir_opt.ir import Operation, Value, ignored_operands, traits


class Context:
    def __init__(self, func: Operation, moves_scales: bool) -> None:
        self.moves_scales = moves_scales
        self.shapes = Shapes(func)
        destinations = Destinations()
        self.is_pinned = destinations.is_pinned
        self._root = destinations.buffer_root
        arguments = [arg for block in func.regions[0].blocks[:1] for arg in block.args]
        self._overwritten = set(filter(is_writable_argument, arguments))
        if self._overwritten:
            writes = [op for op in func.walk() if op.defn.traits & traits.IN_PLACE]
            self._overwritten &= {self._root(op.results[0]) for op in writes}

    def is_volatile(self, value: Value) -> bool:
        """Whether it lies in an argument that is overwritten. No read may move past that write."""
        return bool(self._overwritten) and self._root(value) in self._overwritten


def only_user(value: Value) -> Operation | None:
    """The op that has the value's one use, if it is in the value's block.

    An `outs` that is ignored is no use, so a buffer that `inplace` has recycled is no obstacle.
    """
    found = None
    for user, count in value.users.items():
        if count > 1 or len(value.users) > 1:
            count -= sum(user.operands[i] is value for i in ignored_operands(user))
        if count > 1 or (count and found):
            return None
        found = user if count else found
    return found if found and found.block is value.block else None
