"""Bringing nodes together. The group takes the last one's place, so what needs the others sinks."""

from __future__ import annotations

from pyir_opt.analysis.destinations import Destinations
from pyir_opt.dialects import nn
from pyir_opt.ir import ANY_EFFECT, Block, Memo, Operation, ShapedType, Value, effect_of, traits
from pyir_opt.ir.aliasing import overwritten_by
from pyir_opt.ir.purity import KnownSharing, checks_extents
from pyir_opt.passes.fuse_elementwise.ordering import position
from pyir_opt.passes.fuse_elementwise.pinned import PinnedBuffers, passes_effect
from pyir_opt.passes.fuse_groups.assemble import needs
from pyir_opt.rewrite import Miss

_FURTHEST = 512
"""How many uses or ops one search may look at, so that all of them together take linear time."""

_TOO_FAR = Miss("too many ops lie between them")


def overtaken_check(moving: list[Operation], last: Operation) -> Miss | None:
    """Why some ops, given in their order, may not move down as far as `last`, if so.

    An `nn` op checks its own extents, but any other op may rely on a check above it.
    """
    op = next((one for one in moving if any(map(checks_extents, nn.members(one)))), last)
    looked_at = 0
    while op is not last and op.next:
        op = op.next
        inside = op.walk()
        if (looked_at := looked_at + len(inside)) > _FURTHEST:
            return _TOO_FAR
        if any(map(_trusts_extents, inside)):
            return Miss(f"{op.name} may rely on a check that would come after it")
    return None


def _trusts_extents(op: Operation) -> bool:
    if op.defn.dialect_name in ("nn", "scf") or op.defn.traits & traits.SHAPE_ONLY:
        return False
    return not all(type.static for type in op.operand_types if isinstance(type, ShapedType))


class Ordering:
    def __init__(self, block: Block, destinations: Destinations) -> None:
        self.block = block
        self.destinations = destinations
        self._known: KnownSharing = {}
        self.has_pinned_buffers = PinnedBuffers(block, destinations).in_scope

    def must_follow(self, nodes: list[Operation]) -> list[Operation] | Miss:
        """The ops above the last node that depend on the others, in their order."""
        last, looked_at = nodes[-1], 0
        reached = dict.fromkeys(nodes)
        pending = nodes[:-1]
        for maker in pending:
            for value in maker.results:
                if (looked_at := looked_at + len(value.users)) > _FURTHEST:
                    return _TOO_FAR
                for user in value.users:
                    op = user.ancestor_in(self.block)
                    if not op or op.order > last.order or not needs(user, value, self.destinations):
                        continue
                    if op in nodes and maker not in nodes:
                        return Miss(f"a path between them runs through {maker.name}")
                    if op in reached:
                        continue
                    if not op.results or effect_of(op, self._known) == ANY_EFFECT:
                        return Miss(f"{op.name} needs it first, and cannot move")
                    reached[op] = None
                    pending.append(op)
        sunk = sorted(pending[len(nodes) - 1 :], key=position)
        moving = sorted(pending, key=position)
        if miss := overtaken_check(moving, last):
            return miss
        reads = (x for op in pending for member in nn.members(op) for x in member.operands)
        if miss := passes_effect(reads, nodes[0], last, self.destinations):
            return miss
        return (self._overtaking(nodes, sunk) if self.has_pinned_buffers else None) or sunk

    def _overtaking(self, nodes: list[Operation], sunk: list[Operation]) -> Miss | None:
        """A write to a loop's carried value, or to a writable argument, is not ours to undo.

        So it keeps its order with every other access to that buffer.
        """
        rank = dict.fromkeys(nodes, 1) | dict.fromkeys(sunk, 2)  # those that stay come first
        pinned = Memo(self._pinned)
        if not any(pinned[op][0] for op in rank):
            return None
        touched: dict[Value, int] = {}
        written: dict[Value, int] = {}
        op = nodes[0]
        for _ in range(_FURTHEST):
            own, (reads, writes) = rank.get(op, 0), pinned[op]
            for root in reads:
                if (touched if root in writes else written).get(root, 0) > own:
                    return Miss(f"an update of {root!r} in place lies between them")
                touched[root] = max(own, touched.get(root, 0))
            written.update(dict.fromkeys(writes, own))
            if op is nodes[-1] or not op.next:
                return None
            op = op.next
        return _TOO_FAR

    def _pinned(self, op: Operation) -> tuple[list[Value], list[Value]]:
        """The pinned buffers that the op touches, and those of them that it writes."""

        def roots(values: list[Value]) -> list[Value]:
            tensors = (value for value in values if value.type.element is not value.type)
            return list(map(self.destinations.buffer_root, filter(is_pinned, tensors)))

        ops, is_pinned = op.walk(), self.destinations.is_pinned
        touched = roots([value for inner in ops for value in inner.operands])
        return touched, roots([value for inner in ops for value in overwritten_by(inner)])
