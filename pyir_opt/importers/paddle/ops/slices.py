"""Reading and writing a part of a tensor that is given by bounds."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.broadcasting import stretched_to
from pyir_opt.importers.paddle.constants import shape_behind, sizes_in
from pyir_opt.importers.paddle.converters import Integers, Sizes, converts
from pyir_opt.importers.paddle.ops.creation import constant
from pyir_opt.importers.paddle.tensors import Tensor, as_tensor, full, stack, where
from pyir_opt.ir import I1, require


@converts("slice")
def sliced(
    x: Tensor, starts: Sizes, ends: Sizes, *, axes: Integers, decrease_axis: Integers
) -> Tensor:
    known = [bound for bound in [*starts, *ends] if isinstance(bound, int)]
    if shape_behind(x) and len(known) == 2 * len(axes) == 2:  # a static extent stays so
        picked = [
            as_tensor(x.builder, size, x.element) for size in sizes_in(x)[known[0] : known[1]]
        ]
        if picked:
            return picked[0] if decrease_axis else stack(picked, 0)
    ends = _with_last_elements(starts, ends, [axis in decrease_axis for axis in axes])
    return x.apply(nn.slice_, axes=axes, starts=starts, ends=ends, decrease_axis=decrease_axis)


def _with_last_elements(starts: Sizes, ends: Sizes, single: Sequence[bool]) -> Sizes:
    """Paddle writes `x[i]` as `x[i : i + 1]`, even if `i` turns out to be -1."""
    require(len(starts) == len(ends) == len(single), "needs a start and an end for each axis")
    mended: Sizes = []
    for end, is_single in zip(ends, single, strict=True):
        if is_single and isinstance(end, Tensor):
            end = where(end.apply(nn.not_equal, 0), end, nn.OPEN_END)
        mended.append(nn.OPEN_END if is_single and end == 0 else end)
    return mended


@converts("strided_slice")
def strided_slice(
    x: Tensor, starts: Sizes, ends: Sizes, steps: Integers, *, axes: Integers
) -> Tensor:
    """A step backwards is a step forwards on the mirror image, where place i is -1 - i."""
    require(len(starts) == len(ends) == len(steps) == len(axes), "needs bounds for each axis")
    starts, ends = (
        [-1 - bound if step < 0 else bound for bound, step in zip(bounds, steps, strict=True)]
        for bounds in (starts, ends)
    )
    steps, x = [abs(step) for step in steps], _mirrored(x, axes, steps)
    return x.apply(nn.slice_, axes=axes, starts=starts, ends=ends, steps=steps)


def _mirrored(x: Tensor, axes: Integers, steps: Integers) -> Tensor:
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
    """Each element of `x` looks up whether it is in the slice, and where."""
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
        places = x.positions(axis)
        chosen = strided_slice(places, [start], [end], [step], axes=[0])
        first = chosen.cut(0, 0, 1).apply(nn.reduce_sum)  # which an empty slice has too
        offsets = places - first
        index = offsets // step
        hits = (index > -1) & (index < old.size(axis)) & (offsets % step).apply(nn.equal, 0)
        inside.append(hits.along(axis, x))
        if new.shape[axis] != 1:
            spare = [int(one == axis) for one in range(x.rank)]  # so that there is an element 0
            padded = new.apply(nn.pad, before=[0] * x.rank, after=spare)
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
