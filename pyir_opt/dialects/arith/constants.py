"""`arith.constant`."""

from __future__ import annotations

from pyir_opt.dialects.arith.family import dialect
from pyir_opt.dialects.numeric import Array, to_array
from pyir_opt.ir import (
    I1,
    INDEX,
    Attribute,
    DenseAttr,
    Derived,
    DialectAttr,
    ElementsAttr,
    FloatAttr,
    IntAttr,
    IntegerType,
    Invalid,
    Key,
    Operation,
    Result,
    StringAttr,
    Type,
    VectorType,
    require,
)
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.extents import Sizes, Symbols
from pyir_opt.ir.keys import instance_of
from pyir_opt.ir.traits import CONSTANT

VALUE = Key("value", instance_of(Attribute, "any attribute", "literal"))


_MISMATCH = "failed to verify that all of {value, result} have same type"


def _type_of(value: Attribute) -> Type:
    if isinstance(value, IntAttr | FloatAttr | ElementsAttr):
        return value.type
    # Another dialect's attribute may well be a tensor's elements.
    if isinstance(value, DialectAttr) and value.type:
        return value.type
    require(isinstance(value, StringAttr), "attribute 'value' must have a type")
    raise Invalid("value must be an integer, float, or elements attribute")


def name_for(value: Attribute) -> str:
    """What mlir-opt calls a constant."""
    if not isinstance(value, IntAttr):
        return "cst"
    if value.type is I1:
        return value.literal
    return f"c{value.literal}" if value.type is INDEX else f"c{value.literal}_{value.type}"


@dialect.op(
    "constant",
    CONSTANT,
    results=[Result("result", Derived(VALUE, _type_of, _MISMATCH))],
    attrs=[VALUE],
    effects=PURE,
    format="attr-dict $value",
    result_hint=lambda op: [name_for(op[VALUE])],
)
def constant(op: Operation) -> Array:
    """A number, or a tensor or vector of numbers."""
    return to_array(op[VALUE])


@constant.defines_numbers
def _integers(op: Operation, e: Symbols) -> Sizes | None:
    value = op[VALUE]
    if isinstance(value, DenseAttr):
        return value.integers()
    return [value.value] if isinstance(value, IntAttr) else None


@constant.checks_types
def _check_constant(op: Operation) -> None:
    value, type = op[VALUE], op.result.type
    has_sign = isinstance(type, IntegerType) and type.signedness
    require(not has_sign, "integer return type must be signless")
    if isinstance(type, VectorType) and type.scalable:
        require(
            isinstance(value, DenseAttr) and value.is_splat,
            "initializing scalable vectors with elements attribute is not supported unless it's "
            "a vector splat",
        )
