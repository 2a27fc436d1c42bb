"""Reading and writing a part of a tensor, which is given by indices or by the bounds of a slice."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.broadcasting import broadcastable, stretched_to
from pyir_opt.importers.paddle.checks import check_equal, check_indices
from pyir_opt.importers.paddle.constants import shape_source, sizes_in
from pyir_opt.importers.paddle.converters import Integers, Sizes, choice, converts
from pyir_opt.importers.paddle.ops.creation import constant
from pyir_opt.importers.paddle.tensors import (
    Size,
    Tensor,
    as_tensor,
    at_least,
    concat,
    full,
    stack,
    where,
)
from pyir_opt.ir import I1, I64, require

# ---- By indices


def _checked_take(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    check_indices(indices, x.size(axis))
    return x.take(axis, indices)


@converts("roll")
def roll(x: Tensor, shifts: Sizes, *, axis: Integers) -> Tensor:
    if not axis:
        return roll(x.flatten(), shifts, axis=[0]).reshape(x.sizes())
    require(len(shifts) == len(axis), "needs a shift for each axis")
    for one, shift in zip(axis, shifts, strict=True):
        period = at_least(x.size(one), 1)
        x = x.take(one, (x.positions(one) - shift) % period)
    return x


@converts("gather")
def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return _checked_take(x, axis, indices.squeeze(1) if indices.rank == 2 else indices)


@converts("index_select")
def index_select(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return _checked_take(x, axis, indices.flatten() if indices.rank != 1 else indices)


@converts("embedding")
def embedding(ids: Tensor, table: Tensor, *, padding_idx: int) -> Tensor:
    check_indices(ids, table.size(0), from_end=False)
    return ids.apply(nn.embedding, table, padding_idx=None if padding_idx == -1 else padding_idx)


def _flat_index(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """Turns an index for each leading axis of `x` into one index for those axes flattened."""
    require(0 < len(coordinates) <= x.rank, "needs at least one index, and at most one an axis")
    flat: Size = 0
    for axis, index in enumerate(broadcastable(*(one.cast(I64) for one in coordinates))):
        size = x.size(axis)
        check_indices(index, size)
        flat = where(index < 0, index + size, index) + flat * size
    return as_tensor(x.builder, flat, I64)


def _read(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """Builds `x[i, j, ...]`. The coordinates broadcast against each other."""
    flat = _flat_index(x, coordinates)
    return x.flatten(0, len(coordinates) - 1).take(0, flat)


def _written(x: Tensor, coordinates: Sequence[Tensor], new: Tensor) -> Tensor:
    """Builds `x[i, j, ...] = new` as a gather, since `nn` has no scatter.

    Each row of `x` searches for the last index that names it. It then takes the matching row of
    `new`, or keeps its own value if there is none.
    """
    flat, rows = _flat_index(x, coordinates), x.flatten(0, len(coordinates) - 1)
    flat = flat if flat.rank else flat.unsqueeze(0)
    shape = [*flat.sizes(), *rows.sizes()[1:]]
    new = stretched_to(new.cast(x.element), shape).broadcast_to(shape)
    new, flat = new.flatten(0, flat.rank - 1), flat.flatten()
    matches = rows.positions(0).unsqueeze(1).apply(nn.equal, flat)
    last = where(matches, flat.positions(0), -1).apply(nn.reduce_max, axes=[1])
    source = where(last < 0, rows.positions(0), last + rows.size(0))
    return concat([rows, new], 0).take(0, source).reshape(x.sizes())


def _coordinates(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    """Along `axis` the indices choose. On every other axis an element keeps its own index."""
    coordinates = [indices.of_rank(x.rank).positions(one).along(one, x) for one in range(x.rank)]
    coordinates[x.axis(axis)] = indices
    return coordinates


@converts("gather_nd")
def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    depth = indices.shape[indices.axis(-1)]
    require(depth is not None, "needs indices whose last extent is known")
    if not depth:
        return x.broadcast_to([*indices.sizes()[:-1], *x.sizes()])
    return _read(x, [indices.at(-1, axis) for axis in range(min(depth, x.rank + 1))])


@converts("take_along_axis")
def take_along_axis(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return _read(x, _coordinates(x, indices, axis))


@converts("index_sample")
def index_sample(x: Tensor, indices: Tensor) -> Tensor:
    check_equal(indices.size(0), x.size(0), "a row of indices for each row of its tensor")
    check_indices(indices, x.size(1), from_end=False)
    return take_along_axis(x, indices, axis=1)


def _cropped(new: Tensor, axis: int, size: Size) -> Tensor:
    """Paddle ignores the values for which there is no index."""
    return new if new.shape[axis] in (1, size) else new.cut(axis, 0, size)


@converts("put_along_axis")
def put_along_axis(x: Tensor, indices: Tensor, new: Tensor, *, axis: int, reduce: str) -> Tensor:
    choice(reduce, "the reduction", "assign")
    for one in range(new.rank if new.rank == indices.rank else 0):
        new = _cropped(new, one, indices.size(one))
    return _written(x, _coordinates(x, indices, axis), new)


@converts("scatter")
def scatter(x: Tensor, indices: Tensor, new: Tensor, *, overwrite: bool) -> Tensor:
    require(overwrite, "accumulates, which is not supported")
    new = _cropped(new, 0, indices.size(0)) if indices.rank else new
    return _written(x, [indices.flatten()], new)


@converts("index_put")
def index_put(x: Tensor, indices: list[Tensor], new: Tensor, *, accumulate: bool) -> Tensor:
    require(not accumulate, "accumulates, which is not supported")
    if all(index.element is not I1 for index in indices):
        return _written(x, indices, new)
    mask, row = indices[0], x.sizes()[indices[0].rank :]
    extra = range(new.rank - len(row))
    single = len(indices) == 1 and all(new.shape[axis] in (1, None) for axis in extra)
    require(single, "writes several rows through a mask, which is not supported")
    for axis in range(mask.rank):
        check_equal(mask.size(axis), x.size(axis), "a mask with the extents of its tensor")
    new = new.squeeze(*extra).cast(x.element)
    new = stretched_to(new, row).broadcast_to(row) if new.rank else new
    return where(mask.unsqueeze(*range(mask.rank, x.rank)), new, x)


# ---- By bounds


@converts("slice")
def sliced(
    x: Tensor, starts: Sizes, ends: Sizes, *, axes: Integers, decrease_axis: Integers
) -> Tensor:
    known = [bound for bound in [*starts, *ends] if isinstance(bound, int)]
    # A slice of a shape is built from the extents, so that the static ones become constants.
    if shape_source(x) and len(known) == 2 * len(axes) == 2:
        picked = [
            as_tensor(x.builder, size, x.element) for size in sizes_in(x)[known[0] : known[1]]
        ]
        if picked:
            return picked[0] if decrease_axis else stack(picked, 0)
    ends = _opened_ends(starts, ends, [axis in decrease_axis for axis in axes])
    return x.apply(nn.slice_, axes=axes, starts=starts, ends=ends, decrease_axis=decrease_axis)


def _opened_ends(starts: Sizes, ends: Sizes, single: Sequence[bool]) -> Sizes:
    """Paddle saves `x[i]` as `x[i : i + 1]`. If `i` is -1, that end of 0 means an open end."""
    require(len(starts) == len(ends) == len(single), "needs a start and an end for each axis")
    opened: Sizes = []
    for end, is_single in zip(ends, single, strict=True):
        if is_single and isinstance(end, Tensor):
            end = where(end.apply(nn.not_equal, 0), end, nn.OPEN_END)
        opened.append(nn.OPEN_END if is_single and end == 0 else end)
    return opened


@converts("strided_slice")
def strided_slice(
    x: Tensor, starts: Sizes, ends: Sizes, steps: Integers, *, axes: Integers
) -> Tensor:
    """A negative step becomes a positive one on the flipped axis, where index i is -1 - i."""
    require(len(starts) == len(ends) == len(steps) == len(axes), "needs bounds for each axis")
    starts, ends = (
        [-1 - bound if step < 0 else bound for bound, step in zip(bounds, steps, strict=True)]
        for bounds in (starts, ends)
    )
    steps, x = [abs(step) for step in steps], _flipped(x, axes, steps)
    return x.apply(nn.slice_, axes=axes, starts=starts, ends=ends, steps=steps)


def _flipped(x: Tensor, axes: Integers, steps: Integers) -> Tensor:
    backwards = [axis for axis, step in zip(axes, steps, strict=True) if step < 0]
    return x.apply(nn.flip, axes=backwards) if backwards else x


@converts("set_value_with_tensor")
def set_slice(
    x: Tensor,
    new: Tensor,
    starts: Sizes,
    ends: Sizes,
    steps: Integers,
    *,
    axes: Integers,
    decrease_axes: Integers,
    none_axes: Integers,
) -> Tensor:
    """Becomes a `where`: each element of `x` works out whether it is in the slice, and where."""
    require(not none_axes, "has None among its indices, which is not supported")
    old = strided_slice(x, starts, ends, steps, axes=axes)
    if 0 in old.shape:
        return x
    new, rank = new.cast(x.element), x.rank - len(decrease_axes)
    new = new.squeeze(*range(new.rank - rank))
    new = new.unsqueeze(*range(rank - new.rank)).unsqueeze(*decrease_axes)
    # A 1 in the type is left to `where`, and the broadcast checks each of the other extents.
    shape = [1 if n == 1 else size for n, size in zip(new.shape, old.sizes(), strict=True)]
    new = stretched_to(new, shape).broadcast_to(shape)
    inside = []
    for axis, start, end, step in zip(map(x.axis, axes), starts, ends, steps, strict=True):
        indices = x.positions(axis)
        chosen = strided_slice(indices, [start], [end], [step], axes=[0])
        first = chosen.cut(0, 0, 1).apply(nn.reduce_sum)  # This is 0 if the slice is empty.
        offsets = indices - first
        index = offsets // step
        hits = (index > -1) & (index < old.size(axis)) & (offsets % step).apply(nn.equal, 0)
        inside.append(hits.along(axis, x))
        if new.shape[axis] != 1:
            extra = [int(one == axis) for one in range(x.rank)]  # Index 0 must exist.
            padded = new.apply(nn.pad, before=[0] * x.rank, after=extra)
            new = (new if old.shape[axis] else padded).take(axis, where(hits, index, 0))
    return where(reduce(operator.and_, inside) if inside else full(x.builder, True, I1), new, x)


@converts("set_value")
def fill_slice(
    x: Tensor,
    starts: Sizes,
    ends: Sizes,
    steps: Integers,
    *,
    axes: Integers,
    decrease_axes: Integers,
    none_axes: Integers,
    shape: Integers,
    values: list[float],
) -> Tensor:
    new = constant(x.builder, values, shape, x.element)
    return set_slice(
        x, new, starts, ends, steps, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes
    )
