"""The state of the sweep: which values have moved to another layout, and which should."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pyir_opt.buffers.legality import can_replace
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_index
from pyir_opt.ir import Operation, TensorType, Value, integer_of
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.transposes import (
    Order,
    Transposer,
    inverse,
    keeps_elements_in_place,
    permuted,
)


class Moved(NamedTuple):
    """What stands for an old result: its elements, with the axes in this order."""

    value: Value
    order: Order


Rule = Callable[[Operation, "Layouts"], Sequence[Moved] | None]
"""Builds an op's results in another layout. If it returns None, it has built nothing."""


def channels_last_order(rank: int) -> Order:
    return (0, *range(2, rank), 1) if rank > 2 else tuple(range(rank))


class Layouts(Transposer):
    def __init__(self, rw: Rewriter, images: Iterable[Value]) -> None:
        super().__init__(rw)
        self.images = _with_sources(images)
        """The values that a convolution or a pooling will read, perhaps after some other ops."""
        self.gathers: dict[Operation, Order] = {}
        """The ops whose bodies extract elements from a moved value, with the order of that."""
        self._orders: dict[Value, Order] = {}

    def order_of(self, value: Value) -> Order | None:
        """The order in which a moved value is at hand, so that `transposed` builds nothing."""
        return self._orders.get(value)

    def replace(self, op: Operation, results: Sequence[Moved]) -> None:
        restored = [self._restore(old, *new) for old, new in zip(op.results, results, strict=True)]
        for old, new in zip(op.results, results, strict=True):
            new.value.name = new.value.name or old.name
        names = [value.name for value in restored]
        self.rw.replace(op, restored)
        for value, name, new in zip(restored, names, results, strict=True):
            value.name = name
            if value in self._orders:
                self._redirect_scalar_reads(value, new)

    def _restore(self, old: Value, new: Value, order: Order) -> Value:
        """Builds the value in its old layout."""
        back = inverse(order)
        if keeps_elements_in_place(new.type.shape, back) and can_replace(self.rw.aliases, old, new):
            return self.reshape(new, back)
        restored = self.transpose(new, back)
        self._orders[restored] = order
        return restored

    def _redirect_scalar_reads(self, value: Value, moved: Moved) -> None:
        """An extent or a single element is as easy to get in the new layout."""
        for user in list(value.users):
            if user.defn is tensor.extract:
                self.rw.set_operands(user, [moved.value, *permuted(user.operands[1:], moved.order)])
                if (parent := user.parent) and linalg.INDEXING.of(parent):
                    self.gathers.setdefault(parent, moved.order)
            elif user.defn is tensor.dim and (axis := integer_of(user[tensor.AXIS])) in moved.order:
                place = build_index(self.rw.before(user), moved.order.index(axis))
                self.rw.set_operands(user, [moved.value, place])


def _with_sources(images: Iterable[Value]) -> set[Value]:
    """Adds the values whose axes reach one of these images unchanged."""
    found: set[Value] = set()
    pending = list(images)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += _sources(value)
    return found


_KEEP_AXES = (tensor.pad, tensor.concat, tensor.extract_slice, tensor.insert_slice, tensor.cast)


def _sources(value: Value) -> list[Value]:
    if not (op := value.op):
        return []
    if op.defn in _KEEP_AXES:
        tensors = [x for x in op.operands if isinstance(x.type, TensorType)]
        return [
            x
            for x in tensors
            if isinstance(value.type, TensorType) and x.type.rank == value.type.rank
        ]
    if op.defn is tensor.expand_shape:  # The channels of a grouped convolution are split like this.
        return [op[tensor.SOURCE]] if op[tensor.REASSOCIATION][:2] == ((0,), (1, 2)) else []
    if (view := linalg.structured(op)) and view.is_parallel and view.on_tensors:
        written = view.init_maps[value.index]
        return [x for x, read in zip(view.inputs, view.input_maps, strict=True) if read is written]
    return []
