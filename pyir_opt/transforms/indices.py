"""How the `linalg.index` ops of a body follow new loops."""

from __future__ import annotations

from pyir_opt.dialects import linalg
from pyir_opt.dialects.builders import build_index
from pyir_opt.ir import INDEX, AffineExpr, AffineMap, Block, Value
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.ir.keys import MAP
from pyir_opt.rewrite import Rewriter


def remap_indices(rw: Rewriter, block: Block, old_loops: AffineMap) -> None:
    """Put each `linalg.index` in terms of new loops, from which the map gives the old."""
    for op in block.ops:
        if op.defn is linalg.index:
            position = old_loops.results[op[linalg.DIM]]
            if position is not Dim(op[linalg.DIM]):
                rw.replace(op, [_build_position(rw.before(op), position, old_loops.dims)])


def _build_position(rw: Rewriter, position: AffineExpr, loops: int) -> Value:
    if isinstance(position, Constant):
        return build_index(rw, position.value)
    used = position.dims
    indices = [rw.build(linalg.index, attrs=[linalg.DIM(loop)]).result for loop in used]
    if isinstance(position, Dim):
        return indices[0]
    packed = [Dim(used.index(loop) if loop in used else 0) for loop in range(loops)]
    map = AffineMap(len(used), (position.substitute(packed),))
    from pyir_opt.dialects import affine  # Most programs never need it.

    return rw.build(affine.apply, indices, types=[INDEX], attrs=[MAP(map)]).result
