"""The nodes of a block, and the edges between them.

A view is not a node: it costs nothing where it is, and joins only if it lies between two members.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyir_opt.analysis.axes import AxesFinder
from pyir_opt.analysis.shapes.inference import holds_numbers
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import linalg, nn
from pyir_opt.dialects.axes import Axes
from pyir_opt.ir import I64, Block, Operation, Value, traits
from pyir_opt.transforms.elementwise.ordering import position
from pyir_opt.transforms.groups.assemble import needs
from pyir_opt.transforms.groups.legality import MOST_MEMBERS

_PRODUCTS = (nn.matmul, nn.conv2d)

Consumers = dict[Operation, list[Operation]]
"""The ops of the block that read a node's results, each with the views that lead to it."""


class Graph(NamedTuple):
    block: Block
    finder: AxesFinder
    aliases: Aliases
    may_join: Callable[[Operation], bool]

    def is_node(self, op: Operation) -> bool:
        if op.defn is nn.group:
            return op.block is self.block and bool(op.results and self.axes(op))
        if op.block is not self.block or op.defn.traits & traits.VIEW:
            return False
        if not (self.may_join(op) and self.finder.of(op)):
            return False
        return not (is_product(op) or all(map(_is_shape, (*op.operands, *op.results))))

    def axes(self, node: Operation) -> list[Axes]:
        return list(filter(None, map(self.finder.of, nn.members(node))))

    def reduces(self, node: Operation) -> bool:
        return any(axes.reduces for axes in self.axes(node))

    def reads(self, node: Operation, value: Value) -> bool:
        users = (member for member in nn.members(node) if member in value.users)
        return any(needs(user, value, self.aliases) for user in users)

    def consumers(self, node: Operation) -> Consumers:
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
                elif needs(user, value, self.aliases):
                    found.setdefault(op, {}).update(dict.fromkeys(views))
        return {op: sorted(views, key=position) for op, views in found.items()}

    def _is_view(self, op: Operation) -> bool:
        is_view = op.defn.traits & traits.VIEW and op.block is self.block
        return bool(is_view and self.may_join(op) and self.finder.of(op))


def is_product(op: Operation) -> bool:
    view = linalg.structured(op)
    return (view.is_contraction or view.is_convolution) if view else op.defn in _PRODUCTS


def _is_shape(value: Value) -> bool:
    """Arithmetic on sizes is no kernel, and other passes must go on seeing through it."""
    return value.type.element is I64 and value.type.rank <= 1 and holds_numbers(value.type)
