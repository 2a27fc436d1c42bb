"""Which nodes of a block are tried together, and in what order.

A round is a series of sweeps, from the surest gain to the least. Each sweep goes from the last node
to the first, so a consumer has already taken in all that it can. Rounds repeat until one changes
nothing, so a second run of the pass would change nothing either.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from pyir_opt.analysis.axes import AxesFinder, stretches
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import nn, scf
from pyir_opt.ir import NO_ATTRS, Block, Operation, Value, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.ir.search import reachable
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.transforms.elementwise.mapping import generalize_mapped_ops
from pyir_opt.transforms.groups.assemble import assemble, is_inside, needs
from pyir_opt.transforms.groups.graph import Graph, is_product
from pyir_opt.transforms.sinking import can_sink, plan_sinking, position

_MOST_TRIES = 4
"""How many of its consumers or siblings, the nearest first, a node tries to join."""
_FURTHEST_SIBLING = 24
"""The most ops between two siblings. The earlier one's inputs stay in memory all that way."""


def form_groups(root: Operation, rw: Rewriter, may_join: Callable[[Operation], bool]) -> None:
    blocks = list(_blocks(root))
    finder = AxesFinder(Shapes(root))
    for block in blocks:
        graph = Graph(block, finder, rw.aliases, may_join)
        generalize_mapped_ops(block, rw, finder.shapes, graph.is_node)
    while blocks:
        finder = AxesFinder(Shapes(root))
        graphs = [Graph(block, finder, rw.aliases, may_join) for block in blocks]
        for graph in graphs:
            _ask_shapes_earlier(graph, rw)
        blocks = [graph.block for graph in graphs if _Round(graph, rw).run()]


def ordinary_groups(root: Operation, rw: Rewriter) -> list[Operation]:
    """The groups of `nn` ops that `form_groups` could make again from their members."""
    finder = AxesFinder(Shapes(root))

    def may_join(op: Operation) -> bool:
        return op.defn.dialect_name == "nn" and bool(finder.of(op)) and not is_product(op)

    def is_ordinary(op: Operation, graph: Graph) -> bool:
        if not (op.defn is nn.group and op.attrs is NO_ATTRS and graph.is_node(op)):
            return False
        if not all(map(may_join, nn.members(op))) or graph.check_group([op]):
            return False
        parts = _connected_parts(nn.members(op))
        return len({_widest_loops(graph, part) for part in parts}) == 1

    graphs = [Graph(block, finder, rw.aliases, may_join) for block in _blocks(root)]
    return [op for graph in graphs for op in graph.block.ops if is_ordinary(op, graph)]


def _connected_parts(members: list[Operation]) -> Iterator[list[Operation]]:
    """Divides the members of a group into parts between which no value passes."""

    def neighbours(op: Operation) -> list[Operation]:
        users = [user for result in op.results for user in result.users]
        near = {*users, *(value.op for value in op.operands)}
        return [member for member in members if member in near]

    while members:
        part = set(reachable(members[:1], neighbours))
        yield [member for member in members if member in part]
        members = [member for member in members if member not in part]


def _widest_loops(graph: Graph, nodes: list[Operation]) -> Hashable:
    """Nodes that do not read from each other are tried together only if this is equal."""
    all_axes = (axes for node in nodes for axes in graph.axes(node))
    widest = max(all_axes, key=lambda axes: (axes.reduces, len(axes.extents)))
    return widest.extents, widest.private


def _blocks(op: Operation) -> Iterator[Block]:
    """Yields no block inside a kernel, and none in which a use may come before its definition."""
    for region in op.regions:
        for block in reverse_postorder(region) if region.blocks else ():
            if not op.defn.traits & (traits.GRAPH | traits.UNKNOWN):
                yield block
            for inner in block.ops:
                if inner.regions and not (inner.defn.axes or inner.defn in (nn.group, scf.forall)):
                    yield from _blocks(inner)


def _ask_shapes_earlier(graph: Graph, rw: Rewriter) -> None:
    """shape(f(x)) -> shape(x), so that `f(x)` can be a temporary. The query moves above `f`."""
    same_extents = graph.finder.shapes.same_extents
    sources: dict[Value, tuple[Value, Operation]] = {}
    ops = graph.block.ops
    queries = {op for op in ops if op.defn.traits & traits.SHAPE_ONLY and len(op.operands) == 1}
    for op in ops if queries else ():
        if op in queries and op.operands[0] in sources:
            source, reader = sources[op.operands[0]]
            rw.before(reader).move(op)
            rw.set_operand(op, 0, source)
            rw.commit("ask-shape-earlier", op, f"asks {source!r} for its shape instead")
        elif len(op.results) == 1 and graph.is_node(op):
            alike = (one for one in op.operands if one.type is op.result.type)
            if operand := next((one for one in alike if same_extents(one, op.result, op)), None):
                sources[op.result] = sources.get(operand, (operand, op))


class _Round:
    def __init__(self, graph: Graph, rw: Rewriter) -> None:
        self.graph = graph
        self.rw = rw
        self.shapes = graph.finder.shapes
        self.changed = False
        self.misses: dict[tuple[Operation, Operation], Miss] = {}
        """Why each pair of a producer and a consumer that was tried stayed apart."""

    def run(self) -> bool:
        """Returns whether anything changed."""
        reduces = self.graph.reduces
        self._into_only_consumers("group-elementwise", lambda node, _: not reduces(node))
        self._into_only_consumers("group-reductions", lambda *pair: all(map(reduces, pair)))
        self._into_only_consumers("group-epilogue", lambda node, _: reduces(node))
        for node in self._nodes():
            self._into_each_consumer(node)
        for node in self._nodes():
            self._into_any_consumer(node)
        if not self.changed:
            self._merge_siblings()
        if not self.changed:
            self._wrap_composites()
        if not self.changed and self.rw.listeners:
            for (node, other), miss in sorted(self.misses.items(), key=lambda m: m[0][0].order):
                self.rw.remark(node, f"not grouped with {other.results[0]!r}: {miss.reason}")
        return self.changed

    def _nodes(self) -> Iterator[Operation]:
        return filter(self.graph.is_node, reversed(self.graph.block.ops))

    # The sweeps.

    def _into_only_consumers(
        self, name: str, applies: Callable[[Operation, Operation], bool]
    ) -> None:
        """A node's values become temporaries, since nothing else needs them."""
        for node in self._nodes():
            if len(consumers := self.graph.consumers(node)) == 1:
                ((consumer, views),) = consumers.items()
                if self.graph.is_node(consumer) and applies(node, consumer):
                    self._join_consumer(name, [node, *views, consumer])

    def _into_each_consumer(self, node: Operation) -> None:
        """Each consumer gets its own copy of an op that is cheaper to compute than to read."""
        graph, rw, aliases = self.graph, self.rw, self.rw.aliases
        if not stretches(node, graph.finder) or any(map(aliases.is_pinned, node.operands)):
            return
        value = node.result
        users = dict.fromkeys(user.ancestor_in(graph.block) for user in value.users)
        for consumer in sorted(filter(None, users), key=position):
            members = nn.members(consumer) if graph.is_node(consumer) else []
            reads = any(op in value.users and needs(op, value, aliases) for op in members)
            if not reads or graph.check_group([consumer], copied=[node]):
                continue
            copy = rw.before(consumer).insert(node.clone())
            for user in [op for op in consumer.walk() if op in value.users]:
                rw.set_operands(user, [copy.result if x is value else x for x in user.operands])
            if not node.is_used and can_sink(aliases, self.shapes, node, copy):
                rw.erase(node)  # The copy makes its checks.
            remark = f"computed again in its consumer {consumer.label}"
            self._form("group-copy", [copy, consumer], remark)

    def _into_any_consumer(self, node: Operation) -> None:
        """The value stays a result, for the other consumers. The new group then tries the next."""
        grown: Operation | None = node
        while grown:
            node, grown = grown, None
            consumers = self.graph.consumers(node)
            for other in sorted(filter(self.graph.is_node, consumers), key=position)[:_MOST_TRIES]:
                if grown := self._join_consumer("group-shared", [node, *consumers[other], other]):
                    break
        for consumer in filter(is_product, consumers) if self.rw.listeners else ():
            self.misses[node, consumer] = Miss("contractions and convolutions stay outside")

    def _merge_siblings(self) -> None:
        # These are the nodes met so far, by their loops, with the nearest last.
        by_loops: dict[Hashable, list[Operation]] = {}
        for node in self._nodes():
            if stretches(node, self.graph.finder):
                continue  # It may be the start of a product's accumulator, and belongs next to it.
            later = by_loops.setdefault(_widest_loops(self.graph, [node]), [])
            near = set(islice(_following(node), _FURTHEST_SIBLING)) if later else set()
            for other in filter(near.__contains__, reversed(later[-_MOST_TRIES:])):
                if isinstance(group := self._merge("group-siblings", [node, other]), Operation):
                    node = group
                    break
            later.append(node)

    def _wrap_composites(self) -> None:
        """A softmax or a norm is lowered to several loop nests, unless it is in a group."""
        for node in self._nodes():
            axes = self.graph.finder.of(node)
            if axes and axes.kind == "composite" and axes.parallel:
                self._form("group-composite", [node], "made a group of its own")

    # One merge.

    def _join_consumer(self, name: str, nodes: list[Operation]) -> Operation | None:
        """Returns the new group, if the first node could join the last, which consumes it."""
        pair = nodes[0], nodes[-1]
        outcome = self.misses.get(pair) or self._merge(name, nodes)
        if isinstance(outcome, Miss):
            self.misses[pair] = outcome
            return None
        return outcome

    def _merge(self, name: str, nodes: list[Operation]) -> Operation | Miss:
        aliases, (*earlier, last) = self.rw.aliases, nodes

        def must_follow(user: Operation, value: Value) -> bool:
            is_internal = value.op in nodes and is_inside(user, nodes)
            return not is_internal and needs(user, value, aliases)

        results = [result for node in earlier for result in node.results]
        sinking = plan_sinking(aliases, self.shapes, nodes, results, must_follow)
        if isinstance(sinking, Miss):
            return sinking
        moving = {*nodes, *sinking.followers}
        for node in earlier:
            if not (verdict := can_sink(aliases, self.shapes, node, last, moving)):
                return Miss(verdict.reason)
        remark = f"grouped with {last.results[0]!r}"
        return self.graph.check_group(nodes) or self._form(name, nodes, remark, sinking.followers)

    def _form(
        self, name: str, nodes: list[Operation], remark: str, followers: Sequence[Operation] = ()
    ) -> Operation:
        group = assemble(self.rw, nodes, followers)
        self.changed = True
        self.rw.commit(name, nodes[0], remark)
        return group


def _following(op: Operation) -> Iterator[Operation]:
    while op.next:
        yield (op := op.next)
