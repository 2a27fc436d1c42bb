"""Upstream's bufferizer works in place only through identity maps, so the loops are reordered."""

from __future__ import annotations

from pyir_opt.dialects import linalg
from pyir_opt.ir import ANY_EFFECT, AffineExpr, AffineMap, Operation, Value, effect_of
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.passes.fuse_elementwise.bodies import remap_indices
from pyir_opt.rewrite import Rewriter


def why_unaligned(op: Operation, result: Value) -> str:
    """Why the result's map cannot be the identity, or "" if it can."""
    view = linalg.structured(op)
    if view is None or view.init_maps[result.index].is_identity:
        return ""
    pairs = zip(view.inits, view.init_maps, strict=True)
    in_use = any(map.is_identity and init in view.inputs for init, map in pairs)
    if in_use or op.defn is not linalg.generic or effect_of(op) == ANY_EFFECT:
        return "is read in an order to which the loops cannot change"
    return ""


def align_loops(rw: Rewriter, op: Operation, result: Value) -> bool:
    """Make the result's axes the loops. Returns whether they were not already."""
    view = linalg.structured(op)
    if view is None or (written := view.init_maps[result.index]).is_identity:
        return False
    rank = result.type.rank
    # Every element is written once, so a loop that is not an axis runs once.
    old: list[AffineExpr] = [Constant(0)] * written.dims
    for axis, loop in enumerate(written.positions):
        if loop is not None:
            old[loop] = Dim(axis)
    old_loops, identity = AffineMap(rank, tuple(old)), AffineMap.identity(rank)
    maps = [
        identity
        if map is written and value.type.shape == result.type.shape
        else map.compose(old_loops)
        for value, map in zip(op.operands, view.maps, strict=True)
    ]
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * rank, len(view.inputs))
    remap_indices(rw, view.body, old_loops)
    rw.set_attrs(op, op.attrs.updated(*attrs))
    return True
