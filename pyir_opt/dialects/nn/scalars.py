"""Formulas on single elements, in terms of `arith` and `math` ops.

An elementwise `nn` op is one such formula. Its meaning runs those ops on arrays, and `lower`
builds them, so the two cannot disagree.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from pyir_opt.dialects import arith, math
from pyir_opt.dialects.numeric import Array, to_array
from pyir_opt.ir import (
    F64,
    I1,
    DictAttr,
    FloatType,
    NamedAttr,
    OpDef,
    Operation,
    Type,
    Value,
    number_attr,
)


class Scalar:
    """An element, of some kind that a subclass chooses. A Python number takes the other's type."""

    type: Type

    def constant(self, value: float, type: Type) -> Scalar:
        raise NotImplementedError

    def make(
        self, defn: OpDef, operands: Sequence[Scalar], type: Type, *attrs: NamedAttr
    ) -> Scalar:
        raise NotImplementedError

    @property
    def is_float(self) -> bool:
        return isinstance(self.type, FloatType)

    def like(self, other: Operand) -> Scalar:
        return other if isinstance(other, Scalar) else self.constant(other, self.type)

    def apply(self, defn: OpDef, *others: Operand) -> Scalar:
        return self.make(defn, [self, *map(self.like, others)], self.type)

    def __add__(self, other: Operand) -> Scalar:
        return self.apply(arith.addf if self.is_float else arith.addi, other)

    def __sub__(self, other: Operand) -> Scalar:
        return self.apply(arith.subf if self.is_float else arith.subi, other)

    def __mul__(self, other: Operand) -> Scalar:
        return self.apply(arith.mulf if self.is_float else arith.muli, other)

    def __truediv__(self, other: Operand) -> Scalar:
        return self.apply(arith.divf if self.is_float else arith.divsi, other)

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __neg__(self) -> Scalar:
        return self.apply(arith.negf) if self.is_float else self.like(0) - self

    def __and__(self, other: Operand) -> Scalar:
        return self.apply(arith.andi, other)

    def __or__(self, other: Operand) -> Scalar:
        return self.apply(arith.ori, other)

    def __xor__(self, other: Operand) -> Scalar:
        return self.apply(arith.xori, other)

    def compare(self, relation: str, other: Operand) -> Scalar:
        """By eq, ne, lt, le, gt or ge. Only `ne` holds of a NaN, and true is above false."""
        operands = [self, self.like(other)]
        if self.is_float:
            predicate = "une" if relation == "ne" else f"o{relation}"
            return self.make(arith.cmpf, operands, I1, arith.CMPF_PREDICATE(predicate))
        sign = "" if relation in ("eq", "ne") else "u" if self.type is I1 else "s"
        return self.make(arith.cmpi, operands, I1, arith.CMPI_PREDICATE(sign + relation))

    def __lt__(self, other: Operand) -> Scalar:
        return self.compare("lt", other)

    def __gt__(self, other: Operand) -> Scalar:
        return self.compare("gt", other)

    def __ge__(self, other: Operand) -> Scalar:
        return self.compare("ge", other)


Operand = Scalar | float
Formula = Callable[..., Scalar]


def where(condition: Scalar, x: Scalar, y: Operand) -> Scalar:
    return x.make(arith.select, [condition, x, x.like(y)], x.type)


def maximum(x: Scalar, y: Operand) -> Scalar:
    on_integers = arith.maxui if x.type is I1 else arith.maxsi
    return x.apply(arith.maximumf if x.is_float else on_integers, y)


def minimum(x: Scalar, y: Operand) -> Scalar:
    on_integers = arith.minui if x.type is I1 else arith.minsi
    return x.apply(arith.minimumf if x.is_float else on_integers, y)


def exp(x: Scalar) -> Scalar:
    return x.apply(math.exp)


def convert(x: Scalar, to: Type) -> Scalar:
    """Anything but zero is true, true is 1, and a float loses its fraction."""
    if x.type is to:
        return x
    if to is I1:
        return x.compare("ne", 0)
    widens = (x.type.bitwidth or 0) < (to.bitwidth or 0)
    if not isinstance(to, FloatType):
        extend = arith.extui if x.type is I1 else arith.extsi
        return x.make(arith.fptosi if x.is_float else extend if widens else arith.trunci, [x], to)
    if not x.is_float:
        return x.make(arith.uitofp if x.type is I1 else arith.sitofp, [x], to)
    if x.type.bitwidth == to.bitwidth:  # arith has no cast between f16 and bf16
        return convert(convert(x, F64), to)
    return x.make(arith.extf if widens else arith.truncf, [x], to)


def limits(type: Type) -> tuple[float, float]:
    """The lowest and the highest value."""
    if isinstance(type, FloatType):
        most = inf if type.format.specials == "ieee" else type.format.maximum
        return -most, most
    half = 1 << (type.bitwidth or 1) - 1
    return (0, 1) if type is I1 else (-half, half - 1)


class Lanes(Scalar):
    """All the elements of an array at once."""

    def __init__(self, array: Array, type: Type) -> None:
        self.array = array
        self.type = type.element

    def constant(self, value: float, type: Type) -> Scalar:
        return Lanes(to_array(number_attr(value, type)), type)

    def make(
        self, defn: OpDef, operands: Sequence[Scalar], type: Type, *attrs: NamedAttr
    ) -> Scalar:
        stand_ins = [Value(operand.type, None, 0) for operand in operands]
        op = Operation(defn, stand_ins, [type], DictAttr.of(attrs))
        assert defn.meaning
        return Lanes(defn.meaning(op, *map(array_of, operands)), type)


def array_of(x: Scalar) -> Any:
    assert isinstance(x, Lanes)
    return x.array
