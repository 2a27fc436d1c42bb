"""Building the reshapes that new loops need, without piling one on another."""

from __future__ import annotations

import math
from functools import cache

from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import (
    build_dim,
    build_empty,
    build_index,
)
from pyir_opt.ir import Operation, Shape, TensorType, Value, traits
from pyir_opt.rewrite import Rewriter

RESHAPES = (tensor.expand_shape, tensor.collapse_shape)

_LONGEST_CHAIN = 8
"""Looking no further back keeps the time linear, and ends on a cycle in a graph region."""


def before_reshapes(value: Value) -> Value:
    for _ in range(_LONGEST_CHAIN):
        if not value.op or value.op.defn not in RESHAPES:
            break
        value = value.op.operands[0]
    return value


def without_units(shape: Shape) -> Shape:
    return tuple([extent for extent in shape if extent != 1])


def is_ambiguous(fine: Shape, groups: tensor.Groups) -> bool:
    """Whether a group has two unknown extents, which their product does not give back."""
    return any([fine[axis] for axis in group].count(None) > 1 for group in groups)


@cache
def groups_between(one: Shape, other: Shape) -> tensor.Groups | None:
    """How a single reshape takes one static shape to the other, if one can."""
    coarse, fine = sorted((one, other), key=len)
    if len(coarse) == len(fine) or not all(coarse + fine):
        return None
    groups: list[tuple[int, ...]] = []
    start = 0
    for extent in coarse:
        ends = range(start + 1, len(fine) + 1)
        end = next((end for end in ends if _count(fine[start:end]) == extent), None)
        if end is None:
            return None
        groups.append(tuple(range(start, end)))
        start = end
    if groups:
        groups[-1] += tuple(range(start, len(fine)))  # only 1s are left
    return tuple(groups)


def _count(shape: Shape) -> int:
    """The product of the extents that are known."""
    return math.prod(extent for extent in shape if extent is not None)


def reshaped(
    rw: Rewriter, value: Value, shape: Shape, groups: tensor.Groups, like: Value | None = None
) -> Value:
    """The value in another shape. Unknown extents are those of `like`, or else are worked out."""
    type = TensorType(shape, value.type.element)
    if shortcut := _shortcut(rw, value, type, groups):
        return shortcut
    attrs = [tensor.REASSOCIATION(groups)]
    if type.rank < value.type.rank:
        return rw.build(tensor.collapse_shape, value, types=[type], attrs=attrs).result
    if like:
        sizes = [
            build_extent(rw, like, axis) for axis, extent in enumerate(shape) if extent is None
        ]
    else:
        parts = [shape[group[0] : group[-1] + 1] for group in groups]
        sizes = [
            build_extent(rw, value, i, _count(part)) for i, part in enumerate(parts) if None in part
        ]
    attrs.append(tensor.OUTPUT_SHAPE(shape))
    return rw.build(tensor.expand_shape, value, sizes, types=[type], attrs=attrs).result


def _shortcut(rw: Rewriter, value: Value, type: TensorType, groups: tensor.Groups) -> Value | None:
    """A way to the new type that starts further back than the value."""
    maker = value.op
    if maker is None:
        return None
    if maker.defn in RESHAPES and maker.block is rw.block:
        source = maker.operands[0]
        if source.type is type and (type.static or _is_undone_by(maker, groups)):
            return source
        if direct := groups_between(source.type.shape, type.shape):
            return reshaped(rw, source, type.shape, direct)
    elif type.static and maker.defn.traits & traits.UNSET:
        return build_empty(rw, type)
    elif type.static and maker.defn is linalg.fill and maker.block is rw.block:
        # Other passes know an accumulator's start by its fill.
        return rw.build(linalg.fill, maker.operands[:1], [build_empty(rw, type)]).result
    return None


def _is_undone_by(reshape: Operation, groups: tensor.Groups) -> bool:
    if reshape[tensor.REASSOCIATION] != groups:
        return False
    expands = reshape.defn is tensor.expand_shape
    return expands or not is_ambiguous(reshape.operands[0].type.shape, groups)


def build_extent(rw: Rewriter, value: Value, axis: int, divisor: int = 1) -> Value:
    extent = build_dim(rw, value, axis)
    if divisor == 1:
        return extent
    return rw.build(arith.divui, extent, build_index(rw, divisor)).result


def replace_through_reshapes(rw: Rewriter, old: Value, new: Value) -> None:
    """Replace a value by a reshape of another, from which its own reshapes may then start."""
    for user in list(old.users):
        if user.defn in RESHAPES:
            type, groups = user.result.type, user[tensor.REASSOCIATION]
            assert isinstance(type, TensorType)
            if shortcut := _shortcut(rw.before(user), new, type, groups):
                rw.replace(user, [shortcut])
    rw.replace_uses(old, new)
