"""The extents of `tensor` ops."""

from __future__ import annotations

from pyir_opt.analysis.shapes.arithmetic import product, total
from pyir_opt.analysis.shapes.inference import SHAPE_RULE, Inference, by_traits, holds_numbers
from pyir_opt.analysis.shapes.polynomials import Size
from pyir_opt.dialects import tensor
from pyir_opt.dialects.mixed import merge
from pyir_opt.ir import Operation, Type


@SHAPE_RULE.on(tensor.empty, tensor.splat, tensor.generate)
def _given_extents(op: Operation, sizes: Inference) -> None:
    given = merge(op.result.type.shape, op.operand_groups()[-1])
    sizes.define(op.result, list(map(sizes.number, given)))


@SHAPE_RULE.on(tensor.dim)
def _dim(op: Operation, sizes: Inference) -> None:
    extents, axis = sizes.extents(op.operands[0]), sizes.number(op.operands[1])
    if isinstance(axis, int) and 0 <= axis < len(extents):
        sizes.define_numbers(op.result, [extents[axis]])
    else:
        sizes.define_numbers(op.result, [sizes.unknown(op.result.name)])


@SHAPE_RULE.on(tensor.from_elements)
def _from_elements(op: Operation, sizes: Inference) -> None:
    if holds_numbers(op.result.type):
        sizes.define_numbers(op.result, list(map(sizes.number, op.operands)))


@SHAPE_RULE.on(tensor.extract)
def _extract(op: Operation, sizes: Inference) -> None:
    source, *indices = op.operands
    numbers = sizes.numbers(source)
    if numbers and len(indices) <= 1:
        position = sizes.number(indices[0]) if indices else 0
        if isinstance(position, int) and 0 <= position < len(numbers):
            sizes.define_numbers(op.result, [numbers[position]])


@SHAPE_RULE.on(tensor.cast, tensor.bitcast)
def _cast(op: Operation, sizes: Inference) -> None:
    sizes.define(op.result, sizes.extents(op.operands[0]))


@SHAPE_RULE.on(tensor.concat)
def _concat(op: Operation, sizes: Inference) -> None:
    columns = enumerate(zip(*map(sizes.extents, op.operands), strict=True))
    extents = [total(ns) if axis == op[tensor.DIM] else sizes.meet(ns) for axis, ns in columns]
    sizes.define(op.result, extents)


@SHAPE_RULE.on(tensor.pad)
def _pad(op: Operation, sizes: Inference) -> None:
    low, high = (map(sizes.number, amounts) for amounts in tensor.padding(op))
    axes = zip(low, sizes.extents(op.operands[0]), high, strict=True)
    sizes.define(op.result, [before + extent + after for before, extent, after in axes])


def _slice_extents(op: Operation, part: Type, sizes: Inference) -> list[Size]:
    given = tensor.slice_bounds(op)[1]
    kept = tensor.kept_axes(op[tensor.SIZES], part.shape) or ()
    return [sizes.number(given[axis]) for axis in kept]


@SHAPE_RULE.on(tensor.extract_slice)
def _extract_slice(op: Operation, sizes: Inference) -> None:
    sizes.define(op.result, _slice_extents(op, op.result.type, sizes))


@SHAPE_RULE.on(tensor.insert_slice)
def _insert_slice(op: Operation, sizes: Inference) -> None:
    part = op.operands[0]
    for pair in zip(sizes.extents(part), _slice_extents(op, part.type, sizes), strict=True):
        sizes.equate(*pair)
    by_traits(op, sizes)


@SHAPE_RULE.on(tensor.gather)
def _gather(op: Operation, sizes: Inference) -> None:
    source, coordinates = map(sizes.extents, op.operands)
    axes, rows = op[tensor.GATHER_DIMS], coordinates[:-1]
    keeps_ones = op.result.type.rank == len(rows) + len(source)
    rest = [1 if i in axes else n for i, n in enumerate(source) if keeps_ones or i not in axes]
    sizes.define(op.result, [*rows, *rest])


@SHAPE_RULE.on(tensor.scatter)
def _scatter(op: Operation, sizes: Inference) -> None:
    if op.result.type is op.operands[1].type:
        sizes.define(op.result, sizes.extents(op.operands[1]))


@SHAPE_RULE.on(tensor.collapse_shape)
def _collapse(op: Operation, sizes: Inference) -> None:
    source = sizes.extents(op.operands[0])
    groups = op[tensor.REASSOCIATION]
    sizes.define(op.result, [product(source[axis] for axis in group) for group in groups])


@SHAPE_RULE.on(tensor.expand_shape)
def _expand(op: Operation, sizes: Inference) -> None:
    sizes.define(op.result, list(map(sizes.number, tensor.output_shape(op))))
    result = sizes.extents(op.result)
    for extent, group in zip(sizes.extents(op.operands[0]), op[tensor.REASSOCIATION], strict=True):
        sizes.equate(extent, product(result[axis] for axis in group))


@SHAPE_RULE.on(tensor.reshape)
def _reshape(op: Operation, sizes: Inference) -> None:
    source, shape = op.operands
    sizes.define(op.result, sizes.numbers(shape) or ())
    if source.type.ranked and op.result.type.ranked:
        sizes.equate(product(sizes.extents(source)), product(sizes.extents(op.result)))
