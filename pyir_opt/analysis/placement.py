"""Which buffer each value gets from upstream's one-shot bufferizer, and what it copies on the way.

`buffers.liveness` says what an op may overwrite for certain. This predicts what the bufferizer
does, which is more. A frontend names one `tensor.empty` as the destination of hundreds of ops, and
the bufferizer lets all those share a buffer whose results are not needed at the same time.

It is an estimate, and no rewrite may rest on it. It takes its aliases and accesses from `buffers`,
but assumes that a call, an unknown op and a store to a memref leave every tensor alone, and that
what a loop yields needs no copy.

At first each value has a buffer of its own, with the times at which it is written and the times at
which its elements are needed. Then we go from the last op to the first, as the bufferizer does, and
try to merge each result's buffer into that of its destination, or of what it is a view of. That
fails if either is written while the other is needed. The result then keeps its buffer, which must
be allocated, and which starts as a copy if the old elements matter.

Time is the order of the text, and each op takes two ticks. It writes on the second. It is done with
an operand after the first if it may overwrite that operand as it goes, and otherwise after both.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

from pyir_opt.buffers.accesses import (
    accumulators,
    destination_of,
    has_buffer,
    has_scalar_body,
    is_tensor,
    is_unset,
    is_within,
    reads_elements,
)
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import linalg, tensor
from pyir_opt.ir import I1, Operation, Value, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.interfaces import VARIANTS, elementwise_operands


class Times:
    """A set of ticks, kept as the sorted bounds of its half-open intervals."""

    def __init__(self) -> None:
        self.bounds: list[int] = []

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.bounds[::2], self.bounds[1::2], strict=True)

    def add(self, start: int, stop: int) -> None:
        if start < stop:
            first, last = bisect_left(self.bounds, start), bisect_right(self.bounds, stop)
            self.bounds[first:last] = [start] * (first % 2 == 0) + [stop] * (last % 2 == 0)

    def meets(self, other: Times) -> bool:
        few, many = sorted((self, other), key=lambda times: len(times.bounds))
        for start, stop in few:
            passed = bisect_right(many.bounds, start)
            if passed % 2 or passed < bisect_left(many.bounds, stop):
                return True
        return False


class Buffer:
    def __init__(self) -> None:
        self.values: list[Value] = []
        self.written = Times()
        self.needed = Times()
        self.is_constant = False

    def conflicts_with(self, other: Buffer) -> bool:
        return any(
            a.written.meets(b.needed) or (a.written.bounds and b.is_constant)
            for a, b in ((self, other), (other, self))
        )

    def absorb(self, other: Buffer) -> None:
        self.values += other.values
        self.is_constant |= other.is_constant
        for mine, theirs in ((self.written, other.written), (self.needed, other.needed)):
            for start, stop in theirs:
                mine.add(start, stop)

    @property
    def lifetime(self) -> range:
        """The places in `Placement.ops` of the ops during which the buffer must exist."""
        bounds = self.written.bounds + self.needed.bounds
        return range(min(bounds) // 2, (max(bounds) + 1) // 2) if bounds else range(0)


class Placement:
    """The buffers of one function."""

    def __init__(self, function: Operation, aliases: Aliases) -> None:
        self._aliases = aliases
        self.ops: list[Operation] = []
        """The function, and all ops in it but those in an op that `is_atomic`."""
        self._start: dict[Operation, int] = {}
        self._stop: dict[Operation, int] = {}
        self._buffers: dict[Value, Buffer] = {}
        self.allocated: dict[Value, Buffer] = {}
        """The results that need new memory, each with the buffer that it is a part of."""
        self.copies: dict[Operation, list[Value]] = defaultdict(list)
        """The values that are copied for each op."""
        self._read: set[Value] = set()
        """The values whose elements are read, directly or through views."""
        self._written_over: dict[Value, Value] = {}

        self._list_ops(function)
        for op in reversed(self.ops[1:]):
            self._note_accesses(op)
        new = [x for op in _bottom_up(function) for x in op.results if self._needs_memory(op, x)]
        for end in (block.terminator for block in function.blocks if not block.successors):
            # A caller expects contiguous memory, so a slice is returned as a copy.
            self.copies[end] = [x for x in end.operands if is_tensor(x) and aliases.is_slice(x)]
            new += self.copies[end]
        self.allocated = {x: self._buffers[x] for x in new if self._buffer_of(x).lifetime}
        self._first_names: dict[Value, Value] = {}
        for result in (x for op in self.ops for x in op.results if x in self._written_over):
            self._first_names[result] = self.first_name(self._written_over[result])

    def first_name(self, value: Value) -> Value:
        """The value that stands for this one after bufferization. A view stands for itself."""
        return self._first_names.get(value, value)

    def _buffer_of(self, value: Value) -> Buffer:
        if value not in self._buffers:
            self._buffers[value] = Buffer()
            self._buffers[value].values.append(value)
        return self._buffers[value]

    def _list_ops(self, op: Operation) -> None:
        self._start[op] = 2 * len(self.ops)
        self.ops.append(op)
        for inner in steps_of(op):
            self._list_ops(inner)
        self._stop[op] = 2 * len(self.ops)

    # When each value is written and needed.

    def _note_accesses(self, op: Operation) -> None:
        start, overwritable = self._start[op], set()
        for result in filter(has_buffer, op.results):
            buffer = self._buffer_of(result)
            buffer.is_constant = bool(op.defn.traits & traits.CONSTANT)
            if destination := _destination(result):
                buffer.written.add(start + 1, self._stop[op])
                overwritable.update(self._overwritable(op, result, destination))
            elif not (op.defn.traits & traits.UNSET or self._aliases.sources[result]):
                buffer.written.add(start + 1, start + 2)
        for value in self._reads(op):
            if not (is_tensor(value) and is_unset(self._aliases.view_root(value))):
                self._note_read(value, op, start + (1 if value in overwritable else 2))

    def _reads(self, op: Operation) -> list[Value]:
        if op.defn.traits & traits.VIEW and op.results[0] not in self._read:
            return []
        if is_inserted_already(op, self._aliases):
            return [op[tensor.SOURCE]]  # The rest of the destination is not in that part's way.
        captured = captured_reads(op) if op.regions and is_atomic(op) else []
        return captured + [value for value in op.operands if _reads_buffer(op, value)]

    def _overwritable(self, op: Operation, result: Value, destination: Value) -> list[Value]:
        """The operands that the bufferizer lets the op read while it writes the result over them.

        An input of a linalg op qualifies only if the loops go through it and through the result in
        order, and if it was itself written into that same destination, or the other way round.
        """
        view, root = linalg.structured(op), self._aliases.shape_root
        if view is None:
            is_inserted = is_inserted_already(op, self._aliases)
            return [op[tensor.SOURCE]] if is_inserted else [destination]
        in_order = view.is_parallel and view.init_maps[result.index].is_identity
        fitting = elementwise_operands(op, result) if in_order else ()
        others = [x for position, x in enumerate(view.inputs) if position not in fitting]
        candidates = [destination, *(op.operands[position] for position in fitting)]
        return [x for x in candidates if root(x) is root(destination) and x not in others]

    def _note_read(self, value: Value, op: Operation, stop: int) -> None:
        """A value that one side of a branch reads is not needed while the other side runs."""
        self._read.add(value)
        needed, home = self._buffer_of(value).needed, value.block
        while op.block is not home and op.block and home and (holder := op.parent) in self._start:
            assert holder and op.block.region
            if op.block.region is home.region:  # Control may go round between the blocks.
                stop = self._stop[holder]
                break
            if holder.defn.traits & traits.REPEATS or len(op.block.region.blocks) > 1:
                needed.add(self._start[holder], self._stop[holder])
            else:
                needed.add(self._start[op.block.first or op], stop)
            op, stop = holder, self._start[holder] + 1
        needed.add(self._birth(value), stop)

    def _birth(self, value: Value) -> int:
        if not (op := value.op):
            return self._start.get(value.block.first, 0) if value.block and value.block.first else 0
        if op not in self._start:
            return 0
        is_branch = not (is_atomic(op) or op.defn.traits & traits.REPEATS)
        return self._stop[op] if is_branch else self._start[op] + 1

    # Merging buffers.

    def _needs_memory(self, op: Operation, result: Value) -> bool:
        """Puts the result into an existing buffer if it can, and returns False if it did."""
        own = op.defn.traits
        if not has_buffer(result) or own & (traits.CONSTANT | traits.UNKNOWN):
            return False
        if op.defn.effects.call or op.defn.effects.global_:
            return False  # Its memory is the callee's, or the module's.
        if destination := _destination(result):
            is_promised = own & (traits.IN_PLACE | traits.ONE_KERNEL)
            if self._merge(result, destination, check=not is_promised):
                self._written_over[result] = destination
                return False
            if _keeps_elements(op, destination) and not is_unset(destination):
                self.copies[op].append(destination)
            return True
        if _is_elementwise_on_tensors(op) or not (sources := self._aliases.sources[result]):
            return is_tensor(result) or op.defn.effects.allocates
        if own & traits.ONE_KERNEL:
            return True
        refused = [source for source in sources if not self._merge(result, source, check=True)]
        if result in self._read:
            self.copies[op] += refused
        return bool(refused)

    def _merge(self, a: Value, b: Value, *, check: bool) -> bool:
        small, large = sorted(map(self._buffer_of, (a, b)), key=lambda buffer: len(buffer.values))
        if small is large:
            return True
        if check and small.conflicts_with(large):
            return False
        large.absorb(small)
        self._buffers.update(dict.fromkeys(small.values, large))
        return True


def is_atomic(op: Operation) -> bool:
    """Whether no buffer is placed inside the op: it is one kernel, or we cannot see into it."""
    if not op.regions or op.defn.traits & (traits.ONE_KERNEL | traits.UNKNOWN):
        return True
    return has_scalar_body(op)


def steps_of(op: Operation) -> list[Operation]:
    """The ops directly inside one that is not atomic, less those that control cannot reach."""
    regions = [] if is_atomic(op) else [region for region in op.regions if region.blocks]
    return [one for region in regions for block in reverse_postorder(region) for one in block.ops]


def captured_reads(op: Operation) -> list[Value]:
    """The tensors from outside that the op's regions read, and the memrefs that they use."""
    uses = ((user, value) for user in op.walk()[1:] for value in user.operands)
    return [x for user, x in uses if _reads_buffer(user, x) and not is_within(x, op)]


def _reads_buffer(op: Operation, value: Value) -> bool:
    return reads_elements(op, value) if is_tensor(value) else has_buffer(value)


def _bottom_up(op: Operation) -> Iterator[Operation]:
    for inner in reversed(steps_of(op)):
        yield inner
        if inner.regions:
            yield from _bottom_up(inner)


def _destination(result: Value) -> Value | None:
    """The tensor whose buffer the bufferizer tries to write the result into."""
    op = result.op
    if not (op and is_tensor(result)):
        return None
    if destination := destination_of(result):
        return destination
    if _is_elementwise_on_tensors(op):  # `convert-elementwise-to-linalg` makes this choice.
        return next((value for value in op.operands if value.type is result.type), None)
    if op.defn.traits & traits.ONE_KERNEL:
        value: Value | None = op.body.terminator.operands[result.index]
        while value and value.op and is_within(value, op):
            is_view = value.op.defn.traits & traits.VIEW
            value = value.op.operands[0] if is_view else destination_of(value)
        return None if value is None or is_unset(value) else value
    if op.defn.traits & traits.REPEATS and not is_atomic(op):  # A loop updates what it carries.
        carried = op.operands[-len(op.results) :]
        if [value.type for value in carried] == list(op.result_types):
            return carried[result.index]
    return None


def _is_elementwise_on_tensors(op: Operation) -> bool:
    """True for an op such as `arith.addf`. A select between two whole tensors computes nothing."""
    if not op.defn.traits & traits.ELEMENTWISE or VARIANTS.of(op) or op.defn.dialect_name == "nn":
        return False
    return not (op.defn.traits & traits.MAY_ALIAS and op.operands[0].type is I1)


def _keeps_elements(op: Operation, destination: Value) -> bool:
    if op.defn.effects.written:
        return any(op.operands[position] is destination for position in accumulators(op))
    return bool(op.regions)


def is_inserted_already(op: Operation, aliases: Aliases) -> bool:
    """Whether the op inserts a part that was computed in that very slice of the destination."""
    if op.defn not in (tensor.insert_slice, tensor.parallel_insert_slice):
        return False
    taken = aliases.shape_root(op[tensor.SOURCE]).made_by(tensor.extract_slice)
    same_place = taken and tensor.slice_bounds(taken) == tensor.slice_bounds(op)
    return bool(taken and same_place and taken[tensor.SOURCE] is op[tensor.DEST])
