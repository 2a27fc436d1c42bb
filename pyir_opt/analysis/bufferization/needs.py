"""Gives each value a buffer of its own, with the ticks at which its elements are needed.

Some writes are *harmless* to a read, even in the same buffer, and their ticks are left out:

- An elementwise op may overwrite an input, since it is done with each element when it writes it.
- An insertion does not need the slice that it replaces; see `slices`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import reduce

from pyir_opt.analysis.bufferization.interference import Buffer, Buffers
from pyir_opt.analysis.bufferization.schedule import Schedule, captured_reads, is_atomic
from pyir_opt.analysis.bufferization.slices import box_of, is_slice_for
from pyir_opt.analysis.bufferization.ties import Kind, Tie, Ties, is_elementwise
from pyir_opt.buffers.accesses import (
    has_buffer,
    has_scalar_body,
    is_memref,
    is_tensor,
    is_unset,
    is_writable_argument,
)
from pyir_opt.dialects import tensor
from pyir_opt.ir import Operation, Value, ignored_operands, traits
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.interfaces import elementwise_operands


class Needs:
    def __init__(self, function: Operation, ties: Ties) -> None:
        self.function = function
        self.ties = ties
        self.schedule = Schedule(function, self._is_closed)
        ops = self.schedule.ops[1:]
        self.ties_of = {op: list(filter(self._can_run, ties.of(op))) for op in ops}
        self.buffers = Buffers(self._new_buffer)
        self._read: set[Value] = set()
        """The values whose elements are read, directly or through views."""
        self._origins: dict[Value, Value] = {}
        """The first of a chain of destinations. Two values with one origin have each element at
        the same place, or else share no memory."""
        self._slice_writes: dict[Hashable, list[int]] = {
            (op[tensor.DEST], box_of(op)): [] for op in ops if op.defn is tensor.insert_slice
        }
        """For each tensor and box of an insertion, the ticks of the writes that stay in the box."""
        self._insertions: dict[Value, list[int]] = defaultdict(list)
        """For a part, the ticks on which it is inserted into the slice that it was computed for."""
        self._may_change_globals = any(
            ties.keeps_tensors(op)
            or (op.defn.effects.on_any_memory and not op.defn.effects.only_reads)
            for op in ops
        )
        self._follow_destinations()
        for op in reversed(ops):
            self._note_needs(op)

    def is_borrowed(self, result: Value) -> bool:
        """Whether an op may give this result memory that the function did not allocate."""
        op = result.op
        assert op
        if op.defn.effects.global_:  # A later store must not show in a tensor that was loaded.
            return not (op.defn.effects.accesses and self._may_change_globals)
        is_foreign = op.name == "bufferization.to_tensor" or self.ties.is_opaque(op)
        return is_foreign or self.may_be_constant(result)

    def may_be_constant(self, result: Value) -> bool:
        """Whether the only memory that the result may borrow is memory that never changes."""
        op = result.op
        assert op
        if op.defn.effects.global_:
            return not op.defn.effects.accesses
        is_returned_constant = result.index in self.ties.summary_of(op).constants
        return is_returned_constant or bool(op.defn.traits & traits.CONSTANT)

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
            constant = "may be a constant" if op.defn.effects.call else "is a constant"
            why = constant if self.may_be_constant(value) else "is not this function's"
            buffer.read_only = f"{value!r} {why}"
        return buffer

    def _follow_destinations(self) -> None:
        """Finds what holds whichever ties are broken, since a new buffer overlaps no other."""
        slices: dict[Value, tuple[Hashable, ...]] = defaultdict(tuple)
        for tie in (tie for ties in self.ties_of.values() for tie in ties):
            around = slices[tie.value]
            if tie.op.defn is tensor.extract_slice:
                key = tie.value, box_of(tie.op)
                around += (key,) if key in self._slice_writes else ()
            if tie.kind is Kind.WRITE:
                self._origins.update(dict.fromkeys(tie.receivers, self._origin(tie.value)))
                for box in around:
                    self._slice_writes[box].append(self.write_tick(tie))
            if tie.op.defn is tensor.insert_slice:
                part = tie.op[tensor.SOURCE]
                if is_slice_for(self._origin(part), tie.op):
                    self._insertions[part].append(self.write_tick(tie))
            if tie.kind is not Kind.JOIN:
                slices.update(dict.fromkeys(tie.receivers, around))

    def _origin(self, value: Value) -> Value:
        return self._origins.get(value, value)

    def write_tick(self, tie: Tie) -> int:
        return self.schedule.write_tick(tie.op, tie.position)

    def _note_needs(self, op: Operation) -> None:
        schedule, ties = self.schedule, self.ties_of[op]
        writes = [tie for tie in ties if tie.kind is Kind.WRITE]
        # A callee may read an argument until it returns, even one that it gives back.
        taken = writes if op.defn.effects.call else ties
        tied = {(tie.op, tie.position) for tie in taken if tie.kind is not Kind.ESCAPE}
        for tie in ties:  # The op is done with the old value as soon as it has taken its buffer.
            if tie.kind is not Kind.ESCAPE and self.keeps_elements(tie):
                harmless = self._writes_in_box(op) if op.defn is tensor.insert_slice else ()
                self._note_read(tie.value, tie.op, schedule.start[tie.op] + 1, harmless)
        writes_by_origin: dict[Value, list[Tie]] = defaultdict(list)
        for tie in writes:
            writes_by_origin[self._origin(tie.value)].append(tie)
        for position, value in enumerate(op.operands):
            is_read = has_buffer(value) and ((op, position) not in tied or is_elementwise(op))
            if is_read and self._reads_operand(op, position):
                aligned = writes_by_origin.get(self._origin(value), ())
                harmless = [self.write_tick(x) for x in aligned if _spares(x, position)]
                self._note_read(value, op, schedule.stop[op], harmless)
        if op.regions and op not in schedule.steps and not has_scalar_body(op):
            for value in captured_reads(op):
                self._note_read(value, op, schedule.stop[op])
        if op.name == "scf.forall":
            self._note_shared_outputs(op)
        for shared in self.ties.summary_of(op).shared:
            reduce(self.buffers.merge, (self.buffers[op.results[x]] for x in shared.results))
        received = {receiver for tie in ties for receiver in tie.receivers}
        for result in op.results:
            if has_buffer(result) and result not in received and not op.defn.traits & traits.UNSET:
                if is_memref(result):
                    self._note_memref(result)
                self.buffers[result].need((schedule.stop[op] - 1, schedule.stop[op]), op, result)

    def _note_read(
        self, value: Value, op: Operation, stop: int, harmless: Sequence[int] = ()
    ) -> None:
        if is_tensor(value) and is_unset(self.ties.aliases.view_root(value)):
            return
        self._read.add(value)
        buffer = self.buffers[value]
        if not buffer.read_only:
            harmless = sorted([*harmless, *self._insertions.get(value, ())])
            for interval in self.schedule.live_range(value, op, stop, harmless):
                buffer.need(interval, op, value)

    def keeps_elements(self, tie: Tie) -> bool:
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
        return self._slice_writes[insertion[tensor.DEST], box_of(insertion)]

    def _note_shared_outputs(self, loop: Operation) -> None:
        """If the trips cannot keep to their own slices of an output, they read the original."""
        for init, arg in flow_of(loop)[0].pairs:
            if arg not in self.ties.kept_buffers(loop):
                self.buffers.merge(self.buffers[arg], self.buffers[init])
                if arg in self._read:
                    self._note_read(init, loop, self.schedule.stop[loop])

    def _note_memref(self, result: Value) -> None:
        """There is nothing to decide about memory, but it has a lifetime too."""
        for source in filter(is_memref, self.ties.aliases.sources[result]):
            if source.block in self.schedule.start:
                self.buffers.merge(self.buffers[result], self.buffers[source])


def _spares(write: Tie, position: int) -> bool:
    """Whether the op may read this operand while it makes that write, if both have one origin."""
    if not write.receivers:
        return False
    op = write.op
    return _maps_elements(op) or position in elementwise_operands(op, write.receivers[0])


def _maps_elements(op: Operation) -> bool:
    """Whether each element of the result comes from the same element of what the op reads."""
    return is_elementwise(op) or op.name == "bufferization.materialize_in_destination"
