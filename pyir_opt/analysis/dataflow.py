"""A sparse, forward data-flow solver that also finds which blocks can run.

An analysis gives each value a *fact*, such as "it is 3" or "it is even". It says how an op makes
facts from those of its operands, and how two facts join. The solver moves them along branches,
through regions and across calls.

The solver is optimistic, as in Wegman and Zadeck's "Constant Propagation with Conditional
Branches". At first no block runs and no value has a fact. From there everything only grows:

- An op is visited once its block is reached and all its operands have facts. It is visited again
  whenever a fact that it has read changes.
- A new fact for a value is joined with the old one.
- An edge is *taken* once the facts no longer rule it out. That reaches its block, and links each
  value that it passes to the receiver, which from then on gets all its facts.

So a fact holds only when the solver has ended. It ends if a fact can grow only a few times, and
then takes time in proportion to the number of operands in the program.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from pyir_opt.analysis.calls import CallGraph, is_exit
from pyir_opt.ir import Block, Memo, Operation, Value, traits
from pyir_opt.ir.flow import CHOSEN_EDGE, Edge, flow_of
from pyir_opt.ir.verifier import may_use_before_definition

Fact = TypeVar("Fact")

_WIDE = 32
"""An op with more operands than this waits until the others settle, to see all changes at once."""


class Solution(NamedTuple, Generic[Fact]):
    facts: dict[Value, Fact]
    """A value that is missing is never computed."""
    reached: set[Block]
    """The blocks that may run."""


class ForwardAnalysis(ABC, Generic[Fact]):
    """Subclass this, and call `solve`. Facts are immutable, and are compared with `==`."""

    @abstractmethod
    def unknown(self, value: Value) -> Fact:
        """The fact that holds whatever the value is, as for the argument of a public function."""

    @abstractmethod
    def join(self, a: Fact, b: Fact) -> Fact:
        """A fact that holds wherever either of two different facts does."""

    @abstractmethod
    def transfer(self, op: Operation, fact_of: Callable[[Value], Fact]) -> Sequence[Fact] | None:
        """The fact of each result, or None if all are unknown. It must not edit the op."""

    def integer(self, fact: Fact) -> int | None:
        """The one integer that a value with this fact can be. It decides branches."""
        return None

    def solve(self, root: Operation, *, trust_callers: bool = True) -> Solution[Fact]:
        """Analyzes the ops inside `root`.

        Without `trust_callers`, even a private function may be run with any arguments.
        """
        return _Solver(self, root, trust_callers).run()


class _Solver(Generic[Fact]):
    def __init__(
        self, analysis: ForwardAnalysis[Fact], root: Operation, trust_callers: bool
    ) -> None:
        self.analysis, self.root, self.graph = analysis, root, CallGraph(root)
        self.trust_callers = trust_callers
        self.facts: dict[Value, Fact] = {}
        self.reached: set[Block] = set()
        self.readers: dict[Value, dict[Operation, None]] = defaultdict(dict)
        """The ops to visit again when a value's fact changes."""
        self.links: dict[Value, list[Value]] = defaultdict(list)
        """The receivers of each value, along the edges that have been taken."""
        self.edges: dict[Operation, list[Edge | None]] = defaultdict(list)
        """The edges that leave each op. One that has been taken is replaced by None."""
        self.fed: set[Operation] = set()
        """The ops whose results come along edges, and not from `transfer`."""
        self.returned = Memo(self._stand_ins_for_results)
        self.blocks: deque[Block] = deque()
        """Those that have been reached, and whose ops are not queued yet."""
        self.narrow: deque[Operation] = deque()
        self.wide: deque[Operation] = deque()
        self.queued: set[Operation] = set()

    def run(self) -> Solution[Fact]:
        self._enter_blindly(self.root)
        if not self.root.defn.traits & traits.ISOLATED:
            self._give_up(self.root.captures())
        while self.blocks or self.narrow or self.wide:
            if self.blocks:
                self._open(self.blocks.popleft())
                continue
            op = (self.narrow or self.wide).popleft()
            self.queued.remove(op)
            self._visit(op)
        return Solution(self.facts, self.reached)

    # Facts.

    def _fact_of(self, reader: Operation, value: Value) -> Fact:
        self.readers[value][reader] = None
        return self.facts[value] if value in self.facts else self.analysis.unknown(value)

    def _update(self, value: Value, fact: Fact) -> None:
        """Joins a fact into a value, and into all that it is linked to."""
        pending = [(value, fact)]
        while pending:
            value, fact = pending.pop()
            if value in self.facts:
                old = self.facts[value]
                if fact == old or (fact := self.analysis.join(old, fact)) == old:
                    continue
            self.facts[value] = fact
            self._enqueue(self.readers.pop(value, ()))
            pending += [(receiver, fact) for receiver in self.links.get(value, ())]

    def _give_up(self, values: Iterable[Value]) -> None:
        for value in values:
            self._update(value, self.analysis.unknown(value))

    def _link(self, senders: Sequence[Value], receivers: Sequence[Value]) -> None:
        for sender, receiver in zip(senders, receivers, strict=True):
            self.links[sender].append(receiver)
            if sender in self.facts:
                self._update(receiver, self.facts[sender])

    # Ops.

    def _enqueue(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if op not in self.queued:
                self.queued.add(op)
                (self.wide if len(op.operands) > _WIDE else self.narrow).append(op)

    def _visit(self, op: Operation) -> None:
        if missing := [value for value in op.operands if value not in self.facts]:
            self.readers[missing[-1]][op] = None
            return
        fact_of = partial(self._fact_of, op)
        if edges := self.edges.get(op):
            choose = CHOSEN_EDGE.of(op)
            chosen = choose(op, lambda x: self.analysis.integer(fact_of(x))) if choose else None
            for index in range(len(edges)) if chosen is None else [chosen]:
                if edge := edges[index]:
                    edges[index] = None
                    self._take(edge)
        if op.results and op not in self.fed:
            if (facts := self.analysis.transfer(op, fact_of)) is None:
                self._give_up(op.results)
            else:
                for result, fact in zip(op.results, facts, strict=True):
                    self._update(result, fact)

    # Control.

    def _take(self, edge: Edge) -> None:
        self._link(edge.passed, edge.receivers)
        target, receivers = edge.target, set(edge.receivers)
        # The op itself sets any other value, as a loop does its counter.
        if isinstance(target, Block):
            self._give_up(arg for arg in target.args if arg not in receivers)
            self._reach(target)
        elif target in self.fed:
            self._give_up(result for result in target.results if result not in receivers)

    def _reach(self, block: Block) -> None:
        if block not in self.reached:
            self.reached.add(block)
            self.blocks.append(block)

    def _open(self, block: Block) -> None:
        """Finds the edges of the ops in a block that has just been reached, and queues the ops."""
        ops = block.ops
        if block.region and may_use_before_definition(block.region):
            # These would wait for ever if they formed a cycle.
            self._give_up(x for op in ops for x in op.results if _is_used_too_early(x, op))
        for op in ops:
            if op.regions:
                self._wire_regions(op)
            if edges := self._edges_to_other_blocks(op):
                self.edges[op] += edges
        self._enqueue(ops)

    def _wire_regions(self, op: Operation) -> None:
        if _declares_all_flow(op):
            for edge in flow_of(op):
                self.edges[edge.source].append(edge)
                if edge.target is op and edge.receivers:
                    self.fed.add(op)
        elif not self._is_entered_only_by_calls(op):
            self._enter_blindly(op)

    def _is_entered_only_by_calls(self, op: Operation) -> bool:
        graph = self.graph
        return self.trust_callers and op in graph.transparent and graph.knows_all_callers(op)

    def _edges_to_other_blocks(self, op: Operation) -> Sequence[Edge]:
        """The edges of a branch, a call or a return."""
        if op.successors:
            return flow_of(op) or [Edge(op, successor) for successor in op.successors]
        graph = self.graph
        if (callee := graph.callees.get(op)) and callee in graph.transparent:
            assert op.defn.effects.call
            self.fed.add(op)
            self._link(self.returned[callee], op.results)
            positions = op.defn.effects.call.arguments.positions(op)
            return [Edge(op, callee.body, positions, callee.body.args)]
        function = op.parent if is_exit(op) else None
        if function and graph.callers.get(function) and function in graph.transparent:
            return [Edge(op, function, range(len(op.operands)), self.returned[function])]
        return ()

    def _stand_ins_for_results(self, function: Operation) -> list[Value]:
        """Values between a function's returns and its calls, which save a link for each pair."""
        return Block(self.graph.callers[function][0].result_types).args

    def _enter_blindly(self, op: Operation) -> None:
        """Lets each of the op's regions run, with any arguments."""
        for region in op.regions:
            if region.blocks:
                self._take(Edge(op, region.blocks[0]))


def _declares_all_flow(op: Operation) -> bool:
    """An unknown terminator may go anywhere, and a mask changes what its body yields."""
    if not op.defn.flow or op.defn.traits & traits.FIXED_BODY:
        return False
    return all(block.last and block.last.defn.traits & traits.TERMINATOR for block in op.blocks)


def _is_used_too_early(result: Value, op: Operation) -> bool:
    assert op.block
    holders = (user.ancestor_in(op.block) for user in result.users)
    return any(holder and holder.order <= op.order for holder in holders)
