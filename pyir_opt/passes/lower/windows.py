"""Convolution and pooling, as linalg's named ops wherever the windows are evenly spaced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from pyir_opt.dialects import linalg, nn
from pyir_opt.dialects.builders import build_collapse
from pyir_opt.dialects.nn.reductions import SUM, rounded
from pyir_opt.dialects.nn.windows import (
    adaptive_window,
    largest_window,
    pooling_reducer,
    window_length,
    window_padding,
)
from pyir_opt.dialects.scalars import Scalar, convert, index_cast, minimum, where
from pyir_opt.ir import I64, DenseAttr, Operation, TensorType, Value
from pyir_opt.passes.lower.movement import padded
from pyir_opt.passes.lower.reductions import Accumulator, Rows, finish
from pyir_opt.passes.lower.site import Access, Lowerings, Site, whole

_SPLIT_FIRST = ((0, 1), (2,), (3,), (4,))
_SPLIT_SECOND = ((0,), (1, 2), (3,), (4,))


def _slide(
    site: Site,
    name: str,
    inputs: Sequence[Value],
    init: Value,
    strides: Sequence[int],
    dilations: Sequence[int] = (1, 1),
) -> Value:
    pair = TensorType((2,), I64)
    attrs = (
        linalg.STRIDES(DenseAttr.from_bits(pair, strides)),
        linalg.DILATIONS(DenseAttr.from_bits(pair, dilations)),
    )
    return site.named(linalg.dialect.ops[name], inputs, init, *attrs)


def _conv2d(op: Operation, site: Site) -> Value:
    weight, groups, element = op[nn.FILTER], op[nn.GROUPS], op.result.type.element
    (before, after), steps = window_padding(op), (op[nn.STRIDES], op[nn.DILATIONS])
    x = padded(site, before, after, 0)
    if groups == 1 or weight.type.shape[:2] == (groups, 1):
        name = "conv_2d_nchw_fchw" if groups == 1 else "depthwise_conv_2d_nchw_chw"
        weight = weight if groups == 1 else build_collapse(site.rw, weight, ((0, 1), (2,), (3,)))
        return _slide(site, name, [x, weight], site.filled(site.shapes[0], 0, element), *steps)

    (batch, filters, *places), (_, depth, *kernel) = site.shapes[0], site.extents.shape(weight)
    axes = zip(site.extents.shape(op[nn.INPUT]), before, after, strict=True)
    _, _, *image = (size + (low + high) for size, low, high in axes)
    x = site.expand(x, _SPLIT_SECOND, [batch, groups, depth, *image])
    weight = site.expand(weight, _SPLIT_FIRST, [groups, filters // groups, depth, *kernel])
    zeros = site.filled([batch, groups, filters // groups, *places], 0, element)
    grouped = _slide(site, "conv_2d_ngchw_gfchw", [x, weight], zeros, *steps)
    return build_collapse(site.rw, grouped, _SPLIT_SECOND)


def _pool2d(op: Operation, site: Site) -> Value:
    x, element, reducer = op[nn.INPUT], op.result.type.element, pooling_reducer(op)
    image = padded(site, *window_padding(op), reducer.start(element))
    total = _pool(op, site, image, op[nn.KERNEL], op[nn.STRIDES])
    if reducer is not SUM:
        return total
    if image is x:
        return _average(site, total, lambda: prod(op[nn.KERNEL]))

    def area() -> Scalar:
        rows, columns = (
            window_length(op, axis, site.position(2 + axis), site.size(extent))
            for axis, extent in enumerate(site.extents.shape(x)[2:])
        )
        return rows * columns

    return _average(site, total, area)


def _pool(
    op: Operation, site: Site, x: Value, kernel: Sequence[int], strides: Sequence[int]
) -> Value:
    reducer, element = pooling_reducer(op), x.type.element
    accumulator = Accumulator(site, reducer, element, prod(kernel))
    start = site.filled(site.shapes[0], accumulator.start, accumulator.type)
    name = "pooling_nchw_sum" if reducer is SUM else "pooling_nchw_max"
    return _slide(site, name, [x, site.empty(kernel, element)], start, strides)


def _average(site: Site, total: Value, area: Callable[[], int | Scalar]) -> Value:
    """Divides each sum by `area()`, the number of elements that count in its window."""

    def divide(sum: Scalar) -> Scalar:
        count = area()
        divisor = count if isinstance(count, int) else convert(index_cast(count, I64), sum.type)
        return rounded(sum / divisor, site.op.result.type.element)

    return finish(site, divide, total, site.shapes[0])


def _adaptive_pool2d(op: Operation, site: Site) -> Value:
    x, reducer = op[nn.INPUT], pooling_reducer(op)
    if op[nn.OUTPUT_SIZE] == (1, 1):
        rows = Rows(site, [2, 3], keepdim=True)
        whole_image = rows.reduce(reducer, x)
        return (rows.average(whole_image) if reducer is SUM else whole_image).value
    axes = list(zip(x.type.shape[2:], op[nn.OUTPUT_SIZE], strict=True))
    kernel = [extent // count for extent, count in axes if extent and extent % count == 0]
    if len(kernel) < len(axes):
        return _pool_unevenly(op, site)
    total = _pool(op, site, x, kernel, kernel)
    return _average(site, total, lambda: prod(kernel)) if reducer is SUM else total


def _pool_unevenly(op: Operation, site: Site) -> Value:
    """The loops run over the largest window, and skip what lies outside the current one."""
    x, element, reducer = op[nn.INPUT], op.result.type.element, pooling_reducer(op)
    axes = list(zip(op[nn.OUTPUT_SIZE], site.extents.shape(x)[2:], strict=True))
    largest = largest_window(op, site.extents)
    accumulator = Accumulator(site, reducer, element, prod(largest))

    def windows() -> list[tuple[Scalar, Scalar]]:
        return [
            adaptive_window(site.position(loop), count, site.size(extent))
            for loop, (count, extent) in enumerate(axes, 2)
        ]

    def step(_: Scalar, total: Scalar) -> list[Scalar]:
        (top, bottom), (left, right) = windows()
        row, column = top + site.position(4), left + site.position(5)
        nearest = minimum(row, bottom - 1), minimum(column, right - 1)
        pixel = site.read(x, [site.position(0), site.position(1), *nearest])
        term = where((row < bottom) & (column < right), pixel, accumulator.start)
        return [accumulator.step(total, term)]

    def area() -> Scalar:
        (top, bottom), (left, right) = windows()
        return (bottom - top) * (right - left)

    start = site.filled(site.shapes[0], accumulator.start, accumulator.type)
    (total,) = site.generic(step, [Access(site.empty(largest, element), [4, 5])], [whole(start)])
    return _average(site, total, area) if reducer is SUM else total


LOWERINGS: Lowerings = {
    nn.conv2d: _conv2d,
    nn.pool2d: _pool2d,
    nn.adaptive_pool2d: _adaptive_pool2d,
}
