"""The ways in which an atomic update, or a parallel reduction, may combine two numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from pyir_opt.dialects import arith
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import I64, Block, Operation, Type
from pyir_opt.ir.keys import numbered_enum

_KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu",
    "minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori",
)  # fmt: skip

ATOMIC_KIND = numbered_enum(I64, _KINDS)


@cache
def combiner(kind: str, type: Type) -> Callable[[Array, Array], Array]:
    """The meaning of the `arith` op that a kind stands for. `assign` stands for none."""
    defn = arith.dialect.ops[f"{kind}i" if kind.endswith(("s", "u")) else kind]
    assert defn.meaning
    return partial(defn.meaning, Operation(defn, Block([type, type]).args, [type]))
