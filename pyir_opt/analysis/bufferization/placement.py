"""The in-place decision: which ties hold, and so which values share a buffer.

At first each value has a `Buffer` of its own, with the ticks at which its elements are needed. We
then go through the ties from the last to the first, and try to merge the two buffers of each. A
write that a tie asks for becomes part of the merged buffer. The invariant is that

    no buffer is written on a tick on which any value in it is needed,

nor written at all if it is read-only. A tie that would break it is *broken*: the op gets a new
buffer, which starts as a copy if the old elements matter. A write to new memory harms nothing.

This is how a register allocator coalesces copies. The order is that of MLIR's bufferizer, so that
a program that was tuned for that one gets the same buffers here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pyir_opt.analysis.bufferization.schedule import (
    Interval,
    Schedule,
    captured_reads,
    is_atomic,
    without,
)
from pyir_opt.analysis.bufferization.slices import INSERTIONS, box_of
from pyir_opt.analysis.bufferization.ties import (
    COUNTED_LOOPS,
    Kind,
    Summary,
    Tie,
    Ties,
    is_elementwise,
)
from pyir_opt.buffers.accesses import (
    has_buffer,
    has_scalar_body,
    is_memref,
    is_return,
    is_tensor,
    is_unset,
    is_writable_argument,
)
from pyir_opt.dialects import tensor
from pyir_opt.ir import Memo, Operation, Value, ignored_operands, traits
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.interfaces import elementwise_operands
from pyir_opt.ir.intervals import Intervals
from pyir_opt.ir.search import reachable


class Need(NamedTuple):
    """A time during which an op needs a value."""

    interval: Interval
    op: Operation
    value: Value


class Conflict(NamedTuple):
    """Why a buffer cannot be shared: a read that a write would harm, or else a fixed reason."""

    reason: str = ""
    needs: Sequence[Need] = ()
    tick: int = 0

    @property
    def need(self) -> Need | None:
        """The read in the way. Finding it takes a search, which only a remark pays for."""
        return next((one for one in self.needs if self.tick in range(*one.interval)), None)


class NewBuffer(NamedTuple):
    """An operand that its op cannot use where it lies."""

    op: Operation
    position: int
    value: Value
    is_copy: bool
    """Whether the new buffer must start with the operand's elements."""
    conflict: Conflict


class Allocation(NamedTuple):
    op: Operation
    like: Value
    """A value that has its size."""
    buffer: Buffer


class Buffer:
    """Values that may lie in the same memory."""

    def __init__(self, born: int) -> None:
        self.values: list[Value] = []
        self.needs: list[Need] = []
        self.needed, self.written = Intervals(), Intervals()
        self.read_only = ""
        """Why nothing may write it, if that is so."""
        self.born = born
        """The first tick at which any of its values exists."""
        self.confined_to = 0
        """Each trip of the loop that starts on this tick needs memory of its own for it."""

    def need(self, interval: Interval, op: Operation, value: Value) -> None:
        self.needed.add(*interval)
        self.needs.append(Need(interval, op, value))

    def conflict_with(self, other: Buffer) -> Conflict | None:
        """What goes wrong if the other's writes land in this buffer."""
        if self.read_only and other.written.bounds:
            return Conflict(self.read_only)
        if (tick := self.needed.first_shared(other.written)) is not None:
            return Conflict(needs=self.needs, tick=tick)
        if self.born < other.confined_to:
            return Conflict("the trips of a loop would share its buffer")
        return None

    def absorb(self, other: Buffer) -> None:
        self.values += other.values
        self.needs += other.needs
        for mine, theirs in ((self.written, other.written), (self.needed, other.needed)):
            for start, stop in theirs:
                mine.add(start, stop)
        self.read_only = self.read_only or other.read_only
        self.born = min(self.born, other.born)
        self.confined_to = max(self.confined_to, other.confined_to)


class Placement:
    """The decision for one function. Its callees should have been decided before it.

    A caller owns the buffers that it gets back, so a result is copied unless it is all of a buffer
    that the function allocated, and no other result has that buffer. If it `may_return_arguments`,
    a writable argument also goes back as it is.
    """

    def __init__(self, function: Operation, ties: Ties, *, may_return_arguments: bool) -> None:
        self.function = function
        self.ties = ties
        self.schedule = Schedule(function, self._is_closed)
        self.ops = self.schedule.ops
        self.new_buffers: list[NewBuffer] = []
        """The broken ties, and the values that are copied to be returned or yielded."""
        self.destinations: dict[Value, int] = {}
        """For each result that is written in place, the position of the operand under it."""
        self.allocations: list[Allocation] = []
        self.copies: dict[Operation, list[Value]] = defaultdict(list)
        """The values that are copied for each op."""
        self._ties_of = {op: list(filter(self._can_run, ties.of(op))) for op in self.ops[1:]}
        self._buffers: dict[Value, Buffer] = Memo(self._new_buffer)
        self._read: set[Value] = set()
        """The values whose elements are read, directly or through views."""
        self._sources: dict[Value, list[Tie]] = defaultdict(list)
        """The ties that hold, by their receivers."""
        self._given_new_memory: set[Value] = set()
        """The receivers of broken ties."""
        self._first_names: dict[Value, Value] = {}
        self._may_change_globals = any(
            ties.keeps_tensors(op)
            or (op.defn.effects.on_any_memory and not op.defn.effects.only_reads)
            for op in self.ops[1:]
        )

        self._follow_destinations()
        for op in reversed(self.ops[1:]):
            self._note_needs(op)
        self._decide_inside(function)
        for op in self.ops[1:]:
            self._name_results(op)
        for op in self.schedule.steps:
            self._stage_write_backs(op)
        self._hand_over_results(may_return_arguments)
        self.allocations = [
            one._replace(buffer=self._buffers[one.buffer.values[0]]) if one.buffer.values else one
            for one in self.allocations
        ]  # Some have been merged into others since.

    def first_name(self, value: Value) -> Value:
        """The value that stands for this one after bufferization. A view stands for itself."""
        return self._first_names.get(value, value)

    def is_inserted_already(self, op: Operation) -> bool:
        """Whether the op inserts a part that was computed in that very slice of the destination."""
        if op.defn not in INSERTIONS:
            return False
        part = self.first_name(op[tensor.SOURCE])
        return _is_slice_for(part, op) and part not in self._given_new_memory

    def lifetime(self, buffer: Buffer) -> range:
        """The places in `ops` of the ops during which the buffer must exist."""
        bounds, place_of = buffer.needed.bounds, self.schedule.place_of
        return range(place_of(bounds[0]), place_of(bounds[-1] - 1) + 1) if bounds else range(0)

    def is_borrowed(self, result: Value) -> bool:
        """Whether a result that has no tie lies in memory that the function did not allocate."""
        op = result.op
        assert op
        if op.defn.effects.global_:  # A later store must not show in a tensor that was loaded.
            return not (op.defn.effects.accesses and self._may_change_globals)
        is_foreign = op.name == "bufferization.to_tensor" or self.ties.keeps_tensors(op)
        return bool(is_foreign or op.defn.traits & traits.CONSTANT)

    def _is_closed(self, op: Operation) -> bool:
        """Whether there is nothing to decide inside the op."""
        if has_scalar_body(op):
            inside = op.walk()[1:]
            return not any(has_buffer(x) for one in inside for x in (*one.operands, *one.results))
        return op is not self.function and (is_atomic(op) or self.ties.keeps_tensors(op))

    def _can_run(self, tie: Tie) -> bool:
        return tie.kind is Kind.ESCAPE or tie.op in self.schedule.start

    def _new_buffer(self, value: Value) -> Buffer:
        buffer = Buffer(self.schedule.birth(value))
        buffer.values.append(value)
        if not is_tensor(value):
            return buffer
        if not (op := value.op):
            if value.argument_of is self.function.body and not is_writable_argument(value):
                buffer.read_only = f"{value!r} is an argument that is not marked writable"
        elif self.is_borrowed(value) and not {"restrict", "writable"} <= op.attrs.by_name.keys():
            what = "a constant" if op.defn.traits & traits.CONSTANT else "not this function's"
            buffer.read_only = f"{value!r} is {what}"
        return buffer

    # When each value is needed.

    def _follow_destinations(self) -> None:
        """Finds what holds whichever ties are broken, since a new buffer overlaps no other."""
        self._origins: dict[Value, Value] = {}
        """The first of a chain of destinations. Two values with one origin have each element at
        the same place, or else share no memory."""
        self._slice_writes: dict[Hashable, list[int]] = defaultdict(list)
        """For a tensor and a box, the ticks of the writes that go to no other part of it."""
        self._insertions: dict[Value, list[int]] = defaultdict(list)
        """For a part, the ticks on which it is inserted into the slice that it was computed for."""
        slices: dict[Value, tuple[Hashable, ...]] = defaultdict(tuple)
        for tie in (tie for ties in self._ties_of.values() for tie in ties):
            around = slices[tie.value]
            if tie.op.defn is tensor.extract_slice:
                around += ((tie.value, box_of(tie.op)),)
            if tie.kind is Kind.WRITE:
                self._origins.update(dict.fromkeys(tie.receivers, self._origin(tie.value)))
                for key in around:
                    self._slice_writes[key].append(self._tick(tie))
            if tie.op.defn is tensor.insert_slice:
                part = tie.op[tensor.SOURCE]
                if _is_slice_for(self._origin(part), tie.op):
                    self._insertions[part].append(self._tick(tie))
            if tie.kind is not Kind.JOIN:
                slices.update(dict.fromkeys(tie.receivers, around))

    def _origin(self, value: Value) -> Value:
        return self._origins.get(value, value)

    def _tick(self, tie: Tie) -> int:
        return self.schedule.write_tick(tie.op, tie.position)

    def _note_needs(self, op: Operation) -> None:
        schedule, own = self.schedule, op.defn.traits
        ties = self._ties_of[op]
        writes = [tie for tie in ties if tie.kind is Kind.WRITE]
        tied = {(tie.op, tie.position) for tie in ties if tie.kind is not Kind.ESCAPE}
        for tie in ties:  # The op is done with the old value as soon as it has taken its buffer.
            if tie.kind is not Kind.ESCAPE and self._keeps_elements(tie):
                harmless = self._writes_in_box(op) if op.defn is tensor.insert_slice else ()
                self._note_read(tie.value, tie.op, schedule.start[tie.op] + 1, harmless)
        for position, value in enumerate(op.operands):
            is_read = has_buffer(value) and ((op, position) not in tied or is_elementwise(op))
            if is_read and self._reads_operand(op, position):
                harmless = [self._tick(x) for x in writes if self._spares(x, position)]
                self._note_read(value, op, schedule.stop[op], harmless)
        if op.regions and op not in schedule.steps and not has_scalar_body(op):
            for value in captured_reads(op):
                self._note_read(value, op, schedule.stop[op])
        if op.name == "scf.forall":
            self._note_shared_outputs(op)
        received = {receiver for tie in ties for receiver in tie.receivers}
        for result in op.results:
            if has_buffer(result) and result not in received and not own & traits.UNSET:
                if is_memref(result):
                    self._note_memref(result)
                self._buffers[result].need((schedule.stop[op] - 1, schedule.stop[op]), op, result)

    def _note_read(
        self, value: Value, op: Operation, stop: int, harmless: Sequence[int] = ()
    ) -> None:
        if is_tensor(value) and is_unset(self.ties.aliases.view_root(value)):
            return
        self._read.add(value)
        buffer = self._buffers[value]
        if not buffer.read_only:
            harmless = sorted([*harmless, *self._insertions.get(value, ())])
            for interval in self.schedule.live_range(value, op, stop, harmless):
                buffer.need(interval, op, value)

    def _keeps_elements(self, tie: Tie) -> bool:
        """Whether the elements of the operand matter to those that get its buffer."""
        if tie.kind is Kind.VIEW:
            return tie.receivers[0] in self._read
        if tie.kind is not Kind.WRITE:
            return True
        op = tie.op
        return not (
            _maps_elements(op) or op.defn.effects.freed or tie.position in ignored_operands(op)
        )

    @staticmethod
    def _reads_operand(op: Operation, position: int) -> bool:
        if is_memref(op.operands[position]):
            return True
        if op.defn is tensor.parallel_insert_slice:
            return position == 0
        return not op.defn.traits & traits.SHAPE_ONLY

    def _writes_in_box(self, insertion: Operation) -> Sequence[int]:
        return self._slice_writes.get((insertion[tensor.DEST], box_of(insertion)), ())

    def _spares(self, write: Tie, position: int) -> bool:
        """Whether the op may read this operand while it makes that write."""
        op, origin = write.op, self._origin(write.op.operands[position])
        if origin is not self._origin(write.value) or not write.receivers:
            return False
        return _maps_elements(op) or position in elementwise_operands(op, write.receivers[0])

    def _note_shared_outputs(self, loop: Operation) -> None:
        """If the trips cannot keep to their own slices of an output, they read the original."""
        for init, arg in flow_of(loop)[0].pairs:
            if arg not in self.ties.kept_buffers(loop):
                self._merge(self._buffers[arg], self._buffers[init])
                if arg in self._read:
                    self._note_read(init, loop, self.schedule.stop[loop])

    def _note_memref(self, result: Value) -> None:
        """There is nothing to decide about memory, but it has a lifetime too."""
        for source in filter(is_memref, self.ties.aliases.sources[result]):
            if source.block in self.schedule.start:
                self._merge(self._buffers[result], self._buffers[source])

    # Merging buffers.

    def _decide_inside(self, holder: Operation) -> None:
        """What leaves a region is decided first, and what enters it last.

        So if a loop overwrites what it carries, the copy is made once, before the loop.
        """
        for op in reversed(self.schedule.steps.get(holder, ())):
            ties = self._ties_of[op]
            for tie in ties:
                for receiver in tie.receivers[1:]:
                    self._merge(self._buffers[tie.receivers[0]], self._buffers[receiver])
                if tie.op is not op:
                    self._decide(tie, op)
            self._decide_inside(op)
            for tie in ties:
                if tie.op is op:
                    self._decide(tie, op)

    def _decide(self, tie: Tie, op: Operation) -> None:
        """`op` is the one that is listed in the schedule, which may hold that of the tie."""
        schedule, old = self.schedule, self._buffers[tie.value]
        new = self._buffers[tie.receivers[0]] if tie.receivers else Buffer(schedule.end)
        write = Buffer(schedule.end)
        if tie.kind is Kind.ESCAPE:
            new.need((schedule.stop[op] - 1, schedule.end), op, tie.value)
            new.confined_to = 0 if old.read_only else schedule.trip_start[op]
        elif tie.kind is Kind.WRITE:
            tick = self._tick(tie)
            # The result is needed all through the op, so two results never take one buffer.
            for interval in without((schedule.start[op] + 1, schedule.stop[op]), [tick]):
                new.need(interval, op, (*tie.receivers, tie.value)[0])
            if not self._only_carries(tie):
                write.written.add(tick, tick + 1)
                write.confined_to = schedule.parallel_start[op]
        pairs = [(old, write), (new, write), *([] if old is new else [(old, new), (new, old)])]
        conflict = next(filter(None, (a.conflict_with(b) for a, b in pairs)), None)
        # The verifier has checked what an in-place variant overwrites, in a group or not.
        if conflict and not op.defn.traits & (traits.IN_PLACE | traits.ONE_KERNEL):
            self._break(tie, new, conflict)
            return
        self._merge(old, new).absorb(write)
        for receiver in tie.receivers:
            self._sources[receiver].append(tie)
            if tie.kind is Kind.WRITE:
                self.destinations[receiver] = tie.position

    def _only_carries(self, tie: Tie) -> bool:
        """Whether it is a loop's operand that each trip passes on untouched."""
        loop = tie.op
        if loop.name not in COUNTED_LOOPS:
            return False
        number = tie.receivers[0].index
        arg = loop.body.args[number + 1]
        is_passed_on = loop.body.terminator.operands[number] is arg
        return is_passed_on and not self._buffers[arg].written.bounds

    def _merge(self, a: Buffer, b: Buffer) -> Buffer:
        small, large = (a, b) if len(a.values) < len(b.values) else (b, a)
        if small is not large:
            large.absorb(small)
            self._buffers.update(dict.fromkeys(small.values, large))
        return large

    def _break(self, tie: Tie, buffer: Buffer, conflict: Conflict) -> None:
        op, value = tie.op, tie.value
        is_copy = self._keeps_elements(tie) and not is_unset(self.ties.aliases.view_root(value))
        if not is_elementwise(op):  # Without its tie, that one allocates like any other op.
            self.new_buffers.append(NewBuffer(op, tie.position, value, is_copy, conflict))
        like = tie.receivers[0] if tie.kind is Kind.VIEW else value
        if is_copy:
            self.copies[op].append(like)
        self.allocations.append(Allocation(op, like, buffer))
        self._given_new_memory.update(tie.receivers)

    # What follows from the buffers.

    def _name_results(self, op: Operation) -> None:
        own, ties = op.defn.traits, self._ties_of[op]
        received = {receiver for tie in ties for receiver in tie.receivers}
        for result in filter(has_buffer, op.results):
            if result in self.destinations:
                self._first_names[result] = self.first_name(self._sources[result][0].value)
            elif result not in received and not op.defn.effects.call:
                is_new = op.defn.effects.allocates or (
                    is_tensor(result) and not self.is_borrowed(result)
                )
                if is_new and self._buffers[result].needed.bounds:
                    self.allocations.append(Allocation(op, result, self._buffers[result]))
        holder = op.parent
        is_last_step = holder and op is self.schedule.steps[holder][-1]
        if holder and is_last_step and own & traits.TERMINATOR:
            self._name_branch_results(holder)

    def _name_branch_results(self, branch: Operation) -> None:
        """If all the sides of a branch give one buffer, the result is that buffer."""
        if branch is self.function or branch.defn.traits & traits.REPEATS:
            return
        for result in branch.results:
            names = {self.first_name(tie.value) for tie in self._sources[result]}
            if len(names) == 1 and result not in self._given_new_memory:
                self._first_names[result] = names.pop()

    def _stage_write_backs(self, loop: Operation) -> None:
        """A trip ends by copying what it gives into the buffers that its loop keeps.

        One copy may overwrite the source of another, as in a swap, so that source is set aside.
        """
        if not (kept := self.ties.kept_buffers(loop)):
            return
        end = loop.body.terminator
        if end.regions:
            uses = [(op, 0, op[tensor.DEST]) for op in end.body.ops]
            moved = [use for use in uses if not self.is_inserted_already(use[0])]
        else:
            uses = [(end, arg.index - 1, arg) for arg in kept]
            moved = [(op, at, x) for op, at, x in uses if self.first_name(op.operands[at]) is not x]
        overwritten: set[Buffer] = set()
        for op, position, arg in moved:
            if arg in kept:
                overwritten.add(self._buffers[arg])
            if self._buffers[op.operands[position]] in overwritten:
                self._copy(op, position, "the end of the trip overwrites its buffer")

    def _hand_over_results(self, may_return_arguments: bool) -> None:
        arguments = self.function.body.args
        written = {x.index for x in arguments if self._buffers[x].written.bounds}
        returned: dict[int, int] = {}
        exits = [op for op in self.schedule.steps[self.function] if is_return(op)]
        exits = [op for op in exits if not self.ties.keeps_tensors(op)]
        reasons = self._find_unowned()
        for number, values in enumerate(zip(*(op.operands for op in exits), strict=False)):
            first, *others = map(self.first_name, values)
            is_argument = is_tensor(first) and is_writable_argument(first)
            if may_return_arguments and is_argument and set(others) <= {first}:
                returned.setdefault(first.index, number)
        for op in exits:
            given: set[Buffer] = set()
            for number, value in enumerate(op.operands):
                if not is_tensor(value) or number in returned.values():
                    continue
                if value in reasons:
                    self._copy(op, number, f"the caller must own it, but it {reasons[value]}")
                elif self._buffers[value] in given:
                    self._copy(op, number, "an earlier result may have the same buffer")
                else:
                    given.add(self._buffers[value])
        self.ties.summaries[self.function] = Summary(written | set(returned), returned)

    def _find_unowned(self) -> dict[Value, str]:
        """The values that may not be all of a buffer that the function allocated, and why."""
        takers: dict[Value, list[Value]] = defaultdict(list)
        for receiver, ties in self._sources.items():
            for tie in ties:
                takers[tie.value].append(receiver)
        results = [x for op in self.ops[1:] for x in op.results if is_tensor(x)]
        starts = {
            "may be a slice": [x for x in results if self._sources[x] and _is_proper_slice(x)],
            "may be a constant or other memory": list(filter(self.is_borrowed, results)),
            "may be an argument": self.function.body.args,
        }
        return {x: why for why, some in starts.items() for x in reachable(some, takers.__getitem__)}

    def _copy(self, op: Operation, position: int, reason: str) -> None:
        value = op.operands[position]
        self.new_buffers.append(NewBuffer(op, position, value, True, Conflict(reason)))
        self.copies[op].append(value)
        buffer = Buffer(self.schedule.start[op])
        buffer.need((buffer.born, self.schedule.stop[op]), op, value)
        self.allocations.append(Allocation(op, value, buffer))


def _maps_elements(op: Operation) -> bool:
    """Whether each element of the result comes from the same element of what the op reads."""
    return is_elementwise(op) or op.name == "bufferization.materialize_in_destination"


def _is_slice_for(value: Value, insertion: Operation) -> bool:
    """Whether the value is the very slice that the op inserts into."""
    taken = value.made_by(tensor.extract_slice)
    same_tensor = taken and taken[tensor.SOURCE] is insertion[tensor.DEST]
    return bool(taken and same_tensor and box_of(taken) == box_of(insertion))


def _is_proper_slice(value: Value) -> bool:
    op = value.op
    if not (op and op.defn.traits & traits.SLICE):
        return False
    return not (op.defn is tensor.extract_slice and takes_everything(op))


def takes_everything(op: Operation) -> bool:
    """Whether the types show that an `extract_slice` has all the elements, in their order."""
    whole = op[tensor.SOURCE].type
    in_order = set(op[tensor.STRIDES]) <= {1}
    return whole.static and in_order and op[tensor.SIZES] == whole.shape
