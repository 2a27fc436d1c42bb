"""The nodes of a block, the edges between them, and which of them make a good group.

A good group is one loop nest whose temporaries are the size of one *row*. A row is the part of a
tensor that some member needs whole, such as what a softmax sums over. Without such a member, it
is one element.

A view is not a node. It costs nothing where it is, and joins only if it lies between two members.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from pyir_opt.analysis.axes import AxesFinder, Sharing, whole_read
from pyir_opt.analysis.shapes.inference import holds_numbers
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import linalg, nn
from pyir_opt.dialects.axes import Axes, in_order
from pyir_opt.ir import I64, Block, Memo, Operation, Value, traits
from pyir_opt.rewrite import Miss
from pyir_opt.transforms.groups.assemble import escaping, needs
from pyir_opt.transforms.sinking import position

MOST_MEMBERS = 64
"""A longer loop body gains little, and the limit keeps each merge O(1)."""
_MOST_REPEATED_WORK = 8
"""Eight additions take about as long as a store and a load that miss the cache."""


class Graph:
    def __init__(
        self,
        block: Block,
        finder: AxesFinder,
        aliases: Aliases,
        may_join: Callable[[Operation], bool],
    ) -> None:
        self.block = block
        self.finder = finder
        self.aliases = aliases
        self._may_join = may_join
        self._is_kernel = Memo(self._find_is_kernel)
        self._is_pointwise: Memo[Operation, bool] = Memo(
            lambda op: _is_pointwise(op, finder.of(op))
        )

    def is_node(self, op: Operation) -> bool:
        return op.block is self.block and self._is_kernel[op]

    def _find_is_kernel(self, op: Operation) -> bool:
        if op.defn is nn.group:
            return bool(op.results) and any(map(self.finder.of, nn.members(op)))
        if op.defn.traits & traits.VIEW or not (self._may_join(op) and self.finder.of(op)):
            return False
        return not (is_product(op) or all(map(_is_shape, (*op.operands, *op.results))))

    def axes(self, node: Operation) -> list[Axes]:
        return list(filter(None, map(self.finder.of, nn.members(node))))

    def reduces(self, node: Operation) -> bool:
        return any(axes.reduces for axes in self.axes(node))

    def consumers(self, node: Operation) -> dict[Operation, list[Operation]]:
        """Maps each op that reads the node's results to the views that lead there.

        The answer is empty if there are so many that no group could hold them.
        """
        found: dict[Operation, dict[Operation, None]] = {}
        paths: list[tuple[Value, list[Operation]]] = [(result, []) for result in node.results]
        for value, views in paths:
            if len(value.users) + len(paths) + len(found) > MOST_MEMBERS:
                return {}
            for user in value.users:
                op = user.ancestor_in(self.block) or user
                if self._is_view(op) and op.operands[0] is value:
                    paths.append((op.result, [*views, op]))
                elif needs(user, value, self.aliases):
                    found.setdefault(op, {}).update(dict.fromkeys(views))
        return {op: sorted(views, key=position) for op, views in found.items()}

    def _is_view(self, op: Operation) -> bool:
        is_view = op.defn.traits & traits.VIEW and op.block is self.block
        return bool(is_view and self._may_join(op) and self.finder.of(op))

    def check_group(
        self, nodes: Sequence[Operation], copied: Sequence[Operation] = ()
    ) -> Miss | None:
        """Returns why the nodes, with a copy of each op in `copied`, do not make a good group."""
        members = [member for node in (*copied, *nodes) for member in nn.members(node)]
        if len(members) > MOST_MEMBERS:
            return Miss(f"a group has at most {MOST_MEMBERS} members")
        if value := whole_read(members, self.finder):
            return Miss(f"all of {value!r} is needed at once")
        looping = {op: axes for op in members if (axes := self.finder.of(op))}
        same_loops = len({axes.extents for axes in looping.values()}) == 1
        if same_loops and all(self._is_pointwise[op] for op in looping):
            return None  # This is the commonest case, and it needs no search for shared axes.
        return _check_rows(Sharing(list(looping), escaping(nodes, self.aliases), self.finder))


def is_product(op: Operation) -> bool:
    view = linalg.structured(op)
    if view:
        return view.is_contraction or view.is_convolution
    return op.defn in (nn.matmul, nn.conv2d)


def _is_shape(value: Value) -> bool:
    """Arithmetic on sizes is no kernel, and other passes must go on seeing through it."""
    return value.type.element is I64 and value.type.rank <= 1 and holds_numbers(value.type)


def _is_pointwise(op: Operation, axes: Axes | None) -> bool:
    """Whether the n-th loop runs along the n-th axis of each result and each full-size operand."""
    assert axes
    loops = in_order(len(axes.extents))
    if axes.private or any(indexing != loops for indexing in axes.results):
        return False
    return all(
        loop == axis or value.type.shape[axis] == 1
        for value, indexing in zip(op.operands, axes.operands, strict=True)
        if indexing and len(indexing) == len(loops)
        for axis, loop in enumerate(indexing)
    )


def _check_rows(sharing: Sharing) -> Miss | None:
    """Each member must share all the axes that are not in its row, or else be cheap to repeat."""
    repeated = [op for op in sharing.axes if sharing.repeats(op)]
    if sum(sharing.work[op] or 0 for op in repeated) > _MOST_REPEATED_WORK:
        return Miss("too much work would be repeated")
    once = {op: axes for op, axes in sharing.axes.items() if op not in repeated}
    with_rows = {op: axes for op, axes in once.items() if axes.private}
    trips = prod(axis.extent for axis in sharing.shared)
    for op, axes in (with_rows or once).items():
        if prod(axes.extents[loop] for loop in axes.parallel) != trips:
            return Miss(sharing.conflict or _why_rows_differ(sharing))
        is_whole = axes.private and not axes.parallel
        if is_whole and (axes.kind != "reduction" or sharing.is_read(op)):
            return Miss(f"{op.name} takes a whole tensor, which leaves no axis to share")
    return None


def _why_rows_differ(sharing: Sharing) -> str:
    if len({(axes.extents, axes.private) for axes in sharing.axes.values() if axes.reduces}) > 1:
        return "they reduce along different axes"
    return "they do not share all their parallel axes"
