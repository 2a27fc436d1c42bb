"""Convolution and pooling. `nn` has them for NCHW only."""

from __future__ import annotations

from math import inf

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import Integers, Sizes, choice, converts
from pyir_opt.importers.paddle.tensors import Tensor
from pyir_opt.ir import FloatType, require


def to_nchw(x: Tensor, data_format: str) -> Tensor:
    is_nhwc = choice(data_format, "the layout", "NCHW", "NHWC", "AnyLayout") == "NHWC"
    return x.of_rank(4).transpose(0, 3, 1, 2) if is_nhwc else x.of_rank(4)


def from_nchw(x: Tensor, data_format: str) -> Tensor:
    return x.transpose(0, 2, 3, 1) if data_format == "NHWC" else x


def _require_pairs(*pairs: Integers) -> None:
    fit = all(len(pair) == 2 and min(pair) > 0 for pair in pairs)
    require(fit, "needs two positive numbers each for its window, strides and dilations")


def _explicit(paddings: Integers, algorithm: str) -> Integers:
    """Top, bottom, left and right."""
    require(len(paddings) in (2, 4), "needs two or four amounts of padding")
    if choice(algorithm, "the padding", "EXPLICIT", "VALID") == "VALID":
        return [0] * 4
    return paddings if len(paddings) == 4 else [amount for amount in paddings for _ in range(2)]


def _same(
    x: Tensor, kernel: Integers, strides: Integers, fill: float | None
) -> tuple[Tensor, Integers]:
    """The padding that gives a window for each stride. If that is not static, `x` is padded."""
    _require_pairs(kernel, strides)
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
        (x, padding), dilations = _same(x, _kernel_of(weight), strides, 0), [1, 1]
    else:
        padding = _explicit(paddings, padding_algorithm)
    y = x.apply(
        nn.conv2d, weight, strides=strides, padding=padding, dilations=dilations, groups=groups
    )
    return from_nchw(y, data_format)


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
    _require_pairs(kernel, strides, dilations)
    extras = output_padding or [0, 0]
    require(
        groups > 0 and len(extras) == len(size or extras) == 2, "has wrong groups or output sizes"
    )
    crops = _explicit(paddings, padding_algorithm)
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


def _pooled(
    x: Tensor,
    kind: str,
    kernel: Integers,
    strides: Integers,
    padding: Integers,
    ceil_mode: bool,
    exclusive: bool = False,
) -> Tensor:
    _require_pairs(kernel, strides)
    window = {"kernel": kernel, "strides": strides, "padding": padding, "ceil_mode": ceil_mode}
    y = x.apply(nn.pool2d, kind=kind, exclusive=exclusive and kind == "avg", **window)
    overhangs = ceil_mode and any(padding[2 * i + 1] + strides[i] > kernel[i] for i in (0, 1))
    if overhangs and kind == "max" and isinstance(x.element, FloatType):
        return y.apply(nn.maximum, -x.element.format.maximum)  # Paddle's maximum of no elements
    return y


@converts("pool2d")
def pool2d(
    x: Tensor,
    kernel: Integers,
    *,
    strides: Integers,
    paddings: Integers,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
) -> Tensor:
    x, kind = to_nchw(x, data_format), choice(pooling_type, "the kind", "max", "avg")
    if global_pooling or adaptive:
        size = [1, 1] if global_pooling else kernel
        return from_nchw(x.apply(nn.adaptive_pool2d, kind=kind, size=size), data_format)
    if padding_algorithm == "SAME":
        x, padding = _same(x, kernel, strides, -inf if kind == "max" else None)
    else:
        padding = _explicit(paddings, padding_algorithm)
    return from_nchw(_pooled(x, kind, kernel, strides, padding, ceil_mode, exclusive), data_format)


@converts("max_pool2d_with_index")
def max_pool2d(
    x: Tensor,
    *,
    kernel_size: Integers,
    strides: Integers,
    paddings: Integers,
    adaptive: bool,
    ceil_mode: bool,
) -> Tensor:
    """What an adaptive maximum is saved as. The indices are not computed."""
    if adaptive:
        return x.apply(nn.adaptive_pool2d, kind="max", size=kernel_size)
    return _pooled(x, "max", kernel_size, strides, _explicit(paddings, "EXPLICIT"), ceil_mode)


@converts("pool3d")
def pool3d(
    x: Tensor,
    *,
    kernel_size: Integers,
    strides: Integers,
    paddings: Integers,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    adaptive: bool,
    padding_algorithm: str,
) -> Tensor:
    """Over each plane, and then across the planes. Local response norm is saved as this."""
    choice(data_format, "the layout", "NCDHW")
    choice(padding_algorithm, "the padding", "EXPLICIT")
    require(
        not adaptive and len(paddings) == 3,
        "is adaptive or unevenly padded, which is not supported",
    )
    kind, (batch, channels, depth, _, _) = (
        choice(pooling_type, "the kind", "max", "avg"),
        x.of_rank(5).sizes(),
    )
    padding = _explicit(paddings[1:], "EXPLICIT")
    planes = _pooled(
        x.flatten(1, 2), kind, kernel_size[1:], strides[1:], padding, ceil_mode, exclusive
    )
    rows, padding = planes.reshape([batch, channels, depth, -1]), [paddings[0], paddings[0], 0, 0]
    pooled = _pooled(
        rows, kind, [kernel_size[0], 1], [strides[0], 1], padding, ceil_mode, exclusive
    )
    return pooled.unflatten(3, *planes.sizes()[2:])
