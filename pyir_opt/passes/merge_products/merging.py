"""Joins the constants of a group of products, and builds the one product and its slices."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.legality import can_relocate
from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_dim, build_slice
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import Operation, Value
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.merge_products.groups import Product, read_product
from pyir_opt.passes.merge_products.readers import find_copier, read_bias
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.constant_values import Constant, NotComputed, inverted, move_axes
from pyir_opt.transforms.layers import SMALL


class Part(NamedTuple):
    """A product with its constants."""

    product: Product
    weights: Array
    """Its axes are the product's loops."""
    start: Array | None
    """A compact array over the result. An `nn` op has none."""


def merge_group(group: Sequence[Operation], rw: Rewriter, shapes: Shapes) -> None:
    """The products are read only now, since an earlier merge may have replaced their input."""
    products = []
    for op in group:
        if op.block and (product := read_product(op, shapes)):
            if reason := _why_apart(product, rw, shapes):
                rw.remark(op, f"not merged: {reason}")
            else:
                products.append(product)
    if len(products) < 2:
        return
    alike: dict[Hashable, list[Part]] = defaultdict(list)
    for product in products:
        try:
            part = _read_part(product, shapes)
            alike[_other_extents(part)].append(part)
        except NotComputed as cause:
            rw.remark(product.layer.op, f"not merged: {cause}")
    for parts in alike.values():
        if len(parts) > 1:
            _merge(parts, rw, shapes)


def _why_apart(product: Product, rw: Rewriter, shapes: Shapes) -> str:
    layer = product.layer
    if layer.view and not Constant.of(init := layer.view.inits[0], shapes):
        return f"the sums start at {init}, which is no constant"
    if shapes.may_fail(layer.op):
        return "it checks an extent at run time"
    if layer.shares_weights and math.prod(n or 1 for n in layer.weights.value.type.shape) > SMALL:
        return "its weights have another reader, and would be stored twice"
    if copier := find_copier(product.result, product.column):
        return f"{copier.label} would need a copy of its slice"
    return can_relocate(rw.aliases, product.result).reason


def _read_part(product: Product, shapes: Shapes) -> Part:
    view = product.layer.view
    loops = len(view.iterators) if view else product.result.type.rank + 1
    weights = move_axes(product.layer.read_weights(), product.loops, loops)
    start = Constant.of(view.inits[0], shapes) if view else None
    return Part(product, weights, start.read() if start else None)


def _other_extents(part: Part) -> Hashable:
    """Parts that differ in these have constants that would have to be repeated to be joined."""
    weights = np.delete(part.weights.shape, part.product.column_loop)
    start = () if part.start is None else np.delete(part.start.shape, part.product.column)
    return tuple(weights), tuple(start)


def _merge(parts: Sequence[Part], rw: Rewriter, shapes: Shapes) -> None:
    products = [part.product for part in parts]
    first, widths = products[0], [product.width for product in products]
    layer, type = first.layer, first.type_with_width(sum(widths))
    biases = [bias for product in products if (bias := read_bias(product, rw.aliases, shapes))]
    names = ", ".join(str(product.result) for product in products)

    weights = np.concatenate([part.weights for part in parts], first.column_loop)
    weights = move_axes(weights, inverted(first.loops, weights.ndim), len(first.loops))
    starts = [part.start for part in parts if part.start is not None]
    start = _joined(starts, widths, first.column) if starts else None
    merged = layer.rebuild(rw.before(layer.op), weights, start, type)
    if len(biases) == len(products):
        bias_array = _joined([bias.array for bias in biases], widths, first.column)
        total = layer.build_sum(rw, merged.result, bias_array, layer.op)
        _replace_by_slices([bias.total for bias in biases], total, first, rw)
        names += ", and their biases"
    _replace_by_slices([product.result for product in products], merged, first, rw)
    rw.commit("merge-weights", merged, f"merged {names}")


def _joined(arrays: Sequence[Array], widths: Sequence[int], column: int) -> Array:
    """Puts compact arrays side by side. Equal ones that only repeat along the column stay one."""
    first = arrays[0]
    if all(array.shape[column] == 1 and array.tobytes() == first.tobytes() for array in arrays):
        return first
    columns = [x.repeat(n // x.shape[column], column) for x, n in zip(arrays, widths, strict=True)]
    return np.concatenate(columns, column)


def _replace_by_slices(
    values: Sequence[Value], whole: Operation, first: Product, rw: Rewriter
) -> None:
    widths = [value.type.shape[first.column] or 0 for value in values]
    for value, width, end in zip(values, widths, accumulate(widths), strict=True):
        assert value.op
        rw.absorb(whole, value.op)
        columns = _build_columns(rw.before(value.op), whole.result, first, end - width, end)
        rw.replace(value.op, columns)


def _build_columns(
    builder: Builder, whole: Value, first: Product, start: int, end: int
) -> Operation:
    column, type = first.column, first.type_with_width(end - start)
    if not first.layer.view:
        from pyir_opt.dialects import nn  # A program on linalg does not need this dialect.

        attrs = [nn.AXES((column,)), nn.STARTS((start,)), nn.ENDS((end,))]
        return builder.build(nn.slice_, whole, [], attrs=attrs, types=[type])
    sizes = [n or build_dim(builder, whole, axis) for axis, n in enumerate(type.shape)]
    offsets = [start if axis == column else 0 for axis in range(type.rank)]
    box = offsets, sizes, [1] * type.rank
    return build_slice(builder, tensor.extract_slice, [whole], box, type)
