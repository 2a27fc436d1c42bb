"""When the memory of each memref is needed, as one interval of time in its function.

`liveness` answers for tensors, whose buffers are still to be chosen. Here they have been.

*Time* counts the ops in preorder, with the blocks of a region in reverse postorder. So control only
ever goes forward, except in a *loop*: an op that repeats its regions, or the stretch from the
target of a backward branch to that branch.

The memrefs that surely lie in one buffer are the *names* of one *root*. A root is new memory, or an
argument, or a *merge*, which gets its buffer from any of its *givers* in the alias graph:

    %a = memref.alloc()              a root
    %v = memref.subview %a ...       another name of %a
    %s = arith.select %c, %v, %b     a root, whose givers are %a and %b

An op *touches* a root if it takes one of its names, other than to make another name, to read its
shape or to free it. A buffer lives from its first touch to the last touch of any merge that it
reaches. It also lives all through each loop that touches it and that begins after it was made,
since the next trip may read what this one has left.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from pyir_opt.buffers.accesses import is_memref
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.search import reachable


class Lifetimes:
    """The memrefs of one function, as they are when this is made. Unreachable code is left out.

    A view for which `starts_buffer` holds is a root, with its source as its giver. `sources` may
    know better than the alias graph what a root gets its buffer from.
    """

    def __init__(
        self,
        function: Operation,
        aliases: Aliases,
        starts_buffer: Callable[[Operation], bool],
        sources: Callable[[Value], Sequence[Value]] | None = None,
    ) -> None:
        self._aliases, self._starts_buffer = aliases, starts_buffer
        self.ops: list[Operation] = []
        """The op that starts at each time."""
        self.span: dict[Operation, range] = {}
        """The times of each op and of all that is inside it."""
        self.birth: dict[Value, int] = {}
        """The first time at which each memref can be used."""
        self.root: dict[Value, Value] = {}
        self.names: dict[Value, list[Value]] = {}
        """The names of each root, itself first. Both come in the order of their births."""
        self._loops: list[range] = []
        self._visit(function)

        self.givers: dict[Value, list[Value]] = {}
        self.takers: dict[Value, list[Value]] = {root: [] for root in self.names}
        for root in self.names:
            given = sources(root) if sources else aliases.sources[root]
            self.givers[root] = list(dict.fromkeys(self.root[x] for x in given if x in self.root))
            for giver in self.givers[root]:
                self.takers[giver].append(root)

    def _visit(self, op: Operation) -> None:
        start = len(self.ops)
        self.ops.append(op)
        is_entered = not (start and op.defn.traits & traits.ISOLATED)
        for region in op.regions if is_entered else ():
            entered = {}
            for block in reverse_postorder(region) if region.blocks else ():
                entered[block] = len(self.ops)
                for arg in filter(is_memref, block.args):
                    self._add_name(arg, arg)
                for inner in block.ops:
                    self._visit(inner)
                headers = (entered[one] for one in block.successors if one in entered)
                self._loops += (range(header, len(self.ops)) for header in headers)
        self.span[op] = range(start, len(self.ops))
        if op.defn.traits & traits.REPEATS:
            self._loops.append(self.span[op])
        for result in filter(is_memref, op.results):
            previous = None if self._starts_buffer(op) else self._aliases.previous[result]
            # What comes out of a region is a root, so that every root dominates its names.
            is_name = previous and self.birth.get(previous, start + 1) <= start
            self._add_name(result, self.root[previous] if previous and is_name else result)

    def _add_name(self, name: Value, root: Value) -> None:
        self.birth[name], self.root[name] = len(self.ops), root
        self.names.setdefault(root, []).append(name)

    def uses(self, root: Value) -> Iterator[tuple[Operation, Value]]:
        """Each op that uses a name of the root, with that name."""
        names = self.names[root]
        return ((user, name) for name in names for user in name.users if user in self.span)

    def is_touch(self, user: Operation, name: Value) -> bool:
        if self._starts_buffer(user):
            return True  # It stands for the touches of the new root, as a select does.
        own, effects = user.defn.traits, user.defn.effects
        if own & (traits.VIEW | traits.SHAPE_ONLY):
            return name in user.operands[1:]  # A reshape reads its new shape from memory.
        return not effects.freed or bool(effects.read)

    def upstream(self, roots: Iterable[Value]) -> Iterator[Value]:
        """The roots, and all whose buffers they may hold."""
        return reachable(roots, self.givers.__getitem__)

    def downstream(self, roots: Iterable[Value]) -> Iterator[Value]:
        """The roots, and all that may hold their buffers."""
        return reachable(roots, self.takers.__getitem__)

    def is_carried(self, root: Value) -> bool:
        """Whether the buffer may go round a loop, and still be needed when its op runs again."""
        return self._earliest_birth[root] < self.birth[root]

    def of(self, root: Value) -> range:
        """The lifetime of a buffer that is not carried. It is empty if nothing touches it."""
        if root not in self._last_touch:
            return range(0)
        birth = self.birth[root]
        first = min((span.start for span in self._touches[root]), default=birth)
        last = self._last_touch[root]
        return range(self._widened(first, birth).start, self._widened(last, birth).stop)

    def last_use(self, root: Value) -> int:
        """The time of the last op that uses the root or a merge that it reaches, or else -1."""
        return self._last_use.get(root, -1)

    def _widened(self, time: int, birth: int) -> range:
        """The outermost loop around the time that begins no earlier than the birth, or the time."""
        innermost, parents = self._nesting
        found, loop = range(time, time + 1), innermost[time]
        while loop and loop.start >= birth:
            found, loop = loop, parents[loop]
        return found

    @cached_property
    def _nesting(self) -> tuple[list[range | None], dict[range, range | None]]:
        """The innermost loop at each time, and the loop around each loop.

        Branches may make two loops overlap. The first is then stretched to hold the second.
        """
        stops: dict[int, int] = defaultdict(int)
        for loop in self._loops:
            stops[loop.start] = max(stops[loop.start], loop.stop)
        later: list[int] = []
        for start in sorted(stops, reverse=True):
            while later and later[-1] < stops[start]:
                stops[start] = max(stops[start], stops[later.pop()])
            later.append(start)
        innermost: list[range | None] = []
        parents: dict[range, range | None] = {}
        current: range | None = None
        for time in range(len(self.ops)):
            while current and current.stop <= time:
                current = parents[current]
            if time in stops:
                parents[range(time, stops[time])] = current
                current = range(time, stops[time])
            innermost.append(current)
        return innermost, parents

    @cached_property
    def _touches(self) -> dict[Value, list[range]]:
        return {
            root: [self.span[user] for user, name in self.uses(root) if self.is_touch(user, name)]
            for root in self.names
        }

    @cached_property
    def _last_touch(self) -> dict[Value, int]:
        return self._latest(self._touches)

    @cached_property
    def _last_use(self) -> dict[Value, int]:
        return self._latest({x: [self.span[user] for user, _ in self.uses(x)] for x in self.names})

    def _latest(self, spans: dict[Value, list[range]]) -> dict[Value, int]:
        own = {root: max(span[-1] for span in its) for root, its in spans.items() if its}
        return self._spread(sorted(own, key=own.__getitem__, reverse=True), own)

    @cached_property
    def _earliest_birth(self) -> dict[Value, int]:
        return self._spread(self.names, self.birth)

    def _spread(self, roots: Iterable[Value], times: dict[Value, int]) -> dict[Value, int]:
        """Gives each root the time of the first of these roots that it reaches."""
        found: dict[Value, int] = {}
        for root in roots:
            if root not in found:
                new = reachable([root], lambda x: (y for y in self.givers[x] if y not in found))
                found.update(dict.fromkeys(new, times[root]))
        return found
