"""Where a tensor's buffer comes from, when ops write their results into their operands."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from pyir_opt.dialects.func import is_writable_argument
from pyir_opt.ir import (
    AnyMemRefType,
    Operation,
    ShapedType,
    Value,
    ignored_operands,
    traits,
    written_operands,
)
from pyir_opt.ir.aliasing import leaving, overwriters


def destination_of(value: Value) -> Value | None:
    """The operand into whose buffer this result is written."""
    op = value.op
    if op and (positions := written_operands(op)):
        return op.operands[positions[value.index]]
    return None


def writer_of(result: Value) -> tuple[Operation, int]:
    """For a result that has a destination: its op, and the position of that operand."""
    op = result.op
    assert op
    return op, written_operands(op)[result.index]


def accumulators(op: Operation) -> list[int]:
    """The positions of the destinations whose elements matter."""
    if not (written := written_operands(op)) or op.defn.traits & traits.IN_PLACE:
        return []
    ignored = ignored_operands(op)
    return [position for position in written if position not in ignored]


def is_fill(op: Operation) -> bool:
    """Whether the op makes one tensor out of nothing but a few scalars."""
    if len(op.results) != 1 or any(isinstance(one.type, ShapedType) for one in op.operands[:-1]):
        return False
    return bool(op.regions and ignored_operands(op)) and op.body.first is op.body.last


def _viewed(value: Value) -> Value | None:
    return value.op.operands[0] if value.op and value.op.defn.traits & traits.VIEW else None


def _shares_buffer_with(value: Value) -> Value | None:
    if value.op and value.op.defn.traits & traits.ONE_KERNEL:
        return value.op.body.terminator.operands[value.index]
    return _viewed(value) or destination_of(value) or _passed_through(value)


def _passed_through(result: Value) -> Value | None:
    """The tensor from before a loop or a branch that comes out of it, updated, on every path."""
    op = result.op
    if not (op and op.regions) or op.defn.traits & (traits.UNKNOWN | traits.ISOLATED):
        return None
    place = result.index - len(op.results)  # any bounds or conditions come first

    def at_place(values: Sequence[Value]) -> Value | None:
        return values[place] if -place <= len(values) else None

    sources = [_first_inside(at_place(leaving(block)), op) for block in op.blocks]
    if op.defn.traits & traits.REPEATS:
        carried = [at_place(block.args) for block in op.blocks]
        source = at_place(op.operands) if sources == carried else None
    else:
        source = sources[0] if len(set(sources)) == 1 else None
    return source if source and source.type is result.type and not is_within(source, op) else None


def _first_inside(value: Value | None, op: Operation) -> Value | None:
    """Follows the value's buffer back to its start, or until that leads out of the op."""
    seen = set()  # a block that never runs may hold a cycle
    while value and value not in seen and is_within(value, op):
        seen.add(value)
        value = _shares_buffer_with(value) or value
    return value


def is_within(value: Value, op: Operation) -> bool:
    """Whether the value is defined inside the op's regions."""
    holder = value.block.parent if value.block else None
    while holder and holder is not op:
        holder = holder.parent
    return holder is op


def _shares_all_with(value: Value) -> Value | None:
    return None if value.op and value.op.defn.traits & traits.SLICE else _shares_buffer_with(value)


class _Roots:
    """The far end of the chain that `step` follows from a value, in amortized constant time."""

    def __init__(self, step: Callable[[Value], Value | None]) -> None:
        self.step = step
        self.known: dict[Value, Value] = {}

    def __call__(self, value: Value) -> Value:
        path: dict[Value, None] = {}  # a graph region may hold a cycle
        while value not in self.known and value not in path and (earlier := self.step(value)):
            path[value] = None
            value = earlier
        root = self.known.get(value, value)
        self.known.update(dict.fromkeys(path, root))
        return root


class Destinations:
    """Remembers its answers, so it is for one walk over a function."""

    def __init__(self) -> None:
        self.buffer_root = _Roots(_shares_buffer_with)
        """The first value that held the buffer, through views, writes, loops and branches."""
        self.shape_root = _Roots(destination_of)
        """The first value that held the buffer under this very type."""
        self.view_root = _Roots(_viewed)
        self._whole_root = _Roots(_shares_all_with)

    def extents(self, value: Value) -> Hashable:
        """Equal for two values only if they have the same type and extents."""
        if value.type.static:
            return value.type
        root = self.shape_root(value)
        if root.op and root.op.defn.traits & traits.UNSET:
            return root.type, *root.op.operands
        return root

    def is_pinned(self, value: Value) -> bool:
        """Whether a write into the value must stay there, though its elements are not read.

        A loop's carried value is, or the loop would not bufferize. So is a writable argument.
        """
        root = self.buffer_root(value)
        owner = root.argument_of.parent if root.argument_of else None
        return bool(owner and owner.defn.traits & traits.REPEATS) or is_writable_argument(root)

    def is_overwritten(self, value: Value, reader: Operation | None = None) -> bool:
        """Whether it is pinned, and is written over before the reader has ended, or else ever.

        No pass may add such a read: the write would have to go elsewhere. We do not follow the
        writes to a memref, so a tensor that lies in one counts too.
        """
        if not self.is_pinned(value):
            return self.lies_in_memory(value)
        whole = self.view_root(value)
        block = whole.block
        last = reader.ancestor_in(block) if reader and block else None
        writers = (writer.ancestor_in(block) if block else None for writer in overwriters(whole))
        return any(not (writer and last) or writer.order <= last.order for writer in writers)

    def lies_in_memory(self, value: Value) -> bool:
        """Whether it may be a view of a memref that other ops use, and so may write."""
        maker = self.view_root(value).op
        if not (maker and maker.defn.traits & traits.UNKNOWN):
            return False
        return any(isinstance(x.type, AnyMemRefType) and len(x.users) > 1 for x in maker.operands)

    def is_argument(self, value: Value) -> bool:
        """Whether the value lies in the buffer of an argument, of the function or of a block."""
        return self.buffer_root(value).op is None

    def is_slice(self, value: Value) -> bool:
        """Whether the value lies in a part of some larger buffer."""
        first = self._whole_root(value).op
        return bool(first and first.defn.traits & traits.SLICE)

    def free_operands(self, op: Operation) -> list[int]:
        """The positions at which any tensor of the same extents would do."""
        return [i for i in ignored_operands(op) if not self.is_pinned(op.operands[i])]
