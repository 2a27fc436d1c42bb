"""The rules of the `func` dialect."""

from __future__ import annotations

from pyir_opt.dialects import func
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(func.call_indirect)
def call_directly(op: Operation, rw: Rewriter) -> Outcome:
    """call_indirect(constant @f) -> call @f"""
    if not (constant := op[func.CALLEE_VALUE].made_by(func.constant)):
        return None
    rw.set_operands(op, op.operands[1:])
    rw.set_attrs(op, op.attrs.updated(func.CALLEE(constant[func.FUNCTION])), func.call)
    return op


RULES = [call_directly]
