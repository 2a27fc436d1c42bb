"""Choosing a buffer for each result, in one greedy walk with `buffers.liveness`.

An op may write a result over an operand if the operand's buffer dies at the op, and the op accesses
the operand elementwise: it is done with each element by the time that it writes that one. Each
result takes the first of these that works:

1. An operand that dies at its op.
2. An operand that dies later, if the op can move down to there.
3. A buffer from the free list, if the op names a destination.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import (
    accumulators,
    destination_of,
    is_opaque,
    is_tensor,
    is_unset,
    writer_of,
)
from pyir_opt.buffers.legality import can_move
from pyir_opt.buffers.liveness import Liveness, Owner
from pyir_opt.dialects import linalg
from pyir_opt.ir import NO_EFFECT, Operation, Value, effect_of, traits, written_operands
from pyir_opt.ir.interfaces import VARIANTS, elementwise_operands
from pyir_opt.passes.inplace.assembly import ASSEMBLERS, assemble_in_free_buffer
from pyir_opt.passes.inplace.free_list import FreeList, hoist_shape_queries
from pyir_opt.passes.inplace.upstream import (
    align_loops,
    meets_another,
    read_from_outs,
    why_unaligned,
)
from pyir_opt.rewrite import Rewriter
from pyir_opt.rewrite.repair import give_new_destination

_NEVER_OVERWRITTEN = (Owner.CALLER, Owner.CONSTANT, Owner.NOBODY)


class Chooser:
    """Chooses the buffers for the results of one block."""

    def __init__(
        self, rw: Rewriter, live: Liveness, shapes: Shapes, *, recycle: bool, reorder: bool
    ) -> None:
        self.rw = rw
        self.live = live
        self.free_list = FreeList(rw, live, shapes)
        self.recycle = recycle
        self.reorder = reorder

    def visit(self, op: Operation) -> None:
        if op.defn in ASSEMBLERS and self.recycle:
            assemble_in_free_buffer(self.rw, self.free_list, op)
            return
        if not (results := self._open_results(op)):
            return
        # Counting the operands that die here saves a wide op from trying each for each result.
        live, left = self.live, []
        buffers = set(map(live.buffer_of, filter(is_tensor, op.operands)))
        dying = sum(one.owner.allows_writes and one.last_read <= live.now for one in buffers)
        for result in results:
            if dying and self._take_operand(op, result):
                dying -= 1
            else:
                left.append(result)
        if left and self.reorder and self._wait_for_operand(op, left[0]):
            return
        for result in left:
            if self.rw.listeners:
                self._explain(op, result)
            if op in live.uses.open and not (self.recycle and self._take_free_buffer(result)):
                self._check_destination(op, result)

    def _open_results(self, op: Operation) -> Sequence[Value]:
        """The results whose buffer we may choose. One that is written into an argument stays."""
        if not (positions := self.live.uses.open.get(op)):
            return op.results if VARIANTS.of(op) and not op.defn.traits & traits.IN_PLACE else ()
        return [
            result
            for result, position in zip(op.results, written_operands(op), strict=True)
            if position in positions
            and self.live.buffer_of(op.operands[position]).owner is not Owner.CALLER
        ]

    # Taking an operand.

    def _take_operand(self, op: Operation, result: Value) -> bool:
        for position in elementwise_operands(op, result):
            if not self._conflict(op, op.operands[position], result, self.live.now):
                self._overwrite(op, position, result)
                return True
        return False

    def _conflict(self, op: Operation, value: Value, result: Value, when: int) -> str:
        """Why the op, at that position, should not write the result over the value, or else ""."""
        live = self.live
        if reason := live.conflict(op, value, result, when):
            return reason
        if VARIANTS.of(op):  # After an in-place variant, the value may not even be a destination.
            return "is named again later" if live.buffer_of(value).last_use > when else ""
        if not live.fills_buffer(value):
            return "is a slice, which a bufferizer would copy"
        if meets_another(live, result, value):
            return "would be one buffer with what a branch or a select may give instead"
        return why_unaligned(op, result)

    def _overwrite(self, op: Operation, position: int, result: Value) -> None:
        rw, live, value = self.rw, self.live, op.operands[position]
        edited = hoist_shape_queries(rw, live, live.buffer_of(value), op)
        live.overwrite(value, result)
        if (variants := VARIANTS.of(op)) and (variant := variants(op, position)):
            defn, attrs = variant
            rw.set_attrs(op, attrs, defn)
        elif (view := linalg.structured(op)) and not view.is_parallel:
            dropped = read_from_outs(rw, view, value, result)
            live.uses.open[op] = [one - dropped for one in live.uses.open[op]]
        else:
            _, destination = writer_of(result)
            edited |= align_loops(rw, op, result)
            if op.operands[destination] is value and not edited:
                return
            rw.set_operand(op, destination, value)
        rw.commit("take-operand", op, f"writes {result!r} over {value!r}, which dies here")

    def _explain(self, op: Operation, result: Value) -> None:
        """Say why the result has taken none of the operands that look as if it could."""
        fitting, unread = elementwise_operands(op, result), self.live.uses.open.get(op, ())
        reasons: dict[Value, str] = {}
        for position, value in enumerate(op.operands):
            if position in fitting:
                reasons[value] = self._conflict(op, value, result, self.live.now)
            elif value.type is result.type and position not in unread:
                reasons.setdefault(value, "is not accessed elementwise")
        if reasons:
            why = "; ".join(f"{value!r} {reason}" for value, reason in reasons.items())
            self.rw.remark(op, f"not in place: {why}")

    # Moving down to where an operand dies.

    def _wait_for_operand(self, op: Operation, result: Value) -> bool:
        """If the op moves, the walk comes back to it in its new place."""
        live = self.live
        for value in (op.operands[position] for position in elementwise_operands(op, result)):
            end = live.buffer_of(value).last_read
            if not self._conflict(op, value, result, end) and self._should_wait(op, value, end):
                self.rw.after(live.uses.ops[end]).move(op)
                live.delay(op, end)
                self.rw.commit("delay-op", op, f"moved below the last other reader of {value!r}")
                return True
        return False

    def _should_wait(self, op: Operation, value: Value, end: int) -> bool:
        live = self.live
        if len(op.results) > 1 or not live.now < end < len(live.uses.ops) - 1:
            return False
        reader = live.uses.ops[end]
        if not (op.block and reader.next and op.is_used and effect_of(op) == NO_EFFECT):
            return False
        users = (user.ancestor_in(op.block) for user in op.result.users)
        if any(user and user.order <= reader.order for user in users):
            return False
        for other in filter(is_tensor, op.operands + live.uses.captures.get(op, [])):
            buffer = live.buffer_of(other)
            outlives = buffer.owner in _NEVER_OVERWRITTEN or buffer.last_read > end
            if buffer is not live.buffer_of(value) and not outlives:
                return False  # We would keep one buffer alive to free another.
        if any(self._may_take(rival, value) for rival in (reader, *live.waiting.get(end, ()))):
            return False
        return bool(can_move(live.aliases, op, reader.next))

    def _may_take(self, op: Operation, value: Value) -> bool:
        """Whether another op may overwrite the value before the delayed one gets to it."""
        if is_opaque(op) or op.defn.traits & traits.IN_PLACE:
            return True
        if op.regions and not op.defn.effects.written:
            return True
        positions = [i for result in op.results for i in elementwise_operands(op, result)]
        root, buffer = self.live.aliases.view_root, self.live.buffer_of(value)
        return any(
            root(operand) is root(value) or self.live.buffers.get(operand) is buffer
            for operand in (op.operands[position] for position in positions + accumulators(op))
        )

    # Destinations.

    def _take_free_buffer(self, result: Value) -> bool:
        op, position = writer_of(result)
        live, old = self.live, op.operands[position]
        if self.free_list.is_free(live.buffer_of(old)) and live.fills_buffer(old):
            live.overwrite(old, result)
            return True
        if not (dead := self.free_list.find(old, op)) or meets_another(live, result):
            return False
        self.rw.set_operand(op, position, self.free_list.take(dead, op, result))
        self.rw.commit("recycle-buffer", op, f"writes {result!r} into the dead buffer of {dead!r}")
        return True

    def _check_destination(self, op: Operation, result: Value) -> None:
        """The result has found no buffer. It keeps an earlier choice only if that still holds."""
        live, over = self.live, destination_of(result)
        assert over
        if is_unset(over):
            return
        if reason := live.conflict(op, over, result, live.now):
            give_new_destination(self.rw, result)
            remark = f"no longer writes over {over!r}, which {reason}"
            self.rw.commit("release-destination", op, remark)
            live.allocate(result)
        else:
            live.overwrite(over, result)
