"""Buffer reuse: each result that needs a new buffer gets one that is no longer needed.

It is one walk with `analysis.liveness`, for both levels. To read it in order:

    fills      first, each accumulator gets a fill of its own, just before it
    operands   a result takes over an operand that dies at its op; `delay` and `loops` help it to
    spares     or else, if its op names a destination, a buffer that died earlier
    assembly   a pad or a concat is rewritten so that it names one
    joins      what a branch or a select rules out
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from pyir_opt.analysis.buffers import Owner
from pyir_opt.analysis.destinations import Destinations, destination_of, writer_of
from pyir_opt.analysis.liveness import Liveness
from pyir_opt.analysis.shapes import Shapes
from pyir_opt.analysis.uses import is_unset
from pyir_opt.analysis.walks import walk_buffers
from pyir_opt.ir import Memo, Operation, Value, traits
from pyir_opt.ir.interfaces import VARIANTS
from pyir_opt.passes.inplace.assembly import ASSEMBLERS, assemble_in_spare, produce_inside_pads
from pyir_opt.passes.inplace.fills import give_out_fills
from pyir_opt.passes.inplace.operands import explain, take_operand, wait_for_operand
from pyir_opt.passes.inplace.spares import Spares
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.rewrite.blanks import Blanks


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
    shapes, blanks = Shapes(function), Blanks(rw)
    spares: Memo[Liveness, Spares] = Memo(lambda live: Spares(rw, live, shapes))
    for op, live in walk_buffers(function, Destinations()):
        if op.defn in ASSEMBLERS and recycle:
            assemble_in_spare(rw, spares[live], op)
            continue
        homeless = [one for one in _open_results(op, live) if not take_operand(rw, live, op, one)]
        if homeless and reorder and wait_for_operand(rw, live, op, homeless[0]):
            continue
        for result in homeless:
            if rw.listeners:
                explain(rw, live, op, result)
            if op in live.uses.open and not (recycle and spares[live].give_to(result)):
                _keep_apart(rw, blanks, live, result)


def _open_results(op: Operation, live: Liveness) -> Sequence[Value]:
    """Those whose buffer is ours to choose. An argument as a destination was the author's wish."""
    if op not in live.uses.open:
        return op.results if VARIANTS.of(op) and not op.defn.traits & traits.IN_PLACE else ()
    positions = {result: writer_of(result)[1] for result in op.results}
    return [
        result
        for result, position in positions.items()
        if position in live.uses.open[op]
        and live.buffer_of(op.operands[position]).owner is not Owner.CALLER
    ]


def _keep_apart(rw: Rewriter, blanks: Blanks, live: Liveness, result: Value) -> None:
    """The result found no buffer. It keeps an earlier choice only if that still holds."""
    op, over = result.op, destination_of(result)
    assert op and over
    if is_unset(over):
        return
    if reason := live.obstacle(op, over, result, live.now):
        blanks.release(result)
        rw.commit("release-destination", op, f"no longer writes over {over!r}, which {reason}")
        live.allocate(result)
    else:
        live.overwrite(over, result)
