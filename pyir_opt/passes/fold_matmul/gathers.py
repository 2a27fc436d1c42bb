"""Reads torch-mlir's broadcast of dynamic extents, which is a `tensor.extract` at each point.

Not knowing whether an extent is 1, it indexes each axis with `select(extent == 1, 0, index)`. Where
the extent provably stays the same, that is just the index.
"""

from __future__ import annotations

from pyir_opt.analysis.shapes import Shapes, Size
from pyir_opt.dialects import arith, linalg
from pyir_opt.ir import Operation, Value, integer_of


def gathered_axes(
    extract: Operation, view: linalg.Structured, shapes: Shapes
) -> list[int | None] | None:
    """For each axis of the extract's tensor, that of the op's result, or None if it is a 1."""
    op, (source, *indices) = view.op, extract.operands
    if source.block is view.body:
        return None
    wanted = shapes.extents(op.result, op)
    axes: list[int | None] = []
    for index, extent in zip(indices, shapes.extents(source, op), strict=True):
        if extent == 1 and integer_of(index) == 0:
            axes.append(None)
            continue
        position = _unguarded(index, extent, op, shapes).made_by(linalg.index)
        if not (position and position.block is view.body):
            return None
        axis = view.maps[-1].positions.index(position[linalg.DIM])
        if axis in axes or wanted[axis] != extent:
            return None
        axes.append(axis)
    return axes


def _unguarded(index: Value, extent: Size, at: Operation, shapes: Shapes) -> Value:
    """select(extent == 1, 0, i) -> i"""
    select = index.made_by(arith.select)
    test = select and select.operands[0].made_by(arith.cmpi)
    if not (select and test and test[arith.CMPI_PREDICATE] == "eq"):
        return index
    (size, one), (_, zero, position) = test.operands, select.operands
    if integer_of(one) != 1 or integer_of(zero) != 0:
        return index
    return position if shapes.numbers(size, at) == (extent,) else index
