"""Ops that move the pixels of an image: padding, shuffling and resizing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.checks import check_at_most
from pyir_opt.importers.paddle.converters import Integers, Sizes, choice, converts
from pyir_opt.importers.paddle.ops.windows import channels_first, pad_axis, to_layout
from pyir_opt.importers.paddle.tensors import (
    Number,
    Size,
    Tensor,
    arange,
    as_tensor,
    rounded_to,
    where,
)
from pyir_opt.ir import F32, F64, I64, Type, require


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


# ---- Resizing, to the nearest pixel or bilinearly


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
    """The new size is the first given of `sizes`, `size`, a scale, or `out_h`."""
    x = channels_first(x, data_format)
    scales: Sequence[Number] = [] if sizes else _scales_in(factors) if factors else scale
    require(len(scales) in (0, 2), "needs two scales")
    known = [n for n in scales if not isinstance(n, Tensor)]
    require(all(0 < n < 1 << 62 for n in known), "has a scale that is out of range")
    old = x.sizes()[2:]
    new = sizes or size or [_scaled(x, 2 + i, n) for i, n in enumerate(scales)] or [out_h, out_w]
    require(len(new) == 2, "needs two sizes")
    for extent in old:
        check_at_most(1, extent, "an image that is not empty")
    is_linear = choice(interp_method, "method", "nearest", "bilinear") == "bilinear"

    # Paddle copies an image whose extents both stay the same, whatever the scale.
    may_stay = all(map(_may_equal, old, new)) and (size or all(1 <= n < 2 for n in known))
    if may_stay and all(isinstance(n, int) for n in [*old, *new]):
        return to_layout(x, data_format)

    sources = []
    for i in range(2):
        ratio = _ratio(x, old[i], new[i], scales[i] if scales else None, align_corners)
        if is_linear and align_mode == 0 and not align_corners:
            sources.append(_centres(new[i], ratio, F32 if i else F64))  # as Paddle's kernel does
        else:
            sources.append(arange(x.builder, new[i], F32) * ratio)
    if is_linear:
        y = _bilinear(x, *sources)
    else:
        y = _nearest(x, *(source + (0.5 if align_corners else 0) for source in sources))

    if may_stay and (is_linear or scales):  # the nearest pixels at a ratio of 1 are a copy already
        rows, columns = (
            as_tensor(x.builder, old[i], I64).apply(nn.equal, new[i]) for i in range(2)
        )
        y = where(rows & columns, _nearest(x, *(arange(x.builder, n) for n in new)), y)
    return to_layout(y, data_format)


def _scales_in(factors: Tensor) -> list[Number]:
    """One number serves for both axes."""
    factors = factors.flatten()
    require(factors.shape[0] in (1, 2), "needs one or two scales")
    return [factors.at(0, 0), factors.at(0, factors.size(0) - 1)]


def _may_equal(a: Size, b: Size) -> bool:
    return isinstance(a, Tensor) or isinstance(b, Tensor) or a == b


def _scaled(x: Tensor, axis: int, factor: Number) -> Size:
    """Returns the new extent, which is the old one times the scale, rounded down.

    Paddle 3.3 multiplies in `float64`. Earlier versions saved the scale as a `float32`, and
    multiplied in that type.
    """
    extent = x.size(axis)
    is_narrow = not isinstance(factor, Tensor) and rounded_to(factor, F32) == factor
    if isinstance(extent, int) and not isinstance(factor, Tensor):
        require(extent * factor < 1 << 62, "has a scale that is out of range")
        stated = int(rounded_to(extent * rounded_to(factor, F32), F32))
        # The type in the file always comes from `float32`. If the kernel disagrees, we use a `?`.
        if is_narrow or int(extent * factor) == stated:
            return stated
    element = F32 if is_narrow else F64
    return (as_tensor(x.builder, extent, element) * as_tensor(x.builder, factor, element)).cast(I64)


def _ratio(x: Tensor, old: Size, new: Size, scale: Number | None, align_corners: bool) -> Tensor:
    """Returns the distance, in old pixels, between two neighbouring new pixels."""
    if scale is None or align_corners:
        before, after = (as_tensor(x.builder, n - align_corners, F32) for n in (old, new))
        ratio = before / after
    else:
        inverse = scale.cast(F64).apply(nn.reciprocal) if isinstance(scale, Tensor) else 1 / scale
        ratio = as_tensor(x.builder, inverse, F32)
    return where(as_tensor(x.builder, new, I64) > 1, ratio, 0)


def _centres(count: Size, ratio: Tensor, element: Type) -> Tensor:
    """Returns where the centre of each new pixel lies in the old image, computed in this type."""
    centres = (arange(ratio.builder, count, element) + 0.5) * ratio.cast(element)
    return (centres - 0.5).cast(F32).apply(nn.maximum, 0)


def _gather_clamped(x: Tensor, axis: int, source: Tensor, offset: int = 0) -> Tensor:
    """Gathers at `floor(source) + offset`, but never beyond the last index."""
    return x.take(axis, (source.cast(I64) + offset).apply(nn.minimum, x.size(axis) - 1))


def _nearest(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return _gather_clamped(_gather_clamped(x, 2, rows), 3, columns)


def _bilinear(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Interpolates between the four pixels around each position.

    The terms are in Paddle's order, since a rounding error can change an integer result.
    """
    wide = F64 if x.element is F64 else F32
    weights = []
    for axis, source in (2, rows), (3, columns):
        beyond = source - source.apply(nn.floor)
        weights.append([weight.cast(wide).along(axis, x) for weight in (1 - beyond, beyond)])
    lines = [_gather_clamped(x, 2, rows, i).cast(wide) * weights[0][i] for i in (0, 1)]
    terms = [_gather_clamped(line, 3, columns, j) * weights[1][j] for j in (0, 1) for line in lines]
    return reduce(operator.add, terms).cast(x.element)
