"""Whether an edit is safe for buffers. The caller answers for the values being the same.

An edit may ignore temporaries, since `rewrite.repair` gives a write to one another buffer if need
be. For all other buffers it must keep three rules:

1. No write to a pinned buffer is lost.
2. No write comes to land in an argument or a pinned buffer, if it did not land there before.
3. Each read of a pinned buffer stays on the same side of each write to that buffer.

Any two memrefs may refer to the same memory, so all of memory counts as one pinned buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from pyir_opt.buffers.accesses import (
    destination_of,
    has_buffer,
    has_scalar_body,
    has_writable_arguments,
    is_memref,
    is_opaque,
    is_writable_argument,
    may_overwrite,
)
from pyir_opt.buffers.aliases import MEMORY, WRITABLE, Aliases
from pyir_opt.ir import ANY_EFFECT, NO_EFFECT, Block, Operation, Value, effect_of, traits
from pyir_opt.ir.effects import Reads
from pyir_opt.ir.purity import checks_extents

_FURTHEST = 256
"""How many ops one search may pass, so that all searches together take linear time."""


class Verdict(NamedTuple):
    """It is true if the edit is allowed, and otherwise has the reason."""

    reason: str = ""

    def __bool__(self) -> bool:
        return not self.reason


ALLOWED = Verdict()
_TOO_FAR = Verdict("too many ops lie between them")


def is_dead(
    aliases: Aliases, op: Operation, may_fail: Callable[[Operation], bool] = checks_extents
) -> bool:
    """Whether erasing the op would change nothing. `may_fail` is passed on to `effect_of`."""
    for result in op.results:
        if result.users:
            return False
    if op.defn.traits & (traits.TERMINATOR | traits.YIELDS) or effect_of(op, may_fail) != NO_EFFECT:
        return False
    return not aliases.updates_argument(op)


def can_replace(aliases: Aliases, old: Value, new: Value) -> Verdict:
    """Whether the users of the result `old` may use `new` instead, and its op may go."""
    if not (old.op and has_buffer(old)) or aliases.view_root(old) is aliases.view_root(new):
        return ALLOWED
    if new in aliases.sources[old] and not is_opaque(old.op):
        return ALLOWED  # The users keep a buffer that they could have had before.
    if aliases.root(old) is not aliases.root(new):
        if not (verdict := can_relocate(aliases, old)):
            return verdict
        if not aliases.is_temporary(new) and _gains_write(aliases, old, new):
            return Verdict(f"a write to {old!r} would land in {aliases.root(new)!r}")
    if not aliases.is_pinned(new):
        return ALLOWED
    return _keeps_elements(aliases, new, [user for user, _ in aliases.uses(old)], old)


def can_relocate(aliases: Aliases, result: Value) -> Verdict:
    """Whether the result may be put into a new buffer. This is `can_replace` for a new tensor."""
    if aliases.is_pinned(result) and (destination_of(result) or any(aliases.writes(result))):
        return Verdict(f"the result must stay in the buffer of {aliases.root(result)!r}")
    return ALLOWED


def _gains_write(aliases: Aliases, old: Value, new: Value) -> bool:
    """If `new` is only an argument, repair can undo the writes that are mere choices of buffer."""
    for writer, name in aliases.writes(old):
        if aliases.is_pinned(new) or writer.function is not (old.op and old.op.function):
            return True
        chosen = [writer.operands[position] for position in aliases.open_destinations(writer)]
        if not (writer.defn.traits & traits.IN_PLACE or name in chosen):
            return True
    return False


def can_read(aliases: Aliases, value: Value, reader: Operation) -> Verdict:
    """Whether an op that does not read the value yet may come to read it."""
    if not (has_buffer(value) and aliases.is_pinned(value)):
        return ALLOWED
    return _keeps_elements(aliases, value, [reader])


def _keeps_elements(
    aliases: Aliases, value: Value, readers: Iterable[Operation], replaced: Value | None = None
) -> Verdict:
    """Whether nothing overwrites the value, from its definition to the end of the last reader.

    The write that gives the result `replaced` is about to go, and does not count.
    """
    whole = aliases.view_root(value)
    block = whole.block
    assert block
    last = max((_place_in(block, op) for op in readers), key=_order, default=None)
    if last is None:
        return ALLOWED
    own_write = replaced and (replaced.op, destination_of(replaced))
    for writer, name in aliases.writes(whole):
        place = writer.ancestor_in(block)
        if (writer, name) != own_write and (place is None or place.order <= last.order):
            return Verdict(f"{writer.name} overwrites {value!r} before it would be read")
    if aliases.origins(value) & MEMORY:
        return _keeps_memory(aliases, whole.op.next if whole.op else block.first, last)
    return ALLOWED


def reads_the_same(aliases: Aliases, first: Operation, op: Operation) -> Verdict:
    """Whether an op finds the same elements in memory as an equal op that dominates it."""
    used = (value for inner in op.walk() for value in inner.operands)
    if not any(has_buffer(value) and aliases.origins(value) & MEMORY for value in used):
        return ALLOWED
    if not (first.block and (last := op.ancestor_in(first.block))):
        return Verdict("memory may change on the way from another block")
    return _keeps_memory(aliases, first, last)


def _keeps_memory(aliases: Aliases, op: Operation | None, last: Operation) -> Verdict:
    """Whether none of the ops from this one to the last may write to memory."""
    for _ in range(_FURTHEST):
        if op is None or op.order > last.order:
            return ALLOWED
        if _overlap(aliases, {_MEMORY}, _Footprint(aliases, op).written):
            return Verdict(f"{op.name} may overwrite the memory before it would be read")
        op = op.next
    return _TOO_FAR


def _place_in(block: Block, op: Operation) -> Operation:
    """The op of the block that holds this one. An op elsewhere runs after the block has ended."""
    return op.ancestor_in(block) or block.terminator


def _order(op: Operation) -> int:
    return op.order


def can_move(
    aliases: Aliases, op: Operation, before: Operation, along: Container[Operation] = ()
) -> Verdict:
    """Whether the op may run just before another op of its block, above or below it.

    The ops in `along` move too, and keep their order with it.
    """
    if op.defn.traits & (traits.TERMINATOR | traits.YIELDS) or effect_of(op) == ANY_EFFECT:
        return Verdict(f"{op.name} has effects, and cannot move")
    own = _Footprint(aliases, op)
    if not own.touched:
        return ALLOWED
    other, end = (op.next, before) if op.order < before.order else (before, op)
    for _ in range(_FURTHEST):
        if other is None or other is end:
            return ALLOWED
        if other not in along:
            passed = _Footprint(aliases, other)
            if _overlap(aliases, own.touched, passed.written):
                return Verdict(f"it would move past {other.name}, which overwrites what it reads")
            if _overlap(aliases, own.written, passed.touched):
                return Verdict(f"it would move past {other.name}, which reads what it overwrites")
        other = other.next
    return _TOO_FAR


def has_pinned_buffers(op: Operation) -> bool:
    """Whether any buffer in the op may be pinned. If none is, no edit there can break a rule."""
    if has_writable_arguments(op) or op.defn.traits & traits.REPEATS:
        return True
    for inner in op.children:
        if any(map(is_memref, inner.operands)):
            return True
        if inner.regions and not has_scalar_body(inner) and has_pinned_buffers(inner):
            return True
    return False


def may_share(aliases: Aliases, a: Value, b: Value) -> bool:
    """Whether both values may lie in the same pinned buffer."""
    return _overlap(aliases, _pinned_roots(aliases, a), _pinned_roots(aliases, b))


_Roots = set[Value | None]
_MEMORY = None
"""Among the roots of buffers, this stands for all of memory."""


class _Footprint:
    """The pinned buffers that an op and the ops inside it touch, each named by its root."""

    def __init__(self, aliases: Aliases, op: Operation) -> None:
        self.touched: _Roots = set()
        self.written: _Roots = set()
        for inner in op.walk():
            effects = inner.defn.effects
            if effects.on_any_memory:
                self.touched.add(_MEMORY)
                if not all(isinstance(access, Reads) for access in effects.accesses):
                    self.written.add(_MEMORY)
            for value in inner.operands:
                if has_buffer(value) and (roots := _pinned_roots(aliases, value)):
                    self.touched.update(roots)
                    if may_overwrite(inner, value):
                        self.written.update(roots)


def _pinned_roots(aliases: Aliases, value: Value) -> _Roots:
    if is_memref(value):
        return {_MEMORY}
    if not aliases.is_pinned(value):
        return set()
    root = aliases.root(value)
    if aliases.is_carried(root) or is_writable_argument(root):
        return {root}
    # It comes out of a branch or an opaque op, so it may be any of the buffers that reach there.
    assert root.block
    origins, function = aliases.origins(root), root.block.terminator.function
    roots: _Roots = {root, _MEMORY} if origins & MEMORY else {root}
    return roots.union(function.body.args) if origins & WRITABLE else roots


def _overlap(aliases: Aliases, a: _Roots, b: _Roots) -> bool:
    """Where a carried value comes from is asked only here, since the search may span its loop."""
    if not a.isdisjoint(b):
        return True
    others = b if _MEMORY in a else a if _MEMORY in b else ()
    return any(root and aliases.origins(root) & MEMORY for root in others)
