"""Inlining. The work is in `transforms.inlining`, which only a module with a callee loads."""

from typing import Annotated

from pyir_opt.ir import Operation, traits
from pyir_opt.ir.symbols import is_hidden
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass(followed_by=("op-pipelines", "default-pipeline"))
def inline(
    root: Operation,
    rw: Rewriter,
    *,
    default_pipeline: Annotated[str, "The passes to run afterwards."] = "canonicalize",
    op_pipelines: Annotated[str, "Passes to run in their place, as in func.func(cse)."] = "",
    max_iterations: Annotated[int, "How deep to follow functions that are passed as values."] = 4,
    inlining_threshold: Annotated[
        int, "The largest callee, in percent of its caller's size; -1 for any."
    ] = -1,
    max_copied_ops: Annotated[int, "The largest callee that is copied, and not moved."] = 2000,
    keep_unused: Annotated[bool, "Keep the private functions that were unused already."] = False,
) -> None:
    """Replace calls by the bodies of their callees, then canonicalize."""
    if root.defn.traits & traits.SYMBOL_TABLE and _may_have_work(root):
        from pyir_opt.transforms.inlining import Inliner, Limits

        limits = Limits(max_copied_ops, inlining_threshold, max_iterations)
        Inliner(root, rw, limits, keep_unused).run()


def _may_have_work(table: Operation) -> bool:
    """False for the usual model, whose only body is that of one public function."""
    holders = [op for op in table.children if op.blocks]
    may_hold_functions = traits.SYMBOL_TABLE | traits.UNKNOWN
    return len(holders) > 1 or any(
        is_hidden(op, table) or op.defn.traits & may_hold_functions for op in holders
    )
