"""The axes of `linalg` ops, from their maps, and of the `tensor` ops between them."""

from __future__ import annotations

from pyir_opt.analysis.axes.interface import (
    AXES,
    Axes,
    Extents,
    growing_axes,
    identity,
    reshape_axes,
    slice_axes,
    without,
)
from pyir_opt.dialects import linalg, tensor
from pyir_opt.ir import ANY_EFFECT, Operation, effect_of


@AXES.on(*linalg.dialect.ops.values())
def _structured(op: Operation, extents: Extents) -> Axes | None:
    view = linalg.structured(op)
    if view is None or any(effect_of(inner) == ANY_EFFECT for inner in view.body.ops):
        return None
    tangled: set[int] = set()  # as in `d0 + d1`, or a diagonal
    for map in view.maps:
        for index, loop in zip(map.results, map.positions, strict=True):
            if loop is None or map.positions.count(loop) > 1:
                tangled.update(index.dims)
    loops = tuple([extents(op.operands[operand])[axis] for operand, axis in view.bounds])
    maps = [without(map.positions, tangled) for map in view.maps]
    results = maps[len(view.inputs) :]
    private = tuple(
        loop
        for loop, extent in enumerate(loops)
        if loop in view.reductions
        or (extent != 1 and any(loop not in map for map in results))
        or loop in tangled
    )
    return Axes("reduction" if view.reductions else "elementwise", loops, maps, results, private)


@AXES.on(linalg.softmax)
def _softmax(op: Operation, extents: Extents) -> Axes:
    same = identity(op.result.type.rank)
    return Axes("reduction", extents(op.result), [same, same], [same], (op[linalg.DIMENSION],))


AXES.on(tensor.expand_shape, tensor.collapse_shape, tensor.reshape, tensor.cast)(reshape_axes)


@AXES.on(tensor.extract_slice)
def _extract_slice(op: Operation, extents: Extents) -> Axes:
    kept = tensor.kept_axes(op[tensor.SIZES], op.result.type.shape) or []
    sizes = dict(zip(kept, extents(op.result), strict=True))
    bounds = zip(extents(op.operands[0]), op[tensor.OFFSETS], op[tensor.STRIDES], strict=True)
    sliced = [axis for axis, bound in enumerate(bounds) if bound != (sizes.get(axis, 1), 0, 1)]
    return slice_axes(op, extents, sliced, kept)


@AXES.on(tensor.insert_slice)
def _insert_slice(op: Operation, extents: Extents) -> Axes | None:
    """`inplace` writes a pad or a concatenation this way."""
    if len(op.operands) > 2 or op.operands[0].type.rank != op.result.type.rank:
        return None
    bounds = zip(op.result.type.shape, op[tensor.OFFSETS], op[tensor.STRIDES], strict=True)
    grown = [axis for axis, bound in enumerate(bounds) if bound != (op[tensor.SIZES][axis], 0, 1)]
    return growing_axes(op, extents, grown)


@AXES.on(tensor.concat)
def _concat(op: Operation, extents: Extents) -> Axes | None:
    return growing_axes(op, extents, [op[tensor.DIM]])


@AXES.on(tensor.pad)
def _pad(op: Operation, extents: Extents) -> Axes | None:
    uniform = len(op.body.ops) == 1 and op.body.terminator.operands[0].block is not op.body
    if not uniform or len(op.operands) > 1:
        return None
    amounts = zip(op[tensor.LOW], op[tensor.HIGH], strict=True)
    return growing_axes(op, extents, [i for i, pair in enumerate(amounts) if pair != (0, 0)])
