"""Inlining. The work is in `transforms.inlining`, which only a module with a callee loads."""

from typing import Annotated

from pyir_opt.ir import Operation, traits
from pyir_opt.ir.symbols import is_hidden
from pyir_opt.rewrite import Rewriter, define_pass

_KIND = traits.ISOLATED | traits.SYMBOL_TABLE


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
) -> None:
    """Replace calls by the bodies of their callees, then canonicalize."""
    if root.defn.traits & traits.SYMBOL_TABLE and not _is_one_public_function(root):
        from pyir_opt.transforms.inlining import Inliner, Limits

        Inliner(root, rw, Limits(max_copied_ops, inlining_threshold, max_iterations)).run()


def _is_one_public_function(table: Operation) -> bool:
    """Whether the table has no other body, as a model's seldom has. Then nothing is inlined."""
    bodies = [op for op in table.children if op.blocks]
    is_function = len(bodies) == 1 and bodies[0].defn.traits & _KIND == traits.ISOLATED
    return not bodies or (is_function and not is_hidden(bodies[0], table))
