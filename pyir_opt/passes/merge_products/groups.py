"""Finds the products that differ only in their weights and their starts. It decodes nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import can_read
from pyir_opt.dialects import linalg
from pyir_opt.dialects.linalg.bodies import CACHED_MAPS
from pyir_opt.ir import Block, Operation, TensorType, Type, Value
from pyir_opt.transforms.constant_values import Axes, is_reshape
from pyir_opt.transforms.layers import Layer, read_layer
from pyir_opt.transforms.members import read_member
from pyir_opt.transforms.products import ops_in_order

FURTHEST = 8
"""How many reshapes, transposes and casts are looked through, before a product or after it."""


class Product(NamedTuple):
    layer: Layer
    column: int
    """The first column axis of the result."""

    @property
    def result(self) -> Value:
        return self.layer.op.result

    @property
    def width(self) -> int:
        return self.result.type.shape[self.column] or 0

    @property
    def loops(self) -> Axes:
        """The loop of each axis of the weights. On `nn`, the sum's loop follows the result's."""
        layer = self.layer
        if layer.view:
            return layer.view.maps[layer.side].positions
        return [self.result.type.rank if axis is None else axis for axis in layer.axes]

    @property
    def column_loop(self) -> int:
        loop = self.loops[self.layer.axes.index(self.column)]
        assert loop is not None
        return loop

    def type_with_width(self, width: int) -> Type:
        shape = list(self.result.type.shape)
        shape[self.column] = width
        return TensorType(tuple(shape), self.result.type.element)


def find_groups(func: Operation, aliases: Aliases, shapes: Shapes) -> list[list[Operation]]:
    """Each group has several products of one block, in their order there."""
    groups: dict[Hashable, list[Operation]] = defaultdict(list)
    for op in ops_in_order(func):
        if product := read_product(op, shapes):
            source, steps = _origin(product.layer.input, shapes)
            if can_read(aliases, source, op):  # Or else it has been overwritten on the way.
                groups[op.block, source, steps, _signature(product)].append(op)
    return [group for group in groups.values() if len(group) > 1]


def is_product(op: Operation) -> bool:
    view = linalg.structured(op)
    return view.is_contraction if view else op.name == "nn.matmul"


def read_product(op: Operation, shapes: Shapes) -> Product | None:
    if not (is_product(op) and (layer := read_layer(op, shapes))):
        return None
    if view := layer.view:
        read = view.maps[1 - layer.side].positions
        columns = [axis for axis, loop in enumerate(view.maps[-1].positions) if loop not in read]
    else:
        columns = [axis for axis in layer.axes[-2:] if axis is not None]
    # The input then gives each dynamic extent, so all the products of a group agree in them.
    if columns and all(axis in layer.axes and op.result.type.shape[axis] for axis in columns):
        return Product(layer, columns[0])
    return None


def _origin(value: Value, shapes: Shapes) -> tuple[Value, Hashable]:
    """Looks through the reshapes, transposes and casts that exporters repeat for each product.

    Returns the tensor behind them, and a key that is equal if they make the same of it.
    """
    steps: list[Hashable] = []
    while (op := value.op) and len(steps) < FURTHEST:
        work: Hashable
        if is_reshape(op):
            source, work = op.operands[0], None
        elif op.name in ("nn.transpose", "nn.cast"):
            source, work = op.operands[0], (op.defn, op.attrs)
        elif member := read_member(op, shapes):
            scalars = [(x.op.defn, x.op.attrs, x.op.result.type, x.constant) for x in member.steps]
            source, work = member.source, (member.axes, *scalars)
        else:
            break
        steps.append((work, value.type, tuple(shapes.extents(value, op))))
        value = source
    return value, tuple(steps)


def _signature(product: Product) -> Hashable:
    """All that must be equal besides the input. The weights may have their axes in any order."""
    op, side, weights, _, view = product.layer
    types = (product.type_with_width(1), weights.value.type.element, weights.narrowest)
    if not view:
        return side, types, op.attrs.without("trans_b" if side else "trans_a")
    attrs = op.attrs.without(linalg.INDEXING_MAPS.name).without(CACHED_MAPS.name)
    return side, types, attrs, view.maps[1 - side], view.maps[-1], _body_key(view.body)


def _body_key(body: Block) -> Hashable:
    values = [*body.args, *(result for op in body.ops for result in op.results)]
    return tuple(
        (op.defn, op.attrs, op.result_types, *map(values.index, op.operands)) for op in body.ops
    )
