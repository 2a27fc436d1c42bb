"""Reading and writing the elements of a tensor that are given by indices."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import Integers, Sizes, choice, converts
from pyir_opt.importers.paddle.tensors import Size, Tensor, as_tensor, concat, where
from pyir_opt.ir import I1, I64, require


@converts("roll")
def roll(x: Tensor, shifts: Sizes, *, axis: Integers) -> Tensor:
    if not axis:
        return roll(x.flatten(), shifts, axis=[0]).reshape(x.sizes())
    require(len(shifts) == len(axis), "needs a shift for each axis")
    for one, shift in zip(axis, shifts, strict=True):
        x = x.take(one, (x.positions(one) - shift) % x.size(one))
    return x


@converts("gather")
def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x.take(axis, indices.squeeze(1) if indices.rank == 2 else indices)


@converts("index_select")
def index_select(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return x.take(axis, indices.flatten() if indices.rank != 1 else indices)


@converts("embedding")
def embedding(ids: Tensor, table: Tensor, *, padding_idx: int) -> Tensor:
    return ids.apply(nn.embedding, table, padding_idx=None if padding_idx == -1 else padding_idx)


def _flat_index(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """Into the leading axes of `x`, merged. The coordinates broadcast against each other."""
    require(0 < len(coordinates) <= x.rank, "needs at least one index, and at most one an axis")
    flat: Size = 0
    for axis, index in enumerate(one.cast(I64) for one in coordinates):
        size = x.size(axis)
        flat = where(index < 0, index + size, index) + flat * size
    return as_tensor(x.builder, flat, I64)


def _read(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """`x[i, j, ...]`."""
    flat = _flat_index(x, coordinates)
    return x.flatten(0, len(coordinates) - 1).take(0, flat)


def _written(x: Tensor, coordinates: Sequence[Tensor], new: Tensor) -> Tensor:
    """`x[i, j, ...] = new`. Each row of `x` looks for the last index that names it."""
    flat, rows = _flat_index(x, coordinates), x.flatten(0, len(coordinates) - 1)
    flat = flat if flat.rank else flat.unsqueeze(0)
    new = new.cast(x.element).broadcast_to([*flat.sizes(), *rows.sizes()[1:]])
    new, flat = new.flatten(0, flat.rank - 1), flat.flatten()
    names = rows.positions(0).unsqueeze(1).apply(nn.equal, flat)
    last = where(names, flat.positions(0), -1).apply(nn.reduce_max, axes=[1])
    source = where(last < 0, rows.positions(0), last + rows.size(0))
    return concat([rows, new], 0).take(0, source).reshape(x.sizes())


def _coordinates(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    places = [indices.of_rank(x.rank).positions(one).along(one, x) for one in range(x.rank)]
    places[x.axis(axis)] = indices
    return places


@converts("gather_nd")
def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    depth = indices.shape[indices.axis(-1)] or 0
    return _read(x, [indices.at(-1, axis) for axis in range(min(depth, x.rank + 1))])


@converts("take_along_axis")
def take_along_axis(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return _read(x, _coordinates(x, indices, axis))


@converts("index_sample")
def index_sample(x: Tensor, indices: Tensor) -> Tensor:
    return take_along_axis(x, indices, axis=1)


@converts("put_along_axis")
def put_along_axis(x: Tensor, indices: Tensor, new: Tensor, *, axis: int, reduce: str) -> Tensor:
    choice(reduce, "the reduction", "assign")
    return _written(x, _coordinates(x, indices, axis), new)


@converts("scatter")
def scatter(x: Tensor, indices: Tensor, new: Tensor, *, overwrite: bool) -> Tensor:
    require(overwrite, "accumulates, which is not supported")
    return _written(x, [indices.flatten()], new)


@converts("index_put")
def index_put(x: Tensor, indices: list[Tensor], new: Tensor, *, accumulate: bool) -> Tensor:
    require(not accumulate, "accumulates, which is not supported")
    if all(index.element is not I1 for index in indices):
        return _written(x, indices, new)
    single = len(indices) == 1 and set(new.shape) <= {1}
    require(single, "writes several values through a mask, which is not supported")
    mask = indices[0].unsqueeze(*range(indices[0].rank, x.rank))
    return where(mask, new.reshape([]).cast(x.element), x)
