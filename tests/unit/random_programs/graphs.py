"""Ops of the nn dialect. Each step takes a writer and a tensor, and gives a tensor."""

import math

from random_programs.layouts import MOST_AXES, concatenation, factors
from random_programs.writer import ONE, Extent, commas, tensor_type

_UNARY = ["neg", "abs", "square"]
_FLOAT_UNARY = ["relu", "exp", "tanh", "sigmoid", "gelu", "silu", "hardswish", "relu6", "erf"]
_BINARY = ["sub", "add", "mul", "maximum", "minimum"]


def op(w, name, x, *rest, shape=None, element=None):
    text = f"nn.{name} {commas([x, *filter(None, rest)])} : RESULT"
    return w.emit(text, x.shape if shape is None else shape, element or x.element)


def _axis(w, x):
    """An axis, and a way to write it."""
    axis = w.choose(x.rank - 1, w.between(0, x.rank - 1))
    return axis, axis - x.rank * w.chance(0.4)


def _partner(w, x):
    """A tensor that broadcasts to it."""
    shape = x.shape
    if w.chance(0.4):
        shape = [ONE if w.chance(0.3) else n for n in x.shape[w.between(0, x.rank) :]]
    return w.tensor_of(shape, x.element)


def unary(w, x):
    if w.chance(0.15):
        bounds = w.some(["min = 0", f"max = {_partner(w, x)}"], 0.7) or ["max = 1"]
        return op(w, "clip", x, *bounds)
    if x.is_float and w.chance(0.05):
        return op(w, "dropout", x)
    if x.rank > 1 and w.chance(0.08):
        return op(w, w.choose("triu", "tril"), x, f"diagonal = {w.between(-1, 1)}")
    return op(w, w.choose(*_UNARY, *_FLOAT_UNARY * x.is_float), x)


def binary(w, x):
    a, b = w.shuffled([x, _partner(w, x)])
    if w.chance(0.1):
        condition = w.scalar(f"nn.less {a}, {b} : {tensor_type(x.shape, 'i1')}")
        return op(w, "where", condition, a, _partner(w, x), shape=x.shape, element=x.element)
    return op(w, w.choose(*_BINARY, *["div"] * x.is_float), a, b, shape=x.shape)


def scale(w, x):
    factor = w.choose(2, 0.125, 1, -4, 3, 0) if x.is_float else w.choose(2, 1, -3)
    return op(w, "scale", x, f"scale = {factor}", w.chance(0.2) and "bias = 1")


def cast(w, x):
    return op(w, "cast", x, element=w.choose("f32", "f64", "f16"))


def full(w, x):
    sizes = commas(_size(w, x, axis) for axis in range(x.rank))
    number = w.number(x.element)
    w.emit(f"nn.full value = {number}, shape = [{sizes}] : RESULT", x.shape, x.element)
    return binary(w, x)


def _size(w, x, axis):
    """The extent as a literal, or else read from the tensor as Paddle does it."""
    if not x.shape[axis].dynamic:
        return x.shape[axis]
    shape = w.scalar(f"nn.shape {x} : tensor<{x.rank}xi64>")
    bounds = f"axes = [0], starts = [{axis}], ends = [{axis + 1}], decrease_axis = [0]"
    return w.scalar(f"nn.slice {shape}, {bounds} : tensor<i64>")


def transpose(w, x, perm=None):
    perm = perm or w.shuffled(range(x.rank))
    return op(w, "transpose", x, f"perm = {perm}", shape=[x.shape[axis] for axis in perm])


def view(w, x):
    if not x.rank or w.chance(0.2):
        return _unsqueeze(w, x)
    axis, written = _axis(w, x)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if extent == ONE:
        return op(w, "squeeze", x, f"axes = [{written}]", shape=before + after)
    if x.rank >= MOST_AXES or w.chance(0.4):
        start = w.between(0, axis)
        shape = [*x.shape[:start], math.prod(x.shape[start : axis + 1], start=ONE), *after]
        return op(w, "flatten", x, f"start_axis = {start}", f"stop_axis = {written}", shape=shape)
    parts = factors(w, extent)
    if extent.dynamic and not all(n.least for n in after):
        return op(w, "identity", x)  # an extent cannot be inferred next to a zero
    sizes = ["keep" if w.chance(0.5) or extent.dynamic else _size(w, x, n) for n in range(axis)]
    sizes += [-1 if part.dynamic else part for part in parts]
    sizes += [_size(w, x, n) for n in range(axis + 1, x.rank)]
    return op(w, "reshape", x, f"shape = [{commas(sizes)}]", shape=[*before, *parts, *after])


def _unsqueeze(w, x):
    if x.rank >= MOST_AXES or w.chance(0.3):
        return op(w, "identity", x)
    axis = w.between(0, x.rank)
    return op(w, "unsqueeze", x, f"axes = [{axis}]", shape=[*x.shape[:axis], ONE, *x.shape[axis:]])


def slice_(w, x):
    if not x.rank or not x.shape[(axes := _axis(w, x))[0]].least:
        return view(w, x)
    axis, written = axes
    extent, shape = x.shape[axis], list(x.shape)
    start, step = w.between(0, extent.least - 1), w.choose(1, 1, 2)
    end = w.between(start + 1, extent.least)
    shape[axis] = Extent.of(len(range(start, end, step)))
    if drops := shape[axis] == ONE and w.chance(0.5):
        del shape[axis]
    bounds = f"axes = [{written}], starts = [{start}], ends = [{end}], steps = [{step}]"
    return op(w, "slice", x, bounds, drops and f"decrease_axis = [{axis}]", shape=shape)


def broadcast(w, x, batch=None):
    if batch is None and x.rank >= MOST_AXES:
        return view(w, x)
    added = batch or Extent.of(w.between(1, 3))
    sizes = commas([added, *(_size(w, x, axis) for axis in range(x.rank))])
    return op(w, "broadcast_to", x, f"shape = [{sizes}]", shape=[added, *x.shape])


def movement(w, x):
    if not x.rank:
        return view(w, x)
    axis, written = _axis(w, x)
    match w.choose("concat", "flip", "pad", "split", "stack"):
        case "concat":
            axis, other, shape = concatenation(w, x)
            return op(w, "concat", x, other, f"axis = {axis}", shape=shape)
        case "pad":
            amounts = [int(n == axis) for n in range(x.rank)]
            shape = [extent + 2 * n for extent, n in zip(x.shape, amounts, strict=True)]
            return op(w, "pad", x, f"before = {amounts}, after = {amounts}, value = 1", shape=shape)
        case "split" if x.shape[axis].is_multiple_of(2):
            half = x._replace(shape=(*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :]))
            return w.emit_many(f"nn.split {x}, axis = {written} : RESULT", [half, half])[-1]
        case "stack" if x.rank < MOST_AXES:
            shape = [*x.shape[:axis], ONE * 2, *x.shape[axis:]]
            return op(w, "stack", x, w.tensor_of(x.shape, x.element), f"axis = {axis}", shape=shape)
    return op(w, "flip", x, f"axes = [{written}]")


def reduction(w, x, keepdim=None):
    axes = w.shuffled(w.some(range(x.rank), 0.4)) or list(range(x.rank))[w.choose(-1, -1, 0) :]
    keepdim = keepdim or w.chance(0.5)
    shape = [ONE if n in axes else x.shape[n] for n in range(x.rank) if keepdim or n not in axes]
    written = f"axes = {[axis - x.rank * w.chance(0.3) for axis in axes]}"
    name = w.choose("sum", "max", "min", *["mean"] * x.is_float)
    return op(w, f"reduce_{name}", x, written, keepdim and "keepdim", shape=shape)


def normalization(w, x):
    kind = w.choose("spelt out", "softmax", "layer_norm", "log_softmax", "batch_norm")
    if kind == "spelt out" or not (x.rank and x.is_float):
        statistic = reduction(w, unary(w, x) if w.chance(0.5) else x, keepdim=True)
        return op(w, w.choose("sub", "mul"), x, statistic)
    axis, written = _axis(w, x)
    if kind.endswith("softmax"):
        return op(w, kind, x, f"axis = {written}")
    shape = x.shape[axis:] if kind == "layer_norm" else x.shape[axis : axis + 1]
    affine = [f"{role} = {w.tensor_of(shape, x.element)}" for role in w.some(["weight", "bias"])]
    if kind == "batch_norm":
        variance = op(w, "exp", w.tensor_of(shape, x.element))
        affine = [w.tensor_of(shape, x.element), variance, *affine]
    return op(w, kind, x, *affine, f"axis = {written}")


def _swapped(items):
    return [*items[:-2], items[-1], items[-2]]


def _operand(w, shape, element):
    """A tensor of this shape, at the end of a chain of ops that may fold into a product."""
    kind = w.choose("none", "scale", "transpose", "broadcast", "none", "identity", "cast")
    if kind == "scale":
        return scale(w, _operand(w, shape, element))
    if kind == "transpose":
        perm = w.shuffled(range(len(shape))) if w.chance(0.3) else _swapped(range(len(shape)))
        source = [shape[perm.index(axis)] for axis in range(len(shape))]
        return transpose(w, _operand(w, source, element), perm)
    if kind == "broadcast" and len(shape) > 2 and not shape[0].dynamic:
        return broadcast(w, _operand(w, shape[1:], element), shape[0])
    if kind == "identity":
        return op(w, "identity", _operand(w, shape, element))
    if kind == "cast" and element == "f32":
        return op(w, "cast", _operand(w, shape, w.choose("f64", "f16")), element=element)
    return w.tensor_of(shape, element)


def matmul(w, x):
    if x.rank < 2:
        return broadcast(w, x)
    scales = ["scale_a = 3", "scale_b = -5", "alpha = 2"]
    flags = w.some(["trans_a", "trans_b", "trans_out", *scales], 0.2)
    *batch, rows, inner = _swapped(x.shape) if "trans_a" in flags else x.shape
    columns = w.choose(w.extent(), rows, inner)
    other, shape = [*batch[w.choose(0, 0, 1) :], inner, columns], [*batch, rows, columns]
    lhs = _operand(w, x.shape, x.element) if w.chance(0.6) else x
    rhs = _operand(w, _swapped(other) if "trans_b" in flags else other, x.element)
    y = op(w, "matmul", lhs, rhs, *flags, shape=_swapped(shape) if "trans_out" in flags else shape)
    for follower in w.shuffled(w.some([scale, transpose, cast], 0.25)):
        y = follower(w, y)
    return y
