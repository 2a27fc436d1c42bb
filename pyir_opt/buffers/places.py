"""Which memory a memref may refer to, and so whether two of them may overlap.

A memref, or a tensor that views memory, lies in one of a few *places*. It gets them from its
sources in the alias graph: through views, selects, branches and loops. Where the graph ends, so
that the value has no source, its place is one of these:

    an allocation   %m = memref.alloc()          It overlaps no other place, unless it *escapes*.
    a global        %m = memref.get_global @g    All the handles to one global share a place.
    CALLER          an argument of the function  It may be another argument, or any global.
    UNKNOWN         the result of a call, of an unknown op, or of a load from a memref of memrefs

`UNKNOWN` stands for all that other code can reach: the caller's memory, the globals, and the
allocations that have escaped. That is also what a call or an unknown op may read and write. An
allocation escapes if a memref of it is passed to such an op, is stored, or has its address taken.

Places are compared within one function. Two views of one place are always taken to overlap.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pyir_opt.buffers.accesses import destination_of, has_buffer, is_memref, is_opaque
from pyir_opt.ir import I1, Memo, Operation, Value, traits
from pyir_opt.ir.search import reachable

if TYPE_CHECKING:
    from pyir_opt.buffers.aliases import Aliases

Place = Value | str
"""The result of an allocation, a global's name with its `@`, or one of the constants below."""

CALLER, UNKNOWN, ANYWHERE = "caller", "unknown", "anywhere"

_MOST_PLACES = 16
"""A value with more is taken to be `ANYWHERE`, so that a long chain of selects stays cheap."""


class Places:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self.known: dict[Value, frozenset[Place]] = {}
        """The places of each root. The alias graph drops those that an edit has made stale."""
        self.escapes = Memo(self._find_escape)

    def forget(self, op: Operation) -> None:
        """Called when the op is edited. An escape that has gone may stay on record."""
        if self.escapes and any(self._leaks(op, x) for x in op.operands if has_buffer(x)):
            self.escapes.clear()

    def of(self, value: Value) -> frozenset[Place]:
        return self._aliases.inherited(value, self.known, self._own_places, _joined)

    def may_overlap(self, a: Value, b: Value) -> bool:
        return self.overlap(self.of(a), self.of(b))

    def overlap(self, a: Iterable[Place], b: Iterable[Place]) -> bool:
        """Whether a place of the first group may share memory with a place of the second."""
        a, b = set(a), set(b)
        return not a.isdisjoint(b) or self._reaches(a, b) or self._reaches(b, a)

    def _reaches(self, these: set[Place], others: set[Place]) -> bool:
        if ANYWHERE in these:
            return bool(others)
        if UNKNOWN in these:
            return any(isinstance(other, str) or self.escapes[other] for other in others)
        return CALLER in these and any(isinstance(other, str) for other in others)

    def _own_places(self, value: Value) -> frozenset[Place]:
        """The places that it does not get from its sources."""
        op, block = value.op, value.argument_of
        holder = op or (block.parent if block else None)
        if holder is None:
            return frozenset([UNKNOWN])
        own, effects = holder.defn.traits, holder.defn.effects
        if not op and own & traits.ISOLATED and block is holder.body:
            return frozenset([CALLER])
        if op and effects.allocates:
            return frozenset([value])
        if op and effects.global_ and not own & traits.MAY_ALIAS:
            return frozenset([f"@{op[effects.global_]}"])
        if _hides_flow(holder) if holder.regions else is_opaque(holder) and not _forwards(holder):
            return frozenset([UNKNOWN])
        if self._aliases.sources[value]:
            return frozenset()
        return frozenset([UNKNOWN if is_memref(value) else value])

    def _find_escape(self, allocation: Value) -> bool:
        def step(name: Value) -> Iterator[Value]:
            for user in name.users:
                if not (self._leaks(user, name) or _is_return(user)):
                    yield from filter(has_buffer, self._aliases.passed_to(user, name))
                    yield from (x for x in user.results if destination_of(x) is name)

        names = reachable([allocation], step)
        return any(self._leaks(user, name) for name in names for user in name.users)

    def _leaks(self, user: Operation, name: Value) -> bool:
        """Whether this use may hand the memory to code that the alias graph does not follow."""
        own, effects = user.defn.traits, user.defn.effects
        if effects.on_any_memory or _is_captured_by_unknown_op(user, name):
            return True
        if own & (traits.VIEW | traits.SHAPE_ONLY) or _is_return(user):
            return False
        if is_opaque(user):
            return not _forwards(user)
        accessed = {i for one in effects.accesses if one.positions for i in one.positions(user)}
        if not is_memref(name) or accessed.issuperset(user.positions_of(name)):
            return False
        holder = user.parent if own & traits.TERMINATOR else user
        return not (holder and self._aliases.passed_to(user, name)) or _hides_flow(holder)


def _joined(a: frozenset[Place], b: frozenset[Place]) -> frozenset[Place]:
    both = a | b
    return frozenset([ANYWHERE]) if ANYWHERE in both or len(both) > _MOST_PLACES else both


def _forwards(op: Operation) -> bool:
    """Whether an opaque op gives nothing but its operands' buffers, and keeps none of them.

    A select does so, but a cast between a memref and another dialect's pointer does not.
    """
    if not op.defn.traits & traits.MAY_ALIAS or op.defn.effects.global_:
        return False
    return all(has_buffer(value) or value.type is I1 for value in (*op.operands, *op.results))


def _hides_flow(op: Operation) -> bool:
    """Whether a value may reach the op's blocks or results along an edge that is not declared."""
    if not (op.defn.flow or op.defn.traits & traits.ISOLATED):
        return True
    return any(block.last and block.last.defn.traits & traits.UNKNOWN for block in op.blocks)


def _is_return(op: Operation) -> bool:
    """A return is no escape, since nothing in the function runs after it."""
    ends_block = op.defn.traits & traits.TERMINATOR and not op.successors
    return bool(ends_block and op.parent and op.parent.defn.traits & traits.ISOLATED)


def _is_captured_by_unknown_op(user: Operation, value: Value) -> bool:
    """The regions of an unknown op may run at any later time."""
    home, op = value.block.region if value.block else None, user
    while op.block and op.block.region is not home and op.parent:
        op = op.parent
        if op.defn.traits & traits.UNKNOWN:
            return True
    return False
