"""Builds a tensor with its axes in another order, without a transpose wherever that can be done.

An *order* lists the old axes in their new places, as the permutation of a `linalg.transpose` does.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from pyir_opt.buffers.legality import can_read
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import (
    build_collapse,
    build_constant,
    build_dim,
    build_empty,
    build_reshape,
)
from pyir_opt.dialects.dims import source_of_extent
from pyir_opt.dialects.linalg.bodies import CACHED_MAPS, has_implied_body
from pyir_opt.dialects.mixed import Mixed, merge, split
from pyir_opt.dialects.reassociation import Groups, output_shape
from pyir_opt.ir import (
    AffineMap,
    Attribute,
    Block,
    Operation,
    Shape,
    TensorType,
    Type,
    Value,
    traits,
)
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.indices import remap_indices
from pyir_opt.transforms.weights import read_weight, weight_attr

T = TypeVar("T")

Order = tuple[int, ...]


def permuted(items: Sequence[T], order: Iterable[int]) -> tuple[T, ...]:
    return tuple(items[axis] for axis in order)


def inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def is_identity(order: Order) -> bool:
    return order == tuple(range(len(order)))


def permuted_type(type: Type, order: Order) -> TensorType:
    return TensorType(permuted(type.shape, order), type.element)


def permuted_map(map: AffineMap, order: Order) -> AffineMap:
    """The map that finds the same elements once the operand's axes are in this order."""
    return AffineMap(map.dims, permuted(map.results, order))


def keeps_elements_in_place(shape: Shape, order: Order) -> bool:
    """Whether the order moves only axes of extent 1, so that it is a mere reshape."""
    moved = [axis for axis in order if shape[axis] != 1]
    return moved == sorted(moved)


def consecutive_groups(lengths: Iterable[int]) -> Groups:
    """The reassociation whose groups have these lengths."""
    groups, start = [], 0
    for length in lengths:
        groups.append(tuple(range(start, start + length)))
        start += length
    return tuple(groups)


def has_plain_tensors(op: Operation) -> bool:
    """Whether the op gives tensors, and all that it takes and gives are ranked and dense."""
    shaped = [type for type in op.operand_types if linalg.scalar_types[type] is not type]
    return bool(op.results) and all(
        isinstance(type, TensorType) and type.encoding is None
        for type in (*shaped, *op.result_types)
    )


def broadcast_of(value: Value) -> linalg.Structured | None:
    """The op that makes the value, if it only repeats the elements of its input. A fill does."""
    view = linalg.structured(value.op) if value.op else None
    if not view or (len(view.inputs), len(view.inits)) != (1, 1) or not has_plain_tensors(view.op):
        return None
    (read, write), end = view.maps, view.body.terminator
    is_copy = not end.previous and end.operands == [view.body.args[0]]
    repeats = len(set(read.positions) - {None}) < read.dims
    return view if is_copy and repeats and write.is_identity else None


class Transposer:
    """Builds in front of one op at a time. It must visit the ops of a block in their order."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.user: Operation
        self._built: dict[tuple[Value, Order, Block | None], Value] = {}
        self._weights: dict[tuple[Value, Order, Groups | None], Attribute] = {}

    def before(self, user: Operation) -> None:
        self.user = user
        self.rw.before(user)

    def transposed(self, value: Value, order: Order, *, written: bool = False) -> Value:
        """The value with its axes in this order. Pass `written` if it is to be a destination."""
        if is_identity(order):
            return value
        if inner := value.made_by(linalg.transpose):
            source = inner.operands[0]
            is_ours = not written or self.rw.aliases.is_temporary(source)
            if is_ours and has_plain_tensors(inner) and self._can_read(source):
                value, order = source, permuted(inner[linalg.PERMUTATION], order)
        if is_identity(order):
            return value
        if written or self.rw.aliases.is_pinned(value):
            return self._build(value, order)
        key = value, order, self.user.block
        known = self._built.get(key)
        if not (known and known.op and known.op.block):
            known = self._built[key] = self._build(value, order)
        return known

    def _build(self, value: Value, order: Order) -> Value:
        if value.made_by(tensor.empty):
            return self.empty_like(value, order)
        if rebuilt := self._broadcast_again(value, order) or self.weight(value, order):
            return rebuilt
        if keeps_elements_in_place(value.type.shape, order):
            return self.reshape(value, order)
        return self._split_broadcast_again(value, order) or self.transpose(value, order)

    def _can_read(self, value: Value) -> bool:
        return bool(can_read(self.rw.aliases, value, self.user))

    def _broadcast_again(self, value: Value, order: Order) -> Value | None:
        """A fill or a broadcast can write its elements in any order at no cost."""
        view = broadcast_of(value)
        if not (view and self._can_read(view.inputs[0])):
            return None
        (source,), (read, write) = view.inputs, view.maps
        operands = [source, self.empty_like(view.inits[0], order)]
        return self.reorder(view, operands, [read, permuted_map(write, order)], order).result

    def _split_broadcast_again(self, value: Value, order: Order) -> Value | None:
        """A grouped convolution starts from a broadcast of its bias, split into groups."""
        expansion = value.made_by(tensor.expand_shape)
        if expansion and (outer := _order_of_groups(expansion[tensor.REASSOCIATION], order)):
            source = self._broadcast_again(expansion[tensor.SOURCE], outer)
            return source and self.expand_again(expansion, source, outer)
        return None

    def weight(self, value: Value, order: Order, groups: Groups | None = None) -> Value | None:
        """A new constant, if the value is one or a reshape of one. `groups` then merges axes."""
        reshape = value.made_by(tensor.collapse_shape, tensor.expand_shape)
        key = value, order, groups  # Layers may share a filter, which is then transposed once.
        if key not in self._weights:
            array = read_weight(reshape[tensor.SOURCE] if reshape else value)
            if array is None or not value.type.static:
                return None
            array = array.reshape(merge(value.type.shape, ())).transpose(order)
            if groups is not None:
                array = array.reshape(merge(tensor.collapsed_shape(array.shape, groups), ()))
            self._weights[key] = weight_attr(array, TensorType(array.shape, value.type.element))
        return build_constant(self.rw, self._weights[key])

    def transpose(self, value: Value, order: Order) -> Value:
        """Builds a `linalg.transpose`, which always gives a new tensor."""
        init, attrs = self.empty_like(value, order), [linalg.PERMUTATION(order)]
        return self.rw.build(linalg.transpose, [value], [init], attrs=attrs).result

    def reshape(self, value: Value, order: Order) -> Value:
        """Moves axes of extent 1, by dropping them and adding them again."""
        shape = permuted(value.type.shape, order)
        if shape == value.type.shape:
            return value
        bare = build_collapse(self.rw, value, _groups_without_units(value.type.shape))
        return build_reshape(self.rw, bare, shape, _groups_without_units(shape))

    def size(self, value: Value, axis: int) -> int | Value:
        """The extent of an axis. It asks the value only if its op does not tell."""
        extent = source_of_extent(value, axis)
        if value.type.shape[axis] is None and isinstance(extent, int):
            extent = None  # What is built must have a `?` wherever the value has one.
        if isinstance(extent, int | Value):
            return extent
        return build_dim(self.rw, *(extent or (value, axis)))

    def empty(self, sizes: Mixed, element: Type) -> Value:
        shape, dynamic = split(sizes)
        return build_empty(self.rw, TensorType(shape, element), dynamic)

    def empty_like(self, value: Value, order: Order) -> Value:
        return self.empty([self.size(value, axis) for axis in order], value.type.element)

    def expand_again(self, expansion: Operation, source: Value, order: Order) -> Value:
        """Repeats an `expand_shape` on a source whose axes are in this order."""
        groups = permuted(expansion[tensor.REASSOCIATION], order)
        shape, sizes = split(permuted(output_shape(expansion), flattened(groups)))
        types = [permuted_type(expansion.result.type, flattened(groups))]
        attrs = (
            tensor.REASSOCIATION(consecutive_groups(map(len, groups))),
            tensor.OUTPUT_SHAPE(shape),
        )
        return self.rw.build(tensor.expand_shape, source, sizes, types=types, attrs=attrs).result

    def reorder(
        self,
        view: linalg.Structured,
        operands: Sequence[Value],
        maps: Sequence[AffineMap],
        loops: Order,
    ) -> Operation:
        """Repeats a structured op on other operands, with its loops in this order.

        The maps take the old loops. A named op keeps its name if it ends up with its old maps.
        """
        op, count = view.op, len(view.inputs)
        old_loops = AffineMap.select(len(loops), inverse(loops))
        new_maps = tuple(map.compose(old_loops) for map in maps)
        iterators = permuted(view.iterators, loops)
        inputs, inits = operands[:count], operands[count:]
        is_named = op.defn.traits & traits.FIXED_BODY and has_implied_body(op)
        if is_named and (new_maps, iterators) == (view.maps, view.iterators):
            return self.rw.build(op.defn, inputs, inits, attrs=op.attrs)
        own = linalg.generic_attrs(new_maps, iterators, count)
        attrs = op.attrs.without(*op.defn.keys, CACHED_MAPS.name).updated(*own)
        body = op.regions[0].clone({})
        new = self.rw.build(linalg.generic, inputs, inits, attrs=attrs, regions=[body])
        remap_indices(self.rw, new.body, old_loops)
        self.rw.before(self.user)
        return new


def flattened(groups: Groups) -> Order:
    return tuple(axis for group in groups for axis in group)


def _order_of_groups(groups: Groups, order: Order) -> Order | None:
    """How an order of the expanded axes moves whole groups, or None if it takes one apart."""
    outer = tuple(sorted(range(len(groups)), key=lambda group: order.index(groups[group][0])))
    return outer if flattened(permuted(groups, outer)) == order else None


def _groups_without_units(shape: Shape) -> Groups:
    """The reassociation that merges each axis of extent 1 into a neighbour."""
    starts = [axis for axis, extent in enumerate(shape) if extent != 1][1:]
    bounds = zip([0, *starts], [*starts, len(shape)], strict=True)
    return tuple(tuple(range(start, end)) for start, end in bounds)
