"""Activations, and dropout. Those that `nn` lacks are built from their formulas."""

from __future__ import annotations

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.converters import choice, converts, require_inference
from pyir_opt.importers.paddle.ops.arithmetic import unary
from pyir_opt.importers.paddle.ops.windows import channel_axis
from pyir_opt.importers.paddle.tensors import Number, Tensor, where
from pyir_opt.ir import require

for _name in "relu", "relu6", "sigmoid", "hardswish", "silu":
    unary(_name, nn.dialect.ops[_name])
unary("swish", nn.silu)

_SOFTPLUS_THRESHOLD = 20
"""Above this, `nn.softplus` gives its operand unchanged. `nn.mish` uses the same threshold."""


@converts("gelu")
def gelu(x: Tensor, *, approximate: bool) -> Tensor:
    return x.apply(nn.gelu, approximate=approximate)


@converts("leaky_relu")
def leaky_relu(x: Tensor, *, negative_slope: float) -> Tensor:
    return x.apply(nn.leaky_relu, slope=negative_slope)


@converts("rrelu")
def rrelu(x: Tensor, *, lower: float, upper: float, is_test: bool) -> Tensor:
    require_inference(is_test)
    return x.apply(nn.leaky_relu, slope=(lower + upper) / 2)


@converts("prelu")
def prelu(x: Tensor, slope: Tensor, *, data_format: str, mode: str) -> Tensor:
    if choice(mode, "mode", "all", "channel", "element") == "channel":
        slope = slope.flatten().along(channel_axis(x, data_format), x)
    else:
        slope = slope.reshape([] if mode == "all" else x.sizes()[1:])
    return where(x > 0, x, x * slope)


@converts("elu")
def elu(x: Tensor, *, alpha: float) -> Tensor:
    return x.apply(nn.elu, alpha=alpha)


@converts("selu")
def selu(x: Tensor, *, scale: float, alpha: float) -> Tensor:
    return x.apply(nn.elu, alpha=alpha) * scale


@converts("celu")
def celu(x: Tensor, *, alpha: float) -> Tensor:
    return where(x < 0, (x / alpha).apply(nn.expm1) * alpha, x)


@converts("hardsigmoid")
def hardsigmoid(x: Tensor, *, slope: float, offset: float) -> Tensor:
    return x.apply(nn.hardsigmoid, slope=slope, offset=offset)


@converts("hardtanh")
def hardtanh(x: Tensor, *, t_min: float, t_max: float) -> Tensor:
    return x.apply(nn.clip, None, None, min=t_min, max=t_max)


@converts("softplus")
def softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    if (beta, threshold) == (1, _SOFTPLUS_THRESHOLD):
        return x.apply(nn.softplus)
    scaled = x * beta
    return where(scaled > threshold, x, scaled.apply(nn.exp).apply(nn.log1p) / beta)


@converts("mish")
def mish(x: Tensor, *, lambda_: float) -> Tensor:
    if lambda_ == _SOFTPLUS_THRESHOLD:
        return x.apply(nn.mish)
    return x * softplus(x, beta=1, threshold=lambda_).apply(nn.tanh)


@converts("logsigmoid")
def logsigmoid(x: Tensor) -> Tensor:
    return -(-x).apply(nn.softplus)


@converts("softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


@converts("stanh")
def stanh(x: Tensor, *, scale_a: float, scale_b: float) -> Tensor:
    return (x * scale_a).apply(nn.tanh) * scale_b


@converts("tanh_shrink")
def tanh_shrink(x: Tensor) -> Tensor:
    return x - x.apply(nn.tanh)


@converts("hardshrink")
def hardshrink(x: Tensor, *, threshold: float) -> Tensor:
    return x * abs(x).apply(nn.greater_equal, threshold).cast(x.element)


@converts("softshrink")
def softshrink(x: Tensor, *, threshold: float) -> Tensor:
    return x - hardtanh(x, t_min=-threshold, t_max=threshold)


@converts("thresholded_relu")
def thresholded_relu(x: Tensor, *, threshold: float, value: float) -> Tensor:
    return where(x.apply(nn.less_equal, threshold), x.like(value), x)


@converts("swiglu")
def swiglu(gate: Tensor, x: Tensor | None) -> Tensor:
    if x is None:
        gate, x = gate.split(-1, 2)
    return gate.apply(nn.silu) * x


@converts("maxout")
def maxout(x: Tensor, *, groups: int, axis: int) -> Tensor:
    require(groups > 0, "needs at least one group")
    grouped = x.unflatten(axis, x.size(axis) // groups, groups)
    return grouped.apply(nn.reduce_max, axes=[x.axis(axis) + 1])


@converts("softmax")
def softmax(x: Tensor, *, axis: int) -> Tensor:
    return x.apply(nn.softmax, axis=axis) if x.rank else x.like(1)


@converts("log_softmax")
def log_softmax(x: Tensor, *, axis: int) -> Tensor:
    return x.apply(nn.log_softmax, axis=axis) if x.rank else x.like(0)


@converts("dropout")
def dropout(
    x: Tensor, seed: Tensor | None, p: Number, *, is_test: bool, mode: str, fix_seed: bool = False
) -> Tensor:
    upscales = choice(mode, "mode", "upscale_in_train", "downgrade_in_infer") == "upscale_in_train"
    if is_test:
        return x if upscales else x * (1 - p)
    require(seed is None and not fix_seed, "has a 'seed' in training, which is not supported")
    require(not isinstance(p, Tensor), "needs a constant probability in training")
    return x.apply(nn.dropout, p=p) * (1 if upscales else 1 - p)
