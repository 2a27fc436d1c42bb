"""Which nodes of a block are tried together, and in what order.

Each sweep goes from the last node to the first, so a consumer has already taken in all it can.
A view is not a node: it costs nothing where it is, and joins only if it lies between two members.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from pyir_opt.analysis.axes import Axes, AxesFinder, cheap_work
from pyir_opt.analysis.destinations import Destinations
from pyir_opt.analysis.shapes.inference import holds_numbers
from pyir_opt.dialects import linalg, nn
from pyir_opt.ir import I64, Block, Operation, Value, ignored_operands, traits
from pyir_opt.passes.fuse_elementwise.ordering import position
from pyir_opt.passes.fuse_groups.assemble import assemble, copy_for, escaping, needs
from pyir_opt.passes.fuse_groups.legality import MOST_MEMBERS, sharing_fault
from pyir_opt.passes.fuse_groups.ordering import Ordering
from pyir_opt.rewrite import Miss, Rewriter

_MOST_TRIES = 4
"""How many of its consumers or siblings, the nearest first, a node tries to join."""
_FURTHEST_SIBLING = 24
"""In ops. Until the later sibling runs, the inputs of the earlier one stay in memory."""

Consumers = dict[Operation, list[Operation]]
"""The ops of the block that read a node's results, each with the views that lead to it."""


class Schedule:
    def __init__(
        self,
        block: Block,
        rw: Rewriter,
        finder: AxesFinder,
        destinations: Destinations,
        may_join: Callable[[Operation], bool],
    ) -> None:
        self.block = block
        self.rw = rw
        self.finder = finder
        self.destinations = destinations
        self.may_join = may_join
        self.ordering = Ordering(block, destinations)
        self.changed = False
        self.misses: dict[tuple[Operation, Operation], Miss] = {}
        self.later: dict[Hashable, list[Operation]] = {}
        """For siblings: the nodes below the current one by their loops, the nearest last."""

    def run(self) -> bool:
        """One round, and whether it changed anything. The surest gains come first."""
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
            if op.block is self.block and self._is_node(op):
                visit(op)

    # The phases.

    def _into_only_consumer(
        self, phase: str, applies: Callable[[bool, bool], bool]
    ) -> Callable[[Operation], None]:
        """`applies` is told whether the producer reduces, and whether its consumer does."""

        def visit(node: Operation) -> None:
            if len(consumers := self._consumers(node)) == 1:
                ((consumer, views),) = consumers.items()
                if self._is_node(consumer) and applies(*map(self._reduces, (node, consumer))):
                    self._attempt(f"group-{phase}", [node, *views, consumer])

        return visit

    def _by_copying(self, node: Operation) -> None:
        """What is cheaper to compute than to read, each consumer computes for itself."""
        if not self._stretches(node) or any(map(self.destinations.is_pinned, node.operands)):
            return
        users = [user.ancestor_in(self.block) for user in node.result.users]
        for consumer in sorted(filter(None, dict.fromkeys(users)), key=position):
            if self._is_node(consumer) and self._reads(consumer, node.result):
                needed = escaping([consumer], self.destinations)
                if not sharing_fault([node, *nn.members(consumer)], needed, self.finder):
                    copy = copy_for(self.rw, node, consumer)
                    self._form("group-copy", [copy, consumer], "computed again in a consumer")

    def _into_any_consumer(self, node: Operation) -> None:
        """The value stays a result for the others. The new group then tries the next."""
        grown: Operation | None = node
        while grown:
            node, grown = grown, None
            consumers = self._consumers(node)
            for consumer in sorted(filter(self._is_node, consumers), key=position)[:_MOST_TRIES]:
                if grown := self._attempt("group-shared", [node, *consumers[consumer], consumer]):
                    break
        for consumer in filter(_is_product, consumers) if self.rw.listeners else ():
            self.misses[node, consumer] = Miss("contractions and convolutions stay outside")

    def _with_sibling(self, node: Operation) -> None:
        if self._stretches(node):
            return  # such as the start of a product's accumulator, which belongs next to that
        widest = max(self._axes(node), key=lambda axes: (axes.reduces, len(axes.extents)))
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
        fault = sharing_fault(members, escaping(nodes, self.destinations), self.finder)
        return fault or self._form(name, nodes, f"grouped with {nodes[-1].results[0]!r}", sunk)

    def _form(
        self, name: str, nodes: list[Operation], remark: str, sunk: Sequence[Operation] = ()
    ) -> Operation:
        group = assemble(self.rw, nodes, list(sunk), self.destinations)
        self.changed = True
        self.rw.commit(name, nodes[0], remark)
        return group

    # What the phases ask about nodes.

    def _is_node(self, op: Operation) -> bool:
        if op.defn is nn.group:
            return op.block is self.block and bool(op.results and self._axes(op))
        if op.block is not self.block or op.defn.traits & traits.VIEW:
            return False
        if not (self.may_join(op) and self.finder.of(op)):
            return False
        return not (_is_product(op) or all(map(_is_shape, (*op.operands, *op.results))))

    def _axes(self, node: Operation) -> list[Axes]:
        return list(filter(None, map(self.finder.of, nn.members(node))))

    def _reduces(self, node: Operation) -> bool:
        return any(axes.reduces for axes in self._axes(node))

    def _stretches(self, node: Operation) -> bool:
        """Whether it is one cheap op that reads fewer elements than it writes, like a fill."""
        axes = self.finder.of(node)
        if not axes or len(node.results) > 1 or cheap_work(node, axes) not in (0, 1):
            return False
        whole = [x for x, how in zip(node.operands, axes.operands, strict=True) if how is None]
        if any(value.type.rank for value in whole + node.captures()):
            return False  # a gather, which reads as much as it writes
        loops = {loop for loop, extent in enumerate(axes.extents) if extent != 1}
        ignored = ignored_operands(node)
        read = [how for i, how in enumerate(axes.operands) if how and i not in ignored]
        return not any(loops <= set(how) for how in read)

    def _reads(self, node: Operation, value: Value) -> bool:
        users = (member for member in nn.members(node) if member in value.users)
        return any(needs(user, value, self.destinations) for user in users)

    def _consumers(self, node: Operation) -> Consumers:
        """Empty if there are so many that no group could hold them."""
        found: dict[Operation, dict[Operation, None]] = {}
        paths: list[tuple[Value, list[Operation]]] = [(result, []) for result in node.results]
        for value, views in paths:
            if len(value.users) + len(paths) + len(found) > MOST_MEMBERS:
                return {}
            for user in value.users:
                op = user.ancestor_in(self.block) or user
                if self._is_view(op) and op.operands[0] is value:
                    paths.append((op.result, [*views, op]))
                elif needs(user, value, self.destinations):
                    found.setdefault(op, {}).update(dict.fromkeys(views))
        return {op: sorted(views, key=position) for op, views in found.items()}

    def _is_view(self, op: Operation) -> bool:
        is_view = op.defn.traits & traits.VIEW and op.block is self.block
        return bool(is_view and self.may_join(op) and self.finder.of(op))


def _following(op: Operation) -> Iterator[Operation]:
    while op.next:
        yield (op := op.next)


def _is_product(op: Operation) -> bool:
    view = linalg.structured(op)
    return (view.is_contraction or view.is_convolution) if view else op.defn in _PRODUCTS


_PRODUCTS = (nn.matmul, nn.conv2d)


def _is_shape(value: Value) -> bool:
    """Arithmetic on sizes is no kernel, and other passes must go on seeing through it."""
    return value.type.element is I64 and value.type.rank <= 1 and holds_numbers(value.type)
