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
from collections.abc import Iterable
from typing import NamedTuple

from pyir_opt.analysis.bufferization.interference import Buffer, Conflict
from pyir_opt.analysis.bufferization.needs import Needs
from pyir_opt.analysis.bufferization.schedule import without
from pyir_opt.analysis.bufferization.slices import INSERTIONS, is_contiguous, is_slice_for
from pyir_opt.analysis.bufferization.ties import (
    COUNTED_LOOPS,
    Kind,
    SharedBuffer,
    Summary,
    Tie,
    Ties,
    is_elementwise,
)
from pyir_opt.buffers.accesses import has_buffer, is_return, is_tensor, is_unset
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

    A result goes back where it lies, even in an argument, a constant or another result, and the
    function's `Summary` tells its callers so. It is copied only if it lies in memory that may
    change, or if the function `returns_new_buffers` and it has no allocation to itself.
    """

    def __init__(self, function: Operation, ties: Ties, *, returns_new_buffers: bool) -> None:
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
        self._receivers: dict[Value, list[Value]] = defaultdict(list)
        """The other way round: for each value, the receivers of its ties that hold."""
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
        ties.summaries[function] = self._hand_over_results(returns_new_buffers)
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
        self._receivers[tie.value] += tie.receivers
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

    # Returning.

    def _hand_over_results(self, new_buffers: bool) -> Summary:
        """Copies the results that cannot go back where they lie, and says where the others are."""
        returns = [op for op in self.schedule.steps[self.function] if is_return(op)]
        returns = [op for op in returns if not self.ties.keeps_tensors(op)]
        tensors = [x for op in self.ops[1:] for x in op.results if is_tensor(x)]
        borrowed = list(filter(self.needs.is_borrowed, tensors))
        changing = self._aliases_of(x for x in borrowed if not self.needs.may_be_constant(x))
        old = self._aliases_of([*borrowed, *self.function.body.args] if new_buffers else ())
        strided = self._aliases_of(x for x in tensors if self._sources[x] and _may_be_strided(x))
        results: dict[Buffer, set[int]] = defaultdict(set)
        for op in returns:
            given: set[Buffer] = set()
            for number, value in enumerate(op.operands):
                if not is_tensor(value):
                    continue
                buffer = self._buffers[value]
                if value in changing:
                    self._copy(op, number, "its memory may change after the function has returned")
                elif new_buffers and (value in old or buffer in given):
                    self._copy(op, number, "each result of a recursive function is a new buffer")
                else:
                    given.add(buffer)
                    results[buffer].add(number)
                    if value in strided:  # The pass decides this one, once it knows the layout.
                        self._count_copy(op, value)
        return self._summarize(returns, {} if new_buffers else results)

    def _aliases_of(self, values: Iterable[Value]) -> set[Value]:
        """These values, and all that get their buffers from them."""
        return set(reachable(values, self._receivers.__getitem__))

    def _summarize(self, returns: list[Operation], results: dict[Buffer, set[int]]) -> Summary:
        """`results` has the numbers of the results that go back in each buffer."""
        entry = self.function.body
        written = {x.index for x in entry.args if self._buffers[x].written.bounds}
        equivalents = self._find_equivalents(returns, sorted(set().union(*results.values())))
        updated, shared, constants = {}, [], set()
        for buffer, numbers in results.items():
            arguments = sorted(x.index for x in buffer.values if x.argument_of is entry)
            first = min(numbers)
            if len(numbers) == len(arguments) == 1 and equivalents.get(first) in written:
                updated[arguments[0]] = first
            elif arguments or len(numbers) > 1:
                shared.append(SharedBuffer(sorted(numbers), arguments))
            if any(x.op and self.needs.is_borrowed(x) for x in buffer.values):
                constants |= numbers
        return Summary(written, updated, shared, constants, equivalents)

    def _find_equivalents(self, returns: list[Operation], numbers: list[int]) -> dict[int, int]:
        """Each `return` must give the same value for both, and must not copy it."""
        arguments = self.function.body.args
        places = {(arg,) * len(returns): arg.index for arg in arguments}
        copied = {value for op in returns for value in self.copies.get(op, ())}
        found = {}
        for number in numbers:
            values = [op.operands[number] for op in returns]
            if copied.isdisjoint(values):
                own = len(arguments) + number
                if (place := places.setdefault(tuple(map(self.first_name, values)), own)) != own:
                    found[number] = place
        return found

    def _copy(self, op: Operation, position: int, reason: str) -> None:
        value = op.operands[position]
        self.new_buffers.append(NewBuffer(op, position, value, True, Conflict(reason)))
        self._count_copy(op, value)

    def _count_copy(self, op: Operation, value: Value) -> None:
        self.copies[op].append(value)
        buffer = Buffer(self.schedule.start[op])
        buffer.need((buffer.born, self.schedule.stop[op]), op, value)
        self.allocations.append(Allocation(op, value, buffer))


def _may_be_strided(value: Value) -> bool:
    """Whether it is a slice that may start at an offset or have gaps."""
    op = value.op
    if not (op and op.defn.traits & traits.SLICE):
        return False
    return not (op.defn is tensor.extract_slice and is_contiguous(op))
