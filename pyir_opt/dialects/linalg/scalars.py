"""The functions that named ops apply to elements. Each picks its op by the operands' type."""

from __future__ import annotations

from pyir_opt.dialects.linalg.bodies import constant, emit
from pyir_opt.ir import (
    I1,
    INDEX,
    Block,
    ComplexType,
    FloatType,
    IntegerType,
    Invalid,
    Key,
    Type,
    Value,
    number_attr,
    require,
)
from pyir_opt.ir.keys import dialect_enum

CAST = Key("cast", dialect_enum("linalg.type_fn", ["cast_signed", "cast_unsigned"]), "cast_signed")

UNARY = {
    name: f"math.{name}"
    for name in ("exp", "log", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf")
} | {"abs": "math.absf", "negf": "arith.negf", "reciprocal": "arith.divf", "square": "arith.mulf"}

BINARY = {
    # on floats, on integers, on truth values, on complex numbers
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

ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2) | {"select": 3}


def block_of(value: Value) -> Block:
    assert value.block
    return value.block


def apply(function: str, *operands: Value) -> Value:
    """One of the functions in `ARITY`."""
    if function in UNARY:
        return _unary(function, *operands)
    if function in BINARY:
        return _binary(function, *operands)
    return emit(block_of(operands[0]), "arith.select", operands[1].type, *operands)


def _unary(function: str, x: Value) -> Value:
    require(isinstance(x.type, FloatType), "unsupported non numeric type")
    block, operands = block_of(x), [x]
    if function == "reciprocal":
        operands = [constant(block, number_attr(1, x.type)), x]
    elif function == "square":
        operands = [x, x]
    return emit(block, UNARY[function], x.type, *operands)


def _binary(function: str, a: Value, b: Value) -> Value:
    kinds = {type(a.type), type(b.type)}
    on_floats, on_integers, on_bools, on_complex = BINARY[function]
    if kinds == {FloatType}:
        name = on_floats
    elif kinds == {IntegerType}:
        name = on_bools if a.type is b.type is I1 else on_integers
    elif kinds == {ComplexType}:
        name = on_complex
    else:
        raise Invalid(
            "Cannot build binary Linalg operation: expects allComplex, allFloatingPoint, or "
            f"allInteger, got '{a.type}' and '{b.type}'"
        )
    if name is None:
        operands = "bools" if a.type is I1 else f"'{a.type}'"
        raise Invalid(f"unsupported operation: {function} with {operands}")
    return emit(block_of(a), name, a.type, a, b)


def cast(x: Value, to: Type, unsigned: bool = False) -> Value:
    """Where there is no such cast the value stays as it is, and the verifier refuses the body."""
    if isinstance(to, ComplexType) and x.type is not to:
        return _cast_to_complex(x, to, unsigned)
    name = _cast_name(x.type, to, "u" if unsigned else "s")
    return emit(block_of(x), f"arith.{name}", to, x) if name else x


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


def _cast_to_complex(x: Value, to: ComplexType, unsigned: bool) -> Value:
    block = block_of(x)
    if isinstance(x.type, ComplexType):
        parts = [emit(block, name, x.type.part, x) for name in ("complex.re", "complex.im")]
        parts = [cast(part, to.part) for part in parts]
    else:
        parts = [cast(x, to.part, unsigned), constant(block, number_attr(0, to.part))]
    return emit(block, "complex.create", to, *parts) if parts[0].type is to.part else x


def multiply_add(total: Value, a: Value, b: Value, unsigned: bool = False) -> Value:
    product = apply("mul", cast(a, total.type, unsigned), cast(b, total.type, unsigned))
    return apply("add", total, product)
