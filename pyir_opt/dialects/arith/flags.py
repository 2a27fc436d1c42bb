"""Where `nsw`, `nuw` and `exact` do not hold, so that the result is poison.

The interpreter marks those elements as unset. A fold of constants ignores the flags, as MLIR's
does, since any number may stand for poison.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyir_opt.dialects.arith.casts import trunci
from pyir_opt.dialects.arith.family import EXACT, OVERFLOW
from pyir_opt.dialects.arith.integers import addi, divsi, divui, muli, shli, shrsi, shrui, subi
from pyir_opt.dialects.arith.numbers import signed, unsigned, width_of
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import OpDef, Operation

_VIEWS = {"nsw": signed, "nuw": unsigned}

_UNBOUNDED: dict[OpDef, Callable[..., Any]] = {
    addi: lambda x, y: x + y,
    subi: lambda x, y: x - y,
    muli: lambda x, y: x * y,
    shli: lambda x, amount: x * np.exp2(amount),
    trunci: lambda x: x,
}
"""What each op would give if its result could not overflow."""


def has_flags(op: Operation) -> bool:
    """Whether the op makes one of these promises."""
    if op.defn in _UNBOUNDED:
        return bool(op[OVERFLOW])
    return op.defn in (divsi, divui, shrsi, shrui) and op[EXACT]


def breaks_flags(op: Operation, result: Array, *operands: Array) -> Any:
    """For an op that has flags, this is true in each element for which they do not hold."""
    type = op.result.type
    if op.defn in (divsi, divui):
        view = signed if op.defn is divsi else unsigned
        return view(result, type) * view(operands[1], type) != view(operands[0], type)
    if op.defn in (shrsi, shrui):
        x, amount = (unsigned(operand, type) for operand in operands)
        return (x >> amount << amount != x) | (amount >= width_of(type))
    # A result that has wrapped is off by a multiple of 2^width, which even doubles cannot miss.
    broken: Any = op.defn is shli and unsigned(operands[1], type) >= width_of(type)
    for view in map(_VIEWS.__getitem__, op[OVERFLOW]):
        numbers = (view(x, op.operand_types[0]).astype(float) for x in operands)
        error = _UNBOUNDED[op.defn](*numbers) - view(result, type)
        broken = broken | (abs(error) >= 2.0 ** (width_of(type) - 1))
    return broken
