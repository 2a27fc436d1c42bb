"""Absorbs transposes, broadcasts, scales and extensions into the matrix products next to them.

A *chain* is a run of such ops, its *members*, that leads to an input of a product or away from its
result. The pass follows the three chains of each product. In reading order:

    context    what is asked about the function around a product
    scales     when a constant scale may move
    on_nn      folds chains into the settings of an `nn.matmul`
    casts      takes a cast that keeps every value into the body of a linalg product
    layouts    tracks a product's loops through reshapes
    on_linalg  folds chains into the indexing maps of a linalg product

`transforms/members.py` recognizes the members of a chain on linalg, however they are written.
"""

from __future__ import annotations

from typing import Annotated

from pyir_opt.ir import Operation
from pyir_opt.passes.fold_matmul import on_linalg, scales
from pyir_opt.passes.fold_matmul.context import Context, Options
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.products import ops_in_order


def _changes_rounding(func: Operation, *, scale: bool, **others: bool) -> bool:
    return scale or any(map(scales.may_be_reassociated, func.walk()))


@define_pass(on="func.func", changes_rounding=_changes_rounding)
def fold_matmul(
    func: Operation,
    rw: Rewriter,
    *,
    scale: Annotated[bool, "Move and gather float scales, which changes rounding."] = False,
    results: Annotated[bool, "Also absorb the ops that follow a linalg product."] = True,
    split_sums: Annotated[bool, "Let a sum run over several loops, to pass a reshape."] = True,
) -> None:
    """Absorb transposes, broadcasts and scales into matrix products."""
    context = Context(func, rw.aliases, Options(scale, results, split_sums))
    for op in ops_in_order(func):
        if op.name == "nn.matmul":
            from pyir_opt.passes.fold_matmul import on_nn  # This loads the `nn` dialect.

            on_nn.fold_product(op, rw, context)
        elif op.regions:
            on_linalg.fold_product(op, rw, context)
