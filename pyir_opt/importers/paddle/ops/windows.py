"""Convolutions, and the rules of layout and padding that other layers on images share with them.

Paddle's layers take their channels first or last, while `nn` has only NCHW. The *span* of a window
is the extent that it covers once it is dilated.
"""

from __future__ import annotations

from typing import TypeAlias

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import Integers, Sizes, choice, converts
from pyir_opt.importers.paddle.tensors import Size, Tensor, arange, at_least
from pyir_opt.ir import require

Padding: TypeAlias = list[tuple[Size, Size]]
"""The amounts before and after each spatial axis."""


def channel_axis(x: Tensor, data_format: str) -> int:
    return x.axis(1 if data_format.startswith("NC") else -1)


def channels_first(x: Tensor, data_format: str, rank: int = 4) -> Tensor:
    spatial = "HW" if rank == 4 else "DHW"
    choice(data_format, "the layout", f"NC{spatial}", f"N{spatial}C", "AnyLayout")
    return x.of_rank(rank).move_axis(-1 if data_format.endswith("C") else 1, 1)


def to_layout(x: Tensor, data_format: str) -> Tensor:
    """Undoes `channels_first`."""
    return x.move_axis(1, -1) if data_format.endswith("C") else x


def require_positive(x: Tensor, *settings: Integers) -> None:
    fit = all(len(numbers) == x.rank - 2 and min(numbers) > 0 for numbers in settings)
    require(fit, f"needs {x.rank - 2} positive numbers each for its window, strides and dilations")


def padding_of(
    x: Tensor, kernel: Integers, strides: Integers, paddings: Integers, algorithm: str
) -> Padding:
    require_positive(x, kernel, strides)
    count = len(kernel)
    require(len(paddings) in (count, 2 * count), "needs one or two amounts of padding an axis")
    if choice(algorithm, "the padding", "EXPLICIT", "VALID", "SAME") == "VALID":
        return [(0, 0)] * count
    if algorithm == "SAME":
        return [_same_padding(x, 2 + i, kernel[i], strides[i]) for i in range(count)]
    if len(paddings) == count:
        return [(amount, amount) for amount in paddings]
    return list(zip(paddings[::2], paddings[1::2], strict=True))


def _same_padding(x: Tensor, axis: int, span: int, stride: int) -> tuple[Size, Size]:
    """Returns the padding that gives `ceil(extent / stride)` windows."""
    total = span - 1 - (0 if stride == 1 else (x.size(axis) - 1) % stride)
    total = at_least(total, 0)
    return total // 2, (total + 1) // 2


def padded_for_first_window(
    x: Tensor, padding: Padding, spans: Integers, strides: Integers
) -> Padding:
    """Pads further if the first window overhangs the image by less than a stride.

    Paddle counts `(extent - span) / stride + 1` windows. Its division rounds toward zero, so
    it counts one window in that case.
    """
    extended: Padding = []
    for extent, (before, after), span, stride in zip(
        x.shape[2:], padding, spans, strides, strict=True
    ):
        overhang = span - (extent + before + after) if extent else 0
        is_short = isinstance(overhang, int) and 0 < overhang < stride
        extended.append((before, after + overhang if is_short else after))
    return extended


def apply_dynamic_padding(
    x: Tensor, padding: Padding, spans: Integers, fill: float
) -> tuple[Tensor, Integers]:
    """Pads by the dynamic amounts, and returns the static ones as `nn`'s `padding` lists them."""
    amounts = []
    for axis, ((before, after), span) in enumerate(zip(padding, spans, strict=True), 2):
        if isinstance(before, int) and isinstance(after, int):
            amounts += [before, after]
            continue
        end = x.size(axis) + after + span  # 'SAME' never pads by more than a window
        x = pad_axis(x, axis, span, span, fill).cut(axis, span - before, end)
        amounts += [0, 0]
    return x, amounts


def pad_axis(x: Tensor, axis: int, before: int, after: int, fill: float) -> Tensor:
    low, high = ([amount * (one == axis) for one in range(x.rank)] for amount in (before, after))
    return x.apply(nn.pad, before=low, after=high, value=fill) if before or after else x


def _kernel_of(weight: Tensor, x: Tensor) -> Integers:
    """A dynamic extent counts as 1, so that it causes no extra padding."""
    return [extent or 1 for extent in weight.of_rank(x.rank).shape[2:]]


def _spans(kernel: Integers, dilations: Integers) -> Integers:
    return [(extent - 1) * gap + 1 for extent, gap in zip(kernel, dilations, strict=True)]


def _dilations_under(algorithm: str, x: Tensor, weight: Tensor, dilations: Integers) -> Integers:
    """With 'SAME' padding, Paddle ignores the dilations."""
    require_positive(x, dilations)
    if algorithm != "SAME":
        return dilations
    require(None not in weight.shape[2:], "needs a filter of a known size for 'SAME' padding")
    return [1] * len(dilations)


def _convolution(rank: int, *names: str) -> None:
    @converts(*names)
    def convert(
        x: Tensor,
        weight: Tensor,
        *,
        strides: Integers,
        paddings: Integers,
        padding_algorithm: str,
        dilations: Integers,
        groups: int,
        data_format: str,
    ) -> Tensor:
        x = channels_first(x, data_format, rank)
        dilations = _dilations_under(padding_algorithm, x, weight, dilations)
        spans = _spans(_kernel_of(weight, x), dilations)
        padding = padding_of(x, spans, strides, paddings, padding_algorithm)
        x, amounts = apply_dynamic_padding(
            x, padded_for_first_window(x, padding, spans, strides), spans, 0
        )
        if rank == 4:
            y = x.apply(
                nn.conv2d,
                weight,
                strides=strides,
                padding=amounts,
                dilations=dilations,
                groups=groups,
            )
        else:
            y = _convolve_volumes(x, weight, strides, amounts, dilations, groups)
        return to_layout(y, data_format)


_convolution(4, "conv2d", "depthwise_conv2d")
_convolution(5, "conv3d")


def _convolve_volumes(
    x: Tensor,
    weight: Tensor,
    strides: Integers,
    padding: Integers,
    dilations: Integers,
    groups: int,
) -> Tensor:
    """Builds a 3-d convolution as a 2-d one.

    Each position along the result's depth becomes one more image in the batch. The planes under
    the window at that position become that image's channels.
    """
    x = pad_axis(x, 2, padding[0], padding[1], 0)
    count = (x.size(2) - (weight.size(2) - 1) * dilations[0] - 1) // strides[0] + 1
    starts = (arange(x.builder, count) * strides[0]).unsqueeze(1)
    planes = x.take(2, starts + weight.positions(2) * dilations[0]).transpose(0, 2, 1, 3, 4, 5)
    images, filters = planes.flatten(2, 3).flatten(0, 1), weight.flatten(1, 2)
    y = images.apply(
        nn.conv2d,
        filters,
        strides=strides[1:],
        padding=padding[2:],
        dilations=dilations[1:],
        groups=groups,
    )
    return y.unflatten(0, x.size(0), count).transpose(0, 2, 1, 3, 4)


@converts("conv2d_transpose", "depthwise_conv2d_transpose")
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    size: Sizes | None,
    *,
    strides: Integers,
    paddings: Integers,
    output_padding: Integers,
    padding_algorithm: str,
    groups: int,
    dilations: Integers,
    data_format: str,
) -> Tensor:
    """Puts zeros between the pixels, and then convolves with flipped filters."""
    x = channels_first(x, data_format)
    require(None not in weight.shape[2:], "needs a filter of a known size")
    dilations = _dilations_under(padding_algorithm, x, weight, dilations)
    spans, extras = _spans(_kernel_of(weight, x), dilations), output_padding or [0, 0]
    require(
        groups > 0 and len(extras) == len(size or extras) == 2, "has wrong groups or output sizes"
    )
    crops = padding_of(x, spans, strides, paddings, padding_algorithm)
    gaps = [0, 0, 0, strides[0] - 1, 0, strides[1] - 1]
    spread = x.unsqueeze(3, 5).apply(nn.pad, before=[0] * 6, after=gaps).flatten(4, 5).flatten(2, 3)
    filters = weight.unflatten(0, groups, weight.size(0) // groups).transpose(0, 2, 1, 3, 4)
    filters = filters.flatten(0, 1).apply(nn.flip, axes=[2, 3])
    padding = [spans[i] - 1 + extra for i in (0, 1) for extra in (0, max(extras[i], 0))]
    y = spread.apply(nn.conv2d, filters, padding=padding, dilations=dilations, groups=groups)
    for i, (before, after) in enumerate(crops):
        end = (x.size(2 + i) - 1) * strides[i] + (spans[i] + extras[i] - after)
        y = y.cut(2 + i, before, size[i] + before if size else end)
    return to_layout(y, data_format)
