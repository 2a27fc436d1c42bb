"""Writes a convolution as a matrix product, for `channels-last` and `im2col`.

The loops of a convolution are of four kinds, told apart by the operands that they index:

    rows      the batch and the places of the window   image           init
    groups    the groups, if it has any                image   filter  init
    columns   the filters of one group                         filter  init
    terms     the window, then the channels            image   filter

With the windows laid out as `[rows, groups, terms]`, the filter as `[groups, terms, columns]` and
the result as `[rows, groups, columns]`, each kind collapses into one axis of a product.

A *strip* is one row of a window. Windows that lie one above the other share all but one of their
strips, so a copy of just the strips is smaller. There is then a product for each row of the window,
which reads a slice of the strips, and adds to the product before it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_cast, build_collapse, build_expand, build_slice
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.dialects.mixed import Mixed, merge, split
from pyir_opt.dialects.reassociation import Groups
from pyir_opt.ir import AffineMap, Block, Operation, Region, TensorType, Value
from pyir_opt.ir.affine import Constant, Dim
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
    def strides(self) -> list[int]:
        return [step for step in self.steps(self.rows[1:]) if step]

    @property
    def dilations(self) -> list[int]:
        return [step for step in self.steps(self.window) if step]

    @property
    def windows_overlap(self) -> bool:
        """Whether a pixel may lie in two windows, so that a copy of them outgrows the image."""
        sides = permuted(self.view.extents, self.window)
        return any(
            side is None or (side - 1) * dilation >= stride
            for side, stride, dilation in zip(sides, self.strides, self.dilations, strict=True)
        )

    @property
    def strip_count(self) -> int:
        """How many rows of the image the windows cover, or 0 if they cannot share strips."""
        extents, image = self.view.extents, self.view.inputs[0].type
        height, side = extents[self.rows[1]], extents[self.window[0]]
        is_static = None not in permuted(extents, self.rows[1:] + self.terms)
        if not (height and side and side > 1 and is_static and self.strides[0] == 1):
            return 0
        # The copy takes every row of the image, so the windows must reach the last.
        count = height + (side - 1) * self.dilations[0]
        return count if count == image.shape[self.image_order[1]] else 0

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
    if not (channels and has_plain_tensors(op) and has_implied_body(op) and _extents_fit(view)):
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


def _extents_fit(view: linalg.Structured) -> bool:
    """Whether no loop is empty, the static extents agree, and the windows lie within the image.

    The verifier checks this only of an op that has no `?`, but a part of the product may have none.
    """
    if 0 in view.extents:
        return False
    last_step = [0 if extent is None else extent - 1 for extent in view.extents]
    for operand, map in zip(view.op.operands, view.maps, strict=True):
        axes = zip(operand.type.shape, map.evaluate(last_step), map.positions, strict=True)
        for size, last, loop in axes:
            if size is not None and (size <= last if loop is None else size != last + 1):
                return False
    return True


def _axes(map: AffineMap, loops: Sequence[int]) -> Order:
    """The axis of an operand that each of these loops runs along."""
    return tuple(
        next(i for i, index in enumerate(map.results) if loop in index.dims) for loop in loops
    )


def build_product(conv: Convolution, t: Transposer, *, in_strips: bool = False) -> Value:
    """Builds the convolution's result, with its axes in `result_order`."""
    view, rw = conv.view, t.rw
    sizes = [
        t.size(view.op.operands[operand], axis) if extent is None else extent
        for extent, (operand, axis) in zip(view.extents, view.bounds, strict=True)
    ]
    rows, groups = _merged_rows(conv, in_strips), [1] * len(conv.groups)
    if conv.is_pointwise:
        windows, terms = _sample(conv, t, sizes), 1
    else:
        copied = conv.terms[1:] if in_strips else conv.terms
        if in_strips:
            sizes[conv.rows[1]] = conv.strip_count
        windows, terms = _gather(conv, t, sizes, copied), len(copied)
    lhs = build_collapse(rw, windows, consecutive_groups([*rows, *groups, terms]))
    rhs = _filter(conv, t, consecutive_groups([*groups, len(conv.terms), 1]))
    merged = consecutive_groups([*rows, *groups, 1])
    total = _start(conv, t, merged)

    for factors in _strips(conv, t, lhs, rhs) if in_strips else [(lhs, rhs)]:
        if len(merged) == 2:
            total = rw.build(linalg.matmul, factors, [total]).result
        else:
            maps = linalg.INDEXING_MAPS(_product_maps(len(rows), len(groups)))
            total = rw.build(linalg.contract, factors, [total], attrs=[maps]).result
    result_sizes = [t.size(view.inits[0], axis) for axis in conv.result_order]
    return build_expand(rw, total, merged, result_sizes)


def _merged_rows(conv: Convolution, in_strips: bool) -> list[int]:
    """How many of the row loops go into each of the product's."""
    batch, *places = extents = permuted(conv.view.extents, conv.rows)
    if extents.count(None) > 1:
        # Upstream cannot lower a reshape that splits one axis into several of unknown extent.
        return [1] * len(extents)
    return [1, len(places)] if in_strips and batch != 1 else [len(extents)]


def _strips(
    conv: Convolution, t: Transposer, lhs: Value, rhs: Value
) -> Iterator[tuple[Value, Value]]:
    """Yields, for each row of the window, the strips that it covers and its part of the filter."""
    height, *others = merge(permuted(conv.view.extents, conv.rows[1:]), ())
    (side,) = merge(permuted(conv.view.extents, conv.window[:1]), ())
    width, (terms,) = prod(others), merge(lhs.type.shape[-1:], ())
    pixel_axis, dilation = lhs.type.rank - len(conv.groups) - 2, conv.dilations[0]
    for row in range(side):
        strips = _slice(t, lhs, pixel_axis, row * dilation * width, height * width)
        yield strips, _slice(t, rhs, len(conv.groups), row * terms, terms)


def _slice(t: Transposer, whole: Value, axis: int, offset: int, size: int) -> Value:
    axes = range(whole.type.rank)
    sizes = [size if each == axis else t.size(whole, each) for each in axes]
    box = [offset if each == axis else 0 for each in axes], sizes, [1] * len(axes)
    type = TensorType(split(sizes)[0], whole.type.element)
    return build_slice(t.rw, tensor.extract_slice, [whole], box, type).result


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


def _gather(conv: Convolution, t: Transposer, sizes: Mixed, terms: Order) -> Value:
    """Copies each window of the image, so a pixel appears once for each window that holds it."""
    loops, order = conv.rows + conv.groups + terms, conv.image_order
    image = t.transposed(conv.view.inputs[0], order)
    count, element = len(loops), image.type.element
    places = [Dim(loops.index(i)) if i in loops else Constant(0) for i in range(len(sizes))]
    read = permuted_map(conv.view.maps[0], order).compose(AffineMap(count, tuple(places)))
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
    if (fill := init.made_by(linalg.fill)) and has_implied_body(fill):
        shape = tensor.collapsed_shape(permuted(init.type.shape, order), merged)
        if None in shape:
            empty = build_collapse(t.rw, t.empty_like(init, order), merged)
        else:
            empty = t.empty(merge(shape, ()), init.type.element)
        return t.rw.build(linalg.fill, [fill.operands[0]], [empty]).result
    return build_collapse(t.rw, t.transposed(init, order, written=True), merged)
