"""Gathers a chain into one scale and one shift for each channel, and gives them to the layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects import arith
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.dialects.numeric import Array, dtype_of, np
from pyir_opt.ir import F32, FloatType, Type, Value
from pyir_opt.ir.floats import FloatFormat
from pyir_opt.passes.fold_batch_norm.chains import (
    Link,
    Move,
    Step,
    follow,
    link_through,
    remove_steps,
)
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.transforms.constant_values import Constant, NotComputed, inverted, move_axes
from pyir_opt.transforms.layers import SMALL, Layer, readers_of

_MOST_CHANNELS = 1 << 24


class Norm(NamedTuple):
    """What the first links of a chain do to a layer's result."""

    links: Sequence[Link]
    scale: Array
    shift: Array
    """Both are compact arrays over the layer's result."""


def fold_into(layer: Layer, rw: Rewriter, shapes: Shapes) -> Miss | None:
    """A chain that only shifts is left alone: it is a bias, and folding it would save nothing."""
    op = layer.op
    links = list(follow(op.result, rw, shapes))
    if not _scales(links):
        end = links[-1].result if links else op.result
        return _other_reader(end, rw, shapes) if rw.listeners else None
    if _converts_weights(layer):
        return Miss("the op converts its weights")
    try:
        with np.errstate(all="ignore"):
            norm = _gather(layer, links)
            start, addend = _folded_shift(layer, norm, shapes)
            weights = _folded_weights(layer, norm)
    except NotComputed as reason:
        return Miss(str(reason))
    steps = [link for link in norm.links if isinstance(link, Step)]
    hosts = list(dict.fromkeys(step.host for step in steps))
    names = ", ".join(str(host.results[0]) for host in hosts)
    new = layer.rebuild(rw.before(op), weights, start, op.result.type)
    rw.replace(op, new)
    if addend.any():
        (reader,) = readers_of(new.result)  # If this is in a group, the addition joins it.
        total = layer.build_sum(rw.before(new), new.result, addend, reader)
        rw.replace_uses(new.result, total.result, lambda user: user is reader)
    remove_steps(steps, rw, shapes)
    rw.commit("fold-into-weights", new, f"folded the scale and shift of {names}")
    return None


def _scales(links: Sequence[Link]) -> bool:
    return any(isinstance(link, Step) and link.scales for link in links)


def _other_reader(value: Value, rw: Rewriter, shapes: Shapes) -> Miss | None:
    """Explains a chain that ends at a value, though one of that value's readers is a norm.

    A scale by a single number does not count, since activations such as GELU have one.
    """
    readers = readers_of(value)
    for reader in readers if len(readers) > 1 else ():
        link = link_through(reader, value, rw, shapes)
        if link and any(map(_scales_channels, [link, *follow(link.result, rw, shapes)])):
            return Miss(f"{value} has another reader, which needs it unscaled")
    return None


def _scales_channels(link: Link) -> bool:
    constants = link.constants if isinstance(link, Step) and link.scales else ()
    return not all(ACTUAL.splat(x) for constant in constants for x in constant.stored)


def _converts_weights(layer: Layer) -> bool:
    """Whether the op does more to a weight than to widen it, before it multiplies."""
    users = layer.view.body.args[layer.side].users if layer.view else ()
    return any(op.defn not in (arith.extf, arith.mulf) for op in users)


def _format(type: Type) -> FloatFormat:
    assert isinstance(type.element, FloatType)
    return type.element.format


# The scale and the shift.


def _gather(layer: Layer, links: Sequence[Link]) -> Norm:
    """Returns the longest norm that the chain starts with. Raises `NotComputed` if there is none.

    The number of each element's channel is carried along the chain, through its moves. A norm may
    end only in the type of least range so far, since its results will pass through all of them.
    """
    type, extents = layer.op.result.type, layer.weights.value.type.shape
    shape = [1] * type.rank
    for axis, extent in zip(layer.axes, extents, strict=True):
        if axis is not None and extent and extent == type.shape[axis]:
            shape[axis] = extent
    if (count := math.prod(shape)) > _MOST_CHANNELS:
        raise NotComputed("there are too many channels")
    channels = np.arange(count).reshape(shape)
    scale, shift = np.ones(count), np.zeros(count)
    norm, least, is_scaled = None, _format(type).maximum, False
    reason = "the norm's results could overflow a narrower type that they would pass through"
    for index, link in enumerate(links):
        try:
            if isinstance(link, Move):
                channels = link.move(channels)
            else:
                a, b = (_by_channel(x, channels, count, link) for x in link.coefficients())
                scale, shift, is_scaled = scale * a, shift * a + b, is_scaled or link.scales
        except NotComputed as cause:
            reason = str(cause)
            break
        least = min(least, most := _format(link.result.type).maximum)
        if is_scaled and most == least:
            norm = index + 1, scale, shift
    if norm is None:
        raise NotComputed(reason)
    length, scale, shift = norm
    return Norm(links[:length], _compact(scale.reshape(shape)), _compact(shift.reshape(shape)))


def _by_channel(coefficient: Array | float, channels: Array, count: int, step: Step) -> Array:
    """Returns the one number that the coefficient has in each channel."""
    name, given = step.host.results[0], np.asarray(coefficient)
    if not np.isfinite(given).all():
        raise NotComputed(f"the scale or the shift of {name} is not finite")
    # It must not vary along an axis that the channel does not, as a scale for each row does.
    given = _compact(given)
    extents = zip(reversed(given.shape), reversed(channels.shape), strict=False)
    if all(n in (1, m) for n, m in extents):
        numbers = np.zeros(count)
        numbers[channels] = given
        if (numbers[channels] == given).all():
            return numbers
    raise NotComputed(f"the scale or the shift of {name} varies within a channel")


def _compact(array: Array) -> Array:
    """Keeps one element of each axis along which the array only repeats."""
    for axis in range(array.ndim):
        if (array == (first := array.take([0], axis))).all():
            array = first
    return array


# The new constants.


def _folded_shift(layer: Layer, norm: Norm, shapes: Shapes) -> tuple[Array | None, Array]:
    """Returns what the sums are to start at, and what is to be added to them afterwards.

    The shift is their start if it can be. But an `nn` op has no start, and a sum of fewer than
    32 bits that starts at a large shift would lose its small terms.
    """
    start, addend, element = None, norm.shift, layer.op.result.type.element
    if layer.view:
        (init,) = layer.view.inits
        if not (old := Constant.of(init, shapes)):
            raise NotComputed(f"the sums start at {init}, which is no constant")
        bias = _compact(old.read().astype(np.float64))
        if np.broadcast(bias, norm.scale, addend).size > max(bias.size, _count_channels(layer)):
            raise NotComputed(f"the sums start at {init}, which varies within a channel")
        start = _compact(bias * norm.scale)
        if _format(element).fraction_bits >= _format(F32).fraction_bits:
            start, addend = start + addend, np.zeros(())
    if not all(x is None or abs(x).max() <= _format(element).maximum for x in (start, addend)):
        raise NotComputed(f"the folded shift would overflow {element}")
    return start, addend


def _count_channels(layer: Layer) -> int:
    axes = zip(layer.axes, layer.weights.value.type.shape, strict=True)
    return math.prod(extent or 1 for axis, extent in axes if axis is not None)


def _folded_weights(layer: Layer, norm: Norm) -> Array:
    result, element = layer.op.result.type, layer.weights.narrowest
    if layer.shares_weights:
        # The op gets a copy, which must not outweigh the pass over the result that it saves.
        size, saved = (
            math.prod(n or 1 for n in x.shape) for x in (layer.weights.value.type, result)
        )
        if size > max(SMALL, saved):
            raise NotComputed("the weights are shared, and a copy would be larger than the result")
    old = layer.read_weights()
    scale = move_axes(norm.scale, inverted(layer.axes, result.rank), old.ndim)
    if np.broadcast(old, scale).size > old.size:
        raise NotComputed("the scale varies along an axis that the weights are broadcast along")
    exact = old.astype(np.float64)
    exact *= scale
    new = exact.astype(dtype_of(element))
    sizes, stored = abs(exact), _format(element)
    if not sizes.max() <= stored.maximum:
        raise NotComputed(f"a folded weight would overflow {element}")
    summed = tuple(axis for axis, target in enumerate(layer.axes) if target is None)
    if _vanishes(old, scale, sizes, summed, stored):
        raise NotComputed(f"a folded weight would vanish in {element}")
    types = [result, *(link.result.type for link in norm.links)]
    is_coarser = stored.fraction_bits < min(_format(type).fraction_bits for type in types)
    if is_coarser and (new != exact).any():
        raise NotComputed(f"the result is more precise than weights folded in {element} would be")
    return new


def _vanishes(
    old: Array, scale: Array, sizes: Array, summed: tuple[int, ...], stored: FloatFormat
) -> bool:
    """Whether weights would lose digits below the normal range. `sizes` are their new magnitudes.

    In `f16`, many ordinary weights lie there already. Another may join them if it does not become
    zero, and if its channel keeps a normal weight, whose own rounding error is then no smaller.
    """
    least, largest = stored.least_normal, sizes.max(summed)
    if ((largest > 0) & (largest < least)).any():
        return True
    if stored.exponent_bits < _format(F32).exponent_bits:
        least /= 2**stored.fraction_bits
    return bool(((sizes < least) & (scale != 0) & (abs(old) >= stored.least_normal)).any())
