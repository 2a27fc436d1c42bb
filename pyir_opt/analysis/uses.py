"""Where in one block each tensor is used for the last time, and in which way."""

from __future__ import annotations

import sys

from pyir_opt.analysis.destinations import Destinations, is_within
from pyir_opt.ir import AnyTensorType, Block, Operation, Value, ignored_operands, integer_of, traits

NEVER = -1
BEYOND = sys.maxsize
"""The position of a use that comes after the block has ended."""


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, AnyTensorType)


def is_unset(value: Value) -> bool:
    return bool(value.op and value.op.defn.traits & traits.UNSET)


def reads_elements(user: Operation, value: Value) -> bool:
    """False if the user wants only the shape of the value, or only its buffer."""
    if user.defn.traits & traits.SHAPE_ONLY:
        return False
    if user.regions and value not in user.operands[-len(user.results) :]:
        return True  # the commonest case: an input of a linalg op
    ignored = [user.operands[position] for position in ignored_operands(user)]
    return ignored.count(value) < value.users[user]


def open_destinations(op: Operation, destinations: Destinations) -> list[int]:
    """The positions at which the op could as well write into any other buffer.

    A slice is not open: what is written there is meant to end up in the larger tensor.
    """
    return [
        position
        for position in ignored_operands(op)
        if is_unset(value := op.operands[position])
        or not (destinations.is_pinned(value) or destinations.is_slice(value))
    ]


class Uses:
    """A position is an index into `ops`. A use inside a region has that of the op around it."""

    def __init__(self, block: Block, destinations: Destinations) -> None:
        self.ops = block.ops
        self.last_read: dict[Value, int] = {}
        """Of its elements. That includes reads of its views, but not an open destination."""
        self.last_use: dict[Value, int] = {}
        """Of any kind, but for the `queries`."""
        self.queries: dict[Value, list[tuple[int, Operation]]] = {}
        """The ops that ask only for its shape, and could do so earlier."""
        self.captures: dict[Operation, list[Value]] = {}
        """The tensors from outside that an op's regions use, if there are any."""
        self.open: dict[Operation, list[int]] = {}
        if block.region and len(block.region.blocks) > 1:
            self._note_other_blocks(block)
        for position in reversed(range(len(self.ops))):
            self._note(self.ops[position], position, destinations)

    def _note_other_blocks(self, block: Block) -> None:
        for value in block.args + [result for op in self.ops for result in op.results]:
            if any(user.ancestor_in(block) is None for user in value.users):
                self.last_read[value] = self.last_use[value] = BEYOND

    def _note(self, op: Operation, position: int, destinations: Destinations) -> None:
        own = op.defn.traits
        if own & traits.SHAPE_ONLY and self._note_query(op, position):
            return
        if own & traits.VIEW and op.results[0] not in self.last_read:
            unread = [0]
        elif unread := open_destinations(op, destinations):
            self.open[op] = unread
        for index, value in enumerate(op.operands):
            self.last_use.setdefault(value, position)
            if index not in unread:
                self.last_read.setdefault(value, position)
        if own & traits.VIEW and not unread:
            source, view = op.operands[0], op.results[0]
            self.last_read[source] = max(self.last_read[source], self.last_read[view])
        if op.regions:
            self._note_regions(op, position)

    def _note_regions(self, op: Operation, position: int) -> None:
        captured: dict[Value, None] = {}
        may_leave = not op.defn.traits & (traits.UNKNOWN | traits.ISOLATED)
        for inner in op.walk()[1:]:
            for value in inner.operands:
                if isinstance(value.type, AnyTensorType) and not is_within(value, op):
                    asks = may_leave and inner.defn.traits & traits.SHAPE_ONLY
                    if not (asks and inner.parent is op and self._note_query(inner, position)):
                        captured[value] = None
        if captured:
            self.captures[op] = list(captured)
            for value in captured:
                self.last_use.setdefault(value, position)
                self.last_read.setdefault(value, position)

    def _note_query(self, op: Operation, position: int) -> bool:
        """It can run earlier if its other operands are constant axes that the tensor has."""
        source, *axes = op.operands
        movable = all(integer_of(axis) in range(source.type.rank) for axis in axes)
        if movable:
            self.queries.setdefault(source, []).append((position, op))
        return movable
