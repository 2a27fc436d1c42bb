"""Padding and shuffling of images."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.checks import check_at_most
from pyir_opt.importers.paddle.converters import Integers, Sizes, choice, converts
from pyir_opt.importers.paddle.ops.layouts import channels_first, to_layout
from pyir_opt.importers.paddle.ops.windows import pad_axis
from pyir_opt.importers.paddle.tensors import Number, Size, Tensor, arange, as_tensor, where
from pyir_opt.ir import require


@converts("pad")
def pad(x: Tensor, value: Number, *, paddings: Integers) -> Tensor:
    require(len(paddings) == 2 * x.rank, "needs two amounts for each axis")
    return _pad_with(x, paddings[::2], paddings[1::2], value)


def _pad_with(x: Tensor, before: Sequence[Size], after: Sequence[Size], value: Number) -> Tensor:
    """`nn.pad` needs constants that are not negative. Any other padding becomes a gather."""
    is_static = all(isinstance(n, int) and n >= 0 for n in [*before, *after])
    if is_static and not isinstance(value, Tensor):
        return x.apply(nn.pad, before=before, after=after, value=value)
    for axis, (low, high) in enumerate(zip(before, after, strict=True)):
        if low or high:
            indices, size = _source_indices(x, axis, low, high), x.size(axis)
            inside = (indices > -1) & (indices < size)
            filled = x if x.shape[axis] else pad_axis(x, axis, 0, 1, 0)  # Index 0 must exist.
            taken = filled.take(axis, where(inside, indices, 0))
            x = where(inside.along(axis, x), taken, as_tensor(x.builder, value, x.element))
    return x


def _source_indices(x: Tensor, axis: int, before: Size, after: Size) -> Tensor:
    """Returns the index in `x` of each element of the padded axis, even where it is outside."""
    return arange(x.builder, x.size(axis) + before + after) - before


@converts("pad3d")
def pad3d(x: Tensor, amounts: Sizes, *, mode: str, pad_value: float, data_format: str) -> Tensor:
    """Every padding layer is saved as this op. The amounts come in pairs, last axis first."""
    require(x.rank == 5 and len(amounts) == 6, "needs an operand of rank 5 and six amounts")
    first = 2 if choice(data_format, "the layout", "NCDHW", "NDHWC") == "NCDHW" else 1
    before, after = ([0] * first + amounts[side::2][::-1] + [0] * (2 - first) for side in (0, 1))
    if choice(mode, "mode", "constant", "reflect", "replicate", "circular") == "constant":
        return _pad_with(x, before, after, pad_value)
    for axis, (low, high) in enumerate(zip(before, after, strict=True)):
        if low or high:
            indices, last = _source_indices(x, axis, low, high), x.size(axis) - 1
            check_at_most(0, last, "an axis that is not empty, to copy its padding from")
            if mode == "reflect":
                for amount in low, high:
                    check_at_most(amount, last, "less padding than the extent that it reflects")
                indices = last - abs(abs(indices) - last)
            elif mode == "replicate":
                indices = indices.apply(nn.maximum, 0).apply(nn.minimum, last)
            else:
                indices %= last + 1
            x = x.take(axis, indices)
    return x


def _divided(size: Size, factor: int) -> Size:
    require(factor > 0, "needs a positive factor")
    return size // factor


@converts("pixel_shuffle")
def pixel_shuffle(x: Tensor, *, upscale_factor: int, data_format: str) -> Tensor:
    x, n = channels_first(x, data_format), upscale_factor
    blocks = x.unflatten(1, _divided(_divided(x.size(1), n), n), n, n).transpose(0, 1, 4, 2, 5, 3)
    return to_layout(blocks.flatten(4, 5).flatten(2, 3), data_format)


@converts("pixel_unshuffle")
def pixel_unshuffle(x: Tensor, *, downscale_factor: int, data_format: str) -> Tensor:
    x, n = channels_first(x, data_format), downscale_factor
    blocks = x.unflatten(3, _divided(x.size(3), n), n).unflatten(2, _divided(x.size(2), n), n)
    return to_layout(blocks.transpose(0, 1, 3, 5, 2, 4).flatten(1, 3), data_format)


@converts("channel_shuffle")
def channel_shuffle(x: Tensor, *, groups: int, data_format: str) -> Tensor:
    x = channels_first(x, data_format)
    grouped = x.unflatten(1, groups, _divided(x.size(1), groups))
    return to_layout(grouped.transpose(0, 2, 1, 3, 4).flatten(1, 2), data_format)
