"""A write to a writable argument stays, so a read that a pass has put after it gets a copy."""

from __future__ import annotations

from functools import partial

from pyir_opt.analysis.destinations import destination_of
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.ir.aliasing import passed_to, sources_of
from pyir_opt.ir.search import reachable
from pyir_opt.rewrite.rewriter import Rewriter


def copy_for_later_uses(rw: Rewriter, write: Operation) -> None:
    """A cast to the same type is how `nn` says "copy"."""
    from pyir_opt.dialects import nn  # loaded already, since only its ops consume an operand

    for value in _aliases_before(write):
        is_late = partial(_runs_after, write, value)
        if any(map(is_late, value.users)):
            assert value.block
            place = rw.after(value.op) if value.op else rw.at_start(value.block)
            copy = place.build(nn.cast, value, types=[value.type])
            rw.replace_uses(value, copy.result, is_late)


def _aliases_before(write: Operation) -> list[Value]:
    """The values that may lie in the buffer that is overwritten."""

    def neighbours(value: Value) -> list[Value]:
        is_written = value.op and value.op.defn.traits & traits.IN_PLACE
        users = [user for user in value.users if not _runs_after(write, value, user)]
        earlier = [] if is_written else sources_of(value)
        return earlier + [alias for user in users for alias in passed_to(user, value)]

    return list(reachable(filter(None, map(destination_of, write.results)), neighbours))


def _runs_after(write: Operation, value: Value, user: Operation) -> bool:
    """Whether the user may run after the write, while the value is still the same one."""
    holder: Operation | None = write
    while holder and holder.block:
        if (other := user.ancestor_in(holder.block)) is not None:
            return other.order > holder.order
        if holder.block is value.block:
            return True  # in a later block
        holder = holder.parent
    return False
