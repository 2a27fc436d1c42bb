"""Recognizes a `tensor.extract` in a linalg body that could be an input of the linalg op.

That is how torch-mlir broadcasts dynamic extents. Not knowing whether an extent is 1, it indexes
each axis with `select(extent == 1, 0, i)`. In a loop as long as that extent, this is just `i`.
"""

from __future__ import annotations

from pyir_opt.analysis.shapes import Shapes, Size, Sizes
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.ir import AffineExpr, AffineMap, Operation, Value, integer_of
from pyir_opt.ir.affine import Constant, Dim


def trips_of(view: linalg.Structured, shapes: Shapes, at: Operation) -> Sizes:
    """Returns the trip count of each loop, as sizes that are `==` if they are provably equal."""
    trips = {
        loop: extent
        for value, map in zip(view.op.operands, view.maps, strict=True)
        for loop, extent in zip(map.positions, shapes.extents(value, at), strict=False)
    }
    return tuple(extent or trips[loop] for loop, extent in enumerate(view.extents))


def map_of_extract(extract: Operation, shapes: Shapes) -> AffineMap | None:
    """Returns the map with which the op around the extract would read its tensor as an input."""
    source, indices = extract[tensor.SOURCE], extract[tensor.INDICES]
    view = linalg.structured(extract.parent) if extract.parent else None
    if view is None or source.block is view.body:
        return None
    if not all(index.made_by(linalg.index, arith.select, arith.constant) for index in indices):
        return None
    trips, extents = trips_of(view, shapes, view.op), shapes.extents(source, view.op)
    results: list[AffineExpr] = []
    for index, extent, static in zip(indices, extents, source.type.shape, strict=True):
        position = _unguarded(index, extent, view, shapes).made_by(linalg.index)
        if position and position.block is view.body and trips[position[linalg.DIM]] == extent:
            results.append(Dim(position[linalg.DIM]))
        elif static == 1 and integer_of(index) == 0:
            results.append(Constant(0))
        else:
            return None
    return AffineMap(len(trips), tuple(results))


def _unguarded(index: Value, extent: Size, view: linalg.Structured, shapes: Shapes) -> Value:
    """select(extent == 1, 0, i) -> i"""
    select = index.made_by(arith.select)
    test = select and select[arith.CONDITION].made_by(arith.cmpi)
    if not (select and test and test[arith.CMPI_PREDICATE] == "eq"):
        return index
    size, one = test[arith.LHS], test[arith.RHS]
    zero, position = select[arith.TRUE_VALUE], select[arith.FALSE_VALUE]
    if integer_of(one) != 1 or integer_of(zero) != 0 or size.block is view.body:
        return index
    return position if shapes.numbers(size, view.op) == (extent,) else index
