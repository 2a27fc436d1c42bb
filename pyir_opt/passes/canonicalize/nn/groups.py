"""A group gives only what is needed, once other passes have changed its members or its users."""

from __future__ import annotations

from pyir_opt.buffers.aliases import WRITABLE
from pyir_opt.dialects import nn
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(nn.group)
def drop_group_results(op: Operation, rw: Rewriter) -> Outcome:
    """group { yield a, a, outer, unused } -> group { yield a }"""
    end = op.body.terminator
    kept: dict[Value, Value] = {}
    for value, result in zip(end.operands, op.results, strict=True):
        if value.block is not op.body or value in kept:
            rw.replace_uses(result, kept.get(value, value))
        elif result.users or _is_written_in_place(value, rw):
            kept[value] = result
    if len(kept) == len(op.results):
        return None
    rw.set_results(op, kept.values())
    rw.set_operands(end, kept)
    return op


@rule(nn.yield_)
def drop_simplified_results(op: Operation, rw: Rewriter) -> Outcome:
    """The same, once a member has simplified to another or to a value from outside"""
    return op if op.parent and drop_group_results.function(op.parent, rw) else None


def _is_written_in_place(value: Value, rw: Rewriter) -> bool:
    is_variant = value.op and value.op.defn.traits & traits.IN_PLACE
    return bool(is_variant or rw.aliases.origins(value) & WRITABLE)


RULES = [drop_group_results, drop_simplified_results]
