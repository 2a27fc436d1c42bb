"""Arithmetic on floats. NumPy rounds these correctly at every width."""

from __future__ import annotations

from math import inf, nan

from pyir_opt.dialects.arith.family import UNARY, float_op
from pyir_opt.dialects.folds import (
    Folded,
    Known,
    cancel_negation,
    combine_with_itself,
    folds,
    has_neutral,
)
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import Operation, Value
from pyir_opt.ir.traits import COMMUTATIVE, COSTLY


def maximum(x: Array, y: Array) -> Array:
    """NaN if either is, and +0.0 is above -0.0."""
    return np.where((x > y) | (x != x) | ((x == y) & np.signbit(y)), x, y)


def minimum(x: Array, y: Array) -> Array:
    """NaN if either is, and -0.0 is below +0.0."""
    return np.where((x < y) | (x != x) | ((x == y) & np.signbit(x)), x, y)


def _maximum_number(x: Array, y: Array) -> Array:
    return np.where(x != x, y, np.where(y != y, x, maximum(x, y)))


def _minimum_number(x: Array, y: Array) -> Array:
    return np.where(x != x, y, np.where(y != y, x, minimum(x, y)))


negf = float_op("negf", "Flips the sign of a float.", "negative", operands=UNARY)
addf = float_op("addf", "Adds floats.", "add", COMMUTATIVE)
subf = float_op("subf", "Subtracts floats.", "subtract")
mulf = float_op("mulf", "Multiplies floats.", "multiply", COMMUTATIVE)
divf = float_op("divf", "Divides floats.", "divide", COSTLY)
remf = float_op("remf", "The remainder, with the dividend's sign.", "fmod", COSTLY)
maximumf = float_op("maximumf", "The maximum, or NaN if either is.", maximum, COMMUTATIVE)
minimumf = float_op("minimumf", "The minimum, or NaN if either is.", minimum, COMMUTATIVE)
# Of two zeros these may give either, so on some machines the order of their operands shows.
maxnumf = float_op("maxnumf", "The maximum, ignoring a NaN.", _maximum_number)
minnumf = float_op("minnumf", "The minimum, ignoring a NaN.", _minimum_number)


# Adding +0.0 is not here, since it turns -0.0 into +0.0. Nor does 0.0 absorb: inf * 0.0 is NaN.
has_neutral(-0.0, addf)
has_neutral(0.0, subf)
has_neutral(1.0, mulf, divf)
has_neutral(-inf, maximumf)
has_neutral(inf, minimumf)
folds(maximumf, minimumf, maxnumf, minnumf)(combine_with_itself)
folds(negf)(cancel_negation)


@folds(maxnumf, minnumf)
def _ignore_nan(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """maxnum(x, NaN) -> x"""
    return x if known.equals(y, nan) else y if known.equals(x, nan) else None
