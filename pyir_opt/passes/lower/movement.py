"""Ops that copy elements to other places."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import linalg, nn, tensor
from pyir_opt.dialects.nn.settings import Integers
from pyir_opt.dialects.scalars import Scalar, index_cast, where
from pyir_opt.ir import INDEX, Block, Operation, Region, TensorType, Value
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.extents import Sizes, static_shape
from pyir_opt.passes.lower.reshaping import expand, groups_without
from pyir_opt.passes.lower.site import Access, Lowerings, Site


def _transpose(op: Operation, site: Site) -> Value:
    shape = site.shapes[0]
    if not shape:  # mlir-opt crashes on an empty permutation
        return site.unshared(op.operands[0], shape)
    # `linalg.transpose` wants the same extents, known or not, on both sides.
    known = [static_shape(shape)[op[nn.PERM].index(axis)] for axis in range(len(shape))]
    x = site.cast(op.operands[0], TensorType(tuple(known), op.result.type.element))
    attrs = [linalg.PERMUTATION(op[nn.PERM])]
    return site.rw.build(linalg.transpose, x, site.destination(), attrs=attrs).result


def _broadcast_to(op: Operation, site: Site) -> Value:
    return site.map(lambda x: x, op.operands[:1], site.destination())


def _stretch(op: Operation, site: Site) -> Value:
    x = op.operands[0]
    extents = site.extents.shape(x)

    def index(axis: int) -> Scalar:
        position = site.position(axis)
        if op[nn.SHAPE][axis] == nn.KEEP:
            return position
        return where(site.size(extents[axis]).compare("ne", 1), position, 0)

    return site.map(lambda: site.read(x, map(index, range(x.type.rank))), [], site.destination())


def _flip(op: Operation, site: Site) -> Value:
    shape = site.shapes[0]
    flipped = nn.axes_of(op[nn.AXES], len(shape))

    def index(axis: int) -> Scalar:
        position = site.position(axis)
        return site.size(shape[axis] - 1) - position if axis in flipped else position

    def mirrored() -> Scalar:
        return site.read(op.operands[0], map(index, range(len(shape))))

    return site.map(mirrored, [], site.destination())


def _concat(op: Operation, site: Site) -> Value:
    return _joined(op, site, op.operands)


def _stack(op: Operation, site: Site) -> Value:
    shape = list(site.shapes[0])
    axis = nn.axis_of(op[nn.AXIS], len(shape))
    shape[axis], groups = 1, groups_without([axis], len(shape))
    return _joined(op, site, [expand(site, x, groups, shape) for x in op.operands])


def _joined(op: Operation, site: Site, parts: Sequence[Value]) -> Value:
    axis = nn.axis_of(op[nn.AXIS], op.result.type.rank)
    if 0 in site.shapes[0]:
        return site.destination()
    parts = [part for part in parts if 0 not in part.type.shape]
    type = TensorType(static_shape(site.shapes[0]), op.result.type.element)
    return site.rw.build(tensor.concat, parts, types=[type], attrs=[tensor.DIM(axis)]).result


def _pad(op: Operation, site: Site) -> Value:
    result = padded(site, op[nn.BEFORE], op[nn.AFTER], op[nn.PAD_VALUE])
    return site.unshared(result, site.shapes[0])


def padded_shape(site: Site, before: Integers, after: Integers) -> Sizes:
    axes = zip(site.extents.shape(site.op.operands[0]), before, after, strict=True)
    return [size + (low + high) for size, low, high in axes]


def padded(site: Site, before: Integers, after: Integers, number: float) -> Value:
    """The op's first operand, inside a border."""
    x = site.op.operands[0]
    if not any(before + after):
        return x
    if 0 in x.type.shape:  # upstream would bufferize the pad into a slice that it then refuses
        return site.filled(padded_shape(site, before, after), number, x.type.element)
    border = Block([INDEX] * x.type.rank)
    value = site.code.constant(number, x.type.element).value
    Builder(border, site.op.origin).build(tensor.yield_, value)
    attrs = [tensor.LOW(before), tensor.HIGH(after)]
    return site.rw.build(tensor.pad, x, attrs=attrs, regions=[Region(border)]).result


def _gather(op: Operation, site: Site) -> Value:
    x, indices = op.operands
    axis = nn.axis_of(op[nn.AXIS], x.type.rank)
    loops = range(axis, axis + indices.type.rank)

    def picked(index: Scalar) -> Scalar:
        index = index_cast(index, INDEX)
        index = where(index < 0, index + site.size(site.extents.shape(x)[axis]), index)
        before, after = range(axis), range(loops.stop, op.result.type.rank)
        return site.read(x, [*map(site.position, before), index, *map(site.position, after)])

    return site.map(picked, [Access(indices, loops)], site.destination())


def _embedding(op: Operation, site: Site) -> Value:
    (ids, table), padding = op.operands, op[nn.PADDING_IDX]

    def looked_up(id: Scalar) -> Scalar:
        row = index_cast(id, INDEX)
        found = site.read(table, [row, site.position(ids.type.rank)])
        return found if padding is None else where(row.compare("ne", padding), found, 0)

    return site.map(looked_up, [Access(ids, range(ids.type.rank))], site.destination())


LOWERINGS: Lowerings = {
    nn.transpose: _transpose,
    nn.broadcast_to: _broadcast_to,
    nn.stretch: _stretch,
    nn.flip: _flip,
    nn.concat: _concat,
    nn.stack: _stack,
    nn.pad: _pad,
    nn.gather: _gather,
    nn.embedding: _embedding,
}
