"""Functions of integers."""

from __future__ import annotations

from pyir_opt.dialects.arith.family import INTEGERS, UNARY, elementwise, integer_op, of_one_type
from pyir_opt.dialects.arith.numbers import signed, unsigned, width_of, wrapped
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.math.floats import dialect, fpowi, powf
from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import I1, Operation, Value
from pyir_opt.ir.effects import MayBeUndefined
from pyir_opt.ir.traits import COSTLY

absi = integer_op(
    "absi", "The magnitude of a signed integer.", "abs", operands=UNARY, owner=dialect
)
ctpop = integer_op(
    "ctpop",
    "Counts the one bits.",
    "bitwise_count",
    COSTLY,
    view=unsigned,
    operands=UNARY,
    owner=dialect,
)


@elementwise("ctlz", COSTLY, dialect, **of_one_type(INTEGERS, UNARY))
def ctlz(op: Operation, x: Array) -> Array:
    """Counts the zero bits above the highest one."""
    type = op.result.type
    bits = unsigned(x, type)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return wrapped(width_of(type) - np.bitwise_count(bits).astype(np.int64), type)


@elementwise("cttz", COSTLY, dialect, **of_one_type(INTEGERS, UNARY))
def cttz(op: Operation, x: Array) -> Array:
    """Counts the zero bits below the lowest one."""
    type = op.result.type
    bits = signed(x, type)
    return wrapped(np.bitwise_count(unsigned(~bits & bits - 1, type)), type)


def _integer_power(x: Array, n: Array) -> Array:
    if np.any((x == 0) & (n < 0)):
        raise Undefined("division by zero")
    # Only 1 and -1 have a reciprocal that does not round to zero.
    return np.where(n < 0, np.power(x, n % 2) * (np.abs(x) == 1), np.power(x, np.maximum(n, 0)))


ipowi = integer_op(
    "ipowi",
    "An integer to a signed power.",
    _integer_power,
    COSTLY,
    effects=[MayBeUndefined()],
    owner=dialect,
)


@folds(powf, fpowi, ipowi)
def _first_power(op: Operation, known: Known, x: Value, power: Value) -> Folded:
    """x ** 1 -> x"""
    # As an exponent, a true `i1` is -1.
    return x if known.equals(power, 1) and power.type.element is not I1 else None
