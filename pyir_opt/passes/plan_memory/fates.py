"""What becomes of each allocation: whether it is returned, freed by hand, or lost from sight.

A buffer is *lost* if code that we cannot follow may keep it or free it. It is then neither moved
nor freed, and nor is any buffer that may be the same one. A leak is the lesser evil.

A call is followed through the callee's *contract*, which says what it does with each argument and
where each result comes from. Contracts start out empty and grow until none changes, which is what
recursion needs. No signature changes, so a caller that may get either a new buffer or an old one
tells them apart by address.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.analysis.calls import CallGraph
from pyir_opt.buffers.accesses import is_memref, is_opaque, is_return, is_tensor
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.lifetimes import Lifetimes
from pyir_opt.dialects import func, memref
from pyir_opt.ir import Block, Memo, Operation, Value, integer_of, traits

SEQUENTIAL = {
    "scf.if", "scf.index_switch", "scf.execute_region", "scf.for", "scf.while",
    "affine.if", "affine.for", "memref.alloca_scope",
}  # fmt: skip
"""The ops that run one block at a time, and that can be made to pass on one more value."""

_HEAP_ALLOCATIONS = ("memref.alloc", "memref.realloc", "bufferization.clone")
_ASYNCHRONOUS = ("memref.dma_start", "affine.dma_start")
_PRINTERS = re.compile(r"printMemref\w+")
"""The functions of MLIR's runtime library that take a memref. They keep none."""


class Provenance(NamedTuple):
    """What one result of a function may be."""

    new: bool = False
    """A buffer that the caller must free."""
    foreign: bool = False
    """Memory that the caller must not free, and could not tell from a new buffer."""
    arguments: tuple[int, ...] = ()
    results: tuple[int, ...] = ()
    """The earlier results that may be the same new buffer."""
    globals: tuple[Operation, ...] = ()
    """For each global that it may be, an op that gets it."""


class Contract(NamedTuple):
    kept: frozenset[int]
    """The positions of the arguments that are lost in the function."""
    results: tuple[Provenance, ...]


class Contracts:
    """The contracts of a module's functions, as they were before any was planned."""

    def __init__(self) -> None:
        self._graph: CallGraph | None = None
        self._known: dict[Operation, Contract] = {}
        self._trusts_declarations = False

    def learn(self, function: Operation, aliases: Aliases, trust_declarations: bool) -> None:
        """Works out those of the module around the function, unless that has been done."""
        if self._graph:
            return
        self._trusts_declarations = trust_declarations
        module = function
        while module.parent:
            module = module.parent
        graph = self._graph = CallGraph(module)
        called = [
            one for one in graph.callees_first if one.defn is func.func and graph.callers[one]
        ]
        for callee in called:
            results = graph.callers[callee][0].results
            self._known[callee] = Contract(frozenset(), (Provenance(),) * len(results))
        pending = dict.fromkeys(reversed(called))
        while pending:
            callee, _ = pending.popitem()
            contract = Fates(callee, aliases, self).contract(self._known[callee])
            if contract != self._known[callee]:
                self._known[callee] = contract
                callers = (call.function for call in graph.callers[callee])
                pending.update(dict.fromkeys(one for one in callers if one in self._known))

    def of(self, call: Operation) -> Contract | None:
        """None for any other op, and for a call of a function that we cannot see into."""
        if call.defn is not func.call or not self._graph:
            return None
        if callee := self._graph.callees.get(call):
            return self._known.get(callee)
        is_printer = not call.results and _PRINTERS.fullmatch(call[func.CALLEE])
        if is_printer or self._trusts_declarations:
            return Contract(frozenset(), tuple(Provenance(is_memref(x)) for x in call.results))
        return None


class Fates:
    """The allocations of one function. All values here are roots, as `Lifetimes` has them."""

    def __init__(self, function: Operation, aliases: Aliases, contracts: Contracts) -> None:
        self.function, self._aliases, self._contracts = function, aliases, contracts
        self._is_followed = Memo(self._find_is_followed)
        lifetimes = self.lifetimes = Lifetimes(function, aliases, _is_shifted_view, self._sources)
        self.allocations = [root for root in lifetimes.names if self._is_new(root)]
        """The results that may be new memory on the heap, those of calls included."""
        self.deallocs: dict[Value, list[Operation]] = defaultdict(list)
        """The ops that free a `memref.alloc`, and surely nothing else."""
        self.lost: dict[Value, str] = {}
        """Each buffer that is lost, with the end of a sentence that says how."""
        self._returns = [op for op in lifetimes.ops[1:] if is_return(op)]
        given = (x for op in self._returns for x in op.operands if is_memref(x))
        self.returned = set(lifetimes.upstream(map(lifetimes.root.__getitem__, given)))
        """The buffers that the function may return."""
        for root in lifetimes.names:
            self._follow_uses(root)
        for root in self.allocations:
            if not self._is_followed[root.block]:
                self._lose(root, "is in a region whose flow of control is not known")
            elif self.provenance(root).foreign:
                self._lose(root, "may also be memory that is not the caller's to free")
        self._lose_shifted()

    def is_ours(self, allocation: Value) -> bool:
        """Whether it falls to us to free it."""
        return allocation not in self.lost and not self.deallocs.get(allocation)

    def provenance(self, root: Value) -> Provenance:
        """What the root may be, apart from what it gets from a region or a select."""
        op = root.op
        if op and (contract := self._contracts.of(op)):
            return contract.results[root.index]
        if op and op.name in _HEAP_ALLOCATIONS:
            return Provenance(new=True)
        if op and op.defn is memref.get_global:
            return Provenance(globals=(op,))
        if root.argument_of is self.function.body:
            return Provenance()
        is_shifted = bool(op and _is_shifted_view(op))
        return Provenance(foreign=is_shifted or bool(self._aliases.places.own(root)))

    def _is_new(self, root: Value) -> bool:
        return self.provenance(root).new

    def _sources(self, root: Value) -> Sequence[Value]:
        if not (root.op and (contract := self._contracts.of(root.op))):
            return self._aliases.sources[root]
        provenance = contract.results[root.index]
        arguments = [root.op.operands[position] for position in provenance.arguments]
        return arguments + [root.op.results[position] for position in provenance.results]

    # Losing sight of a buffer.

    def _follow_uses(self, root: Value) -> None:
        for user, name in self.lifetimes.uses(root):
            if user.defn is memref.dealloc and root.made_by(memref.alloc):
                self.deallocs[root].append(user)
            if reason := self._why_lost(user, name, root):
                self._lose(root, reason)

    def _why_lost(self, user: Operation, name: Value, root: Value) -> str:
        own, holder = user.defn.traits, user.parent
        assert holder
        if not self._is_followed[user.block]:
            return "is used in a region whose flow of control is not known"
        if contract := self._contracts.of(user):
            is_kept = not contract.kept.isdisjoint(user.positions_of(name))
            return f"may be kept or freed by @{user[func.CALLEE]}" if is_kept else ""
        if (freed := user.defn.effects.freed) and any(
            user.operands[i] is name for i in freed(user)
        ):
            is_certain = user.defn is memref.dealloc and root.made_by(memref.alloc)
            return "" if is_certain else f"may be freed by a {user.name}"
        if is_return(user):
            return ""
        if user.name in _ASYNCHRONOUS:
            return f"is still in use after its {user.name}"
        passer = holder if own & traits.TERMINATOR and not user.successors else user
        is_stuck = passer.regions and passer.name not in SEQUENTIAL
        if (
            self._aliases.places.leaks(user, name)
            or (is_stuck and self._aliases.passed_to(user, name))
            or (is_opaque(user) and any(map(is_tensor, user.results)))
        ):
            return f"escapes through a {user.name}"
        return ""

    def _find_is_followed(self, block: Block | None) -> bool:
        """Whether we know when the block runs, and can add ops and values wherever it leads."""
        holder = block.parent if block else None
        assert holder
        if holder is not self.function and not self._is_followed[holder.block]:
            return False
        if holder.regions[0].blocks and block is not holder.body:
            return self._is_followed[holder.body]
        branches = (one.terminator for one in holder.blocks if one.successors)
        if holder.defn.traits & traits.TERMINATOR or self._aliases.hides_flow(holder):
            return False
        return all(branch.defn.dialect_name == "cf" for branch in branches)

    def _lose(self, root: Value, reason: str) -> None:
        pending = [root]
        for one in pending:
            if one not in self.lost:
                self.lost[one] = reason
                pending += self.lifetimes.givers[one]

    def _lose_shifted(self) -> None:
        """A `memref.view` at an offset has an address of its own, which would mislead a comparison.

        None is made for a buffer of the entry block that stays in the function.
        """
        lifetimes = self.lifetimes
        views = (root for root in lifetimes.names if root.op and _is_shifted_view(root.op))
        passed_on = [x for x in views if lifetimes.takers[x] or x in self.returned]
        for root in lifetimes.upstream(passed_on):
            may_leave = root in self.returned or root.block is not self.function.body
            if may_leave and (self._is_new(root) or root.argument_of is self.function.body):
                self._lose(root, "is passed on as a memref.view at an offset")

    # What callers may rely on.

    def contract(self, known: Contract) -> Contract:
        """The function's contract. It claims no less than what is `known`, so that they settle."""
        lifetimes, args = self.lifetimes, self.function.body.args
        kept = known.kept | {arg.index for arg in args if arg in self.lost}
        holders: dict[Value, list[int]] = defaultdict(list)
        results = []
        first_positions: dict[tuple[Value, ...], int] = {}
        for position, before in enumerate(known.results):
            values = tuple(op.operands[position] for op in self._returns)
            if values and (first := first_positions.setdefault(values, position)) != position:
                results.append(Provenance(results=(first,)))  # It is that result on every path.
                continue
            roots = list(lifetimes.upstream(lifetimes.root[x] for x in values if is_memref(x)))
            parts = [before, *map(self.provenance, roots)]
            new = list(filter(self._is_new, roots))
            arguments = (root.index for root in roots if root.argument_of is self.function.body)
            earlier = (other for root in new for other in holders[root])
            globals = {op[memref.NAME]: op for part in reversed(parts) for op in part.globals}
            provenance = Provenance(
                new=any(part.new for part in parts),
                foreign=any(part.foreign for part in parts)
                or not all(map(self.is_ours, new))
                or not self._is_followed[self.function.body],
                arguments=tuple(sorted({*before.arguments, *arguments})),
                results=tuple(sorted({*before.results, *earlier})),
                globals=tuple(globals[name] for name in sorted(globals)),
            )
            results.append(provenance)
            for root in new:
                holders[root].append(position)
        return Contract(kept, tuple(results))


def _is_shifted_view(op: Operation) -> bool:
    return op.defn is memref.view and integer_of(op[memref.BYTE_SHIFT]) != 0
