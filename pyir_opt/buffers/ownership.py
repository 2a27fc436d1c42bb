"""Checks that each in-place variant overwrites a buffer that is its own to overwrite.

The variant *consumes* its operand, and these rules follow:

- Afterwards nothing uses that value, or any other that may share its buffer: a view, or what a
  branch or a loop passed on. The two sides of a branch do not see each other's writes.
- A loop's next trip comes afterwards too, so its body consumes nothing that it captures.
- The buffer is not *borrowed*: from a constant, from the caller, from a call or from another block.

This is one walk in the order in which the ops run, which marks each value as consumed at most once.
A write spreads along the edges of the alias graph, but only along those that the walk has passed,
since a write cannot harm a view that is made later. The result of a select, of an unknown op or of
an op with a destination counts as a new tensor: a bufferizer makes a copy for it if it must.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyir_opt.buffers.accesses import destination_of, is_tensor, is_writable_argument
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.ir import Block, Diagnostic, IRError, Operation, Region, Value, op_error
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.search import reachable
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
    """Shared by the values that one op consumed, so that a second writer takes over in one step."""

    def __init__(self, op: Operation) -> None:
        self.op = op


_Edges = list[tuple[Value, Value]]
"""Each goes from a source to a value that may get its buffer."""


class _Walk:
    def __init__(self) -> None:
        self.aliases = Aliases()
        self.conflicts: list[Conflict] = []
        self.entered: set[Block | None] = set()
        self.earlier: dict[Value, list[Value]] = defaultdict(list)
        self.later: dict[Value, list[Value]] = defaultdict(list)
        """The edges that the walk has passed, in both directions."""
        self.borrowed: set[Value] = set()
        self.consumed: dict[Value, _Write] = {}
        """The newest are last, so that those of one side of a branch can be set aside."""

    def visit(self, op: Operation) -> None:
        for value in op.operands:
            if value in self.consumed:
                self._refuse_use(op, value)
        own, effects = op.defn.traits, op.defn.effects
        if op.regions:
            (self._visit_loop if own & REPEATS else self._visit_branches)(op)
        if own & IN_PLACE:
            for value in filter(None, map(destination_of, op.results)):
                write = self.consumed.get(value) or _Write(op)
                write.op = op  # An earlier writer has its conflict. Later uses are this one's.
                self._consume(value, write)
        if own & CONSTANT or effects.call:  # A function may return a constant.
            self.borrowed.update(op.results)
        if own & VIEW or effects.call or (op.defn.flow and not effects.written):
            self._pass(self._edges_into(op.results))

    def _edges_into(self, values: Sequence[Value]) -> _Edges:
        return [
            (source, x) for x in filter(is_tensor, values) for source in self.aliases.sources[x]
        ]

    def _pass(self, edges: Iterable[tuple[Value, Value]]) -> None:
        """Searches stop at a consumed value, so an edge from one is replaced by its sources'."""

        def step(source: Value) -> Sequence[Value]:
            return self.earlier.get(source, ()) if source in self.consumed else ()

        for nearest, value in edges:
            for source in list(reachable([nearest], step)):
                if source in self.borrowed:
                    self.borrowed.add(value)
                if source not in self.consumed:
                    self.earlier[value].append(source)
                    self.later[source].append(value)

    def _consume(self, value: Value, write: _Write) -> list[Value]:
        """Marks the value's sources and all that was made from them. Returns the marked values."""

        def spread(starts: list[Value], edges: dict[Value, list[Value]]) -> Iterator[Value]:
            return reachable(starts, lambda x: (y for y in edges[x] if y not in self.consumed))

        if any(one in self.borrowed for one in spread([value], self.earlier)):
            owners = "a constant, to the caller or to another block"
            self._refuse(write.op, f"overwrites a buffer that belongs to {owners}")
            return []
        reached = list(spread(list(spread([value], self.earlier)), self.later))
        self.consumed.update({one: write for one in reached if one not in self.consumed})
        return reached

    def _visit_region(self, op: Operation, region: Region) -> _Edges:
        """Returns the edges into its arguments that the walk could not pass on entry."""
        several, waiting = len(region.blocks) > 1, []
        for block in reverse_postorder(region) if several else region.blocks:
            if block is not region.blocks[0]:
                self.borrowed.update(block.args)
                waiting += self._edges_into(block.args)
            elif op.defn.traits & ISOLATED or op.defn.effects.written:
                self.borrowed.update(arg for arg in block.args if not is_writable_argument(arg))
            else:
                edges = self._edges_into(block.args)
                self._pass(edge for edge in edges if edge[0].block in self.entered)
                waiting += [edge for edge in edges if edge[0].block not in self.entered]
            self.entered.add(block)
            for inner in block.ops:
                self.visit(inner)
            if several:
                self.borrowed.update(block.args, *(inner.results for inner in block.ops))
        return waiting

    def _visit_branches(self, op: Operation) -> None:
        on_any_side: dict[Value, _Write] = {}
        for region in op.regions:
            before = len(self.consumed)
            self._pass(self._visit_region(op, region))
            on_any_side.update(self.consumed.popitem() for _ in range(len(self.consumed) - before))
        self.consumed.update(on_any_side)

    def _visit_loop(self, loop: Operation) -> None:
        """A write to a carried value is also a write to what the trip before has yielded for it."""
        before = len(self.consumed)
        yielded: dict[Value, list[Value]] = defaultdict(list)
        for region in loop.regions:
            for value, arg in self._visit_region(loop, region):
                if arg.users:
                    yielded[arg].append(value)

        written = [arg for arg in yielded if arg in self.consumed]
        for arg in written:  # The loop also visits what is appended meanwhile.
            for value in yielded.pop(arg, ()):
                self._check_yielded(loop, value)
                written += [x for x in self._consume(value, self.consumed[arg]) if x in yielded]
        for arg, values in yielded.items():
            for value in values:
                self._check_yielded(loop, value)
                self._pass([(value, arg)])
        for value in loop.captures() if len(self.consumed) > before else ():
            if write := self.consumed.get(value):
                self._refuse(write.op, "overwrites a buffer that its loop will read again")

    def _check_yielded(self, loop: Operation, value: Value) -> None:
        """A loop may not carry one buffer under two names, and overwrite it under one of them."""
        if value in self.consumed:
            self._refuse_use(loop, value, is_direct=False)

    def _refuse(self, writer: Operation, message: str) -> None:
        self.conflicts.append(Conflict(writer, op_error(writer, message)))

    def _refuse_use(self, user: Operation, value: Value, *, is_direct: bool = True) -> None:
        writer = self.consumed[value].op
        note = Diagnostic("note", "overwritten here", writer.origin)
        error = op_error(user, f"uses {value!r} after '{writer.name}' overwrote its buffer", note)
        self.conflicts.append(Conflict(writer, error, (user, value) if is_direct else None))
