"""Convolutions, and what pooling shares with them. `nn` has both for NCHW only."""

from __future__ import annotations

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import Integers, Sizes, choice, converts
from pyir_opt.importers.paddle.tensors import Tensor, arange
from pyir_opt.ir import require


def to_nchw(x: Tensor, data_format: str) -> Tensor:
    is_nhwc = choice(data_format, "the layout", "NCHW", "NHWC", "AnyLayout") == "NHWC"
    return x.of_rank(4).transpose(0, 3, 1, 2) if is_nhwc else x.of_rank(4)


def from_nchw(x: Tensor, data_format: str) -> Tensor:
    return x.transpose(0, 2, 3, 1) if data_format == "NHWC" else x


def require_pairs(*pairs: Integers) -> None:
    fit = all(len(pair) == 2 and min(pair) > 0 for pair in pairs)
    require(fit, "needs two positive numbers each for its window, strides and dilations")


def explicit_padding(paddings: Integers, algorithm: str) -> Integers:
    """Top, bottom, left and right."""
    require(len(paddings) in (2, 4), "needs two or four amounts of padding")
    if choice(algorithm, "the padding", "EXPLICIT", "VALID") == "VALID":
        return [0] * 4
    return paddings if len(paddings) == 4 else [amount for amount in paddings for _ in range(2)]


def same_padding(
    x: Tensor, kernel: Integers, strides: Integers, fill: float | None
) -> tuple[Tensor, Integers]:
    """The padding that gives a window for each stride. If that is not static, `x` is padded."""
    require_pairs(kernel, strides)
    padding = []
    for axis, reach, stride in zip((2, 3), kernel, strides, strict=True):
        total = reach - 1 - (0 if stride == 1 else (x.size(axis) - 1) % stride)
        if isinstance(total, int):
            padding += [max(total, 0) // 2, (max(total, 0) + 1) // 2]
            continue
        require(fill is not None, "has 'SAME' padding on an unknown extent, which is not supported")
        before, after = (
            [n * (one == axis) for one in range(4)] for n in ((reach - 1) // 2, reach // 2)
        )
        x = x.apply(nn.pad, before=before, after=after, value=fill)
        x = x.cut(axis, before[axis] - total.apply(nn.maximum, 0) // 2)
        padding += [0, 0]
    return x, padding


def _kernel_of(weight: Tensor) -> Integers:
    return [extent or 0 for extent in weight.of_rank(4).shape[2:]]


@converts("conv2d", "depthwise_conv2d")
def conv2d(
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
    x = to_nchw(x, data_format)
    if padding_algorithm == "SAME":  # with which Paddle ignores the dilations
        (x, padding), dilations = same_padding(x, _kernel_of(weight), strides, 0), [1, 1]
    else:
        padding = explicit_padding(paddings, padding_algorithm)
    y = x.apply(
        nn.conv2d, weight, strides=strides, padding=padding, dilations=dilations, groups=groups
    )
    return from_nchw(y, data_format)


@converts("conv3d")
def conv3d(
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
    """The planes under a window become more channels of an image, and depth joins the batch."""
    choice(data_format, "the layout", "NCDHW")
    choice(padding_algorithm, "the padding", "EXPLICIT")
    fit = len(strides) == len(paddings) == len(dilations) == 3 and strides[0] > 0
    require(fit, "needs three strides, paddings and dilations")
    amounts, taps = [0, 0, paddings[0], 0, 0], weight.of_rank(5).size(2)
    x = x.apply(nn.pad, before=amounts, after=amounts)
    count = (x.size(2) - (taps - 1) * dilations[0] - 1) // strides[0] + 1
    starts = (arange(x.builder, count) * strides[0]).unsqueeze(1)
    planes = x.take(2, starts + weight.positions(2) * dilations[0]).transpose(0, 2, 1, 3, 4, 5)
    y = (
        planes.flatten(2, 3)
        .flatten(0, 1)
        .apply(
            nn.conv2d,
            weight.flatten(1, 2),
            strides=strides[1:],
            padding=explicit_padding(paddings[1:], "EXPLICIT"),
            dilations=dilations[1:],
            groups=groups,
        )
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
    """A plain convolution with mirrored filters, over an image with zeros between its pixels."""
    x, kernel = to_nchw(x, data_format), _kernel_of(weight)
    require_pairs(kernel, strides, dilations)
    extras = output_padding or [0, 0]
    require(
        groups > 0 and len(extras) == len(size or extras) == 2, "has wrong groups or output sizes"
    )
    crops = explicit_padding(paddings, padding_algorithm)
    reaches = [(extent - 1) * gap for extent, gap in zip(kernel, dilations, strict=True)]
    gaps = [0, 0, 0, strides[0] - 1, 0, strides[1] - 1]
    spread = x.unsqueeze(3, 5).apply(nn.pad, before=[0] * 6, after=gaps).flatten(4, 5).flatten(2, 3)
    filters = weight.unflatten(0, groups, weight.size(0) // groups).transpose(0, 2, 1, 3, 4)
    filters = filters.flatten(0, 1).apply(nn.flip, axes=[2, 3])
    padding = [
        reaches[0],
        reaches[0] + max(extras[0], 0),
        reaches[1],
        reaches[1] + max(extras[1], 0),
    ]
    y = spread.apply(nn.conv2d, filters, padding=padding, dilations=dilations, groups=groups)
    for i in range(2):
        whole = (x.size(2 + i) - 1) * strides[i] + (reaches[i] + 1 + extras[i] - crops[2 * i + 1])
        y = y.cut(2 + i, crops[2 * i], size[i] + crops[2 * i] if size else whole)
    return from_nchw(y, data_format)
