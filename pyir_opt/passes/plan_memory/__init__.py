"""Memory planning: static temporaries share one arena, and all that a function allocates is freed.

`buffers.lifetimes` says when each buffer is needed. To read the rest in order:

    fates           which allocations are the function's to place and free, and what calls do
    splitting       a buffer that is overwritten as a whole becomes two, which may lie apart
    deallocation    the frees of what stays on the heap, with a flag where that depends on the path
    ranges          the blocks in which such a buffer is needed for the last time
    handoffs        the edges along which it is passed on, and its flag with it
    arenas          which buffers share an arena, and the views that replace them
    packing         the offsets, from sizes and lifetimes alone
"""

from __future__ import annotations

from typing import Annotated

from pyir_opt.ir import Operation
from pyir_opt.passes.plan_memory.arenas import fits_arena, place_in_arenas
from pyir_opt.passes.plan_memory.deallocation import free_buffers
from pyir_opt.passes.plan_memory.fates import Contracts, Fates
from pyir_opt.passes.plan_memory.splitting import split_buffers
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass(on="func.func")
def plan_memory(
    function: Operation,
    rw: Rewriter,
    *,
    borrow_results: Annotated[
        bool, "Let temporaries lie in a returned buffer until that is first written."
    ] = True,
    trust_declarations: Annotated[
        bool, "A function without a body keeps no argument, and returns buffers for us to free."
    ] = False,
) -> None:
    """Place the static temporaries in one arena, and free what the function allocates."""
    if not function.blocks:
        return
    contracts = rw.shared(Contracts)
    contracts.learn(function, rw.aliases, trust_declarations)
    fates = Fates(function, rw.aliases, contracts)
    if split_buffers(rw, fates):
        fates = Fates(function, rw.aliases, contracts)
    temporaries = [root for root in fates.allocations if fits_arena(root, fates)]
    placed = set(temporaries)
    for root in fates.allocations if rw.listeners else ():
        if root.op and root not in placed and (reason := fates.lost.get(root)):
            rw.remark(root.op, f"leaves {root!r} alone, since it {reason}")
    free_buffers(rw, fates, [x for x in fates.allocations if x not in placed and fates.is_ours(x)])
    place_in_arenas(rw, fates, temporaries, borrow_results)
