"""Where an extent of a tensor or of a memref comes from, the op `dim`, and the fold of `rank`."""

from __future__ import annotations

from contextlib import suppress

from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.dialects.shaped import AXIS, SOURCE, check_in_bounds, extent_asked_for
from pyir_opt.ir import INDEX, Constraint, Dialect, Invalid, OpDef, Operation, Result, Value
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.extents import Extents, Size, Sizes, Unknown, shape_rule
from pyir_opt.ir.interfaces import LARGEST_INDEX, RANGE
from pyir_opt.ir.traits import SHAPE_ONLY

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


def declare_dim(dialect: Dialect, source: Constraint) -> OpDef:
    """Declares `dim`, which is the same op on tensors and on memrefs."""

    @dialect.op(
        "dim",
        SHAPE_ONLY,
        operands=[SOURCE.typed(source), AXIS],
        results=[Result("result", INDEX)],
        effects=[MayBeUndefined()],
        numbers=extent_asked_for,
        format="attr-dict $source `,` $axis `:` type($source)",
        result_hint="dim",
    )
    def dim(op: Operation, x: Array, axis: Array) -> Array:
        """The extent of one axis."""
        check_in_bounds([axis], [x.ndim])
        return np.asarray(np.array(x.shape, np.int64)[axis])

    folds(dim)(resolve_dim)
    RANGE.on(dim)(lambda op, range_of: (0, LARGEST_INDEX))
    return dim
