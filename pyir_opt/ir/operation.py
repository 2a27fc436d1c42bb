"""The IR itself: operations hold regions, regions hold blocks, and blocks hold operations.

The methods that edit keep use lists and order right, and tell no one. Passes call them only on
ops that they are still putting together, and edit the module through the `Rewriter`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from pyir_opt.ir.attributes import NO_ATTRS, DictAttr
from pyir_opt.ir.locations import Location
from pyir_opt.ir.opdef import OpDef
from pyir_opt.ir.source import NOWHERE, Origin
from pyir_opt.ir.traits import ISOLATED
from pyir_opt.ir.types import Type

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Field(Protocol[T_co]):
    """A named part of an op: an attribute's `Key`, or a group of operands or results."""

    def of(self, op: Operation) -> T_co: ...


_ORDER_GAP = 1 << 24
"""Appended ops differ this much in `order`, so that most insertions renumber nothing."""

_MOST_SEARCHED = 64
"""An op with more operands keeps an index of them, or replacing each would take quadratic time."""


class Value:
    """A result of `op`, or an argument of the block `argument_of`."""

    __slots__ = ("argument_of", "index", "location", "name", "op", "type", "users")

    def __init__(
        self, type: Type, op: Operation | None, index: int, argument_of: Block | None = None
    ) -> None:
        self.type = type
        self.op = op
        self.index = index
        self.argument_of = argument_of
        self.name = ""
        """Such as `%x` or `%x#1`. `uniquify_names` replaces empty or repeated ones."""
        self.location: Location | None = None
        """The `loc(...)` written on a block argument."""
        self.users: dict[Operation, int] = {}
        """How many times each op has it as an operand."""

    @property
    def block(self) -> Block | None:
        return self.op.block if self.op else self.argument_of

    @property
    def exists(self) -> bool:
        """False once its op is erased, or has dropped this result or argument."""
        block = self.argument_of
        holder = block.parent if block else self.op
        if not (holder and holder.block):
            return False
        values = block.args if block else holder.results
        return self.index < len(values) and values[self.index] is self

    def made_by(self, *defns: OpDef | str) -> Operation | None:
        """Its defining op, if that is one of these or the in-place variant of one."""
        op = self.op
        return op if op and (op.defn.plain in defns or op.defn.plain.name in defns) else None

    def replace_uses(self, new: Value) -> None:
        for user in list(self.users):
            user.replace_operand(self, new)

    def __repr__(self) -> str:
        """Its name. A pass's new values get theirs when it ends, so those are described."""
        if self.name or not self.op:
            return self.name or f"argument {self.index} of a new block"
        source = next((value.name for value in self.op.operands if value.name), "")
        return f"a new {self.op.name}" + (f" of {source}" if source else "")


class Operation:
    """One class for all ops; what differs by name is in `defn`."""

    __slots__ = (
        "_positions", "attrs", "block", "defn", "next", "operands", "order",
        "origin", "previous", "regions", "results", "successors",
    )  # fmt: skip

    def __init__(
        self,
        defn: OpDef,
        operands: Iterable[Value] = (),
        types: Sequence[Type] = (),
        attrs: DictAttr = NO_ATTRS,
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
        origin: Origin = NOWHERE,
    ) -> None:
        self.defn = defn
        self.operands = list(operands)
        for value in self.operands:
            users = value.users
            users[self] = users.get(self, 0) + 1
        self._positions: dict[Value, list[int]] | None = None
        """Where each value is, or once was, among many operands. It is built on first use."""
        if len(types) == 1:  # by far the commonest case
            self.results: tuple[Value, ...] = (Value(types[0], self, 0),)
        else:
            self.results = tuple([Value(type, self, i) for i, type in enumerate(types)])
        self.attrs = defn.with_defaults[attrs]
        self.regions = tuple(regions)
        for region in regions:
            region.op = self
        self.successors = tuple(successors)
        self.origin = origin
        self.block: Block | None = None
        """None before the op is inserted, and after it is erased."""
        self.previous: Operation | None = None
        self.next: Operation | None = None
        self.order = 0
        """Grows along the block, so that comparing two positions is O(1)."""

    def __getitem__(self, field: Field[T]) -> T:
        return field.of(self)

    def __repr__(self) -> str:
        return f"<{self.name} {', '.join(map(repr, self.results))}>"

    @property
    def name(self) -> str:
        return self.defn.name

    @property
    def label(self) -> str:
        """What a remark calls it: by its first result, if it has any."""
        return repr(self.results[0]) if self.results else f"a {self.name}"

    @property
    def location(self) -> Location:
        return self.origin.location()

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def body(self) -> Block:
        """The entry block of the first region."""
        return self.regions[0].blocks[0]

    @property
    def parent(self) -> Operation | None:
        block = self.block
        return block.region.op if block and block.region else None

    @property
    def function(self) -> Operation:
        """The nearest enclosing op that is isolated from above, or else the outermost op."""
        op = self
        while parent := op.parent:
            op = parent
            if op.defn.traits & ISOLATED:
                break
        return op

    @property
    def blocks(self) -> list[Block]:
        """The blocks of all its regions."""
        return [block for region in self.regions for block in region.blocks]

    @property
    def children(self) -> list[Operation]:
        """The ops directly inside it."""
        return [op for region in self.regions for block in region.blocks for op in block.ops]

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return tuple([value.type for value in self.operands])

    @property
    def result_types(self) -> tuple[Type, ...]:
        results = self.results
        return (results[0].type,) if len(results) == 1 else tuple([one.type for one in results])

    @property
    def is_used(self) -> bool:
        return any(result.users for result in self.results)

    def operand_groups(self) -> list[list[Value]]:
        """The operands, in one list for each group that the definition declares."""
        return [group.values(self) for group in self.defn.operands]

    def ancestor_in(self, block: Block) -> Operation | None:
        """Returns this op or its ancestor, whichever is directly in the block."""
        op: Operation | None = self
        while op and op.block is not block:
            op = op.parent
        return op

    def walk(self) -> list[Operation]:
        """Returns a list of this op and all ops nested in it, in preorder."""
        found = [self]
        if self.regions:
            _collect(self, found)
        return found

    def captures(self) -> list[Value]:
        """The values from outside that its regions use."""
        ops = self.walk()
        inside = {block for op in ops if op.regions for block in op.blocks}
        used = dict.fromkeys(value for op in ops[1:] for value in op.operands)
        return [value for value in used if value.block not in inside]

    def set_operand(self, index: int, value: Value) -> None:
        self._release(self.operands[index])
        self.operands[index] = value
        value.users[self] = value.users.get(self, 0) + 1
        if self._positions is not None:
            self._positions[value].append(index)

    def set_operands(self, values: Iterable[Value]) -> None:
        old, self.operands = self.operands, list(values)
        self._positions = None
        for value in self.operands:
            value.users[self] = value.users.get(self, 0) + 1
        for value in old:
            self._release(value)

    def replace_operand(self, old: Value, new: Value) -> None:
        operands = self.operands
        is_wide = len(operands) > _MOST_SEARCHED
        for index in self._operand_index().pop(old, []) if is_wide else range(len(operands)):
            if operands[index] is old:
                self.set_operand(index, new)

    def positions_of(self, value: Value) -> list[int]:
        """Where the value is among the operands."""
        operands = self.operands
        is_wide = len(operands) > _MOST_SEARCHED
        candidates = self._operand_index()[value] if is_wide else range(len(operands))
        return [index for index in dict.fromkeys(candidates) if operands[index] is value]

    def _operand_index(self) -> dict[Value, list[int]]:
        if self._positions is None:
            self._positions = defaultdict(list)
            for index, operand in enumerate(self.operands):
                self._positions[operand].append(index)
        return self._positions

    def _release(self, value: Value) -> None:
        users = value.users
        if users[self] == 1:
            del users[self]
        else:
            users[self] -= 1

    def detach(self) -> None:
        """Take it out of its block. It keeps its operands, and may be inserted elsewhere."""
        block, previous, following = self.block, self.previous, self.next
        if block is None:
            return
        if previous:
            previous.next = following
        else:
            block.first = following
        if following:
            following.previous = previous
        else:
            block.last = previous
        self.block = self.previous = self.next = None

    def erase(self) -> None:
        """Removes the op and everything in it, and drops their uses of values."""
        for op in self.walk() if self.regions else (self,):
            for value in op.operands:
                value.users.pop(op, None)
            op.operands = []
            op.detach()

    def clone(self, mapping: dict[Value, Value] | None = None) -> Operation:
        """A detached copy that reads operands through `mapping`, and adds its results to it."""
        mapping = {} if mapping is None else mapping
        copy = Operation(
            self.defn,
            [mapping.get(value, value) for value in self.operands],
            self.result_types,
            self.attrs,
            [region.clone(mapping) for region in self.regions],
            self.successors,
            self.origin,
        )
        for old, new in zip(self.results, copy.results, strict=True):
            new.name = old.name
            mapping[old] = new
        return copy


def _collect(parent: Operation, found: list[Operation]) -> None:
    for region in parent.regions:
        for block in region.blocks:
            op = block.first
            while op:
                found.append(op)
                if op.regions:
                    _collect(op, found)
                op = op.next


class Block:
    """Arguments, and a doubly linked list of operations."""

    __slots__ = ("args", "first", "last", "name", "region")

    def __init__(self, types: Iterable[Type] = ()) -> None:
        self.args = [Value(type, None, i, self) for i, type in enumerate(types)]
        self.first: Operation | None = None
        self.last: Operation | None = None
        self.region: Region | None = None
        self.name = ""

    @property
    def ops(self) -> list[Operation]:
        found, op = [], self.first
        while op:
            found.append(op)
            op = op.next
        return found

    def __iter__(self) -> Iterator[Operation]:
        """Iterates over a snapshot of the ops, skipping those that have left the block since."""
        return (op for op in self.ops if op.block is self)

    @property
    def parent(self) -> Operation | None:
        return self.region.op if self.region else None

    @property
    def terminator(self) -> Operation:
        assert self.last, "an empty block has no terminator"
        return self.last

    @property
    def successors(self) -> tuple[Block, ...]:
        return self.last.successors if self.last else ()

    @property
    def arg_types(self) -> tuple[Type, ...]:
        return tuple([arg.type for arg in self.args])

    def add_argument(self, type: Type) -> Value:
        self.args.append(Value(type, None, len(self.args), self))
        return self.args[-1]

    def set_arguments(self, args: Iterable[Value]) -> None:
        """Drop or reorder arguments, or adopt those of another block."""
        self.args = list(args)
        for index, arg in enumerate(self.args):
            arg.index, arg.argument_of = index, self

    def append(self, op: Operation) -> Operation:
        """Add a detached op at the end."""
        last = op.previous = self.last
        if last:
            last.next = op
            op.order = last.order + _ORDER_GAP
        else:
            self.first = op
        self.last = op
        op.block = self
        return op

    def insert(self, op: Operation, before: Operation | None) -> Operation:
        """Add a detached op before another, or at the end."""
        if before is None:
            return self.append(op)
        previous = before.previous
        op.block, op.previous, op.next, before.previous = self, previous, before, op
        if previous:
            previous.next = op
            _spread_orders(previous)
        else:
            self.first = op
            op.order = before.order - _ORDER_GAP
        return op


def _spread_orders(start: Operation) -> None:
    """Number the new op after `start`, renumbering as few others as leaves room for more.

    Stopping at the first gap wider than the square of the count is Dietz and Sleator's rule,
    and costs O(log n) an insertion.
    """
    assert start.next
    crowded, end = [start.next], start.next.next
    while end and end.order - start.order <= len(crowded) ** 2:
        crowded.append(end)
        end = end.next
    step = (end.order - start.order) // (len(crowded) + 1) if end else _ORDER_GAP
    for count, op in enumerate(crowded, 1):
        op.order = start.order + count * step


class Region:
    """A list of blocks, of which the first is the entry."""

    __slots__ = ("blocks", "op")

    def __init__(self, *blocks: Block) -> None:
        self.blocks = list(blocks)
        for block in blocks:
            block.region = self
        self.op: Operation | None = None

    def append(self, block: Block) -> Block:
        self.blocks.append(block)
        block.region = self
        return block

    def clone(self, mapping: dict[Value, Value]) -> Region:
        copies = {block: Block(block.arg_types) for block in self.blocks}
        for block, copy in copies.items():
            copy.name = block.name
            for old, new in zip(block.args, copy.args, strict=True):
                new.name, new.location = old.name, old.location
                mapping[old] = new
        for block, copy in copies.items():
            for op in block.ops:
                cloned = copy.append(op.clone(mapping))
                cloned.successors = tuple([copies[target] for target in op.successors])
        region = Region(*copies.values())
        # A use that comes before its definition was copied while it still read the original.
        for block in self.blocks:
            for value in (result for op in block.ops for result in op.results):
                for user in [user for user in value.users if region.holds(user)]:
                    user.replace_operand(value, mapping[value])
        return region

    def holds(self, op: Operation) -> bool:
        """Whether the op is inside, at any depth."""
        inner: Operation | None = op
        while inner and inner.block:
            if inner.block.region is self:
                return True
            inner = inner.parent
        return False
