"""The fusions that a buffer rules out, when it has to be updated in place."""

from __future__ import annotations

from collections.abc import Iterable

from pyir_opt.analysis.destinations import Destinations
from pyir_opt.dialects.func import is_writable_argument
from pyir_opt.ir import ANY_EFFECT, Block, Operation, TensorType, Value, effect_of
from pyir_opt.ir.aliasing import overwritten_by
from pyir_opt.ir.interfaces import WRITABLE_ARGUMENTS
from pyir_opt.passes.fuse_elementwise.ordering import FURTHEST, TOO_FAR, Moves
from pyir_opt.passes.fuse_elementwise.plan import Plan, compose
from pyir_opt.rewrite import Miss


def passes_effect(
    reads: Iterable[Value], first: Operation, last: Operation, destinations: Destinations
) -> Miss | None:
    """A read of a tensor that lies in a memref stays above whatever may write there."""
    op = first.next if any(map(destinations.lies_in_memory, reads)) else None
    for _ in range(FURTHEST):
        if op is None or op is last:
            return None
        if effect_of(op) == ANY_EFFECT:
            return Miss(f"it would move past {op.name}, which may overwrite what it reads")
        op = op.next
    return TOO_FAR


class PinnedBuffers:
    """A loop's carried value, or a writable argument, must still be updated where it lies."""

    def __init__(self, block: Block, destinations: Destinations) -> None:
        self.destinations = destinations
        self.in_scope = False
        scope: Block | None = block
        while scope and scope.parent and scope.region:
            if writable := WRITABLE_ARGUMENTS.of(scope.parent):  # a model has thousands
                self.in_scope |= bool(writable(scope.parent))
            else:
                self.in_scope |= any(map(self._is_pinned, scope.region.blocks[0].args))
            scope = scope.parent.block

    def _is_pinned(self, value: Value) -> bool:
        return isinstance(value.type, TensorType) and self.destinations.is_pinned(value)

    def _is_callers(self, value: Value) -> bool:
        """Whether a write into it is seen from outside the function, even if nothing reads it."""
        return is_writable_argument(self.destinations.buffer_root(value))

    def roots(self, values: list[Value]) -> set[Value]:
        """The pinned buffers that hold any of these."""
        return {self.destinations.buffer_root(value) for value in values if self._is_pinned(value)}

    def fault(self, plan: Plan, moves: Moves) -> Miss | None:
        reads = (value for op in (plan.guest.op, *moves.sunk) for value in op.operands)
        miss = passes_effect(reads, plan.guest.op, plan.host.op, self.destinations)
        if miss or not self.in_scope:
            return miss
        guest, host = plan.guest, plan.host
        moved = [guest.outputs[number].value for number in plan.kept]
        moved += [value for op in moves.sunk for value in overwritten_by(op)]
        moved += [out.value for out in host.outputs if out.groups is not None]
        if self.roots(moved):
            return Miss("a write to a buffer that is updated in place would move")
        overwritten = {out.value for out in host.outputs if host.visits_once(out)}
        for out in guest.outputs:
            if self._is_callers(out.value) and overwritten.isdisjoint((out.value, out.result)):
                return Miss("its write to an argument would be lost")
        return self._passes_write(plan, moves) or self._reads_overwritten(plan, moves)

    def _passes_write(self, plan: Plan, moves: Moves) -> Miss | None:
        guest, host = plan.guest.op, plan.host.op
        read = [access.value for access in plan.guest.reads] + guest.captures()
        read += [value for op in moves.sunk for value in op.operands + op.captures()]
        roots, op = self.roots(read), guest.next
        for _ in range(FURTHEST):
            if not roots or op is host or op is None:
                return None
            if any(roots & self.roots(overwritten_by(inner)) for inner in op.walk()):
                return Miss(f"it would move past {op.name}, which overwrites what it reads")
            op = op.next
        return TOO_FAR

    def _reads_overwritten(self, plan: Plan, moves: Moves) -> Miss | None:
        """The host may overwrite an element only at the very point at which it is read."""
        guest, host = plan.guest, plan.host
        for out in host.outputs:
            if not (root := self.roots([out.value])):
                continue
            elsewhere = guest.op.captures() + [
                access.value
                for access in guest.reads
                if host.reductions
                or access.value not in (out.value, *[own.value for own in guest.outputs])
                or compose(access.map, plan.loops) is not out.map
            ]
            elsewhere += [value for op in moves.sunk for value in op.operands + op.captures()]
            if root & self.roots(elsewhere):
                return Miss("its consumer overwrites what it reads")
        return None
