"""Reductions, and searches along an axis. An empty list of axes means all of them."""

from __future__ import annotations

from math import inf

from pyir_opt.dialects import nn
from pyir_opt.dialects.scalars import limits
from pyir_opt.importers.paddle.checks import check_at_most, check_indices
from pyir_opt.importers.paddle.converters import Integers, ResultType, converts
from pyir_opt.importers.paddle.ops.indexing import take_along_axis
from pyir_opt.importers.paddle.ops.shapes import numel
from pyir_opt.importers.paddle.structured import build_loop, insert_row
from pyir_opt.importers.paddle.tensors import Size, Tensor, full, where
from pyir_opt.ir import F32, I1, I64, FloatType, OpDef, Type

_LOG_OF_ZERO = -1e20
"""Paddle's cross entropy uses this in place of `-inf`."""


def _reduced(x: Tensor, defn: OpDef, axes: Integers, keepdim: bool) -> Tensor:
    if defn is nn.reduce_mean and not x.is_float:  # Paddle takes it in `float32`, and casts back
        return _reduced(x.cast(F32), defn, axes, keepdim).cast(x.element)
    if x.element is I1:
        defn = {nn.reduce_sum: nn.reduce_max, nn.reduce_prod: nn.reduce_min}.get(defn, defn)
    return x.apply(defn, axes=axes, keepdim=keepdim) if x.rank else x


def _axes_as_operand(name: str, defn: OpDef) -> None:
    @converts(name)
    def convert(
        stated: ResultType, x: Tensor, axes: Integers, *, keepdim: bool, reduce_all: bool = False
    ) -> Tensor:
        return _reduced(x.cast(stated.element), defn, [] if reduce_all else axes, keepdim)


def _axes_as_attribute(name: str, defn: OpDef, element: Type | None = None) -> None:
    """The file gives the result the operand's type, even for `any` and `all` of numbers."""

    @converts(name)
    def convert(stated: ResultType, x: Tensor, *, axis: Integers, keepdim: bool) -> Tensor:
        return _reduced(x.cast(element or x.element), defn, axis, keepdim).cast(stated.element)


for _name in "sum", "mean", "prod", "max", "min":
    _axes_as_operand(_name, nn.dialect.ops[f"reduce_{_name}"])
_axes_as_attribute("amax", nn.reduce_max)
_axes_as_attribute("amin", nn.reduce_min)
_axes_as_attribute("any", nn.reduce_max, I1)
_axes_as_attribute("all", nn.reduce_min, I1)


@converts("mean_all")
def mean_all(x: Tensor) -> Tensor:
    return _reduced(x, nn.reduce_mean, [], keepdim=False)


@converts("cross_entropy_with_softmax")
def cross_entropy(
    x: Tensor, labels: Tensor, *, soft_label: bool, use_softmax: bool, ignore_index: int, axis: int
) -> tuple[Tensor, Tensor]:
    """Returns the probabilities and the loss."""
    if use_softmax:
        logs = x.apply(nn.log_softmax, axis=axis)
        x = logs.apply(nn.exp)
    else:
        logs = x.apply(nn.log).apply(nn.maximum, _LOG_OF_ZERO)
    if soft_label:
        terms = where(labels.cast(I1), logs * labels, 0)  # This avoids `-inf * 0`.
    else:
        labels = labels.cast(I64)
        if labels.size(axis) != 1:  # The extent must be 1, and only a static 1 broadcasts.
            labels = labels.squeeze(axis).unsqueeze(axis)
        counts = labels.apply(nn.not_equal, ignore_index)
        check_indices(where(counts, labels, 0), x.size(axis), from_end=False)
        named = x.positions(axis).along(axis, x).apply(nn.equal, labels)
        terms = where(named & counts, logs, 0)
    return x, -_reduced(terms, nn.reduce_sum, [axis], keepdim=True)


@converts("argmax")
def argmax(x: Tensor, axis: int, *, keepdims: bool, flatten: bool, dtype: Type) -> Tensor:
    if isinstance(x.element, FloatType):  # Paddle starts from the lowest number, so no NaN wins
        lowest = -x.element.format.maximum
        x = where(x > lowest, x, lowest)
    if flatten or not x.rank:
        place = x.flatten().apply(nn.argmax, axis=0, element=dtype)
        return place.reshape([1] * x.rank) if keepdims else place
    return x.apply(nn.argmax, axis=axis, keepdim=keepdims, element=dtype)


@converts("argmin")
def argmin(x: Tensor, axis: int, *, keepdims: bool, flatten: bool, dtype: Type) -> Tensor:
    return argmax(_in_reverse_order(x), axis, keepdims=keepdims, flatten=flatten, dtype=dtype)


def _in_reverse_order(x: Tensor) -> Tensor:
    return -x if x.is_float else x.apply(nn.not_)  # Negating the least integer would overflow.


@converts("logsumexp")
def logsumexp(x: Tensor, *, axis: Integers, keepdim: bool, reduce_all: bool) -> Tensor:
    axes = [] if reduce_all or not x.rank else axis
    peak = _reduced(x, nn.reduce_max, axes, True)
    peak = where(abs(peak) < inf, peak, 0)
    result = _reduced((x - peak).apply(nn.exp), nn.reduce_sum, axes, True).apply(nn.log) + peak
    return result if keepdim else result.squeeze(*axes or range(x.rank))


@converts("p_norm")
def p_norm(x: Tensor, *, porder: float, axis: int, keepdim: bool, asvector: bool) -> Tensor:
    norm = _p_norm(x, porder, [] if asvector else [axis], keepdim)
    if 0 <= porder < inf or all(x.shape):
        return norm
    return where(numel(x) > 0, norm, 0)  # the norm of no elements is 0, of whatever order


def _p_norm(x: Tensor, porder: float, axes: Integers, keepdim: bool) -> Tensor:
    if abs(porder) == inf:
        return _reduced(abs(x), nn.reduce_max if porder > 0 else nn.reduce_min, axes, keepdim)
    if porder == 2:
        return _reduced(x.apply(nn.square), nn.reduce_sum, axes, keepdim).apply(nn.sqrt)
    if porder in (0, 1):
        terms = abs(x) if porder else x.cast(I1).cast(x.element)
        return _reduced(terms, nn.reduce_sum, axes, keepdim)
    total = _reduced(abs(x).apply(nn.pow_, porder), nn.reduce_sum, axes, keepdim)
    return total.apply(nn.pow_, 1 / porder)


@converts("frobenius_norm")
def frobenius_norm(x: Tensor, axes: Integers, *, keep_dim: bool, reduce_all: bool) -> Tensor:
    return _p_norm(x, 2, [] if reduce_all else axes, keep_dim)


@converts("cumsum")
def cumsum(x: Tensor, axis: int, *, flatten: bool, exclusive: bool, reverse: bool) -> Tensor:
    """Each element sums a masked copy of its whole row, which takes quadratic time."""
    if not flatten and not x.rank:
        return x
    x, axis = (x.flatten(), 0) if flatten else (x, x.axis(axis))
    places, terms = x.positions(axis), x.unsqueeze(axis)
    ahead = places.along(axis, terms) - places.along(axis + 1, terms)
    counts = (-ahead if reverse else ahead) > (0 if exclusive else -1)
    return where(counts, terms, 0).apply(nn.reduce_sum, axes=[axis + 1])


@converts("topk")
def topk(x: Tensor, count: Size, *, axis: int, largest: bool) -> tuple[Tensor, Tensor]:
    if x.rank and 0 not in x.shape:
        check_at_most(count, x.size(axis), "a 'k' that is at most the extent of its axis")
    return _sorted_prefix(x, count, axis, largest)


def _sorted_prefix(x: Tensor, count: Size, axis: int, largest: bool) -> tuple[Tensor, Tensor]:
    """Returns the first `count` elements in sorted order, and their indices.

    This is a selection sort: each iteration picks the first of the best elements that are left.
    A NaN sorts above infinity.
    """
    if not x.rank:
        return x, full(x.builder, 0, I64)
    axis, builder = x.axis(axis), x.builder
    sizes = x.sizes()
    if 0 in (shape := [*sizes[:axis], count, *sizes[axis + 1 :]]):
        return full(builder, 0, x.element, shape), full(builder, 0, I64, shape)
    keys = x if largest else _in_reverse_order(x)
    places, is_nan = x.positions(axis).along(axis, x), x.apply(nn.not_equal, x)

    def iterate(done: Tensor, picked: Tensor, free: Tensor) -> list[Tensor]:
        numbers = where(free & is_nan.apply(nn.not_), keys, limits(x.element)[0])
        best = numbers.apply(nn.reduce_max, axes=[axis], keepdim=True)
        # The best number scores 2 and the other numbers 0. A NaN scores just above or just below.
        scores = where(
            is_nan, places.like(3 if largest else 1), keys.apply(nn.equal, best).cast(I64) * 2
        )
        place = where(free, scores, 0).apply(nn.argmax, axis=axis, element=I64)
        free &= places.apply(nn.not_equal, place.unsqueeze(axis))
        return [done + 1 < count, done + 1, insert_row(picked, done, place), free]

    zero = full(builder, 0, I64)
    initial = full(builder, 0, I64, [count, *sizes[:axis], *sizes[axis + 1 :]])
    _, picked, _ = build_loop(
        [zero < count, zero, initial, full(builder, True, I1, sizes)], iterate
    )
    indices = picked.move_axis(0, axis)
    return take_along_axis(x, indices, axis=axis), indices


@converts("argsort")
def argsort(x: Tensor, *, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    return _sorted_prefix(x, x.size(axis) if x.rank else 1, axis, descending)
