"""Recognising the constants that have one number everywhere, and making them."""

from __future__ import annotations

import math

from pyir_opt.dialects.builders import build_constant
from pyir_opt.ir import (
    INDEX,
    DenseAttr,
    FloatAttr,
    FloatType,
    IntAttr,
    TensorType,
    Type,
    Value,
    VectorType,
    number_attr,
    splat_of,
    wrap,
)
from pyir_opt.ir.constraints import is_signless
from pyir_opt.rewrite import Rewriter

Scalar = IntAttr | FloatAttr


def is_number(value: Value, number: float) -> bool:
    """Whether it is a constant with exactly this number everywhere. Integers wrap."""
    return (attr := splat_of(value)) is not None and equals(attr, number)


def equals(attr: Scalar, number: float) -> bool:
    if isinstance(attr, IntAttr):
        return attr.value == wrap(int(number), attr.type)
    if math.isnan(number):
        return math.isnan(attr.value)
    return attr.value == number and attr is number_attr(number, attr.type)


def can_be_constant(type: Type) -> bool:
    if isinstance(type, TensorType):
        return type.static and type.encoding is None and type.element.bitwidth is not None
    return isinstance(type, VectorType | FloatType) or type is INDEX or is_signless(type)


def build_uniform(rw: Rewriter, number: int | Scalar, type: Type) -> Value | None:
    """A constant with one number everywhere, if the type can have one."""
    if not can_be_constant(type):
        return None
    scalar = number_attr(number, type.element) if isinstance(number, int) else number
    return build_constant(rw, scalar if type is scalar.type else DenseAttr.filled(type, scalar))
