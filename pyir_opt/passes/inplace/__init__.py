"""Buffer reuse: each result that needs a new buffer gets one that is no longer needed.

It works on `nn` and on linalg alike. To read it in order:

    fills       first, each accumulator gets a fill of its own, just before it
    reuse       the walk that chooses a buffer for each result
    free_list   the buffers that have died so far
    assembly    a pad or a concat is rewritten so that it has a destination
    upstream    the forms in which upstream's bufferizer follows our choice
"""

from __future__ import annotations

from typing import Annotated

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.liveness import Liveness, walk_function
from pyir_opt.ir import Memo, Operation
from pyir_opt.passes.inplace.assembly import produce_inside_pads
from pyir_opt.passes.inplace.fills import give_out_fills
from pyir_opt.passes.inplace.reuse import Chooser
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass(on="func.func")
def inplace(
    function: Operation,
    rw: Rewriter,
    *,
    recycle: Annotated[bool, "Also reuse buffers that died before the op."] = True,
    fills: Annotated[bool, "Give each accumulator its own copy of a shared fill."] = True,
    pads: Annotated[bool, "Write what is padded straight into the padded tensor."] = True,
    reorder: Annotated[bool, "Move an op down to where its operand dies."] = True,
) -> None:
    """Write results into buffers that are no longer needed."""
    rw.settled = True
    if fills:
        give_out_fills(rw, function)
    if pads:
        produce_inside_pads(rw, function)
    shapes = Shapes(function)
    choosers: Memo[Liveness, Chooser] = Memo(
        lambda live: Chooser(rw, live, shapes, recycle=recycle, reorder=reorder)
    )
    for op, live in walk_function(function, rw.aliases):
        choosers[live].visit(op)
