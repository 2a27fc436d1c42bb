"""Results that meet others at a *join*: a branch or a select, which gives one of several tensors.

Upstream's bufferizer takes them all for one buffer, on every path and from their start. It refuses
a write to one while another is needed, and allocates after all.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.analysis.destinations import accumulators, is_within
from pyir_opt.analysis.liveness import Liveness
from pyir_opt.analysis.uses import is_tensor
from pyir_opt.ir import Operation, Value, traits, written_operands
from pyir_opt.ir.aliasing import leaving
from pyir_opt.ir.interfaces import elementwise_operands
from pyir_opt.ir.search import reachable


def meets_another(live: Liveness, result: Value, over: Value | None = None) -> bool:
    """Whether the result cannot be written over that value, or else into a spare of its block."""
    memory = live.buffer_of(over).memory if over else result
    for join, own, others in _joins(result):
        partners = [live.destinations.view_root(other) for other in others]
        if is_within(result, join) and not (memory and is_within(memory, join)):
            if not (over and _all_update(live, over, own, partners)):
                return True
        elif not all(is_within(one, join) for one in partners):
            return True
    return False


def _joins(result: Value) -> Iterator[tuple[Operation, Value, list[Value]]]:
    """Each join that the result's buffer reaches, with its name there and the other tensors."""
    for name in reachable([result], _next_names):
        for user in name.users:
            if user.defn.traits & traits.MAY_ALIAS:
                yield user, name, [one for one in user.operands[1:] if one is not name]
            elif user.defn.traits & traits.TERMINATOR and (join := _branch_around(user)):
                for given in zip(*map(leaving, join.blocks), strict=False):
                    if name in given:
                        yield join, name, [one for one in given if one is not name]


def _next_names(value: Value) -> Iterator[Value]:
    for user in value.users:
        if user.defn.traits & traits.VIEW and is_tensor(value):
            yield user.result
        for result, position in zip(user.results, written_operands(user), strict=False):
            if user.operands[position] is value and position in accumulators(user):
                yield result


def _branch_around(end: Operation) -> Operation | None:
    op = end.parent
    return op if op and len(op.regions) > 1 and not op.defn.traits & traits.REPEATS else None


def _all_update(live: Liveness, over: Value, own: Value, partners: list[Value]) -> bool:
    """Whether the other branches give that same buffer: as it was, or updated just as here."""
    memory = live.buffer_of(over).memory
    if all(one in live.buffers and live.buffers[one].memory is memory for one in partners):
        return True
    return all(one is over or _can_only_take(one, over) for one in (own, *partners))


def _can_only_take(given: Value, tensor: Value) -> bool:
    op = given.op
    if not (op and op.block):
        return False
    takeable = {op.operands[position] for position in elementwise_operands(op, given)}
    users = [user for user in tensor.users if user.ancestor_in(op.block)]
    return takeable == {tensor} and users == [op]
