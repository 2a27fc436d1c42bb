"""Transposes, reshapes and the other ops that only rearrange elements, and their sizes."""

from __future__ import annotations

from pyir_opt.analysis.shapes import Size, Sizes
from pyir_opt.analysis.shapes.arithmetic import product
from pyir_opt.dialects import nn
from pyir_opt.dialects.nn.form import settings_of
from pyir_opt.dialects.nn.settings import SIZES
from pyir_opt.ir import DictAttr, OpDef, Operation, Value
from pyir_opt.passes.canonicalize.nn.context import needed_check, shapes_around, would_verify
from pyir_opt.passes.canonicalize.nn.identities import bypass
from pyir_opt.rewrite import Outcome, Rewriter, rule

_RESHAPES = (nn.identity, nn.reshape, nn.flatten, nn.squeeze, nn.unsqueeze)


def _rebuild(
    op: Operation, defn: OpDef, operands: list[Value], attrs: DictAttr, rw: Rewriter
) -> Outcome:
    if not would_verify(op, defn, operands, attrs):
        return None
    rw.set_operands(op, operands)
    rw.set_attrs(op, attrs, defn)
    return op


@rule(*_RESHAPES, nn.slice_, nn.broadcast_to, nn.stretch, nn.pad, nn.concat, nn.split)
def drop_same_shape(op: Operation, rw: Rewriter) -> Outcome:
    """identity(x) -> x, and likewise a reshape, slice, broadcast or pad that changes no extent"""
    x = op.operands[0]
    if op.result_types != (x.type,):
        return None
    same = shapes_around(op, rw).same_extents(x, op.result, at=op)
    return bypass(op, x, rw) if same else None


@rule(nn.transpose)
def drop_identity_transpose(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(x, [0, 1, ...]) -> x"""
    return bypass(op, op.operands[0], rw) if list(op[nn.PERM]) == sorted(op[nn.PERM]) else None


@rule(nn.transpose)
def merge_transposes(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    if not (inner := op.operands[0].made_by(nn.transpose)):
        return None
    x, perm = inner.operands[0], tuple(inner[nn.PERM][axis] for axis in op[nn.PERM])
    attrs = op.attrs.updated(nn.PERM(perm))
    return (
        rw.build(nn.transpose, x, types=op.result_types, attrs=attrs)
        if would_verify(op, nn.transpose, [x], attrs)
        else None
    )


@rule(*_RESHAPES)
def merge_reshapes(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(reshape(x)) -> reshape(x), where either may also flatten, squeeze or unsqueeze"""
    if not (inner := op.operands[0].made_by(*_RESHAPES)):
        return None
    if miss := needed_check(inner, rw):
        return miss
    x, shapes = inner.operands[0], shapes_around(op, rw)
    shape = _shape_from(shapes.extents(x, op), shapes.extents(op.result, op))
    if shape is not None and not shapes.may_fail(op):
        return _rebuild(op, nn.reshape, [x], DictAttr.of([nn.SHAPE(shape)]), rw)
    if op.defn is nn.reshape and nn.KEEP not in op[nn.SHAPE]:  # the same sizes, so the same checks
        return _rebuild(op, nn.reshape, [x, *op.operands[1:]], op.attrs, rw)
    return None


def _shape_from(old: Sizes, new: Sizes) -> tuple[int, ...] | None:
    """A `shape` without operands that takes the one to the other, even where an extent is 0."""
    kept = [i for i, (a, b) in enumerate(zip(old, new, strict=False)) if _is_same_unknown(a, b)]
    shape = tuple(
        size if isinstance(size, int) else nn.KEEP if axis in kept else nn.INFERRED
        for axis, size in enumerate(new)
    )
    can_infer = 0 if 0 in shape else 1
    return shape if shape.count(nn.INFERRED) <= can_infer and _same_rest(old, new, kept) else None


def _is_same_unknown(a: Size, b: Size) -> bool:
    return a == b and not isinstance(a, int)


def _same_rest(old: Sizes, new: Sizes, kept: list[int]) -> bool:
    """Whether the axes that are not kept hold as many elements after as before."""
    a, b = ([size for axis, size in enumerate(one) if axis not in kept] for one in (old, new))
    return not kept or product(a) == product(b)


@rule(lambda defn: nn.SHAPE in defn.keys.values(), nn.slice_)
def inline_sizes(op: Operation, rw: Rewriter) -> Outcome:
    """shape = [%n, %m] -> shape = [keep, 4], if they are the input's extent and a known number"""
    sizes = op.operand_groups()[-1]
    if not sizes:
        return None
    operands, attrs, pending = op.operands[: -len(sizes)], op.attrs, iter(sizes)
    for setting in (one for one in settings_of(op.defn) if one.notation is SIZES):
        items = list(op[setting])
        for axis in (axis for axis, item in enumerate(items) if item == nn.DYNAMIC):
            value = next(pending)
            items[axis] = _literal(op, value, axis, rw)
            operands += [value] if items[axis] == nn.DYNAMIC else []
        attrs = attrs.updated(setting(tuple(items)))
    if attrs is op.attrs or not _keeps_safely(op, attrs, rw):
        return None
    return _rebuild(op, op.defn, operands, attrs, rw)


def _keeps_safely(op: Operation, attrs: DictAttr, rw: Rewriter) -> bool:
    """A reshape counts elements without its kept axes, which matters when one of those is 0."""
    if op.defn is not nn.reshape:
        return True
    shapes = shapes_around(op, rw)
    kept = [axis for axis, size in enumerate(nn.SHAPE.values[attrs]) if size == nn.KEEP]
    return _same_rest(shapes.extents(op.operands[0], op), shapes.extents(op.result, op), kept)


def _literal(op: Operation, value: Value, axis: int, rw: Rewriter) -> int:
    """What may be written at one place of a list of sizes for a value."""
    shapes = shapes_around(op, rw)
    (size,) = shapes.numbers(value, at=op, before=True) or ()
    if isinstance(size, int):
        least = -nn.OPEN_END if op.defn is nn.slice_ else 0  # in a shape, -1 would be inferred
        return size if least <= size < nn.OPEN_END else nn.DYNAMIC
    if op.defn not in (nn.reshape, nn.broadcast_to):
        return nn.DYNAMIC
    if op.defn is nn.reshape and nn.INFERRED in op[nn.SHAPE]:
        return (
            nn.DYNAMIC
        )  # beside a -1, a given extent is checked not to be 0, and a kept one is not
    old = shapes.extents(op.operands[0], at=op, before=True)
    axis -= op.result.type.rank - len(old) if op.defn is nn.broadcast_to else 0
    return nn.KEEP if 0 <= axis < len(old) and old[axis] == size else nn.DYNAMIC


RULES = [drop_same_shape, drop_identity_transpose, merge_transposes, merge_reshapes, inline_sizes]
