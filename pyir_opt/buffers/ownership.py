"""Checks that each in-place variant overwrites a buffer that is its own to overwrite.

The variant *consumes* its operand, and these rules follow:

- Afterwards nothing uses that value, or any other that may share its buffer: a view, or what a
  branch or a loop passed on. The two sides of a branch do not see each other's writes.
- A loop's next trip comes afterwards too, so its body consumes nothing that it captures.
- The buffer is not *borrowed*: from a constant, from the caller, from a call or from another block.

This is one walk in the order of the text, which marks each value as consumed at most once. It adds
the edges of the alias graph as it comes to them, since a later view cannot see an earlier write.
It leaves out those of destinations and selects, whose results are new tensors until bufferization.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pyir_opt.buffers.accesses import destination_of, is_tensor, is_writable_argument
from pyir_opt.ir import Block, Diagnostic, IRError, Operation, Region, Value, op_error
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.flow import Edge, flow_of
from pyir_opt.ir.traits import CONSTANT, IN_PLACE, ISOLATED, REPEATS, VIEW


class Conflict(NamedTuple):
    writer: Operation
    """The in-place variant that breaks a rule."""
    error: IRError
    use: tuple[Operation, Value] | None = None
    """The op that has a consumed value as an operand, and that value, if this is the fault."""


def find_conflicts(root: Operation) -> list[Conflict]:
    walk = _Walk()
    walk.visit(root)
    return walk.conflicts


def check_ownership(root: Operation) -> None:
    if conflicts := find_conflicts(root):
        raise conflicts[0].error


class _Write:
    """All the values that one write consumed refer to this, so it can be reassigned at once."""

    def __init__(self, op: Operation) -> None:
        self.op = op


def _tensors_on(edges: Iterable[Edge]) -> list[tuple[Value, Value]]:
    return [pair for edge in edges for pair in edge.pairs if is_tensor(pair[0])]


class _Walk:
    def __init__(self) -> None:
        self.conflicts: list[Conflict] = []
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.views: dict[Value, list[Value]] = defaultdict(list)
        """The edges so far, in both directions."""
        self.borrowed: set[Value] = set()
        self.consumed: dict[Value, _Write] = {}
        """The newest are last, so that those of one side of a branch can be set aside."""

    def visit(self, op: Operation) -> None:
        for value in op.operands:
            if value in self.consumed:
                self._refuse_use(op, value)
        own = op.defn.traits
        if op.regions:
            (self._visit_loop if own & REPEATS else self._visit_branches)(op)
        if own & IN_PLACE:
            for value in filter(None, map(destination_of, op.results)):
                write = self.consumed.get(value) or _Write(op)
                write.op = op  # An earlier writer has its conflict. Later uses are this one's.
                self._consume(value, write)
        elif own & VIEW:
            self._share(op.operands[0], op.results[0])
        elif own & CONSTANT:
            self.borrowed.update(op.results)
        elif op.defn.effects.call:
            self._visit_call(op)

    def _visit_call(self, call: Operation) -> None:
        """A function may give back a constant, or the buffer of any of its arguments."""
        results = list(filter(is_tensor, call.results))
        self.borrowed.update(results)
        for operand in call.operands if results else ():
            self._share(operand, results[0])
        for result in results[1:]:
            self._share(results[0], result)

    def _share(self, source: Value, view: Value) -> None:
        self.sources[view].append(source)
        self.views[source].append(view)
        if source in self.borrowed:
            self.borrowed.add(view)

    def _consume(self, value: Value, write: _Write) -> list[Value]:
        """Marks all values that may share the buffer, and returns those that were not marked."""
        if value in self.borrowed:
            owners = "a constant, to the caller or to another block"
            self._refuse(write.op, f"overwrites a buffer that belongs to {owners}")
            return []
        reached = [value]
        self.consumed.setdefault(value, write)
        for edges in (self.sources, self.views):
            for one in reached:  # The loop also visits what is appended meanwhile.
                fresh = [other for other in edges.get(one, ()) if other not in self.consumed]
                self.consumed.update(dict.fromkeys(fresh, write))
                reached += fresh
        return reached

    def _visit_region(self, region: Region) -> None:
        several = len(region.blocks) > 1
        for block in reverse_postorder(region) if several else region.blocks:
            if block is not region.blocks[0]:
                self.borrowed.update(block.args)
            for op in block.ops:
                self.visit(op)
            if several:
                self.borrowed.update(block.args, *(op.results for op in block.ops))

    def _visit_branches(self, op: Operation) -> None:
        edges = flow_of(op)
        for operand, arg in _tensors_on(edge for edge in edges if edge.target is not op):
            self._share(operand, arg)
        if op.defn.traits & ISOLATED and op.blocks:
            self.borrowed.update(arg for arg in op.body.args if not is_writable_argument(arg))
        on_any_side: dict[Value, _Write] = {}
        for region in op.regions:
            before = len(self.consumed)
            self._visit_region(region)
            on_any_side.update(self.consumed.popitem() for _ in range(len(self.consumed) - before))
        self.consumed.update(on_any_side)
        for value, result in _tensors_on(edge for edge in edges if edge.target is op):
            self._share(value, result)

    def _visit_loop(self, loop: Operation) -> None:
        """A write to a carried value is also a write to each value that may become it."""
        edges, before = flow_of(loop), len(self.consumed)
        inward = [e for e in edges if isinstance(e.target, Block) and e.target.parent is loop]
        incoming: dict[Value, list[Value]] = defaultdict(list)
        for value, arg in _tensors_on(edge for edge in inward if edge.source is not loop):
            incoming[arg].append(value)
        starts = _tensors_on(edge for edge in inward if edge.source is loop)
        if loop.defn.effects.written:  # Its body sees destinations, which are not consumed.
            self.borrowed.update(loop.body.args)
            starts = []
        for region in loop.regions:
            self._visit_region(region)

        written = [arg for arg in incoming if arg in self.consumed]
        for arg in written:  # The loop also visits what is appended meanwhile.
            for value in incoming.pop(arg, ()):
                self._check_passed(loop, value, arg)
                written += [x for x in self._consume(value, self.consumed[arg]) if x in incoming]
        # The starts that are overwritten go first, so that a second name for one is found.
        for start, arg in sorted(starts, key=lambda pair: pair[1] not in self.consumed):
            self._check_passed(loop, start, arg)
            if arg in self.consumed:
                self._consume(start, self.consumed[arg])
        for value in loop.captures() if len(self.consumed) > before else ():
            if write := self.consumed.get(value):
                self._refuse(write.op, "overwrites a buffer that its loop will read again")

        for arg, values in incoming.items():
            for value in values:
                self._check_passed(loop, value, arg)
                self._share(value, arg)
        for start, arg in starts:
            if arg not in self.consumed:
                self._share(start, arg)
        for value, result in _tensors_on(edge for edge in edges if edge.target is loop):
            self._share(value, result)

    def _check_passed(self, loop: Operation, value: Value, arg: Value) -> None:
        """A loop may not carry one buffer under two names, and overwrite it under one of them."""
        if value in self.consumed and arg.users:
            self._refuse_use(loop, value, is_direct=False)

    def _refuse(self, writer: Operation, message: str) -> None:
        self.conflicts.append(Conflict(writer, op_error(writer, message)))

    def _refuse_use(self, user: Operation, value: Value, *, is_direct: bool = True) -> None:
        writer = self.consumed[value].op
        note = Diagnostic("note", "overwritten here", writer.origin)
        error = op_error(user, f"uses {value!r} after '{writer.name}' overwrote its buffer", note)
        self.conflicts.append(Conflict(writer, error, (user, value) if is_direct else None))
