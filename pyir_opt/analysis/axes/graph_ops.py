"""The axes of `nn` ops. Products, convolutions and poolings have none, and stay outside groups."""

from __future__ import annotations

from pyir_opt.analysis.axes.interface import (
    AXES,
    Axes,
    Extents,
    Indexing,
    Kind,
    growing_axes,
    identity,
    reshape_axes,
    slice_axes,
    with_sizes,
    without,
)
from pyir_opt.dialects import nn
from pyir_opt.ir import Operation, Value, traits

_ELEMENTWISE = [defn for defn in nn.dialect.ops.values() if defn.traits & traits.ELEMENTWISE]


def _from_the_right(value: Value, result: Value) -> Indexing:
    """A written 1 is stretched. Extents that otherwise meet are equal."""
    shape, rank = value.type.shape, result.type.rank
    loops = range(rank - len(shape), rank)
    return tuple([None if n == 1 else loop for loop, n in zip(loops, shape, strict=True)])


def _over_result(kind: Kind, op: Operation, extents: Extents, *operands: Indexing) -> Axes:
    """For an op that has one parallel loop for each axis of its result."""
    loops = extents(op.result)
    return Axes(kind, loops, with_sizes(op, *operands), [identity(len(loops))])


@AXES.on(*_ELEMENTWISE, nn.triu, nn.tril)
def _elementwise(op: Operation, extents: Extents) -> Axes:
    operands = [_from_the_right(value, op.result) for value in op.operands]
    return _over_result("elementwise", op, extents, *operands)


@AXES.on(nn.full, nn.arange)
def _creation(op: Operation, extents: Extents) -> Axes:
    return _over_result("elementwise", op, extents)


@AXES.on(nn.broadcast_to)
def _broadcast(op: Operation, extents: Extents) -> Axes:
    return _over_result("movement", op, extents, _from_the_right(op.operands[0], op.result))


@AXES.on(nn.transpose)
def _transpose(op: Operation, extents: Extents) -> Axes:
    perm = op[nn.PERM]
    return _over_result("movement", op, extents, tuple(map(perm.index, range(len(perm)))))


@AXES.on(nn.embedding)
def _embedding(op: Operation, extents: Extents) -> Axes:
    return _over_result("elementwise", op, extents, identity(op.operands[0].type.rank))


@AXES.on(nn.batch_norm)
def _batch_norm(op: Operation, extents: Extents) -> Axes:
    rank = op.result.type.rank
    parameters = [(nn.axis_of(op[nn.CHANNEL_AXIS], rank),)] * (len(op.operands) - 1)
    return _over_result("elementwise", op, extents, identity(rank), *parameters)


@AXES.on(nn.reduce_sum, nn.reduce_mean, nn.reduce_prod, nn.reduce_max, nn.reduce_min, nn.argmax)
def _reduction(op: Operation, extents: Extents) -> Axes:
    loops, reduced = extents(op.operands[0]), tuple(nn.reduced_axes(op))
    result = without(identity(len(loops)), reduced)
    if not op[nn.KEEPDIM]:
        result = tuple([loop for loop in result if loop is not None])
    return Axes("reduction", loops, [identity(len(loops))], [result], reduced)


@AXES.on(nn.softmax, nn.log_softmax, nn.layer_norm)
def _composite(op: Operation, extents: Extents) -> Axes:
    same, reduced = identity(op.result.type.rank), tuple(nn.reduced_axes(op))
    parameters = [reduced] * (len(op.operands) - 1)
    return Axes("composite", extents(op.result), [same, *parameters], [same], reduced)


AXES.on(nn.identity, nn.reshape, nn.flatten, nn.squeeze, nn.unsqueeze)(reshape_axes)


@AXES.on(nn.slice_)
def _slice(op: Operation, extents: Extents) -> Axes:
    rank = op.operands[0].type.rank
    dropped = nn.axes_of(op[nn.DECREASE_AXIS], rank)
    kept = [axis for axis in range(rank) if axis not in dropped]
    return slice_axes(op, extents, nn.axes_of(op[nn.AXES], rank), kept)


@AXES.on(nn.concat)
def _concat(op: Operation, extents: Extents) -> Axes | None:
    axis = nn.axis_of(op[nn.AXIS], op.result.type.rank)
    return growing_axes(op, extents, [axis])


@AXES.on(nn.pad)
def _pad(op: Operation, extents: Extents) -> Axes | None:
    amounts = zip(op[nn.BEFORE], op[nn.AFTER], strict=True)
    return growing_axes(op, extents, [i for i, pair in enumerate(amounts) if any(pair)])
