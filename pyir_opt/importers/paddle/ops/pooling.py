"""Pooling."""

from __future__ import annotations

from math import inf

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import Integers, choice, converts
from pyir_opt.importers.paddle.ops.windows import (
    explicit_padding,
    from_nchw,
    require_pairs,
    same_padding,
    to_nchw,
)
from pyir_opt.importers.paddle.tensors import Tensor
from pyir_opt.ir import FloatType, require


def _pooled(
    x: Tensor,
    kind: str,
    kernel: Integers,
    strides: Integers,
    padding: Integers,
    ceil_mode: bool,
    exclusive: bool = False,
) -> Tensor:
    require_pairs(kernel, strides)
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
        x, padding = same_padding(x, kernel, strides, -inf if kind == "max" else None)
    else:
        padding = explicit_padding(paddings, padding_algorithm)
    return from_nchw(_pooled(x, kind, kernel, strides, padding, ceil_mode, exclusive), data_format)


@converts("max_pool2d_with_index")
def max_pool2d(
    x: Tensor,
    *,
    kernel_size: Integers,
    strides: Integers,
    paddings: Integers,
    global_pooling: bool,
    adaptive: bool,
    ceil_mode: bool,
) -> Tensor:
    """What an adaptive maximum is saved as. The indices are not computed."""
    if global_pooling or adaptive:
        return x.apply(
            nn.adaptive_pool2d, kind="max", size=[1, 1] if global_pooling else kernel_size
        )
    return _pooled(
        x, "max", kernel_size, strides, explicit_padding(paddings, "EXPLICIT"), ceil_mode
    )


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
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
) -> Tensor:
    """Over each plane, and then across the planes. Local response norm is saved as this."""
    choice(data_format, "the layout", "NCDHW")
    if global_pooling:
        is_max = choice(pooling_type, "the kind", "max", "avg") == "max"
        return x.of_rank(5).apply(
            nn.reduce_max if is_max else nn.reduce_mean, axes=[2, 3, 4], keepdim=True
        )
    choice(padding_algorithm, "the padding", "EXPLICIT")
    require(
        not adaptive and len(paddings) == 3,
        "is adaptive or unevenly padded, which is not supported",
    )
    kind, (batch, channels, depth, _, _) = (
        choice(pooling_type, "the kind", "max", "avg"),
        x.of_rank(5).sizes(),
    )
    padding = explicit_padding(paddings[1:], "EXPLICIT")
    planes = _pooled(
        x.flatten(1, 2), kind, kernel_size[1:], strides[1:], padding, ceil_mode, exclusive
    )
    rows, padding = planes.reshape([batch, channels, depth, -1]), [paddings[0], paddings[0], 0, 0]
    pooled = _pooled(
        rows, kind, [kernel_size[0], 1], [strides[0], 1], padding, ceil_mode, exclusive
    )
    return pooled.unflatten(3, *planes.sizes()[2:])
