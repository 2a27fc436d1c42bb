"""Checks that each in-place op overwrites a buffer that is its own to overwrite.

- Afterwards nothing uses the consumed value, or any other that may share its buffer: a view, or
  what a branch or a loop passed on. The two sides of a branch do not see each other's writes.
- A loop's next turn comes afterwards too, so its body consumes nothing that it captures.
- The buffer is not a constant's or a caller's, nor one from a call or from another block.

It is one walk in the order of the text, in which each value is marked dead once.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import func
from pyir_opt.ir import (
    AnyTensorType,
    Block,
    Diagnostic,
    IRError,
    Operation,
    Region,
    Value,
    op_error,
    written_operands,
)
from pyir_opt.ir.aliasing import leaving, passed
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.traits import CONSTANT, IN_PLACE, ISOLATED, REPEATS, VIEW


def check_ownership(root: Operation) -> None:
    _Walk().visit(root)


def _leaving(region: Region) -> Sequence[Value]:
    return leaving(region.blocks[-1]) if region.blocks else ()


class _Walk:
    def __init__(self) -> None:
        self.sources: dict[Value, list[Value]] = {}
        """Those whose buffer a value may have."""
        self.views: dict[Value, list[Value]] = {}
        """The other direction."""
        self.borrowed: set[Value] = set()
        self.dead: dict[Value, Operation] = {}
        """With the op that overwrote each. The newest are last, so a branch can be undone."""

    def visit(self, op: Operation) -> None:
        for value in op.operands:
            if value in self.dead:
                raise self._stale_use(op, value)
        own = op.defn.traits
        if op.regions:
            self._visit_regions(op)
        if own & IN_PLACE:
            for position in written_operands(op):
                self._consume(op.operands[position], op)
        elif own & VIEW:
            self._share(op.operands[0], op.results[0])
        elif own & CONSTANT:
            self.borrowed.update(op.results)
        elif op.defn.effects.call:
            self._visit_call(op)

    def _visit_call(self, call: Operation) -> None:
        """A function may give back a constant, or the buffer of any of its arguments."""
        results = [value for value in call.results if isinstance(value.type, AnyTensorType)]
        self.borrowed.update(results)
        for operand in call.operands if results else ():
            self._share(operand, results[0])
        for result in results[1:]:
            self._share(results[0], result)

    def _share(self, source: Value, view: Value) -> None:
        self.sources.setdefault(view, []).append(source)
        self.views.setdefault(source, []).append(view)
        if source in self.borrowed:
            self.borrowed.add(view)

    def _consume(self, value: Value, writer: Operation) -> list[Value]:
        """Marks all that may share the value's buffer, and gives those that were still live."""
        if value in self.borrowed:
            owners = "a constant, to the caller or to another block"
            raise op_error(writer, f"overwrites a buffer that belongs to {owners}")
        reached = [value]
        for edges in (self.sources, self.views):
            for one in reached:  # it grows
                self.dead.setdefault(one, writer)
                fresh = [other for other in edges.get(one, ()) if other not in self.dead]
                self.dead.update(dict.fromkeys(fresh, writer))
                reached += fresh
        return reached

    def _visit_regions(self, op: Operation) -> None:
        if op.defn.traits & REPEATS:
            handed_on = (value for region in op.regions for value in _leaving(region))
            carries = any(isinstance(value.type, AnyTensorType) for value in handed_on)
            (self._visit_loop if carries else self._visit_kernel)(op)
            return
        overwritten: dict[Value, Operation] = {}
        for region in filter(lambda region: region.blocks, op.regions):
            before, args = len(self.dead), region.blocks[0].args
            if op.defn.traits & ISOLATED:
                self.borrowed.update(arg for arg in args if not func.is_writable_argument(arg))
            for operand, arg in passed(op.operands, args):
                self._share(operand, arg)
            self._visit_blocks(region)
            overwritten.update(self.dead.popitem() for _ in range(len(self.dead) - before))
        self.dead.update(overwritten)
        for block in op.blocks:
            if block.last and not block.successors:
                for value, result in passed(block.last.operands, op.results):
                    self._share(value, result)

    def _visit_blocks(self, region: Region) -> None:
        if len(region.blocks) == 1:
            self._visit_block(region.blocks[0])
            return
        for block in reverse_postorder(region):
            if block is not region.blocks[0]:
                self.borrowed.update(block.args)
            self._visit_block(block)
            self.borrowed.update(block.args, *(op.results for op in block.ops))

    def _visit_block(self, block: Block) -> None:
        for op in block.ops:
            self.visit(op)

    def _visit_loop(self, loop: Operation) -> None:
        """A write to a carried value is also one to each value that may come to be carried."""
        regions = [region for region in loop.regions if region.blocks]
        incoming: dict[Value, list[Value]] = {}
        for region, following in zip(regions, regions[1:] + regions[:1], strict=True):
            self._visit_blocks(region)
            for value, arg in passed(_leaving(region), following.blocks[0].args):
                incoming.setdefault(arg, []).append(value)
        starts = list(passed(loop.operands, regions[0].blocks[0].args)) if regions else []
        written = [arg for arg in incoming if arg in self.dead]
        for arg in written:  # it grows
            for value in incoming.pop(arg, ()):
                self._check_handed_on(loop, value, arg)
                written += [one for one in self._consume(value, self.dead[arg]) if one in incoming]
        self._consume_starts(loop, starts)
        self._check_captures(loop)
        for arg, values in incoming.items():
            for value in values:
                self._check_handed_on(loop, value, arg)
                self._share(value, arg)
        for start, arg in starts:
            if arg not in self.dead:
                self._share(start, arg)
        for value, result in passed(_leaving(regions[0]) if regions else (), loop.results):
            self._share(value, result)
        if len(regions) == 1:  # it may not run at all
            for start, result in passed(loop.operands, loop.results):
                self._share(start, result)

    def _visit_kernel(self, op: Operation) -> None:
        """A loop that carries no tensor gives new ones: a bufferizer copies `outs` if it must."""
        before = len(self.dead)
        for region in filter(lambda region: region.blocks, op.regions):
            self.borrowed.update(region.blocks[0].args)
            self._visit_blocks(region)
        if len(self.dead) > before:
            self._check_captures(op)

    def _check_captures(self, loop: Operation) -> None:
        for value in loop.captures():
            if value in self.dead:
                fault = "overwrites a buffer that its loop will read again"
                raise op_error(self.dead[value], fault)

    def _consume_starts(self, loop: Operation, starts: list[tuple[Value, Value]]) -> None:
        """Those that are overwritten go first."""
        for start, arg in sorted(starts, key=lambda pair: pair[1] not in self.dead):
            self._check_handed_on(loop, start, arg)
            if arg in self.dead:
                self._consume(start, self.dead[arg])

    def _check_handed_on(self, loop: Operation, value: Value, arg: Value) -> None:
        """A loop may not carry one buffer under two names, and overwrite it under one."""
        if value in self.dead and arg.users:
            raise self._stale_use(loop, value)

    def _stale_use(self, op: Operation, value: Value) -> IRError:
        writer = self.dead[value]
        note = Diagnostic("note", "overwritten here", writer.origin)
        return op_error(op, f"uses {value!r} after '{writer.name}' overwrote its buffer", note)
