"""Bringing nodes together. The group takes the last one's place, so what needs the others sinks."""

from __future__ import annotations

from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import can_move
from pyir_opt.dialects import nn
from pyir_opt.ir import Block, Operation, ShapedType, traits
from pyir_opt.ir.purity import checks_extents
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.elementwise.ordering import position
from pyir_opt.transforms.groups.assemble import needs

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
    def __init__(self, block: Block, aliases: Aliases) -> None:
        self.block = block
        self.aliases = aliases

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
                    if not op or op.order > last.order or not needs(user, value, self.aliases):
                        continue
                    if op in nodes and maker not in nodes:
                        return Miss(f"a path between them runs through {maker.name}")
                    if op in reached:
                        continue
                    if not op.results:
                        return Miss(f"{op.name} needs it first, and cannot move")
                    reached[op] = None
                    pending.append(op)
        sunk = sorted(pending[len(nodes) - 1 :], key=position)
        moving = sorted(pending, key=position)
        if miss := overtaken_check(moving, last):
            return miss
        assert last.next
        for op in moving:
            place = (last, reached) if op in nodes else (last.next, set(sunk))
            if not (verdict := can_move(self.aliases, op, *place)):
                return Miss(verdict.reason)
        return sunk
