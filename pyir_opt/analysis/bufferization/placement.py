"""The in-place decision: which ties hold, and so which values share a buffer.

At first each value has a `Buffer` of its own, with the ticks at which its elements are needed. We
go through the ties from the last to the first, and try to merge the two buffers of each. A
write that a tie asks for becomes part of the merged buffer. The invariant is that

    no buffer is written on a tick on which any value in it is needed,

nor written at all if it is read-only. A tie that would break it is *broken*: the op gets a new
buffer, which starts as a copy if the old elements matter. A write to new memory harms nothing.

This is how a register allocator coalesces copies. The order is that of MLIR's bufferizer, so that
a program that was tuned for that one gets the same buffers here.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from pyir_opt.analysis.bufferization.interference import Buffer, Conflict
from pyir_opt.analysis.bufferization.needs import Needs
from pyir_opt.analysis.bufferization.schedule import without
from pyir_opt.analysis.bufferization.slices import INSERTIONS, is_slice_for, takes_everything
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
    is_return,
    is_tensor,
    is_unset,
    is_writable_argument,
)
from pyir_opt.dialects import tensor
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.ir.search import reachable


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


class Placement:
    """The decision for one function. Its callees should have been decided before it.

    A caller owns the buffers that it gets back, so a result is copied unless it is all of a buffer
    that the function allocated, and no other result has that buffer. If it `may_return_arguments`,
    a writable argument also goes back as it is.
    """

    def __init__(self, function: Operation, ties: Ties, *, may_return_arguments: bool) -> None:
        self.function = function
        self.ties = ties
        self.needs = Needs(function, ties)
        self.schedule, self._buffers = self.needs.schedule, self.needs.buffers
        self.ops = self.schedule.ops
        self.new_buffers: list[NewBuffer] = []
        """The broken ties, and the values that are copied to be returned or yielded."""
        self.destinations: dict[Value, int] = {}
        """For each result that is written in place, the position of the operand under it."""
        self.allocations: list[Allocation] = []
        self.copies: dict[Operation, list[Value]] = defaultdict(list)
        """The values that are copied for each op."""
        self._sources: dict[Value, list[Tie]] = defaultdict(list)
        """The ties that hold, by their receivers."""
        self._given_new_memory: set[Value] = set()
        """The receivers of broken ties."""
        self._first_names: dict[Value, Value] = {}

        for op, own in self.needs.ties_of.items():  # It is cheaper to break the writes after them.
            for tie in own:
                if tie.kind is Kind.ESCAPE:
                    self._decide(tie, op)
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
        return is_slice_for(part, op) and part not in self._given_new_memory

    def lifetime(self, buffer: Buffer) -> range:
        """The places in `ops` of the ops during which the buffer must exist."""
        bounds, place_of = buffer.needed.bounds, self.schedule.place_of
        return range(place_of(bounds[0]), place_of(bounds[-1] - 1) + 1) if bounds else range(0)

    # Merging buffers.

    def _decide_inside(self, holder: Operation) -> None:
        """What leaves a region is decided first, and what enters it last.

        So if a loop overwrites what it carries, the copy is made once, before the loop.
        """
        for op in reversed(self.schedule.steps.get(holder, ())):
            ties = [tie for tie in self.needs.ties_of[op] if tie.kind is not Kind.ESCAPE]
            for tie in ties:
                for receiver in tie.receivers[1:]:
                    self._buffers.merge(self._buffers[tie.receivers[0]], self._buffers[receiver])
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
            tick = self.needs.write_tick(tie)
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
        self._buffers.merge(old, new).absorb(write)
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

    def _break(self, tie: Tie, buffer: Buffer, conflict: Conflict) -> None:
        op, value = tie.op, tie.value
        is_copy = self.needs.keeps_elements(tie) and not is_unset(
            self.ties.aliases.view_root(value)
        )
        if not is_elementwise(op):  # Without its tie, that one allocates like any other op.
            self.new_buffers.append(NewBuffer(op, tie.position, value, is_copy, conflict))
        like = tie.receivers[0] if tie.kind is Kind.VIEW else value
        if is_copy:
            self.copies[op].append(like)
        self.allocations.append(Allocation(op, like, buffer))
        self._given_new_memory.update(tie.receivers)

    # What follows from the buffers.

    def _name_results(self, op: Operation) -> None:
        own, ties = op.defn.traits, self.needs.ties_of[op]
        received = {receiver for tie in ties for receiver in tie.receivers}
        for result in filter(has_buffer, op.results):
            if result in self.destinations:
                self._first_names[result] = self.first_name(self._sources[result][0].value)
            elif result not in received and not op.defn.effects.call:
                is_new = op.defn.effects.allocates or (
                    is_tensor(result) and not self.needs.is_borrowed(result)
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
            "may be a constant or other memory": list(filter(self.needs.is_borrowed, results)),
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


def _is_proper_slice(value: Value) -> bool:
    op = value.op
    if not (op and op.defn.traits & traits.SLICE):
        return False
    return not (op.defn is tensor.extract_slice and takes_everything(op))
