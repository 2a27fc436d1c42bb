"""Which nodes of a block are tried together, and in what order.

Each sweep goes from the last node to the first, so a consumer has already taken in all it can.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from pyir_opt.analysis.axes import stretches
from pyir_opt.dialects import nn
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.transforms.elementwise.ordering import position
from pyir_opt.transforms.groups.assemble import assemble, copy_for, escaping
from pyir_opt.transforms.groups.legality import sharing_fault
from pyir_opt.transforms.groups.nodes import Graph, is_product
from pyir_opt.transforms.groups.ordering import Ordering, overtaken_check

_MOST_TRIES = 4
"""How many of its consumers or siblings, the nearest first, a node tries to join."""
_FURTHEST_SIBLING = 24
"""In ops. Until the later sibling runs, the inputs of the earlier one stay in memory."""


class Schedule:
    def __init__(self, graph: Graph, rw: Rewriter) -> None:
        self.graph = graph
        self.block, self.finder, self.aliases, _ = graph
        self.rw = rw
        self.ordering = Ordering(self.block, self.aliases)
        self.changed = False
        self.misses: dict[tuple[Operation, Operation], Miss] = {}
        self.later: dict[Hashable, list[Operation]] = {}
        """For siblings: the nodes below the current one by their loops, the nearest last."""

    def run(self) -> bool:
        """One round, and whether it changed anything. The surest gains come first."""
        # Each condition is told whether our node reduces, and whether its consumer does.
        self._sweep(self._into_only_consumer("elementwise", lambda ours, theirs: not ours))
        self._sweep(self._into_only_consumer("reductions", lambda ours, theirs: ours and theirs))
        self._sweep(self._into_only_consumer("epilogue", lambda ours, theirs: ours))
        self._sweep(self._by_copying)
        self._sweep(self._into_any_consumer)
        if not self.changed:
            self._sweep(self._with_sibling)
        if not self.changed:
            self._sweep(self._alone)
        if not self.changed and self.rw.listeners:
            for (node, other), miss in sorted(self.misses.items(), key=lambda m: m[0][0].order):
                self.rw.remark(node, f"not grouped with {other.results[0]!r}: {miss.reason}")
        return self.changed

    def _sweep(self, visit: Callable[[Operation], object]) -> None:
        for op in reversed(self.block.ops):
            if self.graph.is_node(op):
                visit(op)

    # The phases.

    def _into_only_consumer(
        self, phase: str, applies: Callable[[bool, bool], bool]
    ) -> Callable[[Operation], None]:
        """The node's values become temporaries, since nothing else needs them."""
        graph = self.graph

        def visit(node: Operation) -> None:
            if len(consumers := graph.consumers(node)) == 1:
                ((consumer, views),) = consumers.items()
                if graph.is_node(consumer) and applies(*map(graph.reduces, (node, consumer))):
                    self._attempt(f"group-{phase}", [node, *views, consumer])

        return visit

    def _by_copying(self, node: Operation) -> None:
        """What is cheaper to compute than to read, each consumer computes for itself."""
        is_pinned = self.aliases.is_pinned
        if not stretches(node, self.finder) or any(map(is_pinned, node.operands)):
            return
        users = [user.ancestor_in(self.block) for user in node.result.users]
        for consumer in sorted(filter(None, dict.fromkeys(users)), key=position):
            if self.graph.is_node(consumer) and self.graph.reads(consumer, node.result):
                needed = escaping([consumer], self.aliases)
                if not sharing_fault([node, *nn.members(consumer)], needed, self.finder):
                    copy = copy_for(self.rw, node, consumer)
                    if not (node.is_used or overtaken_check([node], copy)):
                        self.rw.erase(node)  # its copies make its checks
                    self._form("group-copy", [copy, consumer], "computed again in a consumer")

    def _into_any_consumer(self, node: Operation) -> None:
        """The value stays a result for the others. The new group then tries the next."""
        grown: Operation | None = node
        while grown:
            node, grown = grown, None
            consumers = self.graph.consumers(node)
            nearest_first = sorted(filter(self.graph.is_node, consumers), key=position)
            for consumer in nearest_first[:_MOST_TRIES]:
                if grown := self._attempt("group-shared", [node, *consumers[consumer], consumer]):
                    break
        for consumer in filter(is_product, consumers) if self.rw.listeners else ():
            self.misses[node, consumer] = Miss("contractions and convolutions stay outside")

    def _with_sibling(self, node: Operation) -> None:
        if stretches(node, self.finder):
            return  # such as the start of a product's accumulator, which belongs next to that
        widest = max(self.graph.axes(node), key=lambda axes: (axes.reduces, len(axes.extents)))
        later = self.later.setdefault((widest.extents, widest.private), [])
        near = set(islice(_following(node), _FURTHEST_SIBLING)) if later else set()
        for other in later[: -_MOST_TRIES - 1 : -1]:
            group = self._merge("group-siblings", [node, other]) if other in near else None
            if isinstance(group, Operation):
                node = group
                break
        later.append(node)

    def _alone(self, node: Operation) -> None:
        """A softmax or a norm is several loop nests, unless it is a group."""
        axes = self.finder.of(node)
        if axes and axes.kind == "composite" and axes.parallel:
            self._form("group-composite", [node], "made a group of its own")

    def _attempt(self, name: str, nodes: list[Operation]) -> Operation | None:
        """The new group, if the producer at the start could join the consumer at the end."""
        pair = nodes[0], nodes[-1]
        outcome = self.misses.get(pair) or self._merge(name, nodes)
        if isinstance(outcome, Miss):
            self.misses[pair] = outcome
            return None
        return outcome

    def _merge(self, name: str, nodes: list[Operation]) -> Operation | Miss:
        if isinstance(sunk := self.ordering.must_follow(nodes), Miss):
            return sunk
        members = [member for node in nodes for member in nn.members(node)]
        fault = sharing_fault(members, escaping(nodes, self.aliases), self.finder)
        return fault or self._form(name, nodes, f"grouped with {nodes[-1].results[0]!r}", sunk)

    def _form(
        self, name: str, nodes: list[Operation], remark: str, sunk: Sequence[Operation] = ()
    ) -> Operation:
        group = assemble(self.rw, nodes, list(sunk), self.aliases)
        self.changed = True
        self.rw.commit(name, nodes[0], remark)
        return group


def _following(op: Operation) -> Iterator[Operation]:
    while op.next:
        yield (op := op.next)
