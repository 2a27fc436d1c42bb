"""A *layer* is a product or a convolution of an input with constant weights, on linalg or `nn`.

Each element of its result is a start plus a sum of terms `input * weight`. A linalg op is known as
one by its body and its maps, whatever its name.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import destination_of, is_needed, reads_elements
from pyir_opt.dialects import arith, linalg
from pyir_opt.dialects.builders import build_constant, build_dims, build_empty
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.dialects.numeric import Array, np, to_attr
from pyir_opt.ir import AffineMap, Block, Operation, Region, TensorType, Type, Value, traits
from pyir_opt.ir.builder import Builder
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.constant_values import Axes, Constant, NotComputed
from pyir_opt.transforms.members import is_dense
from pyir_opt.transforms.products import most_specific_op
from pyir_opt.transforms.weights import build_weight, size_in_bytes

SMALL = 4096
"""Weights of up to this many elements may be copied, or written out from a splat."""


class Layer(NamedTuple):
    op: Operation
    side: int
    """The position of the weights among the operands, 0 or 1. The other operand is the input."""
    weights: Constant
    axes: Axes
    """For each axis of the weights, the axis of the result that runs with it, or None if summed."""
    view: linalg.Structured | None
    """None for an `nn` op, whose sums start at zero."""

    @property
    def input(self) -> Value:
        return self.op.operands[1 - self.side]

    @property
    def shares_weights(self) -> bool:
        """Whether the weights would stay for another reader, if this op got new ones."""
        return any(len(readers_of(x)) > 1 for x in self.weights.tensors if x.type.rank)

    def read_weights(self) -> Array:
        """Returns the weights, in full but for the batch axes that the op need not read them along.

        Raises `NotComputed` if storing them would take more than the constants that they come from.
        """
        array, shape = self.weights.read(), list(self.weights.value.type.shape)
        if self.view and self.view.is_contraction:
            batch = set(self.view.maps[1 - self.side].positions) - set(self.view.reductions)
            for axis, loop in enumerate(self.view.maps[self.side].positions):
                if loop in batch and array.shape[axis] == 1:
                    shape[axis] = 1
        extents = tuple(extent for extent in shape if extent is not None)
        if len(extents) < len(shape):
            raise NotComputed("the weights have a dynamic shape")
        stored = sum(size_in_bytes(x.type) for x in self.weights.stored if not ACTUAL.splat(x))
        needed = size_in_bytes(TensorType(extents, self.weights.narrowest))
        if math.prod(extents) > SMALL and needed > stored:
            raise NotComputed("the weights would take more room than they are stored in")
        return np.broadcast_to(array, extents)

    def rebuild(self, rw: Rewriter, weights: Array, start: Array | None, type: Type) -> Operation:
        """Builds the op with other weights, which are stored as narrow as the old ones.

        On linalg, `start` is a compact array over the new result.
        """
        op, view, old = self.op, self.view, self.weights.value.type
        defn, attrs = op.defn, op.attrs
        if view and view.is_contraction:
            # The weights are no longer broadcast, so their map loses those loops.
            maps, loops = list(view.maps), view.maps[self.side].results
            kept = [axis for axis, n in enumerate(weights.shape) if n != 1 or old.shape[axis] == 1]
            maps[self.side] = AffineMap(len(view.iterators), tuple(loops[axis] for axis in kept))
            weights = weights.reshape([weights.shape[axis] for axis in kept])
            defn, attrs = most_specific_op(view, tuple(maps))
        constant = build_weight(rw, weights, self.weights.narrowest)
        operands = [self.input]
        operands.insert(self.side, build_widened(rw, constant, old.element))
        if start is not None:
            operands.append(self._build_start(rw, start, type))
        regions = [region.clone({}) for region in op.regions]
        return rw.insert(Operation(defn, operands, [type], attrs, regions, (), op.origin))

    def build_sum(self, rw: Rewriter, value: Value, bias: Array, place: Operation) -> Operation:
        """Adds a compact array to a tensor just before `place`, on the same level as this op.

        The constant goes where the Rewriter points, since a group should not hold one.
        """
        element, rank = value.type.element, value.type.rank
        axes = [axis for axis, extent in enumerate(bias.shape) if extent != 1]
        if not self.view:
            from pyir_opt.dialects import nn  # A program on linalg does not need this dialect.

            addend = build_weight(rw, bias.reshape(bias.shape[min(axes, default=rank) :]), element)
            return rw.before(place).build(nn.add, value, addend, types=[value.type])
        body = Block([element, element])
        Builder(body, rw.origin).build(arith.addf, *body.args)
        addend, map = build_weight(rw, bias.squeeze(), element), AffineMap.select(rank, axes)
        return build_elementwise(rw.before(place), body, value, (addend, map))

    def _build_start(self, builder: Builder, start: Array, type: Type) -> Value:
        """Builds an accumulator, which has the `?` extents of the present one."""
        sized = self.op.result
        while None in type.shape and (destination := destination_of(sized)):
            sized = destination  # A `tensor.dim` of the old accumulator would keep it alive.
        empty = build_empty(builder, type, build_dims(builder, sized))
        if start.size == 1:
            scalar = build_constant(builder, to_attr(start, type.element))
            return builder.build(linalg.fill, [scalar], [empty]).result
        bias = build_weight(builder, start.squeeze(), type.element)
        repeated = linalg.DIMENSIONS(tuple(axis for axis, n in enumerate(start.shape) if n == 1))
        return builder.build(linalg.broadcast, [bias], [empty], attrs=[repeated]).result


def read_layer(op: Operation, shapes: Shapes) -> Layer | None:
    """Recognizes a layer, and decodes nothing. If both factors are constant, the second counts."""
    view = linalg.structured(op) if op.regions and len(op.operands) == 3 else None
    if not (op.name in ("nn.matmul", "nn.conv2d") or (view and _sums_products(view))):
        return None
    if not all(is_dense(x.type) and 0 not in x.type.shape for x in (*op.operands, op.result)):
        return None
    for side in (1, 0):
        axes = _linalg_axes(view, side) if view else _nn_axes(op, side)
        if axes is not None and (weights := Constant.of(op.operands[side], shapes)):
            return Layer(op, side, weights, axes, view)
    return None


def _sums_products(view: linalg.Structured) -> bool:
    if view.is_parallel or not (view.factors and view.maps[-1].is_projected_permutation):
        return False
    return view.op.defn is linalg.generic or has_implied_body(view.op)


def _linalg_axes(view: linalg.Structured, side: int) -> Axes | None:
    read, written = view.maps[side], view.maps[-1].positions
    if not read.is_projected_permutation:
        return None
    return [written.index(loop) if loop in written else None for loop in read.positions]


def _nn_axes(op: Operation, side: int) -> Axes | None:
    from pyir_opt.dialects import nn  # A program on linalg does not need this dialect.

    if op.defn is nn.conv2d:
        return [1, None, None, None] if side else None
    rank = op.result.type.rank
    row, column = (rank - 1, rank - 2) if op[nn.TRANS_OUT] else (rank - 2, rank - 1)
    matrix = [None, column] if side else [row, None]
    is_transposed = op[nn.TRANS_B if side else nn.TRANS_A]
    batch = range(rank - op.operands[side].type.rank, rank - 2)
    return [*batch, *(reversed(matrix) if is_transposed else matrix)]


def readers_of(value: Value) -> list[Operation]:
    """The users that need the value's elements, and not just its shape or its buffer."""
    return [
        user
        for user in value.users
        if reads_elements(user, value)
        and not (user.defn.traits & traits.VIEW and not any(map(is_needed, user.results)))
    ]


def build_elementwise(
    builder: Builder, body: Block, value: Value, *others: tuple[Value, AffineMap]
) -> Operation:
    """Builds a generic over the value and any other inputs. The body's one op gives an element."""
    (scalar,), identity = body.ops[0].results, AffineMap.identity(value.type.rank)
    Builder(body, builder.origin).build(linalg.yield_, [scalar])
    body.add_argument(scalar.type)
    for arg in body.args:
        arg.name = "%out" if arg is body.args[-1] else "%in"
    empty = build_empty(builder, value.type.with_element(scalar.type), build_dims(builder, value))
    inputs, maps = zip((value, identity), *others, strict=True)
    attrs = linalg.generic_attrs([*maps, identity], [linalg.PARALLEL] * identity.dims, len(inputs))
    return builder.build(linalg.generic, inputs, [empty], attrs=attrs, regions=[Region(body)])


def build_widened(builder: Builder, value: Value, element: Type) -> Value:
    if value.type.element is element:
        return value
    body = Block([value.type.element])
    Builder(body, builder.origin).build(arith.extf, body.args[0], types=[element])
    return build_elementwise(builder, body, value).result
