"""Building the reshapes that new loops need, without piling one on another."""

from __future__ import annotations

from collections.abc import Hashable

from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_dim, build_empty, build_reshape
from pyir_opt.ir import Operation, Shape, TensorType, Value, traits
from pyir_opt.rewrite import Rewriter

RESHAPES = (tensor.expand_shape, tensor.collapse_shape)
_VIEWS = (*RESHAPES, tensor.extract_slice)

_LONGEST_CHAIN = 8
"""Looking no further back keeps the time linear, and ends on a cycle in a graph region."""


def before_reshapes(value: Value) -> Value:
    for _ in range(_LONGEST_CHAIN):
        if not value.op or value.op.defn not in RESHAPES:
            break
        value = value.op.operands[0]
    return value


def view_key(value: Value) -> Hashable:
    """Equal for two values that equal slices and reshapes make of one tensor."""
    steps: list[Hashable] = []
    while len(steps) < _LONGEST_CHAIN and (op := value.op) and op.defn in _VIEWS:
        steps.append((value.type, op.attrs, *op.operands[1:]))
        value = op.operands[0]
    return (value, *steps) if steps else value


def without_units(shape: Shape) -> Shape:
    return tuple([extent for extent in shape if extent != 1])


def reshaped(
    rw: Rewriter, value: Value, shape: Shape, groups: tensor.Groups, like: Value | None = None
) -> Value:
    """The value in another shape. Unknown extents are those of `like`, or else are worked out."""
    type = TensorType(shape, value.type.element)
    if shortcut := _shortcut(rw, value, type, groups):
        return shortcut
    sizes = None
    if like and type.rank > value.type.rank:
        sizes = [build_dim(rw, like, axis) for axis, extent in enumerate(shape) if extent is None]
    return build_reshape(rw, value, shape, groups, sizes)


def _shortcut(rw: Rewriter, value: Value, type: TensorType, groups: tensor.Groups) -> Value | None:
    """A way to the new type that starts further back than the value."""
    maker = value.op
    if maker is None:
        return None
    if maker.defn in RESHAPES and maker.block is rw.block:
        source = maker.operands[0]
        if source.type is type and (type.static or _is_undone_by(maker, groups)):
            return source
        if direct := tensor.groups_between(source.type.shape, type.shape):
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
    return expands or not tensor.is_ambiguous(reshape.operands[0].type.shape, groups)


def replace_through_reshapes(rw: Rewriter, old: Value, new: Value) -> None:
    """Replace a value by a reshape of another, from which its own reshapes may then start."""
    for user in list(old.users):
        if user.defn in RESHAPES:
            type, groups = user.result.type, user[tensor.REASSOCIATION]
            assert isinstance(type, TensorType)
            if shortcut := _shortcut(rw.before(user), new, type, groups):
                rw.replace(user, [shortcut])
    rw.replace_uses(old, new)
