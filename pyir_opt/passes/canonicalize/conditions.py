"""What the `scf` and `cf` rules share about the condition of a branch."""

from __future__ import annotations

from collections.abc import Iterable

from pyir_opt.dialects.builders import build_constant
from pyir_opt.ir import Block, Operation, Value, constant_of, integer_of, number_attr
from pyir_opt.rewrite import Rewriter

_FEW_USERS = 16


def negated(condition: Value) -> Value | None:
    """Returns `c` if the condition is `not c`."""
    xor = condition.made_by("arith.xori")
    return xor.operands[0] if xor and integer_of(xor.operands[1]) else None


def assume(value: Value, number: int, block: Block, branch: Operation, rw: Rewriter) -> bool:
    """Puts the number in place of the value in a block that the branch leads to.

    Returns whether the value was used there.
    """
    if constant_of(value):
        return False
    # Searching every user would take quadratic time when many branches test one value.
    nearby: Iterable[Operation] = value.users
    if len(value.users) > _FEW_USERS:
        nearby = (inner for op in block.ops for inner in op.walk() if inner in value.users)
    if not (users := [user for user in nearby if user.ancestor_in(block)]):
        return False
    constant = build_constant(rw.before(branch), number_attr(number, value.type))
    for user in users:
        for position in user.positions_of(value):
            rw.set_operand(user, position, constant)
    return True
