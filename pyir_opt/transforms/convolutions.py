"""Writes a convolution as a matrix product, for `channels-last` and `im2col`.

The loops of a convolution are of four kinds, told apart by the operands that they index:

    rows      the batch and the places of the window   image           init
    groups    the groups, if it has any                image   filter  init
    columns   the filters of one group                         filter  init
    terms     the window, then the channels            image   filter

With the windows laid out as `[rows, groups, terms]`, the filter as `[groups, terms, columns]` and
the result as `[rows, groups, columns]`, each kind collapses into one axis of a product.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_cast, build_collapse, build_expand, build_slice
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.dialects.mixed import Mixed, merge, split
from pyir_opt.dialects.reassociation import Groups
from pyir_opt.ir import AffineMap, Block, Operation, Region, TensorType, Value
from pyir_opt.ir.builder import Builder
from pyir_opt.transforms.transposes import (
    Order,
    Transposer,
    consecutive_groups,
    has_plain_tensors,
    permuted,
    permuted_map,
)


class Convolution(NamedTuple):
    """A named convolution that sums over channels, with its loops sorted into the four kinds."""

    view: linalg.Structured
    rows: Order
    groups: Order
    columns: Order
    window: Order
    channel: int

    @property
    def terms(self) -> Order:
        return (*self.window, self.channel)

    def steps(self, loops: Order) -> tuple[int, ...]:
        """How far one step of each of these loops moves along each axis of the image."""
        read = self.view.maps[0]
        return read.evaluate([int(loop in loops) for loop in range(read.dims)])

    @property
    def is_pointwise(self) -> bool:
        return all(self.view.extents[loop] == 1 for loop in self.window)

    @property
    def windows_overlap(self) -> bool:
        """Whether a pixel may lie in two windows, so that a copy of them outgrows the image."""
        sides = permuted(self.view.extents, self.window)
        strides, dilations = (
            [step for step in self.steps(loops) if step] for loops in (self.rows[1:], self.window)
        )
        return any(
            side is None or (side - 1) * dilation >= stride
            for side, stride, dilation in zip(sides, strides, dilations, strict=True)
        )

    @property
    def image_order(self) -> Order:
        """The order in which the product wants the axes of the image."""
        return _axes(self.view.maps[0], (*self.rows, *self.groups, self.channel))

    @property
    def result_order(self) -> Order:
        """The order in which the product gives the axes of the result."""
        return _axes(self.view.maps[2], self.rows + self.groups + self.columns)


def convolution_of(op: Operation) -> Convolution | None:
    """Depthwise and quantized convolutions do not count, since they are no plain products."""
    view = linalg.structured(op)
    if not view or view.loops.family != "convolution" or len(view.inputs) != 2:
        return None
    image, filter, init = (map.positions for map in view.maps)
    channels = [loop for loop in view.reductions if loop in image]
    if not (channels and has_plain_tensors(op) and has_implied_body(op)):
        return None
    kept = [loop for loop in init if loop is not None]
    return Convolution(
        view,
        rows=tuple(loop for loop in kept if loop not in filter),
        groups=tuple(loop for loop in kept if loop in filter and loop in image),
        columns=tuple(loop for loop in kept if loop in filter and loop not in image),
        window=tuple(loop for loop in view.reductions if loop not in image),
        channel=channels[0],
    )


def _axes(map: AffineMap, loops: Sequence[int]) -> Order:
    """The axis of an operand that each of these loops runs along."""
    return tuple(
        next(i for i, index in enumerate(map.results) if loop in index.dims) for loop in loops
    )


def build_product(conv: Convolution, t: Transposer) -> Value:
    """Builds the convolution's result, with its axes in `result_order`."""
    view, rw = conv.view, t.rw
    sizes = [
        t.size(view.op.operands[operand], axis) if extent is None else extent
        for extent, (operand, axis) in zip(view.extents, view.bounds, strict=True)
    ]
    # Upstream cannot lower a reshape that splits one axis into several of unknown extent.
    is_ambiguous = permuted(view.extents, conv.rows).count(None) > 1
    rows = [1] * len(conv.rows) if is_ambiguous else [len(conv.rows)]
    groups = [1] * len(conv.groups)

    if conv.is_pointwise:
        windows, terms = _sample(conv, t, sizes), 1
    else:
        windows, terms = _gather(conv, t, sizes), len(conv.terms)
    lhs = build_collapse(rw, windows, consecutive_groups([*rows, *groups, terms]))
    rhs = _filter(conv, t, consecutive_groups([*groups, len(conv.terms), 1]))
    merged = consecutive_groups([*rows, *groups, 1])
    init = _start(conv, t, merged)

    if len(merged) == 2:
        product = rw.build(linalg.matmul, [lhs, rhs], [init])
    else:
        maps = _product_maps(len(rows), len(groups))
        product = rw.build(linalg.contract, [lhs, rhs], [init], attrs=[linalg.INDEXING_MAPS(maps)])
    result_sizes = [t.size(view.inits[0], axis) for axis in conv.result_order]
    return build_expand(rw, product.result, merged, result_sizes)


def _product_maps(rows: int, groups: int) -> tuple[AffineMap, ...]:
    column, term = rows + groups, rows + groups + 1
    outer, batch = range(column), range(rows, column)
    loops = [*outer, term], [*batch, term, column], [*outer, column]
    return tuple(AffineMap.select(term + 1, each) for each in loops)


def _sample(conv: Convolution, t: Transposer, sizes: Mixed) -> Value:
    """The pixels that a 1x1 window visits. The image may go on past the last of them."""
    read, loops = conv.view.maps[0], (*conv.rows, *conv.groups, conv.channel)
    order = conv.image_order
    image, indices = t.transposed(conv.view.inputs[0], order), permuted_map(read, order)
    wanted = permuted(sizes, loops)
    shape, _ = split(wanted)
    type = TensorType(shape, image.type.element)
    slid = [axis for axis, loop in enumerate(indices.positions) if loop is None]
    if all(shape[axis] is not None and shape[axis] == image.type.shape[axis] for axis in slid):
        return build_cast(t.rw, image, type)
    box = [0] * len(loops), wanted, permuted(conv.steps(loops), order)
    return build_slice(t.rw, tensor.extract_slice, [image], box, type).result


def _gather(conv: Convolution, t: Transposer, sizes: Mixed) -> Value:
    """Copies each window of the image, so a pixel appears once for each window that holds it."""
    loops, order = conv.rows + conv.groups + conv.terms, conv.image_order
    image = t.transposed(conv.view.inputs[0], order)
    count, element = len(loops), image.type.element
    # The image does not depend on the columns, so any loop can stand for them.
    places = [loops.index(loop) if loop in loops else 0 for loop in range(len(sizes))]
    read = permuted_map(conv.view.maps[0], order).compose(AffineMap.select(count, places))
    maps = read, AffineMap.identity(count)
    body = Block([element, element])
    body.args[0].name, body.args[1].name = "%in", "%out"
    Builder(body, t.rw.origin).build(linalg.yield_, [body.args[0]])
    init = t.empty(list(permuted(sizes, loops)), element)
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * count, 1)
    return t.rw.build(linalg.generic, [image], [init], attrs=attrs, regions=[Region(body)]).result


def _filter(conv: Convolution, t: Transposer, merged: Groups) -> Value:
    filter = conv.view.inputs[1]
    order = _axes(conv.view.maps[1], conv.groups + conv.terms + conv.columns)
    if weight := t.weight(filter, order, merged):
        return weight
    if conv.is_pointwise:
        # The window's axes of extent 1 go first, so that only a matrix is transposed.
        kept = _axes(conv.view.maps[1], (*conv.groups, conv.channel, *conv.columns))
        if sorted(kept) == list(range(len(kept))):
            lengths = [1] * (len(kept) - 1) + [1 + len(conv.window)]
            return t.transposed(build_collapse(t.rw, filter, consecutive_groups(lengths)), kept)
    return build_collapse(t.rw, t.transposed(filter, order), merged)


def _start(conv: Convolution, t: Transposer, merged: Groups) -> Value:
    """A fill is made in the product's own shape, where other passes and back ends look for it."""
    init, order = conv.view.inits[0], conv.result_order
    if fill := init.made_by(linalg.fill):
        shape = tensor.collapsed_shape(permuted(init.type.shape, order), merged)
        if None in shape:
            empty = build_collapse(t.rw, t.empty_like(init, order), merged)
        else:
            empty = t.empty(merge(shape, ()), init.type.element)
        return t.rw.build(linalg.fill, [fill.operands[0]], [empty]).result
    return build_collapse(t.rw, t.transposed(init, order, written=True), merged)
