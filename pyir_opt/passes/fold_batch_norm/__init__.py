"""Moves a constant scale and shift for each channel into the convolution or product before it.

A *channel* is a set of the result's elements that are summed with the same weights. So

    (start + sum(x * w)) * scale + shift  =  (start * scale + shift) + sum(x * (w * scale))

if the scale and the shift are the same throughout each channel. The two sides round differently.

    chains   finds the ops that scale and shift a layer's result, and takes them out
    folding  computes the new weights and the new start, or says why it must not
"""

from __future__ import annotations

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.ir import FloatType, Operation
from pyir_opt.passes.fold_batch_norm.folding import fold_into
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.layers import read_layer
from pyir_opt.transforms.products import ops_in_order


@define_pass(on="func.func", changes_rounding=True)
def fold_batch_norm(func: Operation, rw: Rewriter) -> None:
    """Move batch norms into the weights before them, which changes rounding."""
    shapes = Shapes(func)
    for op in list(ops_in_order(func)):
        layer = read_layer(op, shapes) if op.block else None
        is_float = layer and isinstance(op.result.type.element, FloatType)
        if layer and is_float and (miss := fold_into(layer, rw, shapes)):
            rw.remark(op, f"not folded: {miss.reason}")
