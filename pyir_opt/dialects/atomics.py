"""The ways in which an atomic update, or a parallel reduction, may combine two numbers."""

from __future__ import annotations

from functools import cache

from pyir_opt.dialects import arith
from pyir_opt.ir import I64, Block, Operation, Type
from pyir_opt.ir.keys import numbered_enum

_KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu",
    "minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori",
)  # fmt: skip

ATOMIC_KIND = numbered_enum(I64, _KINDS)


@cache
def combining_op(kind: str, type: Type) -> Operation:
    """The `arith` op that a kind stands for, on two numbers of a type. `assign` has none."""
    defn = arith.dialect.ops[f"{kind}i" if kind.endswith(("s", "u")) else kind]
    return Operation(defn, Block([type, type]).args, [type])
