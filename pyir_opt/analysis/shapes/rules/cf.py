"""After an assert, its condition holds."""

from pyir_opt.analysis.shapes.inference import SHAPE_RULE, Inference
from pyir_opt.analysis.shapes.rules.arith import assume
from pyir_opt.dialects import cf
from pyir_opt.ir import Operation


@SHAPE_RULE.on(cf.assert_)
def _assert(op: Operation, sizes: Inference) -> None:
    assume(op.operands[0], sizes)
