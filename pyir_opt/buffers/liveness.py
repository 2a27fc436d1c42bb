"""Which buffers an op may overwrite: those that we own, and that nothing reads after it.

`walk_function` goes through each block in the order in which it runs. A backward sweep has first
found the last use of each value. The walk then puts each result into a `Buffer`, which is a set of
aliases with the last read of any of them. Two values join a buffer only when the walk reaches the
op that makes them alias. Nothing is missed until then, since that op is itself a use.

A region that runs at most once may overwrite the buffers that die at its op. A loop's body may
overwrite only what the loop carries, and only if no other value can ever have that buffer.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum

from pyir_opt.buffers.accesses import has_scalar_body, is_opaque, is_tensor, is_unset, is_within
from pyir_opt.buffers.aliases import WRITABLE, Aliases
from pyir_opt.ir import Block, Operation, Value, integer_of, traits, written_operands
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.interfaces import elementwise_operands
from pyir_opt.ir.search import reachable

NEVER = -1
BEYOND = sys.maxsize
"""The position of a use that comes after the block has ended."""


class _Captured(dict[Operation, list[Value]]):
    """The tensors from outside that an op's regions use. Each op is searched once, at any depth."""

    def __missing__(self, op: Operation) -> list[Value]:
        found = self[op] = list(dict.fromkeys(value for _, value in self.uses(op)))
        return found

    def uses(self, op: Operation) -> Iterator[tuple[Operation, Value]]:
        """Each such tensor, with the op directly inside this one that uses or captures it."""
        for inner in op.children:
            for value in inner.operands + self[inner] if inner.regions else inner.operands:
                if is_tensor(value) and not (value.block and value.block.parent is op):
                    yield inner, value


class Uses:
    """The last uses in a block, as indices into `ops`. A use in a region counts as its op's."""

    def __init__(self, block: Block, aliases: Aliases, captured: _Captured) -> None:
        self.ops = block.ops
        self._captured = captured
        self.last_read: dict[Value, int] = {}
        """The last read of each value's elements, directly or through a view."""
        self.last_use: dict[Value, int] = {}
        """The last use of any kind, other than the `queries`."""
        self.queries: dict[Value, list[tuple[int, Operation]]] = {}
        """The ops that ask only for a value's shape and could do so earlier, with their places."""
        self.captures: dict[Operation, list[Value]] = {}
        """The tensors from outside that an op's regions use, if there are any."""
        self.open: dict[Operation, list[int]] = {}
        """The positions of the destinations that an op could swap for others. They are not read."""
        if block.region and len(block.region.blocks) > 1:
            for value in block.args + [result for op in self.ops for result in op.results]:
                if any(user.ancestor_in(block) is None for user in value.users):
                    self.last_read[value] = self.last_use[value] = BEYOND
        for position in reversed(range(len(self.ops))):
            self._note(self.ops[position], position, aliases)

    def _note(self, op: Operation, position: int, aliases: Aliases) -> None:
        own = op.defn.traits
        if own & traits.SHAPE_ONLY and self._note_query(op, position):
            return
        if own & traits.VIEW and op.results[0] not in self.last_read:
            unread = [0]
        elif unread := aliases.open_destinations(op):
            self.open[op] = unread
        for index, value in enumerate(op.operands):
            self.last_use.setdefault(value, position)
            if index not in unread:
                self.last_read.setdefault(value, position)
        if own & traits.VIEW and not unread:
            source, view = op.operands[0], op.results[0]
            self.last_read[source] = max(self.last_read[source], self.last_read[view])
        if op.regions:
            self._note_captures(op, position)

    def _note_captures(self, op: Operation, position: int) -> None:
        captured: dict[Value, None] = {}
        for inner, value in self._captured.uses(op):
            is_query = op.defn.flow and inner.defn.traits & traits.SHAPE_ONLY
            if not (is_query and self._note_query(inner, position)):
                captured[value] = None
        if captured:
            self.captures[op] = list(captured)
            for value in captured:
                self.last_use.setdefault(value, position)
                self.last_read.setdefault(value, position)

    def _note_query(self, op: Operation, position: int) -> bool:
        """A query can run earlier if its other operands are constant axes that the tensor has."""
        source, *axes = op.operands
        movable = all(integer_of(axis) in range(source.type.rank) for axis in axes)
        if movable:
            self.queries.setdefault(source, []).append((position, op))
        return movable


class Owner(Enum):
    """Who owns a buffer. Only the first two allow a write. A remark puts a name before the text."""

    FUNCTION = "is a temporary"
    WRITABLE = "is a writable argument"
    CALLER = "belongs to the caller"
    UPDATE = "is what a writable argument must hold in the end"
    CONSTANT = "is a constant"
    NOBODY = "has no buffer yet"
    LOOP = "is carried by a loop that does not own it"
    OUTSIDE = "comes from outside the loop or block"
    OPAQUE = "may be shared with an op that we cannot see into"
    WHOLE = "is a part of a larger tensor"
    SUCCESSOR = "has been overwritten already"

    @property
    def allows_writes(self) -> bool:
        return self is Owner.FUNCTION or self is Owner.WRITABLE


_COPIED_FIRST = (Owner.CONSTANT, Owner.NOBODY, Owner.OUTSIDE, Owner.SUCCESSOR)
"""A bufferizer gives a new buffer to an op whose destination is one of these."""


class Buffer:
    """The values that may alias at one point of a block. A write ends it and starts another."""

    __slots__ = ("last_read", "last_use", "memory", "owner", "reusable", "values")

    def __init__(self, owner: Owner, memory: Value | None = None, reusable: bool = False) -> None:
        self.owner = owner
        self.memory = memory
        """The result for which the memory was allocated, if there is one."""
        self.reusable = reusable
        """Whether it can be recycled: this block allocated it, and its first value fills it."""
        self.values: list[Value] = []
        self.last_read = self.last_use = NEVER

    def absorb(self, other: Buffer) -> None:
        self.values += other.values
        self.memory = self.memory or other.memory
        self.last_read = max(self.last_read, other.last_read)
        self.last_use = max(self.last_use, other.last_use)
        self.restrict_to(other.owner)
        self.reusable = False

    def restrict_to(self, owner: Owner) -> None:
        """Of two possible owners, the stricter one counts."""
        if self.owner.allows_writes and owner is not Owner.FUNCTION:
            self.owner = owner


class Liveness:
    """The buffers of one block, at the point that the walk has reached."""

    def __init__(self, block: Block, aliases: Aliases, outer: Liveness | None = None) -> None:
        self._block, self._outer = block, outer
        self._captured: _Captured = outer._captured if outer else _Captured()
        self.uses = Uses(block, aliases, self._captured)
        self.aliases = aliases
        self.now = NEVER
        """The position of the op that is about to run."""
        self.delayed: set[Operation] = set()
        self.waiting: dict[int, list[Operation]] = {}
        """The ops that have been moved down, by the position of the op that they now follow."""
        self.buffers: dict[Value, Buffer] = {}
        self.freed: dict[Buffer, None] = {}
        """The reusable buffers that have died, oldest first. A client may take them from here."""

    def buffer_of(self, value: Value) -> Buffer:
        return self.buffers.get(value) or self.add(value, Buffer(Owner.OUTSIDE))

    def conflict(self, op: Operation, value: Value, result: Value, when: int) -> str:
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
                    return "is not accessed elementwise"
        return ""

    def later_queries(self, buffer: Buffer) -> list[Operation]:
        """The ops from the current one on that ask for the shape of a value in the buffer."""
        queries = self.uses.queries
        found = (query for value in buffer.values for query in queries.get(value, [])[::-1])
        return [op for position, op in found if position >= self.now and op.block]

    def dies_here(self, buffer: Buffer) -> bool:
        return buffer.last_use <= self.now and not self.later_queries(buffer)

    def fills_buffer(self, value: Value) -> bool:
        """Whether the value covers all of its buffer, and is not a slice."""
        buffer = self.buffer_of(value)
        return (buffer.reusable and value is buffer.values[0]) or not self.aliases.is_slice(value)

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
        """Record that the current op puts the result into new memory."""
        self.add(result, Buffer(Owner.FUNCTION, result, reusable=True))

    def overwrite(self, value: Value, result: Value) -> Buffer:
        """Record that the current op writes the result over the value."""
        old = self.buffer_of(value)
        reusable = old.reusable and old.owner is Owner.FUNCTION and self.fills_buffer(value)
        new = self.add(result, Buffer(old.owner, old.memory, reusable))
        old.owner, old.reusable = Owner.SUCCESSOR, False
        return new

    def delay(self, op: Operation, position: int) -> None:
        """Record that the op has moved to just after the one at that position."""
        self.delayed.add(op)
        self.waiting.setdefault(position, []).insert(0, op)

    def walk(self) -> Walk:
        """An op that has been delayed comes a second time, in its new place."""
        for self.now, first in enumerate(self.uses.ops):  # noqa: B020
            yield from self._run(first)
            for op in self.waiting.pop(self.now, ()):
                self.delayed.remove(op)
                yield from self._run(op)

    def _run(self, op: Operation) -> Walk:
        reads = op.operands + self.uses.captures.get(op, [])
        yield op, self
        if op in self.delayed:
            return
        if op.regions and op.block and not has_scalar_body(op):
            yield from self._walk_regions(op)
        if is_opaque(op):
            self._lose_track(op)
        for result in op.results:
            if result not in self.buffers and is_tensor(result):
                self._place(op, result)
        for value in reads:
            buffer = self.buffers.get(value)
            if buffer and buffer.reusable and buffer.last_read == self.now:
                self.freed[buffer] = None

    def _lose_track(self, op: Operation) -> None:
        """The op may keep or return any buffer that it touches, so none may be overwritten."""
        touched = (*op.operands, *self.uses.captures.get(op, ()), *op.results)
        self._give_up(filter(is_tensor, touched))

    def _give_up(self, values: Iterable[Value]) -> None:
        for buffer in map(self.buffer_of, values):
            if self._outer and buffer.owner is not Owner.OPAQUE:
                self._outer._give_up(one for one in buffer.values if one.block is not self._block)
            buffer.owner = Owner.OPAQUE

    def _place(self, op: Operation, result: Value) -> None:
        """Gives the result the buffer that a bufferizer would."""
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
        needed = old.owner is Owner.FUNCTION and old.last_read > self.now
        if not (consumed or is_unset(value) or self.fills_buffer(value)):
            self.add(result, Buffer(Owner.WHOLE))
        elif not consumed and (needed or old.owner in _COPIED_FIRST):
            self.allocate(result)
        elif (new := self.overwrite(value, result)).owner is Owner.WRITABLE:
            new.owner = Owner.UPDATE

    def _walk_regions(self, op: Operation) -> Walk:
        if op.defn.traits & (traits.UNKNOWN | traits.GRAPH):
            return
        if not op.defn.flow or any(len(region.blocks) > 1 for region in op.regions):
            yield from walk_function(op, self.aliases)
            self._lose_track(op)
        elif op.defn.effects.written:  # Its results are its destinations, whatever the body does.
            yield from walk_function(op, self.aliases)
        elif op.defn.traits & traits.REPEATS:
            yield from self._walk_loop(op)
        else:
            yield from self._walk_branches(op)

    def _walk_branches(self, op: Operation) -> Walk:
        edges, captured = flow_of(op), self.uses.captures.get(op, [])
        arguments = {edge.target: edge.pairs for edge in edges if edge.source is op}
        sides = {}
        for block in op.blocks:
            inner = sides[block] = Liveness(block, self.aliases, self)
            copies: dict[Buffer, Buffer] = {}
            inside = [(one, one) for one in inner.uses.last_use if one in self.buffers]
            for source, value in inside + arguments.get(block, []):
                buffer = self.buffer_of(source)
                if buffer not in copies:
                    copies[buffer] = Buffer(buffer.owner, buffer.memory)
                    if not self.dies_here(buffer):
                        copies[buffer].last_read = copies[buffer].last_use = BEYOND
                inner.add(value, copies[buffer])
            yield from inner.walk()
        for value in captured:
            self.buffer_of(value).reusable = False  # A region may have taken it.
        for result in filter(is_tensor, op.results):
            self.add(result, Buffer(Owner.FUNCTION, reusable=True))
        for edge in edges:
            if edge.target is op and edge.source is not op and (side := edge.source.block):
                given = {arg: source for source, arg in arguments.get(side, [])}
                self._take_results(op, sides[side], edge.pairs, given)

    def _take_results(
        self,
        op: Operation,
        inner: Liveness,
        pairs: list[tuple[Value, Value]],
        arguments: dict[Value, Value],
    ) -> None:
        """Each result of a branch may have the buffer of the value that one side yields for it."""
        first_results: dict[Buffer, Value] = {}
        for value, result in pairs:
            if not is_tensor(value):
                continue
            given = inner.buffer_of(value)
            self.merge(result, first_results.setdefault(given, result))
            taken = self.buffer_of(result)
            taken.restrict_to(given.owner)
            taken.reusable &= given.reusable and inner.fills_buffer(value)
            if given.memory and is_within(given.memory, op):
                taken.memory = result
            taken.memory = taken.memory or given.memory
            for source in (arguments.get(one, one) for one in given.values):
                if not is_within(source, op):
                    self.merge(result, source)

    def _walk_loop(self, loop: Operation) -> Walk:
        edges = [(edge.source, *pair) for edge in flow_of(loop) for pair in edge.pairs]
        edges = [edge for edge in edges if is_tensor(edge[1])]
        leaks = {to for source, x, to in edges if source is not loop and not _is_private(x, source)}
        shared = self._shared_arguments(loop, edges, leaks)
        yielded_owners: dict[Value, Owner] = {}
        for block in loop.blocks:
            inner = Liveness(block, self.aliases, self)
            for arg in block.args:
                inner.add(arg, Buffer(Owner.LOOP if arg in shared else Owner.FUNCTION))
            yield from inner.walk()
            yielded_owners.update({x: inner.buffer_of(x).owner for x in block.terminator.operands})
        for result in filter(is_tensor, loop.results):
            self.allocate(result)
        if leaks:  # Such a value may come from anywhere, and end up anywhere.
            self._lose_track(loop)
            return
        for arg in (arg for block in loop.blocks for arg in block.args):
            self.add(arg, Buffer(Owner.FUNCTION))
        for source, value, receiver in edges:
            # Where the body yields an argument as it is or overwritten, the buffer goes on.
            start = value if source is loop else self.aliases.root(value)
            if source is loop or (start.argument_of and start.argument_of.parent is loop):
                self.merge(receiver, start)
            if source is not loop:
                self.buffer_of(receiver).restrict_to(yielded_owners.get(value, Owner.LOOP))

    def _shared_arguments(
        self, loop: Operation, edges: list[tuple[Operation, Value, Value]], leaks: set[Value]
    ) -> set[Value]:
        """The carried values that the body may not overwrite.

        It may overwrite one that starts as a temporary, if that dies at the loop and reaches the
        body in no other way, and if each trip passes on a buffer that goes nowhere else.
        """
        starts = Counter(map(self.buffer_of, loop.operands))
        # The body could move an argument's update to another place, where we would not know it.
        has_update = any(buffer.owner in (Owner.WRITABLE, Owner.UPDATE) for buffer in starts)
        starts.update(map(self.buffer_of, self.uses.captures.get(loop, [])))
        shared, becomes = list(leaks), defaultdict(list)
        entered: dict[tuple[Operation, Value], Block] = {}
        for source, value, receiver in edges:
            becomes[value].append(receiver)
            block = receiver.argument_of
            if block and entered.setdefault((source, value), block) is not block:
                shared.append(value)  # Two regions get it, as in `tosa.while_loop`.
            if source is loop:
                start = self.buffer_of(value)
                is_own = start.owner is Owner.FUNCTION and starts[start] == 1
                if has_update or not (is_own and self.dies_here(start)):
                    shared.append(receiver)
        return set(reachable(shared, becomes.__getitem__))


Walk = Iterator[tuple[Operation, Liveness]]
"""Each op just before it runs. The client may edit or delay it, and add ops before it."""


def walk_function(function: Operation, aliases: Aliases) -> Walk:
    """Walks each block by itself, with no right to overwrite a buffer from another block."""
    regions = (region for region in function.regions if region.blocks)
    for block in (block for region in regions for block in reverse_postorder(region)):
        live = Liveness(block, aliases)
        if function.defn.traits & traits.ISOLATED and block is function.body:
            for arg in block.args:
                # The mark does not help if a caller passes what it may not overwrite itself.
                is_ours = aliases.origins(arg) == WRITABLE
                live.add(arg, Buffer(Owner.WRITABLE if is_ours else Owner.CALLER))
        yield from live.walk()


def _is_private(value: Value, end: Operation) -> bool:
    """Whether the terminator passes on a buffer of its own block that goes nowhere else."""
    block = end.block
    if value.block is not block or value.users[end] > 1:
        return False
    if value.op and value.op.defn.traits & traits.CONSTANT:
        return False
    for op in (value.op, *value.users):
        if op and op is not end:
            passes_on = op.regions and not op.defn.effects.written
            if passes_on or op.block is not block or op.defn.traits & traits.VIEW or is_opaque(op):
                return False
    return True
