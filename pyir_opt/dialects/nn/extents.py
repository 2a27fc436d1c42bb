"""The pieces that the shape rules and the axes of many `nn` ops share."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.axes import Axes, Indexing, ShapeOf, over_result
from pyir_opt.dialects.nn.operands import INPUT, SIZE_OPERANDS
from pyir_opt.dialects.nn.settings import DYNAMIC, SIZES, Integers, Setting
from pyir_opt.ir import Invalid, Operation, Value, require
from pyir_opt.ir.extents import Extents, Size, Sizes


def axis_of(axis: int, rank: int) -> int:
    """A negative axis counts from the end."""
    if not -rank <= axis < rank:
        raise Invalid(f"has axis {axis}, which is out of range for rank {rank}")
    return axis % rank


def axes_of(axes: Integers, rank: int) -> list[int]:
    found = [axis_of(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), "names an axis twice")
    return found


def sizes_of(op: Operation, setting: Setting[Integers], e: Extents) -> list[Size]:
    """A list of sizes, with the values of its operands in their places."""
    operands = iter(op[SIZE_OPERANDS])
    found = {
        key: [e.number(next(operands)) if size == DYNAMIC else size for size in op[key]]
        for key in op.defn.keys.values()
        if isinstance(key, Setting) and key.notation is SIZES
    }
    return found[setting]


def broadcast(values: Sequence[Value], e: Extents, skip: int = 0) -> list[Size]:
    """The shape that the values broadcast to, without its last `skip` axes.

    As in NumPy, shapes are aligned from the right. But only a 1 in a type is repeated, never a `?`.
    """
    shape: list[Size] = [None] * max(value.type.rank for value in values)
    for value in values:
        sizes, rank = e.shape(value), value.type.rank
        for axis in range(-rank, -skip):
            if value.type.shape[axis] != 1:
                met = shape[axis]
                shape[axis] = sizes[axis] if met is None else e.equal(met, sizes[axis])
    return [1 if size is None else size for size in shape[: len(shape) - skip]]


def like_input(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [e.shape(op[INPUT])]


def same_numbers(op: Operation, e: Extents, x: Sizes, *sizes: Sizes) -> Sizes:
    return x


def broadcast_indexing(value: Value, result: Value) -> Indexing:
    shape, rank = value.type.shape, result.type.rank
    loops = range(rank - len(shape), rank)
    return tuple([None if n == 1 else loop for loop, n in zip(loops, shape, strict=True)])


def elementwise_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    operands = [broadcast_indexing(value, op.result) for value in op.operands]
    return over_result("elementwise", op, shape_of, *operands)
