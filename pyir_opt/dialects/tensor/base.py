"""What the `tensor` ops share, and the search for where an extent comes from."""

from __future__ import annotations

from contextlib import suppress

from pyir_opt.dialects.folds import Folded, Known
from pyir_opt.ir import INDEX, Dialect, Invalid, Operand, Operation, Result, Value
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.extents import Extents, Size, Sizes, Unknown, shape_rule

dialect = Dialect("tensor")

SOURCE = Operand("source", A_RANKED_TENSOR)
DEST = Operand("dest", A_RANKED_TENSOR)
SCALAR = Operand("scalar")
RESULT = Result("result", A_RANKED_TENSOR)


def keep_splat(op: Operation, known: Known, source: Value, *rest: Value) -> Folded:
    """A part or a view of a splat -> a splat, whatever its size"""
    return known.splat(source)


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
