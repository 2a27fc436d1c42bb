"""Leaving only loops in a group: sizes, checks and the views at its edges are better outside."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from pyir_opt.dialects import arith, linalg, nn, tensor
from pyir_opt.dialects.builders import build_dim
from pyir_opt.ir import Operation, Value, integer_of, traits
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.extents import resolve_dim


def trim(group: Operation, rw: Rewriter) -> None:
    if any(op.defn is tensor.dim for op in nn.members(group)):
        rw.apply(group, [resolve_dim, multiply_collapsed_dims])
    hoist(rw, group, lambda op: bool(op.defn.traits & traits.VIEW) or not op.defn.plain.axes)
    _trim_results(rw, group)


@rule(tensor.dim)
def multiply_collapsed_dims(op: Operation, rw: Rewriter) -> Outcome:
    """dim(collapse(x), i) -> dim(x, j) * dim(x, j + 1) * ..."""
    collapse, axis = op.operands[0].made_by(tensor.collapse_shape), integer_of(op.operands[1])
    if not collapse or collapse.block is not op.block:
        return None
    if axis is None or not 0 <= axis < collapse.result.type.rank:
        return None
    group = collapse[tensor.REASSOCIATION][axis]
    extents = [build_dim(rw, collapse.operands[0], one) for one in group]
    return reduce(lambda a, b: rw.build(arith.muli, a, b).result, extents)


def hoist(rw: Rewriter, group: Operation, wanted: Callable[[Operation], bool]) -> bool:
    """Moves those members before the group that need no other member. Whether there were any."""
    body, moved = group.body, False
    for op in nn.members(group):
        used = (value for inner in op.walk() for value in inner.operands)
        if wanted(op) and not any(value.block is body for value in used):
            rw.before(group).move(op)
            moved = True
        elif op.defn.effects.may_fail:
            break  # what follows may rely on it
    if moved:
        rw.commit("hoist-from-group", group)
    return moved


def _trim_results(rw: Rewriter, group: Operation) -> None:
    """Each result becomes a different value that a loop makes. Views of those follow the group."""
    body, end, aliases = group.body, group.body.terminator, rw.aliases
    results: dict[Value, Value] = {}

    def outside(value: Value, result: Value | None = None) -> Value:
        views = []
        while value.op and value.block is body and _can_follow(value.op):
            views.append(value.op)
            value, result = value.op.operands[0], None
        if value.block is body:
            value = results.setdefault(value, result or Value(value.type, group, 0))
        for view in reversed(views):
            value = rw.insert(view.clone({view.operands[0]: value})).result
        return value

    rw.after(group)
    for value, result in zip(end.operands, group.results, strict=True):
        needed = result.users or aliases.is_pinned(value)
        if needed and (same := outside(value, result)) is not result:
            rw.replace_uses(result, same)
    if tuple(results.values()) != group.results:
        rw.set_results(group, results.values())
        rw.set_operands(end, results)
        rw.commit("trim-group-results", group)


def _can_follow(op: Operation) -> bool:
    is_view = bool(op.defn.traits & traits.VIEW)
    return is_view and not any(size.block is op.block for size in op.operands[1:])


def split_fills(group: Operation, rw: Rewriter) -> None:
    """Each accumulator gets a fill of its own, or a bufferizer would copy the one they share."""
    for fill in [op for op in nn.members(group) if op.defn is linalg.fill and op.results]:
        users = [user for user in fill.result.users if user.block is group.body]
        uses = [(op, i) for op in users for i, x in enumerate(op.operands) if x is fill.result]
        for user, position in sorted(uses, key=lambda use: use[0].order)[1:]:
            rw.set_operand(user, position, rw.before(user).insert(fill.clone()).result)
            rw.commit("split-fill", fill)
