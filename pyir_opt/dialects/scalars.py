"""Formulas on single elements, in terms of `arith` and `math` ops.

A formula is a Python function of `Scalar`s, such as `lambda x: 1 / (exp(-x) + 1)`. Each operator
picks its op by the type of the element. Given `Lanes`, the formula runs those ops on arrays, and
given `Element`s it builds them. So the meaning of an elementwise `nn` op cannot disagree with its
lowering. The bodies of the named `linalg` ops are built in the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from pyir_opt.dialects import arith, find_dialect
from pyir_opt.dialects.numeric import Array, to_array
from pyir_opt.ir import (
    F64,
    I1,
    INDEX,
    ComplexType,
    DictAttr,
    FloatType,
    IntegerType,
    Invalid,
    NamedAttr,
    OpDef,
    Operation,
    Type,
    Value,
    number_attr,
    unknown_op,
)
from pyir_opt.ir.builder import Builder

BINARY = {
    # The op for floats, for integers, for `i1` and for complex numbers.
    "add": ("arith.addf", "arith.addi", "arith.ori", "complex.add"),
    "sub": ("arith.subf", "arith.subi", None, "complex.sub"),
    "mul": ("arith.mulf", "arith.muli", "arith.andi", "complex.mul"),
    "div": ("arith.divf", "arith.divsi", None, "complex.div"),
    "div_unsigned": (None, "arith.divui", None, None),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi", None),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi", None),
    "max_unsigned": ("arith.maximumf", "arith.maxui", "arith.maxui", None),
    "min_unsigned": ("arith.minimumf", "arith.minui", "arith.minui", None),
    "powf": ("math.powf", None, None, None),
}


def find_op(name: str) -> OpDef:
    """Looks an op up by name, so that `math` loads only for a formula that needs it."""
    prefix, _, mnemonic = name.partition(".")
    dialect = find_dialect(prefix)
    return (dialect and dialect.ops.get(mnemonic)) or unknown_op(name)


class Scalar:
    """One element. Where it meets a Python number, that becomes a constant of its type."""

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

    def combine(self, function: str, other: Operand) -> Scalar:
        """Applies one of the `BINARY` functions."""
        on_floats, on_integers, on_bools, on_complex = BINARY[function]
        if isinstance(self.type, FloatType | ComplexType):
            name = on_floats if self.is_float else on_complex
        else:
            name = on_bools if self.type is I1 else on_integers
        if name is None:
            operands = "bools" if self.type is I1 else f"'{self.type}'"
            raise Invalid(f"unsupported operation: {function} with {operands}")
        return self.apply(find_op(name), other)

    def __add__(self, other: Operand) -> Scalar:
        return self.combine("add", other)

    def __sub__(self, other: Operand) -> Scalar:
        return self.combine("sub", other)

    def __mul__(self, other: Operand) -> Scalar:
        return self.combine("mul", other)

    def __truediv__(self, other: Operand) -> Scalar:
        return self.combine("div", other)

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __floordiv__(self, other: Operand) -> Scalar:
        return self.apply(arith.floordivsi, other)

    def __neg__(self) -> Scalar:
        return self.apply(arith.negf) if self.is_float else self.like(0) - self

    def __and__(self, other: Operand) -> Scalar:
        return self.apply(arith.andi, other)

    def __or__(self, other: Operand) -> Scalar:
        return self.apply(arith.ori, other)

    def __xor__(self, other: Operand) -> Scalar:
        return self.apply(arith.xori, other)

    def compare(self, relation: str, other: Operand) -> Scalar:
        """The relation is eq, ne, lt, le, gt or ge. Only `ne` holds of a NaN; true > false."""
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
    return x.combine("max_unsigned" if x.type is I1 else "max_signed", y)


def minimum(x: Scalar, y: Operand) -> Scalar:
    return x.combine("min_unsigned" if x.type is I1 else "min_signed", y)


def exp(x: Scalar) -> Scalar:
    return x.apply(find_op("math.exp"))


def index_cast(x: Scalar, to: Type) -> Scalar:
    return x.make(arith.index_cast, [x], to)


def cast(x: Scalar, to: Type, unsigned: bool = False) -> Scalar:
    """Converts with one `arith` cast, as `linalg` does. If there is none, it returns `x`."""
    if isinstance(to, ComplexType) and x.type is not to:
        return _cast_to_complex(x, to, unsigned)
    name = _cast_name(x.type, to, "u" if unsigned else "s")
    return x.make(arith.dialect.ops[name], [x], to) if name else x


def _cast_name(source: Type, to: Type, sign: str) -> str | None:
    growth = (to.bitwidth or 0) - (source.bitwidth or 0)
    match source, to:
        case FloatType(), IntegerType():
            return f"fpto{sign}i"
        case IntegerType(), FloatType():
            return f"{sign}itofp"
        case FloatType(), FloatType() if growth:
            return "extf" if growth > 0 else "truncf"
        case IntegerType(), IntegerType() if growth:
            return f"ext{sign}i" if growth > 0 else "trunci"
    return "index_cast" if source is INDEX and isinstance(to, IntegerType) else None


def _cast_to_complex(x: Scalar, to: ComplexType, unsigned: bool) -> Scalar:
    if isinstance(x.type, ComplexType):
        parts = [x.make(find_op(name), [x], x.type.part) for name in ("complex.re", "complex.im")]
        parts = [cast(part, to.part) for part in parts]
    else:
        parts = [cast(x, to.part, unsigned), x.constant(0, to.part)]
    return x.make(find_op("complex.create"), parts, to) if parts[0].type is to.part else x


def convert(x: Scalar, to: Type) -> Scalar:
    """Converts as `nn.cast` does: all but 0 is true, true is 1, and a float loses its fraction."""
    if x.type is to:
        return x
    if to is I1:
        return x.compare("ne", 0)
    if x.is_float and isinstance(to, FloatType) and x.type.bitwidth == to.bitwidth:
        x = cast(x, F64)  # arith has no cast between f16 and bf16.
    return cast(x, to, unsigned=x.type is I1)


def limits(type: Type) -> tuple[float, float]:
    """The lowest and the highest value."""
    if isinstance(type, FloatType):
        most = inf if type.format.specials == "ieee" else type.format.maximum
        return -most, most
    half = 1 << (type.bitwidth or 1) - 1
    return (0, 1) if type is I1 else (-half, half - 1)


class Lanes(Scalar):
    """All the elements of an array at once. Its ops are run."""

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


class Emitter:
    """Builds scalar ops where its builder points."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def build(
        self, defn: OpDef, operands: Sequence[Value], type: Type, *attrs: NamedAttr
    ) -> Element:
        return Element(self.builder.build(defn, *operands, types=[type], attrs=attrs).result, self)

    def constant(self, number: float, type: Type) -> Element:
        return self.build(arith.constant, [], type, arith.VALUE(number_attr(number, type)))


class Element(Scalar):
    """A value in the IR. Its ops are built."""

    def __init__(self, value: Value, emitter: Emitter) -> None:
        self.value = value
        self.type = value.type
        self.emitter = emitter

    def constant(self, value: float, type: Type) -> Scalar:
        return self.emitter.constant(value, type)

    def make(
        self, defn: OpDef, operands: Sequence[Scalar], type: Type, *attrs: NamedAttr
    ) -> Scalar:
        return self.emitter.build(defn, list(map(value_of, operands)), type, *attrs)


def value_of(x: Scalar) -> Value:
    assert isinstance(x, Element)
    return x.value
