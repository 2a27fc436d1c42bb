"""Absorbs transposes, broadcasts and scales into the matrix products next to them.

On `nn` they become the product's settings, which is all in `graph`. On linalg, in reading order:

    members    what an op next to a product does: reshape, permute, broadcast, cast, scale
    layouts    which of the product's loops run along each axis of a tensor
    chains     the members on one side of a product, and how far they can be followed
    gathering  which of their scales move to the result
    plan       which members go, and what the product's loops become
    rebuild    the edit itself, with the reshapes from `tensors`

Both levels ask `scales` whether a scale may move, and `context` about the function.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from pyir_opt.dialects.linalg.view import INDEXING
from pyir_opt.ir import Operation, traits
from pyir_opt.ir.dominance import reverse_postorder
from pyir_opt.passes.fold_matmul import scales
from pyir_opt.passes.fold_matmul.context import Context
from pyir_opt.passes.fold_matmul.plan import plan_product
from pyir_opt.passes.fold_matmul.rebuild import rebuild
from pyir_opt.rewrite import Rewriter, define_pass


def _changes_rounding(func: Operation, *, scale: bool) -> bool:
    return scale or any(map(scales.may_be_reassociated, func.walk()))


@define_pass(on="func.func", changes_rounding=_changes_rounding)
def fold_matmul(
    func: Operation,
    rw: Rewriter,
    *,
    scale: Annotated[bool, "Move and gather float scales, which changes rounding."] = False,
) -> None:
    """Absorb transposes, broadcasts and scales into matrix products."""
    context = Context(func, rw.aliases, scale)
    for op in _ops_in_order(func):
        if op.name == "nn.matmul":
            from pyir_opt.passes.fold_matmul.graph import fold_product  # loads the dialect

            fold_product(op, rw, context)
        elif op.regions:
            _fold_into_maps(op, rw, context)


def _fold_into_maps(op: Operation, rw: Rewriter, context: Context) -> None:
    while plan := plan_product(op, context):
        if plan.folded:
            remark = plan.describe() if rw.listeners else None
            op = rebuild(plan, rw)
            rw.commit("fold-into-maps", op, remark)
            # With the members go the `tensor.dim`s that sized them, which may free the next one.
            if op.block and None in plan.view.extents:
                continue
        for reason in plan.declined:
            rw.remark(op, reason)
        return


def _ops_in_order(parent: Operation) -> Iterator[Operation]:
    """Those that can run, less any in a region where a use may come before its definition."""
    for region in parent.regions:
        for block in reverse_postorder(region) if region.blocks else ():
            for op in block:
                if not op.regions or INDEXING.of(op):
                    yield op
                elif not op.defn.traits & (traits.GRAPH | traits.UNKNOWN):
                    yield from _ops_in_order(op)
