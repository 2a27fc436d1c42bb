"""Where an extent of a tensor or of a memref comes from, and the folds of `dim` and `rank`."""

from __future__ import annotations

from contextlib import suppress

from pyir_opt.dialects.folds import Folded, Known
from pyir_opt.dialects.shaped import AXIS, SOURCE
from pyir_opt.ir import INDEX, Invalid, Operation, Value
from pyir_opt.ir.extents import Extents, Size, Sizes, Unknown, shape_rule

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
    """Runs a shape rule to see which sizes it copies to the results unchanged."""

    def shape(self, value: Value) -> Sizes:
        axes = enumerate(value.type.shape)
        return [_Copied((value, axis)) if extent is None else extent for axis, extent in axes]

    def number(self, value: Value) -> Size:
        return _Copied(value) if value.type is INDEX else Unknown()


def source_of_extent(value: Value, axis: int) -> int | Value | Axis | None:
    """The number, the operand or the axis of an operand that gives the value this extent."""
    extent: Size = value.type.shape[axis]
    if extent is None and (op := value.op) and (shapes_of := shape_rule(op)):
        with suppress(Invalid):
            shape = shapes_of(op, _Sources())[value.index]
            extent = shape[axis] if len(shape) == value.type.rank else None
    if isinstance(extent, _Copied):
        return extent.source
    return extent if isinstance(extent, int) else None


def is_extent(size: int | Value, known: Known, whole: Value, axis: int) -> bool:
    """Whether a size is plainly that of one axis of a tensor or a memref."""
    extent = source_of_extent(whole, axis)
    if isinstance(size, int):
        return size == extent
    asked = size.made_by("tensor.dim", "memref.dim")
    if asked and (asked[SOURCE], known.integer(asked[AXIS])) in ((whole, axis), extent):
        return True
    return extent is not None and extent in (size, known.integer(size))


def resolve_dim(op: Operation, known: Known, x: Value, axis: Value) -> Folded:
    """dim(f(x), i) -> a number, or the size that f was given"""
    asked = known.integer(axis)
    extent = source_of_extent(x, asked) if asked is not None and 0 <= asked < x.type.rank else None
    return None if isinstance(extent, tuple) else extent


def resolve_rank(op: Operation, known: Known, x: Value) -> Folded:
    """rank(x) -> the number in its type"""
    return x.type.rank if x.type.ranked else None
