"""What the `nn` rules ask about the function around an op."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.ir import DictAttr, Invalid, Memo, OpDef, Operation, Value
from pyir_opt.ir.extents import Extents, result_shapes
from pyir_opt.rewrite import Miss, Rewriter


def _shapes_by_function() -> Memo[Operation, Shapes]:
    return Memo(Shapes)


def shapes_around(op: Operation, rw: Rewriter) -> Shapes:
    return rw.shared(_shapes_by_function)[op.function]


def needed_check(op: Operation, rw: Rewriter) -> Miss | None:
    """A reason not to drop the op, if nothing before it proves what it checks."""
    if shapes_around(op, rw).may_fail(op):
        return Miss(f"not simplified: {op.name} checks an extent at run time")
    return None


def would_verify(op: Operation, defn: OpDef, operands: Sequence[Value], attrs: DictAttr) -> bool:
    """Whether another op could stand for this one. Sizes that clash are an error once written."""
    stand_ins = [Value(value.type, None, 0) for value in operands]
    try:
        result_shapes(Operation(defn, stand_ins, op.result_types, attrs), Extents())
    except Invalid:
        return False
    return True
