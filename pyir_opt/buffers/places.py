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

from pyir_opt.buffers.accesses import destination_of, has_buffer, is_memref, is_opaque, is_return
from pyir_opt.ir import I1, AnyMemRefType, Block, DialectType, Memo, Operation, Value, traits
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
        self._escaped: set[Value] = set()
        """The allocations that have been seen to escape. They stay here whatever is edited."""
        self._contained: set[Value] = set()
        """Values that do not escape. Those to which they pass their memory are here too."""
        self._edited: dict[Operation, None] = {}
        """The ops that have been edited since `_contained` was last known to be true."""
        self._unknown_around = Memo(self._find_unknown_around)
        """The nearest unknown op around each block. No pass moves a use across its boundary."""

    def forget(self, op: Operation) -> None:
        """Called when the op is edited."""
        if self._contained:
            self._edited[op] = None

    def of(self, value: Value) -> frozenset[Place]:
        return self._aliases.inherited(value, self.known, self.own, _joined)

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
            return any(isinstance(other, str) or self.escapes(other) for other in others)
        return CALLER in these and any(isinstance(other, str) for other in others)

    def own(self, value: Value) -> frozenset[Place]:
        """The places that it does not get from its sources."""
        op, block = value.op, value.argument_of
        holder = op or (block.parent if block else None)
        if holder is None:
            return frozenset([UNKNOWN])
        own, effects = holder.defn.traits, holder.defn.effects
        if not op and own & traits.ISOLATED and block is holder.body:
            return frozenset([CALLER])
        if self._aliases.hides_flow(holder) if holder.regions else _hides_memory(holder):
            return frozenset([UNKNOWN])
        if _is_allocated(value):
            return frozenset([value])
        if op and effects.global_:
            return frozenset([f"@{op[effects.global_]}"])
        if self._aliases.sources[value]:
            return frozenset()
        return frozenset([UNKNOWN if is_memref(value) else value])

    def escapes(self, value: Value) -> bool:
        """Whether code that the alias graph does not follow may get the value's memory."""
        if value not in self._escaped:
            self._follow_edits()
            if not self._stays_contained([value]):
                self._escaped.add(value)
        return value in self._escaped

    def _follow_edits(self) -> None:
        """Checks only the edited uses, so that a pass does not search all of them anew."""
        edited, self._edited = self._edited, {}
        for op in (op for op in edited if op.block):
            ends = [block.last for block in op.blocks if block.last] if op.defn.flow else []
            uses = ((user, x) for user in (op, *ends) for x in user.operands)
            for user, name in uses:
                if name in self._contained and (
                    self.leaks(user, name) or not self._stays_contained(self._takers(user, name))
                ):
                    self._contained.clear()
                    return

    def _stays_contained(self, starts: Iterable[Value]) -> bool:
        """Whether none of these values escapes. If so, they join `_contained`."""

        def step(name: Value) -> Iterator[Value]:
            takers = (x for user in name.users for x in self._takers(user, name))
            return (x for x in takers if x not in self._contained)

        names = []
        for name in reachable((x for x in starts if x not in self._contained), step):
            if name in self._escaped or any(self.leaks(user, name) for user in name.users):
                return False
            names.append(name)
        self._contained.update(names)
        return True

    def _takers(self, user: Operation, name: Value) -> Iterator[Value]:
        """The values of the same function that get the memory from a use that does not leak it."""
        if not is_return(user):
            yield from filter(has_buffer, self._aliases.passed_to(user, name))
            yield from (x for x in user.results if destination_of(x) is name)

    def leaks(self, user: Operation, name: Value) -> bool:
        """Whether this use may hand the memory to code that the alias graph does not follow."""
        own, effects = user.defn.traits, user.defn.effects
        if effects.on_any_memory or self._is_captured_by_unknown_op(user, name):
            return True
        if own & (traits.VIEW | traits.SHAPE_ONLY) or is_return(user):
            return False  # A return is no escape, since nothing in the function runs after it.
        if is_opaque(user):
            return _hides_memory(user)
        if any(self._may_point_into(result, name) for result in user.results):
            return True
        accessed = effects.accessed(user) if effects.accessed else ()
        if not is_memref(name) or all(i in accessed for i in user.positions_of(name)):
            return False
        holder = user.parent if own & traits.TERMINATOR else user
        is_passed_on = holder and self._aliases.passed_to(user, name)
        return not (holder and is_passed_on) or self._aliases.hides_flow(holder)

    def _is_captured_by_unknown_op(self, user: Operation, value: Value) -> bool:
        """The regions of an unknown op may run at any later time."""
        return self._unknown_around[user.block] is not self._unknown_around[value.block]

    def _find_unknown_around(self, block: Block | None) -> Operation | None:
        op = block.parent if block else None
        return self._unknown_around[op.block] if op and not op.defn.traits & traits.UNKNOWN else op

    def _may_point_into(self, result: Value, operand: Value) -> bool:
        """Whether the result may refer to the operand's memory, though its op does not say so."""
        is_reference = isinstance(result.type, AnyMemRefType | DialectType)
        if not is_reference or result.type is operand.type.element:
            return False
        return not (_is_allocated(result) or self._aliases.sources[result])


def _joined(a: frozenset[Place], b: frozenset[Place]) -> frozenset[Place]:
    both = a | b
    return frozenset([ANYWHERE]) if ANYWHERE in both or len(both) > _MOST_PLACES else both


def _is_allocated(value: Value) -> bool:
    op = value.op
    return bool(op and op.defn.effects.allocated and value.index in op.defn.effects.allocated(op))


def _hides_memory(op: Operation) -> bool:
    """Whether it is an opaque op that may keep an operand's memory, or give other memory.

    A select does neither, but a cast between a memref and another dialect's pointer does.
    """
    if not op.defn.traits & traits.MAY_ALIAS or op.defn.effects.global_:
        return is_opaque(op)
    return not all(has_buffer(value) or value.type is I1 for value in (*op.operands, *op.results))
