"""Which buffers an op may overwrite: a walk through one block, in the order in which it runs.

Values join a buffer as the walk reaches the view or the branch that makes them share it. Until
then nothing is missed, since that op is itself a use. `walks` takes this into regions.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.analysis.buffers import Buffer, Owner
from pyir_opt.analysis.destinations import Destinations
from pyir_opt.analysis.uses import NEVER, Uses, is_tensor, is_unset
from pyir_opt.ir import Block, Operation, Value, traits, written_operands
from pyir_opt.ir.interfaces import elementwise_operands

OPAQUE = traits.UNKNOWN | traits.MAY_ALIAS

_COPIED_FIRST = (Owner.CONSTANT, Owner.NOBODY, Owner.OUTSIDE, Owner.SUCCESSOR)
"""A bufferizer gives an op that writes into one of these a new buffer."""


class Liveness:
    def __init__(self, block: Block, destinations: Destinations) -> None:
        self.uses = Uses(block, destinations)
        self.destinations = destinations
        self.now = NEVER
        """The position of the op that is about to run."""
        self.delayed: set[Operation] = set()
        self.waiting: dict[int, list[Operation]] = {}
        """The ops that have been moved down, by the position of the op that they now follow."""
        self.buffers: dict[Value, Buffer] = {}
        self.allocated: dict[Value, int] = {}
        """The results that needed new memory, with their positions."""
        self.freed: dict[Buffer, None] = {}
        """The spare buffers that have died, oldest first, until someone takes them from here."""

    def ops(self) -> Iterator[Operation]:
        """Steps `now` through the block. An op that has moved down comes again in its new place."""
        for position, op in enumerate(self.uses.ops):
            self.now = position
            yield op
            for delayed in self.waiting.pop(position, ()):
                self.delayed.remove(delayed)
                yield delayed

    def delay(self, op: Operation, position: int) -> None:
        """The op has moved to just after the one at that position."""
        self.delayed.add(op)
        self.waiting.setdefault(position, []).insert(0, op)

    def buffer_of(self, value: Value) -> Buffer:
        return self.buffers.get(value) or self.add(value, Buffer(Owner.OUTSIDE))

    def obstacle(self, op: Operation, value: Value, result: Value, when: int) -> str:
        """Why the op, at that position, cannot write the result over the value, or "" if it can."""
        buffer = self.buffer_of(value)
        if not buffer.owner.allows_writes:
            return buffer.owner.value
        if buffer.last_read > when:
            return "is read again later"
        if any(self.buffers.get(one) is buffer for one in self.uses.captures.get(op, ())):
            return "is also read inside the body"
        unread = self.uses.open.get(op, ())
        for position, other in enumerate(op.operands):
            if self.buffers.get(other) is buffer and position not in unread:
                if other is not value:
                    return f"shares its buffer with {other!r}"
                if position not in elementwise_operands(op, result):
                    return "is not read in step with the writes"
        return ""

    def later_queries(self, buffer: Buffer) -> list[Operation]:
        """The ops from the current one on that ask for the shape of a value in the buffer."""
        queries = self.uses.queries
        found = (query for value in buffer.values for query in queries.get(value, [])[::-1])
        return [op for position, op in found if position >= self.now and op.block]

    def is_last_use(self, buffer: Buffer) -> bool:
        return buffer.last_use <= self.now and not self.later_queries(buffer)

    def add(self, value: Value, buffer: Buffer) -> Buffer:
        self.buffers[value] = buffer
        buffer.values.append(value)
        buffer.last_read = max(buffer.last_read, self.uses.last_read.get(value, NEVER))
        buffer.last_use = max(buffer.last_use, self.uses.last_use.get(value, NEVER))
        return buffer

    def merge(self, a: Value, b: Value) -> None:
        large, small = self.buffer_of(a), self.buffer_of(b)
        if len(large.values) < len(small.values):
            large, small = small, large
        if large is not small:
            large.absorb(small)
            self.buffers.update(dict.fromkeys(small.values, large))

    def allocate(self, result: Value) -> None:
        self.allocated[result] = self.now
        self.add(result, Buffer(Owner.US, result, spare=True))

    def overwrite(self, value: Value, result: Value) -> Buffer:
        """The current op writes that result over the value."""
        old = self.buffer_of(value)
        spare = old.spare and old.owner is Owner.US and self.fills_buffer(value)
        new = self.add(result, Buffer(old.owner, old.memory, spare=spare))
        old.owner, old.spare = Owner.SUCCESSOR, False
        return new

    def fills_buffer(self, value: Value) -> bool:
        """Whether it is more than a slice."""
        buffer = self.buffer_of(value)
        return (buffer.spare and value is buffer.values[0]) or not self.destinations.is_slice(value)

    def run(self, op: Operation) -> None:
        """Give the op's results their buffers, unless they have some."""
        own = op.defn.traits
        if own & OPAQUE or op.defn.effects.call:
            self.lose_track(op)
        for result in op.results:
            if result not in self.buffers and is_tensor(result):
                self._place(op, result)

    def free_dead(self, values: list[Value]) -> None:
        """Of those that the current op has used."""
        for value in values:
            buffer = self.buffers.get(value)
            if buffer and buffer.spare and buffer.last_read == self.now:
                self.freed[buffer] = None

    def lose_track(self, op: Operation) -> None:
        """The op may keep, or give back, any buffer that it touches."""
        for value in (*op.operands, *self.uses.captures.get(op, ()), *op.results):
            if is_tensor(value):
                self.buffer_of(value).owner = Owner.OPAQUE

    def _place(self, op: Operation, result: Value) -> None:
        own = op.defn.traits
        if own & traits.VIEW:
            self.add(result, self.buffer_of(op.operands[0]))
        elif own & (traits.CONSTANT | traits.UNSET):
            self.add(result, Buffer(Owner.CONSTANT if own & traits.CONSTANT else Owner.NOBODY))
        elif written := written_operands(op):
            self._place_over(op.operands[written[result.index]], result, own & traits.IN_PLACE)
        else:
            self.allocate(result)

    def _place_over(self, value: Value, result: Value, consumed: int) -> None:
        old = self.buffer_of(value)
        needed = old.owner is Owner.US and old.last_read > self.now
        if not (consumed or is_unset(value) or self.fills_buffer(value)):
            self.add(result, Buffer(Owner.WHOLE))
        elif not consumed and (needed or old.owner in _COPIED_FIRST):
            self.allocate(result)
        elif (new := self.overwrite(value, result)).owner is Owner.LENT:
            new.owner = Owner.UPDATE
