"""Ops whose elements are known: those of constants, and arithmetic on shapes."""

from __future__ import annotations

from typing import cast

from pyir_opt.buffers.legality import is_dead
from pyir_opt.dialects import nn
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.nn.windows import window_padding
from pyir_opt.ir import (
    I64,
    DenseAttr,
    Operation,
    TensorType,
    Type,
    Value,
    constant_of,
    number_attr,
    splat_of,
)
from pyir_opt.passes.canonicalize.nn.context import needed_check, shapes_around
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.canonical.constants import Scalar, can_be_constant
from pyir_opt.transforms.canonical.folding import fold, foldable_in, too_large

_SOURCES = (nn.full, nn.arange)
"""They stay: each is as short as a constant, and unlike one it may be overwritten."""


def number_in(value: Value) -> Scalar | None:
    """The one number that a constant or an `nn.full` has everywhere."""
    full = value.made_by(nn.full)
    return number_attr(full[nn.VALUE], value.type.element) if full else splat_of(value)


def _elements(value: Value) -> DenseAttr | None:
    if value.type.static and (number := number_in(value)):
        return DenseAttr.filled(value.type, number)
    attr = constant_of(value)
    return attr if isinstance(attr, DenseAttr) else None


@rule(foldable_in(nn.dialect))
def resolve_shape_arithmetic(op: Operation, rw: Rewriter) -> Outcome:
    """shape(x)[1] * 2 -> a constant, if that extent is known"""
    type = op.results[0].type
    if type.element is not I64 or len(op.results) > 1 or op.defn in _SOURCES:
        return None
    numbers = shapes_around(op, rw).numbers(op.result, at=op)
    if not (numbers and can_be_constant(type) and all(isinstance(n, int) for n in numbers)):
        return None
    elements = DenseAttr.from_bits(type, cast(list[int], numbers))
    return needed_check(op, rw) or build_constant(rw, elements)


@rule(foldable_in(nn.dialect))
def fold_constants(op: Operation, rw: Rewriter) -> Outcome:
    """f(constants) -> constant"""
    if op.defn in _SOURCES:
        return None
    operands = []
    for value in op.operands:
        if (elements := _elements(value)) is None:
            return None
        operands.append(elements)
    types = [*op.operand_types, *op.result_types]
    if op.defn in (nn.conv2d, nn.pool2d):
        types.append(_padded_image(op))
    return too_large(types) or fold(op, operands, rw)


def _padded_image(op: Operation) -> Type:
    """What the windows slide over. With long strides it is far larger than the result."""
    image = op.operands[0].type
    sides = zip(image.shape, *window_padding(op), strict=True)
    shape = tuple(before + (extent or 0) + after for extent, before, after in sides)
    return TensorType(shape, image.element)


@rule(lambda defn: defn.dialect_name == "nn")
def erase_proved_check(op: Operation, rw: Rewriter) -> Outcome:
    """An unused op whose run-time checks are proved -> nothing"""
    if not op.is_used and is_dead(rw.aliases, op, may_fail=shapes_around(op, rw).may_fail):
        rw.erase(op)
        return op
    return None


RULES = [erase_proved_check, resolve_shape_arithmetic, fold_constants]
