"""Reading and writing a part of a tensor that is given by bounds."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.broadcasting import stretched_to
from pyir_opt.importers.paddle.constants import shape_source, sizes_in
from pyir_opt.importers.paddle.converters import Integers, Sizes, converts
from pyir_opt.importers.paddle.ops.creation import constant
from pyir_opt.importers.paddle.tensors import Tensor, as_tensor, full, stack, where
from pyir_opt.ir import I1, require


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
