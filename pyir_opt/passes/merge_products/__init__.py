"""Makes one product of those that share an input and have constant weights.

    %q = matmul %x, %wq          %all = matmul %x, [%wq | %wk]
    %k = matmul %x, %wk    ->    %q = %all[:, :n]
                                 %k = %all[:, n:]

A *column* axis of the result is one that only the weights run along. The merged weights stand side
by side along it, so each sum keeps its start and its terms, in their order, and so every bit.

The merged product takes the place of the first. It needs only that one's input and constants, so it
cannot depend on a product that it replaces. In reading order:

    groups   finds the products that compute alike on the same input
    readers  what the readers of a result mean for its slice: a copy, or a bias to merge too
    merging  joins the constants, and builds the product and its slices
"""

from __future__ import annotations

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.ir import Operation
from pyir_opt.passes.merge_products.groups import find_groups
from pyir_opt.passes.merge_products.merging import merge_group
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass(on="func.func")
def merge_products(func: Operation, rw: Rewriter) -> None:
    """Make one product of those that share an input and have constant weights."""
    shapes = Shapes(func)
    for group in find_groups(func, rw.aliases, shapes):
        merge_group(group, rw, shapes)
