"""Answers `tensor.dim` from where an extent was first given, so that it keeps no tensor alive."""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.analysis.ranges import RANGE, Range, signed_limits
from pyir_opt.buffers.accesses import destination_of
from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_dim, build_index
from pyir_opt.dialects.mixed import merge
from pyir_opt.ir import INDEX, Operation, Value, integer_of
from pyir_opt.ir.interfaces import VARIANTS, elementwise_operands
from pyir_opt.rewrite import Outcome, Rewriter, rule

Axis = tuple[Value, int]


def _given_extent(value: Value, axis: int) -> int | Value | None:
    """The number in the value's type, or the operand from which its op took the extent."""
    shape = value.type.shape
    if shape[axis] is not None:
        return shape[axis]
    if op := value.made_by(tensor.empty, tensor.generate, tensor.splat):
        return merge(shape, op.operand_groups()[-1])[axis]
    if op := value.made_by(tensor.expand_shape):
        return tensor.output_shape(op)[axis]
    if op := value.made_by(tensor.extract_slice):
        kept = tensor.kept_axes(op[tensor.SIZES], shape) or []
        return tensor.slice_bounds(op)[1][kept[axis]]
    return None


def _earlier_axis(value: Value, axis: int) -> Axis | None:
    """The axis of an operand that has the same extent."""
    if (op := value.op) and VARIANTS.of(op) and (alike := elementwise_operands(op, value)):
        return op.operands[alike[0]], axis  # whether or not the op works in place
    if destination := destination_of(value):
        return destination, axis
    if (op := value.made_by(tensor.cast, tensor.bitcast)) and op.operands[0].type.ranked:
        return op.operands[0], axis
    if op := value.made_by(tensor.collapse_shape):
        source = op.operands[0]
        group = [one for one in op[tensor.REASSOCIATION][axis] if source.type.shape[one] != 1]
        return (source, group[0]) if len(group) == 1 else None
    if (op := value.made_by(tensor.concat)) and axis != op[tensor.DIM]:
        return op.operands[0], axis
    return None


class _Shortcuts(dict[Axis, Axis]):
    """Where earlier searches ended, so that a chain is walked once."""


def _first_axis(at: Axis, shortcuts: _Shortcuts) -> Axis:
    path: dict[Axis, None] = {}  # a graph region may hold a cycle
    while at not in path and at[0].type.shape[at[1]] is None:
        known = shortcuts.get(at)
        # A value that a rewrite has since replaced has no users.
        earlier = known if known and known[0].users else _earlier_axis(*at)
        if earlier is None:
            break
        path[at], at = None, earlier
    shortcuts.update(dict.fromkeys(path, at))
    return at


def is_extent(size: int | Value, value: Value, axis: int) -> bool:
    """Whether a size is plainly that of one axis of a tensor."""
    if isinstance(size, Value) and (dim := size.made_by(tensor.dim)):
        return dim.operands[0] is value and integer_of(dim.operands[1]) == axis
    return size == _given_extent(value, axis)


@rule(tensor.dim)
def resolve_dim(op: Operation, rw: Rewriter) -> Outcome:
    """dim(f(x), i) -> a number, the size that f was given, or dim(x, j)"""
    source, asked = op.operands[0], integer_of(op.operands[1])
    if asked is None or not 0 <= asked < source.type.rank:
        return None
    first, axis = _first_axis((source, asked), rw.shared(_Shortcuts))
    if (extent := _given_extent(first, axis)) is not None:
        return build_index(rw, extent) if isinstance(extent, int) else extent
    return None if first is source else build_dim(rw, first, axis)


@rule(tensor.rank)
def resolve_rank(op: Operation, rw: Rewriter) -> Outcome:
    """rank(x) -> the number in its type"""
    type = op.operands[0].type
    return build_index(rw, type.rank) if type.ranked else None


@RANGE.on(tensor.dim)
def _never_negative(op: Operation, range_of: Callable[[Value], Range]) -> Range:
    return 0, signed_limits(INDEX)[1]


RULES = [resolve_dim, resolve_rank]
