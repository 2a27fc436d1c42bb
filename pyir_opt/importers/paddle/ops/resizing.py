"""Resizing of images, to the nearest pixel or bilinearly."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.checks import check_at_most
from pyir_opt.importers.paddle.converters import Sizes, choice, converts
from pyir_opt.importers.paddle.ops.windows import channels_first, in_layout
from pyir_opt.importers.paddle.tensors import Number, Size, Tensor, arange, as_tensor, where
from pyir_opt.ir import F32, F64, I64, Type, number_attr, require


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
    """The size is one of two operands, or comes from a scale, or is an attribute."""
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
        return in_layout(x, data_format)

    sources = []
    for i in range(2):
        ratio = _ratio(x, old[i], new[i], scales[i] if scales else None, align_corners)
        if is_linear and align_mode == 0 and not align_corners:
            sources.append(_centres(new[i], ratio, F32 if i else F64))  # as Paddle's kernel does
        else:
            sources.append(arange(x.builder, new[i], F32) * ratio)
    if is_linear:
        y = _blended(x, *sources)
    else:
        y = _picked(x, *(source + (0.5 if align_corners else 0) for source in sources))

    if may_stay and (is_linear or scales):  # the nearest pixels at a ratio of 1 are a copy already
        rows, columns = (
            as_tensor(x.builder, old[i], I64).apply(nn.equal, new[i]) for i in range(2)
        )
        y = where(rows & columns, _picked(x, *(arange(x.builder, n) for n in new)), y)
    return in_layout(y, data_format)


def _scales_in(factors: Tensor) -> list[Number]:
    """One number serves for both axes."""
    factors = factors.flatten()
    require(factors.shape[0] in (1, 2), "needs one or two scales")
    return [factors.at(0, 0), factors.at(0, factors.size(0) - 1)]


def _may_equal(a: Size, b: Size) -> bool:
    return isinstance(a, Tensor) or isinstance(b, Tensor) or a == b


def _scaled(x: Tensor, axis: int, factor: Number) -> Size:
    """Paddle 3.3 multiplies in `float64`. Before it, a scale and its product were `float32`."""
    extent = x.size(axis)
    is_narrow = not isinstance(factor, Tensor) and _narrowed(factor) == factor
    if isinstance(extent, int) and not isinstance(factor, Tensor):
        require(extent * factor < 1 << 62, "has a scale that is out of range")
        stated = int(_narrowed(extent * _narrowed(factor)))
        # The file states the extent from `float32` in any case. Where that is wrong, it gets a `?`.
        if is_narrow or int(extent * factor) == stated:
            return stated
    element = F32 if is_narrow else F64
    return (as_tensor(x.builder, extent, element) * as_tensor(x.builder, factor, element)).cast(I64)


def _narrowed(number: float) -> float:
    return number_attr(number, F32).value


def _ratio(x: Tensor, old: Size, new: Size, scale: Number | None, align_corners: bool) -> Tensor:
    """How far apart in the old image two neighbours of the new one lie."""
    if scale is None or align_corners:
        before, after = (as_tensor(x.builder, n - align_corners, F32) for n in (old, new))
        ratio = before / after
    else:
        inverse = scale.cast(F64).apply(nn.reciprocal) if isinstance(scale, Tensor) else 1 / scale
        ratio = as_tensor(x.builder, inverse, F32)
    return where(as_tensor(x.builder, new, I64) > 1, ratio, 0)


def _centres(count: Size, ratio: Tensor, element: Type) -> Tensor:
    """Where in the old image the centre of each new pixel lies, computed in this type."""
    centres = (arange(ratio.builder, count, element) + 0.5) * ratio.cast(element)
    return (centres - 0.5).cast(F32).apply(nn.maximum, 0)


def _taken(x: Tensor, axis: int, source: Tensor, offset: int = 0) -> Tensor:
    """The elements at these places, rounded down, or so many after them."""
    return x.take(axis, (source.cast(I64) + offset).apply(nn.minimum, x.size(axis) - 1))


def _picked(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return _taken(_taken(x, 2, rows), 3, columns)


def _blended(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The values at places that lie between four pixels.

    The terms are in Paddle's order, since for integers the last place decides how they round.
    """
    wide = F64 if x.element is F64 else F32
    shares = []
    for axis, source in (2, rows), (3, columns):
        beyond = source - source.apply(nn.floor)
        shares.append([share.cast(wide).along(axis, x) for share in (1 - beyond, beyond)])
    lines = [_taken(x, 2, rows, i).cast(wide) * shares[0][i] for i in (0, 1)]
    terms = [_taken(line, 3, columns, j) * shares[1][j] for j in (0, 1) for line in lines]
    return reduce(operator.add, terms).cast(x.element)
