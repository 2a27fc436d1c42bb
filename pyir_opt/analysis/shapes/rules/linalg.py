"""In a structured op, all the axes that one loop runs along have the same extent."""

from __future__ import annotations

from pyir_opt.analysis.shapes.inference import SHAPE_RULE, Inference
from pyir_opt.analysis.shapes.polynomials import Size
from pyir_opt.dialects import linalg
from pyir_opt.ir import Operation, written_operands


@SHAPE_RULE.on(*linalg.dialect.ops.values())
def _linalg_op(op: Operation, sizes: Inference) -> None:
    if all(value.type.static for value in op.operands):
        return
    if view := linalg.structured(op):
        trips: dict[int, Size] = {}
        for value, map in zip(op.operands, view.maps, strict=True):
            for loop, extent in zip(map.positions, sizes.extents(value), strict=False):
                if loop is not None:
                    sizes.equate(trips.setdefault(loop, extent), extent)
    elif op.defn is linalg.softmax:
        for pair in zip(*(sizes.extents(value) for value in op.operands), strict=False):
            sizes.equate(*pair)
    for result, position in zip(op.results, written_operands(op), strict=False):
        sizes.define(result, sizes.extents(op.operands[position]))
