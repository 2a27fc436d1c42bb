"""Moving ops down their block, so that they can be fused with a later op.

The fused op takes the place of the last of its parts. An op in between that needs a result of an
earlier part is a *follower*: it must move below the fused op, and so must its own users.

    %a = exp %x             %a, %c = fused %x
    %b = matmul %a, %w  ->  %b = matmul %a, %w
    %c = neg %a

That is impossible if the fused op needs a follower's result, which would make a cycle. Besides,
each op that moves must be allowed to pass the ops that stay:

1. `buffers.legality.can_move` must allow it.
2. An op that may fail must not pass one that has a visible effect, or that may be undefined.
   On an input that fails, the effect or the undefined behaviour would then come first.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.analysis.undefined import may_be_undefined
from pyir_opt.buffers.accesses import has_scalar_body, is_memref
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import Verdict, can_move
from pyir_opt.dialects.builders import build_empty
from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.ir import MAY_FAIL, Operation, Value, effect_of, traits
from pyir_opt.rewrite import Miss, Rewriter

_FURTHEST = 512
"""How many uses or ops one search may look at, so that all searches together take linear time."""
_TOO_FAR = "too many ops lie between them"


class Sinking(NamedTuple):
    followers: Sequence[Operation] = ()
    """They are in the order of the block."""
    other_uses: Sequence[tuple[Operation, Value]] = ()
    """The uses of moving values that make no follower. The caller must replace or keep each."""


def position(op: Operation) -> int:
    return op.order


def plan_sinking(
    aliases: Aliases,
    shapes: Shapes,
    parts: Sequence[Operation],
    results: Iterable[Value],
    must_follow: Callable[[Operation, Value], bool],
) -> Sinking | Miss:
    """Finds what must move if these results of the parts are computed only at the last part.

    `must_follow(user, value)` is false if the user can do without the value, or if it will get the
    value inside the fused op. Whether the parts themselves may move is for `can_sink` to say.
    """
    last, block = parts[-1], parts[-1].block
    assert block
    assert last.next
    followers: dict[Operation, None] = {}
    other_uses, values, uses = [], list(results), 0
    for value in values:
        if (uses := uses + len(value.users)) > _FURTHEST:
            return Miss(_TOO_FAR)
        for user in value.users:
            op = user if user.block is block else user.ancestor_in(block)
            if op is None or op.order > last.order or op in followers:
                continue
            if not must_follow(user, value):
                other_uses.append((user, value))
            elif op in parts:
                return Miss(f"its consumer also needs {value!r}, which needs all of it first")
            else:
                followers[op] = None
                values += op.results
    ordered = sorted(followers, key=position)
    for op in ordered:
        if not (verdict := can_sink(aliases, shapes, op, last.next, followers)):
            return Miss(verdict.reason)
    return Sinking(ordered, other_uses)


def sink(rw: Rewriter, followers: Iterable[Operation], last: Operation) -> None:
    rw.after(last)
    for op in followers:
        rw.move(op)


def replace_unread(
    rw: Rewriter, user: Operation, value: Value, stand_in: Value | None = None
) -> Value:
    """Gives a user that needs none of the value's elements another tensor, by default a new one."""
    assert value.block
    stand_in = stand_in or build_empty(rw.before(user.ancestor_in(value.block) or user), value.type)
    rw.set_operands(user, [stand_in if one is value else one for one in user.operands])
    return stand_in


def can_sink(
    aliases: Aliases,
    shapes: Shapes,
    op: Operation,
    before: Operation,
    along: Container[Operation] = (),
) -> Verdict:
    """Whether the op may run just before a later one. The ops in `along` stay in order with it."""
    verdict = can_move(aliases, op, before, along)
    if not verdict or op.next is before or effect_of(op, shapes.may_fail) != MAY_FAIL:
        return verdict
    # What is known of shapes below a check may come from that check, unless it is in a linalg body.
    known = shapes if INDEXING.of(op) else None
    other, passed = op.next, 0
    while other and other is not before:
        inside = [] if other in along else other.walk()
        if (passed := passed + max(len(inside), 1)) > _FURTHEST:
            return Verdict(_TOO_FAR)
        if any(_has_visible_effect(one) or may_be_undefined(one, known) for one in inside):
            return Verdict(f"{op.name} may fail, and must do so before {other.label} runs")
        other = other.next
    return verdict


def _has_visible_effect(op: Operation) -> bool:
    """A loop counts, since it may never end."""
    is_loop = op.defn.traits & traits.REPEATS and not has_scalar_body(op)
    return bool(is_loop or op.defn.effects.on_any_memory or any(map(is_memref, op.operands)))
