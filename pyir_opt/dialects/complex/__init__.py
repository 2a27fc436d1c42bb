"""The `complex` dialect.

Sums and products are computed part by part, so they round as compiled code does. The other
functions are computed on doubles and rounded once, as in `math`. MLIR leaves open what they give
on infinities and on a branch cut, and there they follow C.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.arith.family import (
    BINARY,
    FASTMATH,
    FLAG_FORMATS,
    LHS,
    OPERAND,
    OPTIONAL_FASTMATH,
    RESULT,
    RHS,
    Compute,
    apply,
    elementwise,
    matching_pair,
    of_one_type,
)
from pyir_opt.dialects.arith.numbers import signed
from pyir_opt.dialects.folds import Folded, Known, cancel_negation, folds, merge_casts
from pyir_opt.dialects.numeric import Array, dtype_of, np, to_array
from pyir_opt.ir import (
    I1,
    ArrayAttr,
    Attribute,
    ComplexType,
    Constraint,
    Derived,
    Dialect,
    FloatAttr,
    FloatType,
    IntAttr,
    IntegerType,
    Key,
    OpDef,
    Operand,
    Operation,
    Result,
    Type,
    TypeOf,
    Value,
    number_attr,
    require,
)
from pyir_opt.ir.constraints import A_FLOAT, AN_INTEGER
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import instance_of
from pyir_opt.ir.traits import COMMUTATIVE, CONSTANT, COSTLY

dialect = Dialect("complex", partial=True)

A_COMPLEX = Constraint(
    "complex type with floating-point elements",
    lambda type: isinstance(type, ComplexType) and isinstance(type.part, FloatType),
)
COMPLEX = Operand("complex", A_COMPLEX)
_UNARY = (COMPLEX,)


def _from_parts(real: Array, imaginary: Array) -> Array:
    """Unlike `real + 1j * imaginary`, this keeps infinities and the signs of zeros."""
    parts = np.stack(np.broadcast_arrays(real, imaginary), axis=-1)
    return parts.view(np.result_type(parts, np.complex64))[..., 0]


# Making numbers, and taking them apart.

VALUE = Key("value", instance_of(ArrayAttr, "array attribute"))


@dialect.op(
    "constant",
    CONSTANT,
    results=[Result("complex", Constraint("complex-type", lambda t: isinstance(t, ComplexType)))],
    attrs=[VALUE],
    effects=PURE,
    format="$value attr-dict `:` type($complex)",
    result_hint="cst",
)
def constant(op: Operation) -> Array:
    """A complex number, given as its two parts."""
    dtype = dtype_of(op.result.type)
    return _from_parts(*map(to_array, op[VALUE].items)).astype(dtype)


@dialect.makes_constants
def _constant_op(value: Attribute, type: Type) -> OpDef | None:
    return constant if isinstance(value, ArrayAttr) and isinstance(type, ComplexType) else None


@constant.checks_types
def _check_constant(op: Operation) -> None:
    parts, type = op[VALUE].items, op.result.type
    assert isinstance(type, ComplexType)
    require(
        len(parts) == 2,
        "requires 'value' to be a complex constant, represented as array of two values",
    )
    types = [part.type for part in parts if isinstance(part, IntAttr | FloatAttr)]
    require(len(types) == 2, "requires attribute's elements to be float or integer attributes")
    require(
        types == [type.part] * 2,
        f"requires attribute's element types ('{types[0]}', '{types[1]}') to match the element "
        f"type of the op's return type ('{type.part}')",
    )


_CREATED = Result("complex", A_COMPLEX)


def _part_of(whole: Operand | Result, role: str) -> Derived:
    mismatch = f"failed to verify that complex element type matches {role} type"
    return Derived(whole, lambda type: getattr(type, "part", type), mismatch, A_FLOAT)


@elementwise(
    "create",
    owner=dialect,
    operands=[Operand(part, _part_of(_CREATED, "{} operand")) for part in ("real", "imaginary")],
    results=[_CREATED],
    format="$real `,` $imaginary attr-dict `:` type($complex)",
    infer=lambda op: [ComplexType(op.operand_types[0])],
)
def create(op: Operation, real: Array, imaginary: Array) -> Array:
    """The complex number with these two parts."""
    dtype = dtype_of(op.result.type)
    return _from_parts(real, imaginary).astype(dtype)


def _real_function(mnemonic: str, summary: str, compute: Compute, traits: int = 0) -> OpDef:
    return elementwise(
        mnemonic,
        traits,
        dialect,
        summary,
        operands=_UNARY,
        results=[RESULT.typed(_part_of(COMPLEX, "result"))],
        attrs=[FASTMATH],
        format=f"$complex {FLAG_FORMATS[FASTMATH]} attr-dict `:` type($complex)",
    )(lambda op, z: _on_doubles(op, compute, z))


def _on_doubles(op: Operation, compute: Compute, *operands: Array) -> Array:
    doubles = (np.asarray(z, np.complex128, order="C") for z in np.broadcast_arrays(*operands))
    return np.asarray(apply(compute, *doubles)).astype(dtype_of(op.result.type))


re = _real_function("re", "The real part.", "real")
im = _real_function("im", "The imaginary part.", "imag")
abs = _real_function("abs", "The distance from zero.", "abs", COSTLY)
angle = _real_function("angle", "The angle from the positive real axis.", "angle", COSTLY)


@folds(re, im)
def _take_part(op: Operation, known: Known, z: Value) -> Folded:
    """re(create(x, y)) -> x, and likewise for im and for a constant"""
    position = int(op.defn is im)
    if isinstance(parts := known.constant(z), ArrayAttr):
        return parts.items[position]
    created = z.made_by(create)
    return created.operands[position] if created else None


@folds(create)
def _rejoin_parts(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """create(re(z), im(z)) -> z"""
    real, imaginary = x.made_by(re), y.made_by(im)
    return real[COMPLEX] if real and imaginary and real[COMPLEX] is imaginary[COMPLEX] else None


@elementwise(
    "bitcast",
    owner=dialect,
    operands=[OPERAND],
    results=[RESULT],
    format="$operand attr-dict `:` type($operand) `to` type($result)",
)
def bitcast(op: Operation, x: Array) -> Array:
    """The same bits as another type. The real part is in the low half."""
    return np.array(x, order="C").view(dtype_of(op.result.type))


folds(bitcast)(merge_casts)


@bitcast.checks_types
def _check_bitcast(op: Operation) -> None:
    source, to = op[OPERAND].type, op.result.type
    if source is to:
        return
    for role, type in (("operand", source), ("result", to)):
        is_number = isinstance(type, IntegerType | FloatType | ComplexType)
        require(is_number, f"{role} must be int/float/complex")
    require(
        isinstance(source, ComplexType) != isinstance(to, ComplexType),
        "requires that either input or output has a complex type",
    )
    require(source.bitwidth == to.bitwidth, "casting bitwidths do not match")


# Arithmetic and comparisons.


def _arithmetic(
    mnemonic: str, summary: str, compute: Compute, traits: int, operands: Sequence[Operand]
) -> OpDef:
    declared = of_one_type(A_COMPLEX, operands, FASTMATH)
    return elementwise(mnemonic, traits, dialect, summary, **declared)(
        lambda op, *arrays: apply(compute, *arrays)
    )


def _multiply(z: Array, w: Array) -> Array:
    """NumPy's own product fuses a multiplication with an addition on some machines."""
    return _from_parts(z.real * w.real - z.imag * w.imag, z.imag * w.real + z.real * w.imag)


add = _arithmetic("add", "Adds complex numbers.", "add", COMMUTATIVE, BINARY)
sub = _arithmetic("sub", "Subtracts complex numbers.", "subtract", 0, BINARY)
mul = _arithmetic("mul", "Multiplies complex numbers.", _multiply, COMMUTATIVE, BINARY)
neg = _arithmetic("neg", "Flips the signs of both parts.", "negative", 0, _UNARY)
conj = _arithmetic("conj", "Flips the sign of the imaginary part.", "conjugate", 0, _UNARY)


folds(neg, conj)(cancel_negation)


@folds(add, sub)
def _drop_zero(op: Operation, known: Known, z: Value, w: Value) -> Folded:
    """z + (-0.0, -0.0) and z - (0.0, 0.0) -> z"""
    parts, zero = known.constant(w), -0.0 if op.defn is add else 0.0
    if not isinstance(parts, ArrayAttr):
        return None
    assert isinstance(z.type, ComplexType)
    return z if set(parts.items) == {number_attr(zero, z.type.part)} else None


def _comparison(mnemonic: str, summary: str, compute: Compute) -> OpDef:
    return elementwise(
        mnemonic,
        COMMUTATIVE,
        dialect,
        summary,
        operands=matching_pair(A_COMPLEX),
        results=[RESULT.typed(I1)],
        format="$lhs `,` $rhs attr-dict `:` type($lhs)",
    )(lambda op, z, w: apply(compute, z, w))


eq = _comparison("eq", "Whether both parts are equal. A NaN equals nothing.", "equal")
neq = _comparison("neq", "Whether either part differs, or is NaN.", "not_equal")


# Functions.


def _function(
    mnemonic: str, summary: str, compute: Compute, operands: Sequence[Operand] = _UNARY
) -> OpDef:
    declared = of_one_type(A_COMPLEX, operands, FASTMATH)
    return elementwise(mnemonic, COSTLY, dialect, summary, **declared)(
        lambda op, *arrays: _on_doubles(op, compute, *arrays)
    )


def _atan2(y: Array, x: Array) -> Array:
    return np.asarray(-1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)))


def _divide(z: Array, w: Array) -> Array:
    """NumPy ignores the sign of a zero divisor."""
    infinity = np.copysign(np.inf, w.real)
    return np.where(w == 0, _from_parts(infinity * z.real, infinity * z.imag), z / w)


def _log1p(z: Array) -> Array:
    """NumPy adds 1 first, which loses a small real part. |1 + z|^2 - 1 keeps it."""
    x, y, usual = z.real, z.imag, np.log1p(z)
    near_zero = np.log1p(x * (2 + x) + y * y) / 2
    return _from_parts(np.where(np.abs(z) < 0.5, near_zero, usual.real), usual.imag)


def _sign(z: Array) -> Array:
    return np.where(z == 0, z, _from_parts(z.real / np.abs(z), z.imag / np.abs(z)))


atan2 = _function("atan2", "The angle of the point (second, first).", _atan2, BINARY)
cos = _function("cos", "The cosine.", "cos")
div = _function("div", "Divides complex numbers.", _divide, BINARY)
exp = _function("exp", "e to a power.", "exp")
expm1 = _function("expm1", "e to a power, less one.", "expm1")
log = _function("log", "The natural logarithm.", "log")
log1p = _function("log1p", "The natural logarithm of one more than a number.", _log1p)
pow = _function("pow", "A complex number to a complex power.", "power", BINARY)
rsqrt = _function("rsqrt", "One over the square root.", lambda z: 1 / np.sqrt(z))
sign = _function("sign", "The number over its distance from zero. Zero stays.", _sign)
sin = _function("sin", "The sine.", "sin")
sqrt = _function("sqrt", "The square root whose real part is not negative.", "sqrt")
tan = _function("tan", "The tangent.", "tan")
tanh = _function("tanh", "The hyperbolic tangent.", "tanh")

_BASE = LHS.typed(A_COMPLEX)
_BASE_MISMATCH = "failed to verify that all of {lhs, result} have same type"


@elementwise(
    "powi",
    COSTLY,
    dialect,
    operands=[_BASE, RHS.typed(AN_INTEGER)],
    results=[RESULT.typed(TypeOf(_BASE, _BASE_MISMATCH))],
    attrs=[OPTIONAL_FASTMATH],
    format=f"$lhs `,` $rhs {FLAG_FORMATS[FASTMATH]} attr-dict `:` type($lhs) `,` type($rhs)",
)
def powi(op: Operation, z: Array, n: Array) -> Array:
    """A complex number to the power of a signed integer."""
    return _on_doubles(op, "power", z, signed(n, op[RHS].type))
