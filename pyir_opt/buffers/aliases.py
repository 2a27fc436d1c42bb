"""The alias graph: which values may share a buffer. It holds tensors and memrefs alike.

An edge goes from a value to one that may get its buffer, in one of four ways:

    a view         %v = tensor.extract_slice %a ...       %a -> %v
    a destination  %r = linalg.add ins(...) outs(%a)      %a -> %r
    region flow    scf.for ... iter_args(%x = %a)         %a -> %x
    an opaque op   %r = func.call @f(%a)                  %a -> %r

An op is *opaque* if any result may be any operand: a call, a select or an unknown op.
A value that a region captures needs no edge, since the ops in there are among its users.

Most buffers are temporaries. If an edit adds a read of one after a write, the write can go to
another buffer. A *pinned* buffer allows no such repair, because its writes must land where they do.
It is a writable argument, a value that a loop carries, or memory that a memref refers to.
`places` tells the parts of that memory apart.

Edges are found on demand and answers are cached, so a chain is followed only once. Each answer
records the ops and values that it was derived from. When an op is edited, `forget` drops the
answers that were derived from it, directly or not, and keeps all others.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from pyir_opt.buffers.accesses import (
    destination_of,
    has_buffer,
    has_scalar_body,
    is_memref,
    is_opaque,
    is_tensor,
    is_unset,
    is_within,
    is_writable_argument,
    may_overwrite,
)
from pyir_opt.buffers.places import Places
from pyir_opt.ir import Memo, Operation, Value, ignored_operands, traits, written_operands
from pyir_opt.ir.effects import Frees
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.search import reachable
from pyir_opt.ir.symbols import CallSites

ARGUMENT, WRITABLE, MEMORY = 1, 2, 4
"""The bits of `Aliases.origins`: a read-only argument, a writable argument, and a memref."""

T = TypeVar("T")

Use = tuple[Operation, int]
"""An op, and the position of one of its operands."""


class Aliases:
    def __init__(self) -> None:
        self.sources = Memo(self._find_sources)
        """The values from which each one may directly get its buffer."""
        self.previous = Memo(self._find_previous)
        """The one value that surely held the buffer before each result did, or None."""
        self.root = _Chain(self.previous, lambda op: True)
        """The first value that surely held the buffer. A select's result is its own root."""
        self.view_root = _Chain(self.previous, lambda op: op.defn.traits & traits.VIEW)
        """The value of which this one is a view, or else itself."""
        self.shape_root = _Chain(self.previous, written_operands)
        """The first value that held the buffer under the same type."""
        self._slice_root = _Chain(self.previous, lambda op: not op.defn.traits & traits.SLICE)
        self._origins: dict[Value, int] = {}
        chains = (self.root, self.view_root, self.shape_root, self._slice_root)
        self._answers: list[dict[Value, Any]] = [self.sources, self.previous, self._origins]
        self.places = Places(self)
        self._answers += (self.places.known, *(chain.ends for chain in chains))
        self._derived_from: dict[Operation | Value, list[Value]] = defaultdict(list)
        self._wiring = Memo(Wiring)
        self._calls = Memo[Operation, CallSites](lambda module: CallSites(module.walk()))
        self._across_calls = Memo(self._find_origins_across_calls)

    def forget(self, op: Operation, *, same_structure: bool = False) -> None:
        """Called when the op is edited. With `same_structure`, only an operand was replaced."""
        stale = self._derived_from.pop(op, None)
        while stale:
            value = stale.pop()
            for answers in self._answers:
                answers.pop(value, None)
            stale += self._derived_from.pop(value, ())
        self.places.forget(op)
        if same_structure:
            return
        own = op.defn.traits
        self._wiring.pop(op, None)
        if own & traits.ISOLATED or op.defn.effects.call:
            self._calls.clear()
        if own & traits.TERMINATOR and (parent := op.parent) and parent in self._wiring:
            self.forget(parent)

    # Where a value's buffer comes from.

    def _find_sources(self, value: Value) -> list[Value]:
        op = value.op
        holder = op or (value.argument_of.parent if value.argument_of else None)
        if holder is None:
            return []
        self._derived_from[holder].append(value)
        sources: list[Value] = []
        if holder.block is None:
            return sources
        if op and op.defn.traits & traits.VIEW:
            sources = op.operands[:1]
        elif destination := destination_of(value):
            sources = [destination]
        elif op and is_opaque(op):
            # The other results alias the first, which avoids an edge for each operand and result.
            first = next(filter(has_buffer, op.results), value)
            sources = list(filter(has_buffer, op.operands)) if value is first else [first]
        elif holder.regions and not has_scalar_body(holder):
            uses = self._wiring[holder].senders.get(value, ())
            sources = [sender.operands[position] for sender, position in uses]
            for sender, _ in uses:
                self._derived_from[sender].append(value)
        for source in sources:
            self._derived_from[source].append(value)
        return sources

    def _find_previous(self, value: Value) -> Value | None:
        op, sources = value.op, self.sources[value]
        if not (op and sources) or is_opaque(op):
            return None
        if written_operands(op):
            return sources[0]
        if op.regions and self.hides_flow(op):
            return None
        if len(sources) == 1 and not op.defn.traits & traits.REPEATS:
            return sources[0]
        return self._passed_through(value, op)

    def _passed_through(self, result: Value, op: Operation) -> Value | None:
        """The value from before a loop or a branch that comes out of it on every path."""
        outside, arguments = [], 0
        pending = list(dict.fromkeys(self.sources[result]))
        seen = set(pending)
        for value in pending:
            if not is_within(value, op):
                outside.append(value)
                continue
            if value.argument_of and value.argument_of.parent is op:
                earlier, arguments = self.sources[value], arguments + 1
            else:
                earlier = [previous] if (previous := self.previous[value]) else []
            # A value meets one argument in each region, unless the loop swaps it with another.
            if not earlier or arguments > len(op.regions):
                return None
            pending += [one for one in dict.fromkeys(earlier) if one not in seen]
            seen.update(earlier)
        return outside[0] if len(outside) == 1 and outside[0].type is result.type else None

    def origins(self, value: Value) -> int:
        """The kinds of outside buffer that it may lie in: `ARGUMENT`, `WRITABLE` and `MEMORY`."""
        return self.inherited(value, self._origins, self._own_origins, operator.or_)

    def inherited(
        self,
        value: Value,
        known: dict[Value, T],
        own: Callable[[Value], T],
        join: Callable[[T, T], T],
    ) -> T:
        """Joins the `own` facts of all the roots from which the value may get its buffer.

        `known` keeps the answer for each of those roots.
        """
        root = self.root(value)
        if root not in known:
            takers: dict[Value, list[Value]] = defaultdict(list)

            def step(taker: Value) -> list[Value]:
                roots = [] if taker in known else list(map(self.root, self.sources[taker]))
                for source in roots:
                    takers[source].append(taker)
                return roots

            pending = list(reachable([root], step))
            known.update({one: own(one) for one in pending if one not in known})
            for source in pending:  # A value is appended again each time that its answer grows.
                for taker in takers.get(source, ()):
                    if (joined := join(known[taker], known[source])) != known[taker]:
                        known[taker] = joined
                        pending.append(taker)
        return known[root]

    def _own_origins(self, value: Value) -> int:
        """Those that it does not get from its sources."""
        bits = _declared_origins(value)
        # Asking takes a walk of the module, which can tell more only in these cases.
        may_gain = bits or (value.op and value.op.defn.effects.call) or Frees.is_declared
        if may_gain and value.block and (holder := value.block.parent):
            bits |= self._across_calls[_module_of(holder)].get(value, 0)
        return bits

    def _find_origins_across_calls(self, module: Operation) -> dict[Value, int]:
        """`ARGUMENT` and `MEMORY`, for each value that such a buffer reaches in any function.

        A tensor that the program frees by hand counts as memory too, since no read may pass that.
        Edits do not drop this answer, since a legal one lets neither kind spread to where it harms.
        """

        def step(value: Value) -> Iterator[Value]:
            for user in value.users:
                yield from self.passed_to(user, value)
                if user.defn.effects.written:
                    yield from (x for x in user.results if destination_of(x) is value)

        found: dict[Value, int] = defaultdict(int)
        ops = module.walk()
        freed = [x for op in ops if op.defn.effects.freed for x in op.operands if is_tensor(x)]
        found.update(dict.fromkeys(reachable(freed, self.sources.__getitem__), MEMORY))
        if self._calls.setdefault(module, CallSites(ops)).callees:
            values = [x for op in ops for x in op.operands if has_buffer(x)]
            for bit in (ARGUMENT, MEMORY):
                for value in reachable((x for x in values if _declared_origins(x) & bit), step):
                    found[value] |= bit
        return found

    def is_carried(self, value: Value) -> bool:
        """Whether it lies in the buffer of a value that a loop around it carries."""
        block = self.root(value).argument_of
        return bool(block and block.parent and block.parent.defn.traits & traits.REPEATS)

    def is_pinned(self, value: Value) -> bool:
        """Whether a write into the value must stay there, even if nothing reads it."""
        if is_unset(value):  # This is by far the commonest destination.
            return False
        return self.is_carried(value) or bool(self.origins(value) & (WRITABLE | MEMORY))

    def is_temporary(self, value: Value) -> bool:
        """Whether nothing outside the function, or outside the current trip of a loop, sees it."""
        return not (self.is_carried(value) or self.origins(value))

    def is_slice(self, value: Value) -> bool:
        """Whether the value lies in a part of some larger buffer."""
        first = self._slice_root(value).op
        return bool(first and first.defn.traits & traits.SLICE)

    def extents(self, value: Value) -> Hashable:
        """A key that is equal for two values only if they have the same type and extents."""
        if value.type.static:
            return value.type
        root = self.shape_root(value)
        return (root.type, *root.op.operands) if root.op and is_unset(root) else root

    # Where a value's buffer goes.

    def passed_to(self, user: Operation, value: Value) -> Sequence[Value]:
        """The values that get the buffer from one user, with its elements unchanged."""
        own, call = user.defn.traits, user.defn.effects.call
        if own & traits.VIEW:
            return user.results if user.operands[0] is value else ()
        if call and (callee := self._calls[_module_of(user)].callees.get(user)):
            first = call.arguments.positions(user).start
            return [callee.body.args[position - first] for position in user.positions_of(value)]
        if is_opaque(user):
            return list(filter(has_buffer, user.results))
        holder = user.parent if own & traits.TERMINATOR else user
        if not (holder and holder.regions) or has_scalar_body(holder):
            return ()
        positions = user.positions_of(value)
        if holder.defn.traits & traits.ISOLATED and not user.successors:
            calls = self._calls[_module_of(user)]
            callers = [*calls.callers.get(holder, ()), *calls.indirect.get(user.operand_types, ())]
            return [caller.results[position] for caller in callers for position in positions]
        receivers = self._wiring[holder].receivers
        return [one for position in positions for one in receivers.get((user, position), ())]

    def uses(self, value: Value) -> Iterator[tuple[Operation, Value]]:
        """Each op that uses the value's elements, with the name under which it does.

        The search goes into the functions that are called, and out to those that call this one.
        """

        def step(name: Value) -> Iterator[Value]:
            return (other for user in name.users for other in self.passed_to(user, name))

        return ((user, name) for name in reachable([value], step) for user in name.users)

    def writes(self, value: Value) -> Iterator[tuple[Operation, Value]]:
        """Those of its `uses` that may overwrite it."""
        return (use for use in self.uses(value) if self.is_write(*use))

    def is_write(self, user: Operation, name: Value) -> bool:
        """Whether this use may overwrite the value. Of a call, only what the callee does counts."""
        is_followed = user.defn.effects.call and user in self._calls[_module_of(user)].callees
        return not is_followed and may_overwrite(user, name)

    # Questions about an op.

    def hides_flow(self, op: Operation) -> bool:
        """Whether a value may reach its blocks or results along an edge that is not declared."""
        declares_flow = op.defn.flow or op.defn.traits & traits.ISOLATED
        return not declares_flow or self._wiring[op].has_unknown_terminator

    def free_destinations(self, op: Operation) -> list[int]:
        """The positions of the destinations that any tensor of the same extents could replace."""
        return [i for i in ignored_operands(op) if not self.is_pinned(op.operands[i])]

    def open_destinations(self, op: Operation) -> list[int]:
        """The free destinations that are not slices, which are meant to update a larger tensor."""
        return [
            position
            for position in ignored_operands(op)
            if is_unset(value := op.operands[position])
            or not (self.is_pinned(value) or self.is_slice(value))
        ]

    def updates_argument(self, op: Operation) -> bool:
        """Whether it, or an op inside it, has a destination in a writable argument or a memref."""
        return any(
            self.origins(inner.operands[position]) & (WRITABLE | MEMORY)
            for inner in op.walk()
            for position in written_operands(inner)
        )


def _declared_origins(value: Value) -> int:
    # Once it is bufferized, a tensor that is loaded from a mutable global is a view of that.
    effects = value.op.defn.effects if value.op else None
    if is_memref(value) or (effects and effects.global_ and effects.accesses):
        return MEMORY
    op = value.argument_of.parent if value.argument_of else None
    if op and op.defn.traits & traits.ISOLATED and value.argument_of is op.body:
        return WRITABLE if is_writable_argument(value) else ARGUMENT
    return 0


def _module_of(op: Operation) -> Operation:
    while parent := op.parent:
        op = parent
    return op


class _Chain:
    """Follows a buffer back through the ops that `passes` accepts, in amortized constant time."""

    def __init__(self, previous: Memo[Value, Value | None], passes: Callable[[Operation], object]):
        self.previous, self.passes = previous, passes
        self.ends: dict[Value, Value] = {}

    def __call__(self, value: Value) -> Value:
        if end := self.ends.get(value):
            return end
        path: dict[Value, None] = {}  # A graph region may hold a cycle.
        while value not in self.ends and value not in path and (earlier := self.previous[value]):
            if not (value.op and self.passes(value.op)):
                break
            path[value] = None
            value = earlier
        end = self.ends.setdefault(value, value)
        self.ends.update(dict.fromkeys(path, end))
        return end


class Wiring:
    """The flow through one op, and between its blocks, indexed from both ends."""

    def __init__(self, op: Operation) -> None:
        self.senders: dict[Value, list[Use]] = defaultdict(list)
        self.receivers: dict[Use, list[Value]] = defaultdict(list)
        ends = (block.last for block in op.blocks)
        self.has_unknown_terminator = any(end and end.defn.traits & traits.UNKNOWN for end in ends)
        for source in (op, *(block.terminator for block in op.blocks if block.successors)):
            for edge in flow_of(source):
                for position, receiver in zip(edge.positions, edge.receivers, strict=True):
                    self.senders[receiver].append((edge.source, position))
                    self.receivers[edge.source, position].append(receiver)
