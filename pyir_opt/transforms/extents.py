"""Answers `tensor.dim` from where an extent was first given, so that it keeps no tensor alive.

The shape rule of the op that made the tensor says where the extent came from. If that is an axis
of an operand, the search goes on from there. It stops at an extent that takes arithmetic.
"""

from __future__ import annotations

from contextlib import suppress

from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_dim, build_index
from pyir_opt.ir import INDEX, Invalid, Operation, Value, integer_of
from pyir_opt.ir.extents import Extents, Size, Sizes, Unknown, shape_rule
from pyir_opt.rewrite import Outcome, Rewriter, rule

Axis = tuple[Value, int]


class _Copied(Unknown):
    """A size that is just an `index` operand, or the extent of one axis of an operand."""

    def __init__(self, source: Value | Axis) -> None:
        self.source = source

    def __add__(self, other: Size) -> Size:
        return self if other == 0 else Unknown()

    def __mul__(self, other: Size) -> Size:
        return self if other == 1 else Unknown()

    def __radd__(self, other: Size) -> Size:
        return self + other

    def __rmul__(self, other: Size) -> Size:
        return self * other


class _Sources(Extents):
    def shape(self, value: Value) -> Sizes:
        axes = enumerate(value.type.shape)
        return [_Copied((value, axis)) if extent is None else extent for axis, extent in axes]

    def number(self, value: Value) -> Size:
        return _Copied(value) if value.type is INDEX else Unknown()


def _source_of(value: Value, axis: int) -> int | Value | Axis | None:
    """The number, the operand or the axis of an operand that gives the value this extent."""
    extent: Size = value.type.shape[axis]
    if extent is None and (op := value.op) and (shapes_of := shape_rule(op)):
        with suppress(Invalid):
            shape = shapes_of(op, _Sources())[value.index]
            extent = shape[axis] if len(shape) == value.type.rank else None
    if isinstance(extent, _Copied):
        return extent.source
    return extent if isinstance(extent, int) else None


class _Shortcuts(dict[Axis, Axis]):
    """Where earlier searches ended, so that a chain of ops is walked only once."""


def _first_axis(at: Axis, shortcuts: _Shortcuts) -> Axis:
    path: dict[Axis, None] = {}  # A graph region may hold a cycle.
    while at not in path:
        known = shortcuts.get(at)
        # A value that a rewrite has since replaced has no users.
        earlier = known if known and known[0].users else _source_of(*at)
        if not isinstance(earlier, tuple):
            break
        path[at], at = None, earlier
    shortcuts.update(dict.fromkeys(path, at))
    return at


def is_extent(size: int | Value, value: Value, axis: int) -> bool:
    """Whether a size is plainly that of one axis of a tensor."""
    if isinstance(size, Value) and (dim := size.made_by(tensor.dim)):
        return dim[tensor.SOURCE] is value and integer_of(dim[tensor.AXIS]) == axis
    return size == _source_of(value, axis)


@rule(tensor.dim)
def resolve_dim(op: Operation, rw: Rewriter) -> Outcome:
    """dim(f(x), i) -> a number, the size that f was given, or dim(x, j)"""
    source, asked = op[tensor.SOURCE], integer_of(op[tensor.AXIS])
    if asked is None or not 0 <= asked < source.type.rank:
        return None
    first, axis = _first_axis((source, asked), rw.shared(_Shortcuts))
    if isinstance(extent := _source_of(first, axis), int | Value):
        return build_index(rw, extent) if isinstance(extent, int) else extent
    return None if first is source else build_dim(rw, first, axis)


@rule(tensor.rank)
def resolve_rank(op: Operation, rw: Rewriter) -> Outcome:
    """rank(x) -> the number in its type"""
    type = op[tensor.SOURCE].type
    return build_index(rw, type.rank) if type.ranked else None


RULES = [resolve_dim, resolve_rank]
