"""Structured ops that do nothing, or less than they seem to, and chains of those that move axes."""

from __future__ import annotations

from pyir_opt.dialects import linalg
from pyir_opt.dialects.builders import build_dims, build_empty
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.dialects.mixed import merge, split
from pyir_opt.ir import OpDef, Operation, TensorType
from pyir_opt.rewrite import Outcome, Rewriter, rule


def _moved_by(op: Operation, defn: OpDef) -> Operation | None:
    """The transpose or broadcast that gives the op's input, if both do no more than move it."""
    inner = op[linalg.INPUT].made_by(defn)
    if not (inner and has_implied_body(inner) and has_implied_body(op)):
        return None
    return inner if inner[linalg.INPUT].type.element is inner.result.type.element else None


@rule(linalg.transpose)
def merge_transposes(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    if not (inner := _moved_by(op, linalg.transpose)):
        return None
    permutation = tuple(inner[linalg.PERMUTATION][axis] for axis in op[linalg.PERMUTATION])
    attrs = op.attrs.updated(linalg.PERMUTATION(permutation))
    return rw.build(linalg.transpose, inner[linalg.INPUT], op[linalg.INIT], attrs=attrs)


def _kept_axes(broadcast: Operation) -> list[int]:
    """The axis of a broadcast's result that each axis of its input becomes."""
    added = broadcast[linalg.DIMENSIONS]
    return [axis for axis in range(broadcast.result.type.rank) if axis not in added]


@rule(linalg.broadcast)
def merge_broadcasts(op: Operation, rw: Rewriter) -> Outcome:
    """broadcast(broadcast(x)) -> broadcast(x)"""
    if not (inner := _moved_by(op, linalg.broadcast)):
        return None
    outer = _kept_axes(op)
    added = sorted([*op[linalg.DIMENSIONS], *(outer[axis] for axis in inner[linalg.DIMENSIONS])])
    attrs = op.attrs.updated(linalg.DIMENSIONS(tuple(added)))
    return rw.build(linalg.broadcast, inner[linalg.INPUT], op[linalg.INIT], attrs=attrs)


@rule(linalg.transpose)
def transpose_before_broadcast(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(broadcast(x)) -> broadcast(transpose(x)), which moves fewer elements"""
    inner = _moved_by(op, linalg.broadcast)
    if not inner or len(inner.result.users) > 1:
        return None
    source = inner[linalg.INPUT]
    kept = [op[linalg.PERMUTATION].index(axis) for axis in _kept_axes(inner)]
    order = tuple(sorted(range(len(kept)), key=kept.__getitem__))
    if kept != sorted(kept):
        extents = merge(source.type.shape, build_dims(rw, source))
        shape, sizes = split([extents[axis] for axis in order])
        init = build_empty(rw, TensorType(shape, source.type.element), sizes)
        source = rw.build(linalg.transpose, source, init, attrs=[linalg.PERMUTATION(order)]).result
    added = tuple(map(op[linalg.PERMUTATION].index, inner[linalg.DIMENSIONS]))
    return rw.build(linalg.broadcast, source, op[linalg.INIT], attrs=[linalg.DIMENSIONS(added)])


@rule(linalg.INDEXING.by_definition.__getitem__)
def erase_idle_loops(op: Operation, rw: Rewriter) -> Outcome:
    """An op on memrefs whose loops have no trip, or that copies each init to itself -> nothing"""
    if op.results or not (view := linalg.structured(op)):
        return None
    return [] if 0 in view.extents or linalg.copied_operands(op) == view.inits else None


@rule(linalg.copy)
def drop_copy_to_itself(op: Operation, rw: Rewriter) -> Outcome:
    """copy ins(x) outs(x) -> x"""
    source, init = op.operands
    return init if op.results and source is init and has_implied_body(op) else None


@rule(linalg.generic)
def drop_unused_results(op: Operation, rw: Rewriter) -> Outcome:
    """a, unused = generic outs(x, y) -> a = generic outs(x)

    Fusion keeps a result for the other readers of a producer, and those may go later.
    """
    if not op.block or len(op.results) < 2 or all(result.users for result in op.results):
        return None
    from pyir_opt.transforms.elementwise.nest import Nests  # Few programs get this far.
    from pyir_opt.transforms.elementwise.store import store

    if not (op.is_used and (nest := Nests(op.block).of(op))):
        return None
    numbers = [
        result.index
        for result, out in zip(op.results, nest.outputs, strict=True)
        if result.users or out.arg.users or rw.aliases.is_pinned(out.value)
    ]
    kept = [nest.outputs[number] for number in numbers]
    if len(kept) == len(op.results) or nest.unbounded(nest.inputs + kept):
        return None
    rw.set_operands(op.body.terminator, [nest.yielded[number] for number in numbers])
    rw.erase_unused()  # The inputs that only the dropped results needed can then go too.
    store(rw, nest._replace(outputs=kept))
    return op


RULES = [
    merge_transposes,
    merge_broadcasts,
    transpose_before_broadcast,
    erase_idle_loops,
    drop_copy_to_itself,
    drop_unused_results,
]
