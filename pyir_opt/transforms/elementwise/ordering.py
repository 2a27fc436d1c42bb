"""Making room for a fused op. It takes the host's place, so the guest's other users move down."""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.buffers.accesses import reads_elements
from pyir_opt.dialects import linalg
from pyir_opt.ir import MAY_FAIL, Operation, Value, effect_of
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.elementwise.plan import Plan

FURTHEST = 256
"""How many ops one search may look at, so that all of them together take linear time."""

TOO_FAR = Miss("too many ops lie between them")


class Moves(NamedTuple):
    sunk: list[Operation]
    """The ops that must follow the fused op, in their order."""
    released: list[tuple[Operation, Value]]
    """Ops that stay above it, and wanted only the shape or the buffer of a value that will not."""


def find_moves(plan: Plan) -> Moves | Miss:
    if not plan.kept:
        return Moves([], [])
    guest, host = plan.guest.op, plan.host.op
    block = host.block
    assert block
    answered = {access.value for access, _ in plan.forwarded}
    inits = [out.value for out in plan.host.outputs]
    sunk: dict[Operation, None] = {}
    released = []
    values = [guest.results[number] for number in plan.kept]
    for value in values:
        for user in value.users:
            op = user if user.block is block else user.ancestor_in(block)
            if op is None or op.order > host.order or op in sunk:
                continue
            is_answered = user is host and value in answered
            if is_answered and value not in inits:
                continue
            if (is_answered or not reads_elements(user, value)) and _has_stand_in(value, guest):
                released.append((user, value))
            elif op is host:
                return Miss(f"its consumer also needs {value!r}, which needs all of it first")
            elif len(sunk) == FURTHEST:
                return TOO_FAR
            else:
                sunk[op] = None
                values += op.results
    for op in sunk:
        if effect_of(op) == MAY_FAIL and not linalg.structured(op):
            return Miss(f"{op.name} uses it first, in a check that later ops may rely on")
    return Moves(sorted(sunk, key=position), released)


def position(op: Operation) -> int:
    return op.order


def _has_stand_in(value: Value, guest: Operation) -> bool:
    return value.op is guest or value.type.static
