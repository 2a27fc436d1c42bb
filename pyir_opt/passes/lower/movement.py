"""Ops that copy elements to other places."""

from __future__ import annotations

from pyir_opt.dialects import linalg, nn, tensor
from pyir_opt.dialects.builders import build_cast
from pyir_opt.dialects.nn.settings import Integers
from pyir_opt.dialects.scalars import Scalar, index_cast, where
from pyir_opt.ir import INDEX, Block, Operation, Region, TensorType, Value
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.extents import static_shape
from pyir_opt.passes.lower.site import Access, Lowerings, Site
from pyir_opt.passes.lower.views import groups_without


def _transpose(op: Operation, site: Site) -> Value:
    perm, shape = op[nn.PERM], static_shape(site.shapes[0])
    # `linalg.transpose` needs the same extents on both sides, and the same `?`s.
    source = tuple(shape[perm.index(axis)] for axis in range(len(shape)))
    x = build_cast(site.rw, op[nn.INPUT], TensorType(source, op.result.type.element))
    return site.named(linalg.transpose, [x], site.destination(), linalg.PERMUTATION(perm))


def _broadcast_to(op: Operation, site: Site) -> Value:
    return site.map(lambda x: x, [op[nn.INPUT]], site.destination())


def _stretch(op: Operation, site: Site) -> Value:
    x = op[nn.INPUT]
    extents = site.extents.shape(x)

    def index(axis: int) -> Scalar:
        position = site.position(axis)
        if op[nn.SHAPE][axis] == nn.KEEP:
            return position
        return where(site.size(extents[axis]).compare("ne", 1), position, 0)

    return site.map(lambda: site.read(x, map(index, range(x.type.rank))), [], site.destination())


def _flip(op: Operation, site: Site) -> Value:
    x, shape = op[nn.INPUT], site.shapes[0]
    flipped = nn.axes_of(op[nn.AXES], len(shape))

    def index(axis: int) -> Scalar:
        position = site.position(axis)
        return site.size(shape[axis] - 1) - position if axis in flipped else position

    return site.map(lambda: site.read(x, map(index, range(x.type.rank))), [], site.destination())


def _concat(op: Operation, site: Site) -> Value:
    """A stack is a concatenation along a new axis."""
    shape, pieces = site.shapes[0], op[nn.INPUTS]
    axis = nn.axis_of(op[nn.AXIS], len(shape))
    if 0 in shape:
        return site.destination()
    if op.defn is nn.stack:
        groups, unit = groups_without([axis], len(shape)), [*shape[:axis], 1, *shape[axis + 1 :]]
        pieces = [site.expand(piece, groups, unit) for piece in pieces]
    type = TensorType(static_shape(shape), op.result.type.element)
    return site.rw.build(tensor.concat, pieces, types=[type], attrs=[tensor.DIM(axis)]).result


def _pad(op: Operation, site: Site) -> Value:
    return site.copy_if_needed(padded(site, op[nn.BEFORE], op[nn.AFTER], op[nn.PAD_VALUE]))


def padded(site: Site, before: Integers, after: Integers, number: float) -> Value:
    """Returns the op's input inside a border of this number."""
    x = site.op[nn.INPUT]
    if not any(before + after):
        return x
    border = Block([INDEX] * x.type.rank)
    Builder(border, site.op.origin).build(
        tensor.yield_, site.constant(number, x.type.element).value
    )
    attrs = [tensor.LOW(before), tensor.HIGH(after)]
    return site.rw.build(tensor.pad, x, attrs=attrs, regions=[Region(border)]).result


def _gather(op: Operation, site: Site) -> Value:
    x, indices = op[nn.INPUT], op[nn.INDICES]
    axis = nn.axis_of(op[nn.AXIS], x.type.rank)
    loops = range(axis, axis + indices.type.rank)

    def picked(index: Scalar) -> Scalar:
        index = index_cast(index, INDEX)
        index = where(index < 0, index + site.size(site.extents.shape(x)[axis]), index)
        before, after = range(axis), range(loops.stop, op.result.type.rank)
        return site.read(x, [*map(site.position, before), index, *map(site.position, after)])

    return site.map(picked, [Access(indices, loops)], site.destination())


def _embedding(op: Operation, site: Site) -> Value:
    ids, table, padding = op[nn.INDICES], op[nn.TABLE], op[nn.PADDING_IDX]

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
    nn.stack: _concat,
    nn.pad: _pad,
    nn.gather: _gather,
    nn.embedding: _embedding,
}
