"""Whether an edit is safe for buffers. That it keeps the values is the caller's concern.

An edit may ignore temporaries. If it makes a write to one unsafe, `rewrite.repair` later moves that
write to a new buffer. For all other buffers it must keep three rules:

1. No write to a pinned buffer is lost.
2. No write comes to land in an argument or a pinned buffer, if it did not land there before.
3. Each read of a pinned buffer stays on the same side of each write to that buffer.

The memory of a memref is a pinned buffer, and `places` says which memrefs may share it.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from pyir_opt.buffers.accesses import (
    destination_of,
    has_buffer,
    has_scalar_body,
    has_writable_arguments,
    is_memref,
    is_opaque,
    is_return,
    is_tensor,
    is_writable_argument,
    may_overwrite,
    reads_elements,
)
from pyir_opt.buffers.aliases import MEMORY, WRITABLE, Aliases
from pyir_opt.buffers.places import UNKNOWN, Place
from pyir_opt.ir import ANY_EFFECT, Operation, Value, effect_of, ignored_operands, traits
from pyir_opt.ir.purity import accesses_pointer, checks_extents, may_be_dropped

_FURTHEST = 256
"""How many ops one search may pass, so that all searches together take linear time."""


class Verdict(NamedTuple):
    """True if the edit is allowed. Otherwise it is false, and gives the reason."""

    reason: str = ""

    def __bool__(self) -> bool:
        return not self.reason


ALLOWED = Verdict()


def is_dead(
    aliases: Aliases, op: Operation, may_fail: Callable[[Operation], bool] = checks_extents
) -> bool:
    """Whether erasing the op would change nothing. `may_fail` is passed on to `effect_of`."""
    for result in op.results:
        if result.users:
            return False
    if op.defn.traits & (traits.TERMINATOR | traits.YIELDS):
        return False
    if (parent := op.parent) and parent.defn.traits & traits.FIXED_BODY:
        return False
    return may_be_dropped(op, may_fail) and not aliases.updates_argument(op)


def can_replace(aliases: Aliases, old: Value, new: Value) -> Verdict:
    """Whether the users of the result `old` may use `new` instead, and its op may go."""
    if not (old.op and is_tensor(old)):  # A memref is a reference, and an equal one is as good.
        return ALLOWED
    if aliases.view_root(old) is aliases.view_root(new):
        return ALLOWED
    could_have_it = new in aliases.sources[old] and not is_opaque(old.op)
    moves = not could_have_it and aliases.root(old) is not aliases.root(new)
    if moves and not (verdict := can_relocate(aliases, old)):
        return verdict
    # An earlier edit may have left `old` written over an argument, for repair to move it away.
    may_move = moves or (destination_of(aliases.view_root(old)) and not aliases.is_pinned(new))
    if may_move and not aliases.is_temporary(new) and _gains_write(aliases, old, new):
        return Verdict(f"a write to {old!r} would land in {aliases.root(new)!r}")
    if could_have_it or not aliases.is_pinned(new):
        return ALLOWED
    return _keeps_elements(aliases, new, [user for user, _ in aliases.uses(old)], old)


def can_relocate(aliases: Aliases, result: Value) -> Verdict:
    """Whether the result may be put into a new buffer. This is `can_replace` for a new tensor."""
    if aliases.is_pinned(result) and (destination_of(result) or any(aliases.writes(result))):
        return Verdict(f"the result must stay in the buffer of {aliases.root(result)!r}")
    return ALLOWED


def _gains_write(aliases: Aliases, old: Value, new: Value) -> bool:
    """Whether some write to `old` would land in `new` for good.

    If `new` is a read-only argument, repair moves each write that was a mere choice of a temporary.
    """
    for writer, name in aliases.writes(old):
        is_local = old.op and writer.function is old.op.function
        if aliases.is_pinned(new) or not (is_local and aliases.is_temporary(name)):
            return True
        chosen = [writer.operands[position] for position in aliases.open_destinations(writer)]
        if not (writer.defn.traits & traits.IN_PLACE or name in chosen):
            return True
    return False


def can_read(aliases: Aliases, value: Value, reader: Operation) -> Verdict:
    """Whether an op that does not read the value yet may come to read it."""
    is_pinned = is_tensor(value) and aliases.is_pinned(value)
    return _keeps_elements(aliases, value, [reader]) if is_pinned else ALLOWED


def _keeps_elements(
    aliases: Aliases, value: Value, readers: list[Operation], replaced: Value | None = None
) -> Verdict:
    """Whether nothing overwrites the value, from its definition to the end of the last reader.

    The write that gives the result `replaced` is about to go, and does not count.
    """
    whole = aliases.view_root(value)
    block = whole.block
    assert block
    # A reader in another block runs after this one has ended.
    places = [reader.ancestor_in(block) or block.terminator for reader in readers]
    if not (last := max(places, key=lambda op: op.order, default=None)):
        return ALLOWED
    own_write = replaced and (replaced.op, destination_of(replaced))
    for writer, name in aliases.writes(whole):
        place = writer.ancestor_in(block)
        if (writer, name) != own_write and (place is None or place.order <= last.order):
            return Verdict(f"{writer.label} overwrites {value!r} before it would be read")
    if not aliases.origins(value) & MEMORY:
        return ALLOWED
    if last is block.last:
        return Verdict(f"the memory of {value!r} may change once the block has ended")
    read = _Footprint(touched={aliases.root(value)}, written=set())
    return _may_pass(aliases, read, whole.op.next if whole.op else block.first, last.next)


def can_move(
    aliases: Aliases, op: Operation, before: Operation, along: Container[Operation] = ()
) -> Verdict:
    """Whether the op may run just before another op of its block, above or below it.

    The ops in `along` move too, and keep their order with it.
    """
    if op.defn.traits & (traits.TERMINATOR | traits.YIELDS) or effect_of(op) == ANY_EFFECT:
        return Verdict(f"{op.name} has effects, and cannot move")
    own = _footprint(aliases, op)
    start, end = (op.next, before) if op.order < before.order else (before, op)
    return _may_pass(aliases, own, start, end, along) if own.touched else ALLOWED


def _may_pass(
    aliases: Aliases,
    own: _Footprint,
    other: Operation | None,
    end: Operation | None,
    along: Container[Operation] = (),
) -> Verdict:
    """Whether these accesses may move past the ops from `other` to just before `end`."""
    for _ in range(_FURTHEST):
        if other is None or other is end:
            return ALLOWED
        if other not in along:
            passed = _footprint(aliases, other)
            if _overlap(aliases, own.touched, passed.written):
                return Verdict(f"it would move past {other.label}, which overwrites what it reads")
            if _overlap(aliases, own.written, passed.touched):
                return Verdict(f"it would move past {other.label}, which reads what it overwrites")
        other = other.next
    return Verdict("too many ops lie between them")


def places_read(aliases: Aliases, op: Operation) -> frozenset[Place]:
    """The memory that the op may read or return. The ops in its regions do not count."""
    effects = op.defn.effects
    read = [value for value in op.operands if is_tensor(value) and reads_elements(op, value)]
    if effects.on_any_memory or is_return(op):
        read = op.operands
    elif effects.read:
        ignored = ignored_operands(op)
        read += [op.operands[i] for i in effects.read(op) if i not in ignored]
    return _memory_of(aliases, read, effects.on_any_memory or accesses_pointer(op))


def places_written(aliases: Aliases, op: Operation) -> frozenset[Place]:
    """The memory that the op may write or free. The ops in its regions do not count."""
    effects = op.defn.effects
    buffers = filter(has_buffer if effects.accesses else is_tensor, op.operands)
    written = [value for value in buffers if may_overwrite(op, value)]
    is_unknown = not effects.only_reads and (effects.on_any_memory or accesses_pointer(op))
    return _memory_of(aliases, written, is_unknown)


def _memory_of(aliases: Aliases, values: list[Value], and_unknown: bool) -> frozenset[Place]:
    places = frozenset[Place]([UNKNOWN] if and_unknown else [])
    in_memory = [
        x for x in values if is_memref(x) or (is_tensor(x) and aliases.origins(x) & MEMORY)
    ]
    return places.union(*map(aliases.places.of, in_memory))


def has_pinned_buffers(op: Operation) -> bool:
    """Whether an edit in the op could break a rule. If not, a pass can save its questions."""
    if has_writable_arguments(op) or op.defn.traits & traits.REPEATS:
        return True
    return any(
        inner.defn.effects.on_any_memory
        or inner.defn.effects.freed
        or any(map(is_memref, inner.operands))
        or (inner.regions and not has_scalar_body(inner) and has_pinned_buffers(inner))
        for inner in op.children
    )


def may_share(aliases: Aliases, a: Value, b: Value) -> bool:
    """Whether both values may lie in the same pinned buffer."""
    return _overlap(aliases, _pinned_roots(aliases, a), _pinned_roots(aliases, b))


_Roots = set[Value | None]
_UNKNOWN = None
"""Among the roots of buffers, this stands for all the memory that a call could reach."""


class _Footprint(NamedTuple):
    """The pinned buffers that an op and the ops inside it use, each named by its root."""

    touched: _Roots
    written: _Roots


def _footprint(aliases: Aliases, op: Operation) -> _Footprint:
    touched, written = found = _Footprint(set(), set())
    for inner in op.walk():
        effects = inner.defn.effects
        if effects.on_any_memory or accesses_pointer(inner):
            touched.add(_UNKNOWN)
            if not effects.only_reads:
                written.add(_UNKNOWN)
        # An op that only passes a memref on, or asks for its shape, does not touch its memory.
        for value in filter(has_buffer if effects.accesses else is_tensor, inner.operands):
            touched.update(roots := _pinned_roots(aliases, value))
            if roots and may_overwrite(inner, value):
                written.update(roots)
    return found


def _pinned_roots(aliases: Aliases, value: Value) -> _Roots:
    if is_memref(value):
        return {aliases.root(value)}
    if not aliases.is_pinned(value):
        return set()
    root = aliases.root(value)
    if aliases.is_carried(root):
        return {root}
    roots: _Roots = {root}
    if root.block and aliases.origins(root) & WRITABLE and not is_writable_argument(root):
        # It comes out of a branch or an opaque op, so it may be any of the arguments.
        roots.update(root.block.terminator.function.body.args)
    return roots


def _overlap(aliases: Aliases, a: _Roots, b: _Roots) -> bool:
    if not a.isdisjoint(b):
        return True
    # The search for the origins of a carried tensor may span its loop, so it is put off.
    if not (a and b and any(_is_plainly_memory(aliases, root) for root in (*a, *b))):
        return False
    return aliases.places.overlap(_places(aliases, a), _places(aliases, b))


def _is_plainly_memory(aliases: Aliases, root: Value | None) -> bool:
    if root is None or is_memref(root):
        return True
    return not aliases.is_carried(root) and bool(aliases.origins(root) & MEMORY)


def _places(aliases: Aliases, roots: _Roots) -> Iterator[Place]:
    for root in roots:
        if root is None:
            yield UNKNOWN
        elif aliases.origins(root) & MEMORY:
            yield from aliases.places.of(root)
