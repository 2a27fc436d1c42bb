"""Normalization layers, as in inference."""

from __future__ import annotations

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import Integers, choice, converts, require_inference
from pyir_opt.importers.paddle.ops.windows import channel_axis, to_layout
from pyir_opt.importers.paddle.tensors import Tensor
from pyir_opt.ir import F32, F64, require


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, axis: int) -> Tensor:
    x = x * weight.cast(x.element).along(axis, x) if weight else x
    return x + bias.cast(x.element).along(axis, x) if bias else x


@converts("batch_norm", "sync_batch_norm", overwrites=None)
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    is_test: bool,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> Tensor:
    """`batch_norm_` is in place only on the running statistics, and never on `x`."""
    fixed = use_global_stats or (is_test and not trainable_statistics)
    require_inference(fixed)
    axis = channel_axis(x, data_format)
    wide = x.cast(mean.element)  # The statistics of an f16 tensor are f32.
    y = wide.apply(nn.batch_norm, mean, variance, weight, bias, axis=axis, epsilon=epsilon)
    return y.cast(x.element)


@converts("layer_norm")
def layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, epsilon: float, begin_norm_axis: int
) -> Tensor:
    axis = x.axis(begin_norm_axis)
    affine = [one and _unflattened(one, x, axis) for one in (weight, bias)]
    return x.apply(nn.layer_norm, *affine, axis=axis, epsilon=epsilon)


def _unflattened(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    """Paddle stores a weight or a bias as a vector, however many axes it spans."""
    parameter = parameter.cast(x.element)
    return parameter if parameter.rank == x.rank - axis else parameter.reshape(x.sizes()[axis:])


@converts("rms_norm")
def rms_norm(
    x: Tensor, weight: Tensor | None, *, normalized_shape: Integers, epsilon: float
) -> Tensor:
    axis = x.axis(-len(normalized_shape))
    wide = x if x.element is F64 else x.cast(F32)
    power = wide.apply(nn.square).apply(nn.reduce_mean, axes=range(axis, x.rank), keepdim=True)
    wide = wide * (power + epsilon).apply(nn.rsqrt)
    return (wide * _unflattened(weight, wide, axis) if weight else wide).cast(x.element)


@converts("instance_norm")
def instance_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, epsilon: float
) -> Tensor:
    instances = x.unsqueeze(2) if x.rank == 2 else x
    y = instances.apply(nn.layer_norm, None, None, axis=2, epsilon=epsilon)
    return _affine(y.squeeze(2) if x.rank == 2 else y, weight, bias, 1)


@converts("group_norm")
def group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    epsilon: float,
    groups: int,
    data_format: str,
) -> Tensor:
    require(groups > 0 and x.rank > 1, "needs channels, and at least one group")
    x = x.move_axis(channel_axis(x, choice(data_format, "the layout", "NCHW", "NHWC")), 1)
    grouped = x.unflatten(1, groups, x.size(1) // groups)
    x = grouped.apply(nn.layer_norm, None, None, axis=2, epsilon=epsilon).flatten(1, 2)
    return to_layout(_affine(x, weight, bias, 1), data_format)
