"""Pooling, of images and of volumes."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import Integers, choice, converts
from pyir_opt.importers.paddle.ops.windows import (
    Padding,
    apply_dynamic_padding,
    channels_first,
    padded_for_first_window,
    padding_of,
    require_positive,
    to_layout,
)
from pyir_opt.importers.paddle.tensors import Tensor, where
from pyir_opt.ir import require

_LOWEST = -(2 - 2**-23) * 2**127
"""Paddle starts a maximum from the lowest finite `float32`, whatever the element type."""


class Window(NamedTuple):
    kernel: Integers
    strides: Integers
    padding: Padding
    ceil_mode: bool

    def may_miss_image(self) -> bool:
        """Whether a window can lie wholly outside the image."""
        for extent, stride, amounts in zip(self.kernel, self.strides, self.padding, strict=True):
            # Only 'SAME' padding can be dynamic, and it is always less than the kernel.
            before, after = (extent - 1 if isinstance(n, Tensor) else n for n in amounts)
            if max(before, after + (stride - 1) * self.ceil_mode) >= extent:
                return True
        return False


@converts("pool2d", "pool3d")
def pool(
    x: Tensor,
    *kernel_operand: Integers,
    kernel_size: Integers | None = None,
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
    """`pool2d` takes its kernel as an operand, and `pool3d` as an attribute."""
    kernels = [*kernel_operand, *([kernel_size] if kernel_size else [])]
    require(len(kernels) == 1, "needs one kernel size")
    kernel = kernels[0]
    require(len(kernel) in (2, 3), "needs a window of two or three extents")
    x = channels_first(x, data_format, 2 + len(kernel))
    kind = choice(pooling_type, "the kind", "max", "avg")
    if global_pooling or adaptive:
        # Paddle's kernel would slide a fixed window. Its own layers use `max_pool2d_with_index`.
        require(kind == "avg" or not adaptive, "is an 'adaptive' maximum, which is not supported")
        return to_layout(
            _global_or_adaptive(x, kind, kernel, global_pooling, adaptive), data_format
        )
    padding = padding_of(x, kernel, strides, paddings, padding_algorithm)
    window = Window(kernel, strides, padding, ceil_mode)
    y = _max_pool(x, window) if kind == "max" else _average_pool(x, window, exclusive)
    return to_layout(y, data_format)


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
    """Unlike `pool2d`, this op ignores a NaN. Its second result, the indices, is not computed."""
    x = where(x.of_rank(4) > _LOWEST, x, _LOWEST)
    if global_pooling or adaptive:
        return _global_or_adaptive(x, "max", kernel_size, global_pooling, adaptive)
    padding = padding_of(x, kernel_size, strides, paddings, "EXPLICIT")
    return _max_pool(x, Window(kernel_size, strides, padding, ceil_mode))


def _global_or_adaptive(
    x: Tensor, kind: str, size: Integers, global_pooling: bool, adaptive: bool
) -> Tensor:
    """Global or adaptive pooling, whose windows together cover the image."""
    if global_pooling and adaptive:  # Paddle then takes the image's size as the result's.
        return x
    if global_pooling or size == [1] * (x.rank - 2):
        reduction = nn.reduce_max if kind == "max" else nn.reduce_mean
        return x.apply(reduction, axes=range(2, x.rank), keepdim=True)
    require_positive(x, size)
    return _by_planes(
        x,
        lambda planes: planes.apply(nn.adaptive_pool2d, kind=kind, size=size[-2:]),
        lambda rows: rows.apply(nn.adaptive_pool2d, kind=kind, size=[size[0], size[1] * size[2]]),
    )


def _max_pool(x: Tensor, window: Window) -> Tensor:
    y = _sliding(x, "max", window, exclusive=False)
    return y.apply(nn.maximum, _LOWEST) if window.may_miss_image() else y


def _average_pool(x: Tensor, window: Window, exclusive: bool) -> Tensor:
    """Paddle divides by the size of the window, clipped to the image.

    Unless the average is `exclusive`, Paddle clips to the image plus padding, but uses the leading
    amount of padding at both ends. `nn.pool2d` divides by something else if the two amounts differ,
    or if a window misses the image. In those cases we divide by the whole kernel, and then correct.
    """
    padding = _full_padding(x, window)
    is_static = all(isinstance(amount, int) for pair in padding for amount in pair)
    is_even = all(before == after for before, after in padding)
    if is_static and (exclusive or is_even) and not window.may_miss_image():
        return _sliding(x, "avg", window, exclusive)
    y = _sliding(x, "avg", window, exclusive=False, count_overhang=True)
    per_axis = zip(window.kernel, window.strides, padding, strict=True)
    for axis, (extent, stride, (before, _)) in enumerate(per_axis, 2):
        starts = y.positions(axis) * stride - before
        ends = (starts + extent).apply(nn.minimum, x.size(axis) + (0 if exclusive else before))
        lengths = ends - (starts.apply(nn.maximum, 0) if exclusive else starts)
        y = y * (y.like(extent) / lengths.cast(y.element)).along(axis, y)
    return y


def _full_padding(x: Tensor, window: Window) -> Padding:
    """With `ceil_mode` a window may overhang by `stride - 1`, so it needs that much less room."""
    spans = [
        extent - (stride - 1) * window.ceil_mode
        for extent, stride in zip(window.kernel, window.strides, strict=True)
    ]
    return padded_for_first_window(x, window.padding, spans, window.strides)


def _sliding(
    x: Tensor, kind: str, window: Window, exclusive: bool, count_overhang: bool = False
) -> Tensor:
    """Builds `nn.pool2d`. With `count_overhang`, an average always divides by the whole kernel."""
    kernel, strides, _, ceil_mode = window
    fill = -inf if kind == "max" else 0
    x, amounts = apply_dynamic_padding(x, _full_padding(x, window), kernel, fill)
    if ceil_mode and count_overhang:
        amounts[1::2] = [after + n - 1 for after, n in zip(amounts[1::2], strides, strict=True)]

    def pool2d(x: Tensor, kernel: Integers, strides: Integers, padding: Integers) -> Tensor:
        flags = {"ceil_mode": ceil_mode and not count_overhang, "exclusive": exclusive}
        return x.apply(
            nn.pool2d, kind=kind, kernel=kernel, strides=strides, padding=padding, **flags
        )

    return _by_planes(
        x,
        lambda planes: pool2d(planes, kernel[-2:], strides[-2:], amounts[-4:]),
        lambda rows: pool2d(rows, [kernel[0], 1], [strides[0], 1], [*amounts[:2], 0, 0]),
    )


def _by_planes(
    x: Tensor, within: Callable[[Tensor], Tensor], across: Callable[[Tensor], Tensor]
) -> Tensor:
    """Pools an image with `within`. `nn` has no 3-d pooling, so a volume takes two steps.

    First `within` pools each plane. Then each plane is flattened to one row of an image, and
    `across` pools down its columns.
    """
    if x.rank == 4:
        return within(x)
    planes = within(x.flatten(1, 2))
    rows = planes.flatten(2, 3).unflatten(1, x.size(1), x.size(2))
    return across(rows).unflatten(3, *planes.sizes()[2:])
