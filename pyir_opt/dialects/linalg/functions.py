"""The functions that named ops apply to elements, under upstream's names."""

from __future__ import annotations

from pyir_opt.dialects.scalars import BINARY, Scalar, cast, find_op, where
from pyir_opt.ir import ComplexType, FloatType, IntegerType, Invalid, Key, require
from pyir_opt.ir.keys import dialect_enum

CAST = Key("cast", dialect_enum("linalg.type_fn", ["cast_signed", "cast_unsigned"]), "cast_signed")

UNARY = {
    name: f"math.{name}"
    for name in ("exp", "log", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf")
} | {"abs": "math.absf", "negf": "arith.negf", "reciprocal": "arith.divf", "square": "arith.mulf"}

ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2) | {"select": 3}


def apply(function: str, x: Scalar, *others: Scalar) -> Scalar:
    """Applies one of the functions in `ARITY`. It refuses the types that mlir-opt refuses."""
    if function == "select":
        return where(x, *others)
    if function in UNARY:
        require(x.is_float, "unsupported non numeric type")
        if function in ("reciprocal", "square"):
            return 1 / x if function == "reciprocal" else x * x
        return x.apply(find_op(UNARY[function]))
    (y,) = others
    if {type(x.type), type(y.type)} not in ({FloatType}, {IntegerType}, {ComplexType}):
        raise Invalid(
            "Cannot build binary Linalg operation: expects allComplex, allFloatingPoint, or "
            f"allInteger, got '{x.type}' and '{y.type}'"
        )
    return x.combine(function, y)


def multiply_add(total: Scalar, a: Scalar, b: Scalar, unsigned: bool = False) -> Scalar:
    product = apply("mul", cast(a, total.type, unsigned), cast(b, total.type, unsigned))
    return apply("add", total, product)
