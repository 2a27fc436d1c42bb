"""Loop-invariant code motion. The work is in `transforms.invariants`, which only a loop loads."""

from __future__ import annotations

from typing import Annotated

from pyir_opt.buffers.accesses import has_scalar_body
from pyir_opt.ir import Operation, traits
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def loop_invariant_code_motion(
    root: Operation,
    rw: Rewriter,
    *,
    eager: Annotated[bool, "Also hoist tensor ops at the price of a copy or a guard."] = True,
) -> None:
    """Move ops out of the loops that do not change their results."""
    if _has_loop(root):
        from pyir_opt.transforms.invariants import hoist_from_loops

        hoist_from_loops(root, rw, eager)


def _has_loop(holder: Operation) -> bool:
    with_regions = (op for op in holder.children if op.regions)
    return any(
        _has_loop(op) or (op.defn.traits & traits.REPEATS and not has_scalar_body(op))
        for op in with_regions
    )
