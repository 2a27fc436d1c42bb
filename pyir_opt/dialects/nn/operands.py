"""The names of the operands of `nn` ops, and the types that they accept."""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.ir import (
    I1,
    I64,
    Constraint,
    FloatType,
    Operand,
    Operands,
    OptionalOperand,
    Result,
    TensorType,
    Type,
)
from pyir_opt.ir.constraints import is_signless


def _tensor_of(elements: str, accepts: Callable[[Type], bool]) -> Constraint:
    def fits(type: Type) -> bool:
        return isinstance(type, TensorType) and type.encoding is None and accepts(type.element)

    return Constraint(f"ranked tensor of {elements}", fits)


def is_float(type: Type) -> bool:
    return isinstance(type, FloatType)


FLOATS = _tensor_of("floats", is_float)
BITS = _tensor_of("signless integers", is_signless)
BOOLS = _tensor_of("i1", lambda type: type is I1)
INDEX_TENSOR = _tensor_of(
    "integers wider than i1", lambda type: is_signless(type) and type is not I1
)
TENSOR = _tensor_of("floats or signless integers", lambda type: is_float(type) or is_signless(type))
NUMBERS = _tensor_of(
    "floats or integers wider than i1",
    lambda type: is_float(type) or (is_signless(type) and type is not I1),
)

INPUT = Operand("input", TENSOR)
INPUTS = Operands("inputs", TENSOR)
LHS, RHS = Operand("lhs", TENSOR), Operand("rhs", TENSOR)
CONDITION = Operand("condition", BOOLS)
INDICES = Operand("indices", INDEX_TENSOR)
TABLE = Operand("table", TENSOR)
FILTER = Operand("filter", FLOATS)
MEAN, VARIANCE = Operand("mean", FLOATS), Operand("variance", FLOATS)

# The custom syntax writes an optional operand after its name, as in `weight = %w`.
NORM_WEIGHT, NORM_BIAS = OptionalOperand("weight", FLOATS), OptionalOperand("bias", FLOATS)
MIN_TENSOR, MAX_TENSOR = OptionalOperand("min", NUMBERS), OptionalOperand("max", NUMBERS)

SIZE_OPERANDS = Operands("sizes", TensorType((), I64))
"""The values that stand in an op's lists of sizes, in their order."""

RESULT = Result("result", TENSOR)


def unary(types: Constraint) -> list[Operand]:
    return [INPUT.typed(types)]


def binary(types: Constraint) -> list[Operand]:
    return [LHS.typed(types), RHS.typed(types)]
