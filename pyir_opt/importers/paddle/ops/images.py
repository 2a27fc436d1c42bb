"""Padding, resizing and shuffling of images."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import Integers, Sizes, choice, converts
from pyir_opt.importers.paddle.ops.windows import from_nchw, to_nchw
from pyir_opt.importers.paddle.tensors import Number, Size, Tensor, arange, as_tensor, where
from pyir_opt.ir import F32, F64, I64, require


@converts("pad")
def pad(x: Tensor, value: Number, *, paddings: Integers) -> Tensor:
    require(len(paddings) == 2 * x.rank, "needs two amounts for each axis")
    return _pad_with(x, paddings[::2], paddings[1::2], value)


def _pad_with(x: Tensor, before: Sequence[Size], after: Sequence[Size], value: Number) -> Tensor:
    if all(isinstance(n, int) and n >= 0 for n in [*before, *after]) and not isinstance(
        value, Tensor
    ):
        return x.apply(nn.pad, before=before, after=after, value=value)
    for axis, (low, high) in enumerate(zip(before, after, strict=True)):
        if low or high:
            places, size = _padded_places(x, axis, low, high), x.size(axis)
            inside = (places > -1) & (places < size)
            taken = x.take(axis, where(inside, places, 0))
            x = where(inside.along(axis, x), taken, as_tensor(x.builder, value, x.element))
    return x


def _padded_places(x: Tensor, axis: int, before: Size, after: Size) -> Tensor:
    return arange(x.builder, x.size(axis) + before + after) - before


@converts("pad3d")
def pad3d(x: Tensor, amounts: Sizes, *, mode: str, pad_value: float, data_format: str) -> Tensor:
    """All of Paddle's padding layers. The amounts come in pairs, from the last axis backwards."""
    require(x.rank == 5 and len(amounts) == 6, "needs an operand of rank 5 and six amounts")
    first = 2 if choice(data_format, "the layout", "NCDHW", "NDHWC") == "NCDHW" else 1
    before, after = ([0] * first + amounts[side::2][::-1] + [0] * (2 - first) for side in (0, 1))
    if choice(mode, "mode", "constant", "reflect", "replicate", "circular") == "constant":
        return _pad_with(x, before, after, pad_value)
    for axis, (low, high) in enumerate(zip(before, after, strict=True)):
        if low or high:
            places, last = _padded_places(x, axis, low, high), x.size(axis) - 1
            if mode == "reflect":
                places = last - abs(abs(places) - last)
            elif mode == "replicate":
                places = places.apply(nn.maximum, 0).apply(nn.minimum, last)
            else:
                places %= last + 1
            x = x.take(axis, places)
    return x


@converts("nearest_interp", "bilinear_interp")
def interpolate(
    x: Tensor,
    size: Sizes | None,
    sizes: Sizes | None,
    factors: Tensor | None,
    *,
    data_format: str,
    out_h: int,
    out_w: int,
    scale: list[float],
    interp_method: str,
    align_corners: bool,
    align_mode: int,
) -> Tensor:
    """One axis at a time. The size is an operand, or comes from a scale, or is an attribute."""
    require(factors is None, "has a tensor for its scale, which is not supported")
    x, is_linear = (
        to_nchw(x, data_format),
        choice(interp_method, "method", "nearest", "bilinear") == "bilinear",
    )
    given = sizes or size
    scale = [] if given else scale
    require(len(given or scale or [0, 0]) == 2, "needs two sizes or two scales")
    require(all(0 < factor < inf for factor in scale), "needs positive scales")
    for i, axis in enumerate((2, 3)):
        old = x.size(axis)
        new = _scaled(old, scale[i]) if scale else (given or [out_h, out_w])[i]
        before, after = (as_tensor(x.builder, one - align_corners, F32) for one in (old, new))
        ratio = before.like(1 / scale[i]) if scale and not align_corners else before / after
        ratio = where(as_tensor(x.builder, new, I64) > 1, ratio, 0)
        places = arange(x.builder, new, F32)
        if not is_linear:
            source = places * ratio + (0.5 if align_corners else 0)
            x = x.take(axis, source.cast(I64).apply(nn.minimum, old - 1))
        elif align_mode == 0 and not align_corners:
            x = _blended(x, axis, ((places + 0.5) * ratio - 0.5).apply(nn.maximum, 0))
        else:
            x = _blended(x, axis, places * ratio)
    return from_nchw(x, data_format)


def _scaled(size: Size, factor: float) -> Size:
    return (
        (size.cast(F64) * factor).cast(I64)
        if isinstance(size, Tensor)
        else int(min(size * factor, 1 << 62))
    )


def _blended(x: Tensor, axis: int, source: Tensor) -> Tensor:
    """The values at places that lie between two elements."""
    last, whole = x.size(axis) - 1, source.apply(nn.floor)
    low, high = (x.take(axis, (whole.cast(I64) + i).apply(nn.minimum, last)) for i in (0, 1))
    share = (source - whole).cast(x.element).along(axis, x)
    return low * (1 - share) + high * share


def _divided(size: Size, factor: int) -> Size:
    require(factor > 0, "needs a positive factor")
    return size // factor


@converts("pixel_shuffle")
def pixel_shuffle(x: Tensor, *, upscale_factor: int, data_format: str) -> Tensor:
    x, n = to_nchw(x, data_format), upscale_factor
    blocks = x.unflatten(1, _divided(_divided(x.size(1), n), n), n, n).transpose(0, 1, 4, 2, 5, 3)
    return from_nchw(blocks.flatten(4, 5).flatten(2, 3), data_format)


@converts("pixel_unshuffle")
def pixel_unshuffle(x: Tensor, *, downscale_factor: int, data_format: str) -> Tensor:
    x, n = to_nchw(x, data_format), downscale_factor
    blocks = x.unflatten(3, _divided(x.size(3), n), n).unflatten(2, _divided(x.size(2), n), n)
    return from_nchw(blocks.transpose(0, 1, 3, 5, 2, 4).flatten(1, 3), data_format)


@converts("channel_shuffle")
def channel_shuffle(x: Tensor, *, groups: int, data_format: str) -> Tensor:
    x = to_nchw(x, data_format)
    grouped = x.unflatten(1, groups, _divided(x.size(1), groups))
    return from_nchw(grouped.transpose(0, 2, 1, 3, 4).flatten(1, 2), data_format)
