"""Conversions between types of number. `Rewriter.build` must be told their result type."""

from __future__ import annotations

from collections.abc import Callable
from math import isfinite
from typing import Any

from pyir_opt.dialects.arith.family import (
    FLAG_FORMATS,
    FLOATS,
    INTEGERS,
    OPERAND,
    OPTIONAL_FASTMATH,
    OVERFLOW,
    RESULT,
    View,
    elementwise,
    on_sizes,
)
from pyir_opt.dialects.arith.numbers import (
    NEAREST_EVEN,
    ROUNDING_MODES,
    rounded,
    signed,
    unsigned,
    widened,
    width_of,
    wrapped,
)
from pyir_opt.dialects.folds import Folded, Known, NotFolded, folds
from pyir_opt.dialects.numeric import GIVES_POISON, Array, dtype_of, np
from pyir_opt.ir import (
    BF16,
    F16,
    F32,
    F64,
    I32,
    INDEX,
    AnyTensorType,
    Constraint,
    FloatAttr,
    FloatType,
    Key,
    MemRefType,
    OpDef,
    Operand,
    Operation,
    Type,
    Value,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import AN_INTEGER, is_signless
from pyir_opt.ir.interfaces import RANGE
from pyir_opt.ir.keys import numbered_enum
from pyir_opt.ir.opdef import Meaning

SCALE = Operand("scale", FLOATS)
ROUNDING = Key("roundingmode", numbered_enum(I32, ROUNDING_MODES), NEAREST_EVEN)


def _or_memref(values: Constraint, description: str) -> Constraint:
    def accepts(type: Type) -> bool:
        return values.accepts(type.element if isinstance(type, MemRefType) else type)

    return Constraint(description, accepts)


_FIXED_WIDTH = AN_INTEGER.like("signless-fixed-width-integer-like")
_INDEX_CASTABLE = _or_memref(INTEGERS, "signless-integer-like or memref of signless-integer")
_BITCASTABLE = _or_memref(
    Constraint("", lambda type: is_signless(type) or isinstance(type, FloatType)).like(""),
    "signless-integer-or-float-like or memref of signless-integer or float",
)


_Legal = Callable[[Type, Type], bool]
"""Whether a cast can take the first type to the second."""


def _widens(source: Type, to: Type) -> bool:
    return width_of(to) > width_of(source)


def _narrows(source: Type, to: Type) -> bool:
    return width_of(to) < width_of(source)


def _has_one_index(source: Type, to: Type) -> bool:
    return (source.element is INDEX) != (to.element is INDEX)


def _cast(
    mnemonic: str,
    source: Constraint,
    result: Constraint,
    legal: _Legal | None = None,
    flags: Key[Any] | None = None,
    *,
    rounds: bool = False,
    scales: bool = False,
) -> Callable[[Meaning], OpDef]:
    """Declares a cast. One that `rounds` takes a rounding mode, and one that `scales` a scale."""

    def check(op: Operation) -> None:
        source, to = op[OPERAND].type, op.result.type
        require(
            source.shape == to.shape or not isinstance(source, AnyTensorType),
            "failed to verify that input and output have the same tensor dimensions",
        )
        require(
            compatible_shapes(source, to) and (source is source.element) == (to is to.element),
            "requires the same shape for all operands and results",
        )
        require(
            isinstance(source, MemRefType) == isinstance(to, MemRefType)
            and (legal is None or legal(source, to)),
            f"operand type '{source}' and result type '{to}' are cast incompatible",
        )

    operands = [OPERAND.typed(source), *[SCALE] * scales]
    names = " `,` ".join(f"${operand.name}" for operand in operands)
    types = " `,` ".join(f"type(${operand.name})" for operand in operands)
    settings = f"{'($roundingmode^)?' * rounds} {FLAG_FORMATS[flags]}"
    return elementwise(
        mnemonic,
        operands=operands,
        results=[RESULT.typed(result)],
        attrs=[key for key in (flags, ROUNDING if rounds else None) if key],
        format=f"{names} {settings} attr-dict `:` {types} `to` type($result)",
        check_types=[check],
    )


def _integer_cast(
    mnemonic: str, summary: str, view: View, legal: _Legal, flags: Key[Any] | None = None
) -> OpDef:
    def meaning(op: Operation, x: Array) -> Array:
        return wrapped(view(x, op[OPERAND].type), op.result.type)

    meaning.__doc__ = summary
    types = _INDEX_CASTABLE if legal is _has_one_index else _FIXED_WIDTH
    return _cast(mnemonic, types, types, legal, flags)(meaning)


extsi = _integer_cast("extsi", "Widens an integer, copying the sign.", signed, _widens)
extui = _integer_cast("extui", "Widens an integer with zeros.", unsigned, _widens)
trunci = _integer_cast("trunci", "Keeps the low bits of an integer.", signed, _narrows, OVERFLOW)
index_cast = _integer_cast(
    "index_cast", "Converts between an index and a signed integer.", signed, _has_one_index
)
index_castui = _integer_cast(
    "index_castui", "Converts between an index and an unsigned integer.", unsigned, _has_one_index
)


@folds(trunci)
def _truncate_source(op: Operation, known: Known, wide: Value) -> Folded:
    """trunc(ext(x)) -> x, if that is its type"""
    inner = wide.made_by(extsi, extui)
    return inner[OPERAND] if inner else None


def before_extension(op: Operation) -> tuple[OpDef, Value, Value] | None:
    """The one kind of extension that gives both operands, and its two sources of one type."""
    x, y = (value.made_by(extsi, extui) for value in op.operands)
    if not (x and y and x.defn is y.defn and x.operand_types == y.operand_types):
        return None
    return x.defn, x[OPERAND], y[OPERAND]


@folds(index_cast, index_castui)
def _cancel_index_casts(op: Operation, known: Known, between: Value) -> Folded:
    """index_cast(index_cast(x)) -> x, if the type between holds all of x"""
    inner = between.made_by(op.defn)
    if not (inner and inner[OPERAND].type is op.result.type):
        return None
    if _narrows(op.result.type, between.type):
        raise NotFolded(f"the casts do not cancel: '{between.type}' drops bits")
    return inner[OPERAND]


on_sizes(extui, None, bools=lambda e, x: x)
on_sizes(index_cast, lambda e, x: x)
on_sizes(index_castui, lambda e, x: x, bools=lambda e, x: x)
RANGE.on(extsi, trunci, index_cast)(lambda op, range_of: range_of(op[OPERAND]))
RANGE.on(extui)(lambda op, range_of: (0, (1 << width_of(op[OPERAND].type)) - 1))


@_cast("extf", FLOATS, FLOATS, _widens, OPTIONAL_FASTMATH)
def extf(op: Operation, x: Array) -> Array:
    """Widens a float."""
    return rounded(widened(x), op.result.type)


@_cast("truncf", FLOATS, FLOATS, _narrows, OPTIONAL_FASTMATH, rounds=True)
def truncf(op: Operation, x: Array) -> Array:
    """Rounds a float to a narrower type."""
    return rounded(widened(x), op.result.type, op[ROUNDING])


@folds(truncf)
def _narrow_literal(op: Operation, known: Known, x: Value) -> Folded:
    """truncf(constant) -> constant"""
    # Exporters write every epsilon so. Rounding it as the parser would spares loading NumPy.
    literal, type = known.constant(x), op.result.type
    if not (isinstance(literal, FloatAttr) and literal.type is F64 and type in (F32, F16, BF16)):
        return None
    return literal.value if op[ROUNDING] == NEAREST_EVEN and isfinite(literal.value) else None


def widened_exactly(wide: Value) -> Value | None:
    """The operand of the `extf` that gives this value, if it is sure to have lost nothing."""
    # Only these two hold every value of every narrower float.
    inner = wide.made_by(extf) if wide.type.element in (F32, F64) else None
    return inner[OPERAND] if inner else None


@folds(truncf)
def _convert_source(op: Operation, known: Known, wide: Value) -> Folded:
    """truncf(extf(x)) -> x, if that is its type"""
    return widened_exactly(wide)


def _in_type(x: Array, type: Type) -> Array:
    """Doubles, each rounded to a value that the type has."""
    return widened(rounded(x, type))


def _power_of_two(scale: Array) -> Array:
    """The scale's exponent alone, as an `f8E8M0FNU`. That type has no zero, and no sign."""
    magnitude = np.maximum(np.abs(widened(scale)), 2.0**-127)
    return widened(rounded(magnitude, FloatType("f8E8M0FNU"), "toward_zero"))


@_cast("scaling_extf", FLOATS, FLOATS, _widens, OPTIONAL_FASTMATH, scales=True)
def scaling_extf(op: Operation, x: Array, scale: Array) -> Array:
    """Widens a float, and multiplies it by the power of two in a scale."""
    # MLIR casts both factors to the result's type first, where the scale may become 0 or inf.
    type = op.result.type
    return rounded(_in_type(widened(x), type) * _in_type(_power_of_two(scale), type), type)


@_cast("scaling_truncf", FLOATS, FLOATS, _narrows, OPTIONAL_FASTMATH, rounds=True, scales=True)
def scaling_truncf(op: Operation, x: Array, scale: Array) -> Array:
    """Divides a float by the power of two in a scale, and rounds it to a narrower type."""
    # MLIR divides in the input's type, so the scale and the quotient are both rounded to it.
    type = op[OPERAND].type
    quotient = _in_type(widened(x) / _in_type(_power_of_two(scale), type), type)
    return rounded(quotient, op.result.type, op[ROUNDING])


def _nearest_float(n: Array, type: Type) -> Array:
    if type.element is not F64:
        # The low bits that a double would round off become one sticky bit, so we round only once.
        sticky = (n | (n & 0x7FF) + 0x7FF) >> 11 << 11
        n = np.where(np.abs(widened(n)) < 2.0**53, n, sticky)
    return rounded(widened(n), type)


@_cast("sitofp", _FIXED_WIDTH, FLOATS)
def sitofp(op: Operation, x: Array) -> Array:
    """The float nearest to a signed integer."""
    return _nearest_float(signed(x, op[OPERAND].type), op.result.type)


@_cast("uitofp", _FIXED_WIDTH, FLOATS)
def uitofp(op: Operation, x: Array) -> Array:
    """The float nearest to an unsigned integer."""
    return _nearest_float(unsigned(x, op[OPERAND].type), op.result.type)


def converted_exactly(value: Value) -> Operation | None:
    """The `sitofp` or `uitofp` that gives this value, if its type holds each of the integers."""
    conversion, type = value.made_by(sitofp, uitofp), value.type.element
    if not (conversion and isinstance(type, FloatType) and type in (BF16, F16, F32, F64)):
        return None
    digits = width_of(conversion[OPERAND].type) - (conversion.defn is sitofp)
    return conversion if digits <= type.format.fraction_bits + 1 else None


def _whole_part(op: Operation, x: Array, dtype: str) -> Array:
    return wrapped(np.where(_is_out_of_range(op, x), 0, widened(x)).astype(dtype), op.result.type)


@_cast("fptosi", FLOATS, _FIXED_WIDTH)
def fptosi(op: Operation, x: Array) -> Array:
    """A float's whole part, as a signed integer."""
    return _whole_part(op, x, "int64")


@_cast("fptoui", FLOATS, _FIXED_WIDTH)
def fptoui(op: Operation, x: Array) -> Array:
    """A float's whole part, as an unsigned integer."""
    return _whole_part(op, x, "uint64")


@GIVES_POISON.on(fptosi, fptoui)
def _is_out_of_range(op: Operation, x: Array) -> Any:
    whole, count = np.trunc(widened(x)), 2.0 ** min(width_of(op.result.type), 64)
    lowest = -count / 2 if op.defn is fptosi else 0
    return ~((whole >= lowest) & (whole < lowest + count))


@_cast("bitcast", _BITCASTABLE, _BITCASTABLE, lambda source, to: width_of(source) == width_of(to))
def bitcast(op: Operation, x: Array) -> Array:
    """The same bits, as another type."""
    to, raw = op.result.type, f"uint{8 * x.itemsize}"
    bits = unsigned(x.view(raw), to)
    if isinstance(to.element, FloatType):
        return bits.astype(raw).view(dtype_of(to))
    return wrapped(bits, to)


@folds(bitcast)
def _merge_bitcasts(op: Operation, known: Known, x: Value) -> Folded:
    """A bitcast to the same type -> x"""
    return x
