"""What the `tensor` ops share."""

from __future__ import annotations

from pyir_opt.dialects.folds import Folded, Known
from pyir_opt.ir import Dialect, Operand, Operation, Result, Value
from pyir_opt.ir.constraints import A_RANKED_TENSOR

dialect = Dialect("tensor")

SOURCE = Operand("source", A_RANKED_TENSOR)
DEST = Operand("dest", A_RANKED_TENSOR)
SCALAR = Operand("scalar")
RESULT = Result("result", A_RANKED_TENSOR)


def keep_splat(op: Operation, known: Known, source: Value, *rest: Value) -> Folded:
    """A part or a view of a splat -> a splat, whatever its size"""
    return known.splat(source)
