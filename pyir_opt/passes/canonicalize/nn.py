"""The rules for `nn` that build ops or need the shape analysis.

They see an in-place variant as its plain op. None drops a check of extents that might fail.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import cast

from pyir_opt.analysis.shapes import Size, Sizes
from pyir_opt.buffers.aliases import WRITABLE
from pyir_opt.buffers.legality import is_dead
from pyir_opt.dialects import nn
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.folds import can_be_constant, is_computable
from pyir_opt.dialects.nn import INPUT
from pyir_opt.dialects.nn.form import settings_of
from pyir_opt.dialects.nn.settings import SIZES
from pyir_opt.ir import (
    F32,
    F64,
    I64,
    DenseAttr,
    DictAttr,
    FloatType,
    Invalid,
    OpDef,
    Operation,
    Type,
    Value,
    traits,
)
from pyir_opt.ir.extents import Extents, result_shapes
from pyir_opt.rewrite import Miss, Outcome, Rewriter, rule
from pyir_opt.transforms.dead_ops import needed_check, shapes_around

_RESHAPES = (nn.identity, nn.reshape, nn.flatten, nn.squeeze, nn.unsqueeze)


@rule(lambda defn: defn.dialect_name == "nn")
def erase_proved_check(op: Operation, rw: Rewriter) -> Outcome:
    """An unused op whose run-time checks are proved -> nothing"""
    if op.is_used or not is_dead(rw.aliases, op, shapes_around(op, rw).may_fail):
        return None
    rw.erase(op)
    return op


@rule(lambda defn: defn.dialect_name == "nn" and is_computable(defn))
def resolve_shape_arithmetic(op: Operation, rw: Rewriter) -> Outcome:
    """Arithmetic on shape(x) -> a constant, if the extents that it uses are known"""
    type = op.results[0].type
    if type.element is not I64 or len(op.results) > 1 or op.defn in nn.NEVER_FOLDED:
        return None
    numbers = shapes_around(op, rw).numbers(op.result, at=op)
    if not (numbers and can_be_constant(type) and all(isinstance(n, int) for n in numbers)):
        return None
    elements = DenseAttr.from_bits(type, cast(list[int], numbers))
    return needed_check(op, rw) or build_constant(rw, elements)


@rule(nn.cast)
def merge_casts(op: Operation, rw: Rewriter) -> Outcome:
    """cast(cast(x)) -> cast(x), if the first keeps every value"""
    if not (inner := op[INPUT].made_by(nn.cast)):
        return None
    x, between = inner[INPUT], inner.result.type.element
    if not _holds_all(between, x.type.element):
        return Miss(f"the casts do not merge: '{between}' may lose values")
    if not _would_verify(op, nn.cast, [x], inner.attrs):
        return None
    return rw.build(nn.cast, x, types=op.result_types)


def _holds_all(wide: Type, narrow: Type) -> bool:
    same_kind = wide in (F32, F64) if isinstance(narrow, FloatType) else type(wide) is type(narrow)
    return same_kind and (wide.bitwidth or 0) > (narrow.bitwidth or 0)


def _would_verify(op: Operation, defn: OpDef, operands: Sequence[Value], attrs: DictAttr) -> bool:
    """Whether such an op could have this one's result types. Static sizes must not clash."""
    stand_ins = [Value(value.type, None, 0) for value in operands]
    try:
        result_shapes(Operation(defn, stand_ins, op.result_types, attrs), Extents())
    except Invalid:
        return False
    return True


def _rebuild(
    op: Operation, defn: OpDef, operands: list[Value], attrs: DictAttr, rw: Rewriter
) -> Outcome:
    if not _would_verify(op, defn, operands, attrs):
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
    return (needed_check(op, rw) or x) if same else None


@rule(nn.transpose)
def merge_transposes(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    if not (inner := op[INPUT].made_by(nn.transpose)):
        return None
    x, perm = inner[INPUT], tuple(inner[nn.PERM][axis] for axis in op[nn.PERM])
    attrs = op.attrs.updated(nn.PERM(perm))
    if not _would_verify(op, nn.transpose, [x], attrs):
        return None
    return rw.build(nn.transpose, x, types=op.result_types, attrs=attrs)


@rule(*_RESHAPES)
def merge_reshapes(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(reshape(x)) -> reshape(x), where either may also flatten, squeeze or unsqueeze"""
    if not (inner := op[INPUT].made_by(*_RESHAPES)):
        return None
    if miss := needed_check(inner, rw):
        return miss
    x, shapes = inner[INPUT], shapes_around(op, rw)
    shape = _shape_from(shapes.extents(x, op), shapes.extents(op.result, op))
    if shape is not None and not shapes.may_fail(op):
        return _rebuild(op, nn.reshape, [x], DictAttr.of([nn.SHAPE(shape)]), rw)
    if op.defn is nn.reshape and nn.KEEP not in op[nn.SHAPE]:  # It makes the same checks.
        return _rebuild(op, nn.reshape, [x, *op.operands[1:]], op.attrs, rw)
    return None


def _shape_from(old: Sizes, new: Sizes) -> tuple[int, ...] | None:
    """A `shape` with no operands that reshapes `old` to `new`, even where an extent is 0."""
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
    return not kept or prod(a) == prod(b)


@rule(lambda defn: nn.SHAPE in defn.keys.values(), nn.slice_)
def inline_sizes(op: Operation, rw: Rewriter) -> Outcome:
    """A size operand -> its number if that is known, or `keep` if it is the input's extent"""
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
    return _same_rest(shapes.extents(op[INPUT], op), shapes.extents(op.result, op), kept)


def _literal(op: Operation, value: Value, axis: int, rw: Rewriter) -> int:
    """The number or the `keep` that can stand for a size operand, or else `DYNAMIC`."""
    shapes = shapes_around(op, rw)
    (size,) = shapes.numbers(value, at=op, before=True) or ()
    if isinstance(size, int):
        least = -nn.OPEN_END if op.defn is nn.slice_ else 0  # In a shape, -1 means inferred.
        return size if least <= size < nn.OPEN_END else nn.DYNAMIC
    if op.defn not in (nn.reshape, nn.broadcast_to):
        return nn.DYNAMIC
    if op.defn is nn.reshape and nn.INFERRED in op[nn.SHAPE]:
        # Beside a -1, a given extent is checked not to be 0, and a kept one is not.
        return nn.DYNAMIC
    old = shapes.extents(op[INPUT], at=op, before=True)
    axis -= op.result.type.rank - len(old) if op.defn is nn.broadcast_to else 0
    return nn.KEEP if 0 <= axis < len(old) and old[axis] == size else nn.DYNAMIC


@rule(nn.group)
def drop_group_results(op: Operation, rw: Rewriter) -> Outcome:
    """group { yield a, a, outer, unused } -> group { yield a }"""
    end = op.body.terminator
    kept: dict[Value, Value] = {}
    for value, result in zip(end.operands, op.results, strict=True):
        if value.block is not op.body or value in kept:
            rw.replace_uses(result, kept.get(value, value))
        elif result.users or _is_pinned_write(value, rw):
            kept[value] = result
    if len(kept) == len(op.results):
        return None
    rw.set_results(op, kept.values())
    rw.set_operands(end, kept)
    return op


def _is_pinned_write(value: Value, rw: Rewriter) -> bool:
    is_variant = value.op and value.op.defn.traits & traits.IN_PLACE
    return bool(
        (is_variant and rw.aliases.is_pinned(value)) or rw.aliases.origins(value) & WRITABLE
    )


RULES = [
    erase_proved_check,
    resolve_shape_arithmetic,
    merge_casts,
    drop_same_shape,
    merge_transposes,
    merge_reshapes,
    inline_sizes,
    drop_group_results,
]
