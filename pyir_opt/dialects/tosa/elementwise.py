"""Ops on each element by itself. Operands have one rank, and an extent of 1 broadcasts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.dialects.tosa.base import (
    BLOCK_SIZE,
    BOOLEANS,
    INPUT,
    NAN_MODE,
    OUTPUT,
    ROUNDING_MODE,
    SCALAR,
    SHIFT,
    TENSOR,
    WITH_AXES,
    check_shape,
    declare,
    is_quantized,
    keeps_element,
    of_rank,
    one_of,
    operands,
    same_element,
    tensor_of,
    with_axes,
)
from pyir_opt.dialects.tosa.layers import BLOCK_DATA, BLOCK_SCALE, check_blocks
from pyir_opt.ir import (
    I8,
    I16,
    I32,
    I64,
    Constraint,
    Extent,
    FloatAttr,
    FloatType,
    IntAttr,
    IntegerType,
    Key,
    Kind,
    Operand,
    Operation,
    Result,
    Shape,
    Type,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_FLOAT
from pyir_opt.ir.keys import BOOL
from pyir_opt.ir.traits import COMMUTATIVE, COSTLY

_FLOATS, _WIDE_INTEGERS = tensor_of(A_FLOAT), tensor_of(one_of(I32, I64))
_PAIR = operands(TENSOR, "input1", "input2")


def _keeps_shape(op: Operation) -> None:
    same = compatible_shapes(op.operands[0].type, op.results[0].type)
    require(same, "requires the same shape for all operands and results")


def _has_one_element_type(op: Operation) -> None:
    same = same_element(*op.operands, *op.results)
    require(same, "requires the same element type for all operands and results")


def _compares_one_element_type(op: Operation) -> None:
    require(same_element(*op.operands), "requires the same element type for all operands")


def _broadcast_shape(given: Sequence[Type], result: Type) -> Shape:
    """Refuses types that do not broadcast. Returns the shape that they give, if any is ranked."""
    ranks = {type.rank for type in (*given, result) if type.ranked}
    require(len(ranks) <= 1, "operands and result don't have matching ranks")
    shapes = [type.shape for type in given if type.ranked]
    extents: list[Extent] = []
    for meeting in zip(*shapes, strict=True):
        larger = set(meeting) - {1, None}
        require(len(larger) <= 1, "operands don't have broadcast-compatible shapes")
        extents.append(larger.pop() if larger else None if None in meeting else 1)
    return tuple(extents)


def _broadcasts(op: Operation) -> None:
    if shape := _broadcast_shape(op.operand_types, op.result.type):
        check_shape(op.result, shape)


for _name, _summary, _type, _traits in [
    ("abs", "The absolute value.", TENSOR, 0),
    ("bitwise_not", "Flips every bit.", TENSOR, 0),
    ("ceil", "Rounds up.", TENSOR, 0),
    ("clz", "Counts the leading zero bits.", TENSOR, 0),
    ("cos", "The cosine.", _FLOATS, COSTLY),
    ("erf", "The error function.", TENSOR, COSTLY),
    ("exp", "e to the power of the operand.", TENSOR, COSTLY),
    ("floor", "Rounds down.", TENSOR, 0),
    ("log", "The natural logarithm.", TENSOR, COSTLY),
    ("logical_not", "Negates a truth value.", BOOLEANS, 0),
    ("reciprocal", "1 / x.", TENSOR, COSTLY),
    ("rsqrt", "1 / sqrt(x).", TENSOR, COSTLY),
    ("sigmoid", "1 / (1 + exp(-x)).", TENSOR, COSTLY),
    ("sin", "The sine.", _FLOATS, COSTLY),
    ("tanh", "The hyperbolic tangent.", TENSOR, COSTLY),
]:
    declare(
        _name,
        _summary,
        [INPUT.typed(_type)],
        [OUTPUT.typed(_type)],
        checks=[_has_one_element_type, _keeps_shape],
        traits=_traits,
    )

_ATTRS: dict[str, list[Key[Any]]] = {
    "arithmetic_right_shift": [Key("round", BOOL)],
    "maximum": [NAN_MODE],
    "minimum": [NAN_MODE],
}

for _name, _summary, _type, _traits in [
    ("add", "The sum.", TENSOR, COMMUTATIVE),
    ("arithmetic_right_shift", "Shifts right, keeping the sign.", TENSOR, 0),
    ("bitwise_and", "The bits that both have.", TENSOR, COMMUTATIVE),
    ("bitwise_or", "The bits that either has.", TENSOR, COMMUTATIVE),
    ("bitwise_xor", "The bits that just one has.", TENSOR, COMMUTATIVE),
    ("intdiv", "The quotient of integers, rounded towards zero.", _WIDE_INTEGERS, COSTLY),
    ("logical_and", "Whether both hold.", BOOLEANS, COMMUTATIVE),
    ("logical_left_shift", "Shifts left.", TENSOR, 0),
    ("logical_or", "Whether either holds.", BOOLEANS, COMMUTATIVE),
    ("logical_right_shift", "Shifts right, filling with zeros.", TENSOR, 0),
    ("logical_xor", "Whether just one holds.", BOOLEANS, COMMUTATIVE),
    ("maximum", "The larger of two.", TENSOR, 0),
    ("minimum", "The smaller of two.", TENSOR, 0),
    ("pow", "The first to the power of the second.", TENSOR, COSTLY),
    ("sub", "The difference.", TENSOR, 0),
]:
    _inputs, _checks = operands(_type, "input1", "input2"), [_has_one_element_type, _broadcasts]
    _attrs = _ATTRS.get(_name, [])
    declare(_name, _summary, _inputs, [OUTPUT.typed(_type)], _attrs, _checks, _traits)

for _name, _sign in {"equal": "==", "greater": ">", "greater_equal": ">="}.items():
    _checks = [_compares_one_element_type, _broadcasts]
    declare(_name, f"Whether a {_sign} b.", _PAIR, [OUTPUT.typed(BOOLEANS)], checks=_checks)

mul = declare(
    "mul", "The product, shifted right if it is an integer.", [*_PAIR, Operand("shift", SHIFT)]
)


@mul.checks_types
def _check_mul(op: Operation) -> None:
    require(same_element(*op.operands[:2]), "requires the same element type for all operands")
    given, result = op.operands[0].type.element, op.result.type.element
    if isinstance(given, IntegerType) and isinstance(result, IntegerType):
        require(given.bitwidth <= result.bitwidth, "invalid data type size for operands or result")
    else:
        keeps_element(op)
    _broadcast_shape(op.operand_types[:2], op.result.type)


select = declare(
    "select",
    "The second operand where the first holds, and else the third.",
    [Operand("input1", BOOLEANS), *operands(TENSOR, "input2", "input3")],
    checks=[_broadcasts],
)


@select.checks_types
def _check_select(op: Operation) -> None:
    same = same_element(*op.operands[1:], op.result)
    require(same, "expect input and output to have same element type")


_BOUND: Kind[IntAttr | FloatAttr] = Kind(
    "arbitrary integer attribute or arbitrary float attribute",
    lambda attr: attr if isinstance(attr, IntAttr | FloatAttr) else None,
    lambda attr: attr,
)
MIN_VAL, MAX_VAL = Key("min_val", _BOUND), Key("max_val", _BOUND)

clamp = declare(
    "clamp",
    "Limits each element to a range.",
    [INPUT],
    attrs=[MIN_VAL, MAX_VAL, NAN_MODE],
    checks=[_has_one_element_type, _keeps_shape],
)


@clamp.checks_types
def _check_clamp(op: Operation) -> None:
    low, high, element = op[MIN_VAL], op[MAX_VAL], op[INPUT].type.element
    if not is_quantized(element):
        mismatch = "min/max attributes types are incompatible with input/output element types"
        require(low.type is high.type is element, mismatch)
    if isinstance(element, FloatType) or element in (I8, I16, I32, I64):
        got = f"got min_val={low}, max_val={high}"
        require(low.value <= high.value, f"expected min_val <= max_val, {got}")


_ZERO_POINTS = operands(SCALAR, "input_zp", "output_zp")

declare(
    "negate",
    "Negates each element about its zero point.",
    [INPUT, *_ZERO_POINTS],
    checks=[_has_one_element_type, _keeps_shape],
)
declare("cast", "Converts each element to another type.", [INPUT], checks=[_keeps_shape])
declare(
    "table",
    "Looks each element up in a table.",
    [INPUT, Operand("table", of_rank(1))],
    checks=[_keeps_shape],
)
declare(
    "rescale",
    "Takes quantized integers to another scale and zero point.",
    [
        INPUT,
        Operand("multiplier", of_rank(1, one_of(I16, I32))),
        Operand("shift", of_rank(1, one_of(I8))),
        *_ZERO_POINTS,
    ],
    attrs=[
        ROUNDING_MODE,
        *(
            Key(one, BOOL)
            for one in ("scale32", "per_channel", "input_unsigned", "output_unsigned")
        ),
    ],
)

_AN_INTEGER = Constraint("integer", lambda type: isinstance(type, IntegerType))
_INTEGER_LIKE = _AN_INTEGER.like("signless-integer-like")

declare(
    "apply_scale",
    "Multiplies integers, and shifts the product right with rounding.",
    [
        *operands(_INTEGER_LIKE, "value", "multiplier"),
        Operand("shift", one_of(I8).like("signless-integer-8-bit-like")),
    ],
    [OUTPUT.typed(_INTEGER_LIKE)],
    [ROUNDING_MODE],
    [_keeps_shape],
)


def _has_scale_for_each_block(op: Operation) -> None:
    data, scale = op.results if len(op.results) == 2 else op.operands
    check_blocks(data, scale)


declare(
    "cast_from_block_scaled",
    "Multiplies each block of narrow numbers by its scale.",
    [Operand("input_data", with_axes(BLOCK_DATA)), Operand("input_scale", with_axes(BLOCK_SCALE))],
    [OUTPUT.typed(WITH_AXES)],
    [BLOCK_SIZE],
    [_keeps_shape, _has_scale_for_each_block],
)
declare(
    "cast_to_block_scaled",
    "Splits numbers into narrow ones and a scale for each block.",
    [INPUT.typed(WITH_AXES)],
    [Result("output_data", with_axes(BLOCK_DATA)), Result("output_scale", with_axes(BLOCK_SCALE))],
    [BLOCK_SIZE],
    [_keeps_shape, _has_scale_for_each_block],
)
