"""The forms in which upstream's bufferizer lets a structured op overwrite its input.

With parallel loops, both must have identity maps. With a reduction loop, the tensor may be only an
`outs`, which the body reads.
"""

from __future__ import annotations

from pyir_opt.dialects import linalg
from pyir_opt.ir import ANY_EFFECT, AffineExpr, AffineMap, Operation, Value, effect_of
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.passes.fuse_elementwise.indices import remap_indices
from pyir_opt.rewrite import Rewriter


def why_unaligned(op: Operation, result: Value) -> str:
    """Why the op cannot be given such a form, or "" if it can."""
    view = linalg.structured(op)
    if view and not view.is_parallel:
        return "" if op.defn is linalg.generic else "is an input of a named reduction"
    if view is None or view.init_maps[result.index].is_identity:
        return ""
    pairs = zip(view.inits, view.init_maps, strict=True)
    in_use = any(map.is_identity and init in view.inputs for init, map in pairs)
    if in_use or op.defn is not linalg.generic or effect_of(op) == ANY_EFFECT:
        return "is read in an order to which the loops cannot change"
    return ""


def read_from_outs(rw: Rewriter, view: linalg.Structured, value: Value, result: Value) -> int:
    """Drop the value from the inputs and put it in `outs`. Returns how many inputs went."""
    op, args, init = view.op, view.body.args, len(view.inputs) + result.index
    dropped = [position for position, one in enumerate(view.inputs) if one is value]
    for position in dropped:
        rw.replace_uses(args[position], args[init])
    kept = [position for position in range(len(args)) if position not in dropped]
    maps, inputs = [view.maps[position] for position in kept], len(view.inputs) - len(dropped)
    rw.set_operands(op, [value if position == init else op.operands[position] for position in kept])
    rw.erase_values(op, [args[position] for position in dropped])
    rw.set_attrs(op, op.attrs.updated(*linalg.generic_attrs(maps, view.iterators, inputs)))
    return len(dropped)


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
