"""Extends the narrow floats that a product computes on once, before the product.

A product converts an element each time that it reads it, which is once for every column:

    linalg.matmul ins(%x, %w : f16, f16) outs(f32)   ->   %wide = extf %x
                                                          linalg.matmul ins(%wide, %w : f32, f16)

Fusion can then move the extension into the op that computes `%x`. A weight stays narrow, since it
is too large for the cache, and reading twice the bytes would cost more than converting them.
"""

from __future__ import annotations

from pyir_opt.dialects import arith, linalg
from pyir_opt.ir import Block, Operation, Region, constant_of
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.layers import build_widened
from pyir_opt.transforms.members import is_dense
from pyir_opt.transforms.products import ops_in_order


@define_pass(on="func.func")
def widen_activations(func: Operation, rw: Rewriter) -> None:
    """Extend the narrow float inputs of each product before it, unless they are constants."""
    for op in ops_in_order(func):
        view = linalg.structured(op)
        is_product = view and view.is_contraction and all(map(is_dense, op.operand_types))
        if view and is_product and (extensions := _extensions_to_hoist(view)):
            _hoist(view, extensions, rw)


def _extensions_to_hoist(view: linalg.Structured) -> dict[int, Operation]:
    """The `arith.extf` ops of the body, each under the position of the input that it extends."""
    return {
        side: extension
        for side, factor in enumerate(view.factors or ())
        if (extension := factor.made_by(arith.extf)) and not constant_of(view.inputs[side])
    }


def _hoist(view: linalg.Structured, extensions: dict[int, Operation], rw: Rewriter) -> None:
    op, operands = view.op, list(view.op.operands)
    rw.before(op).origin = op.origin
    for side, extension in extensions.items():
        operands[side] = build_widened(rw, operands[side], extension.result.type)
    body = Block([value.type.element for value in operands])
    mapping = dict(zip(view.body.args, body.args, strict=True))
    for old, new in mapping.items():
        new.name = old.name
    mapping |= {extension.result: body.args[side] for side, extension in extensions.items()}
    for inner in view.body.ops:
        if inner not in extensions.values():
            body.append(inner.clone(mapping))
    new_op = Operation(op.defn, operands, op.result_types, op.attrs, [Region(body)], (), op.origin)
    rw.replace(op, rw.insert(new_op))
    rw.commit("widen-activations", op, f"its inputs are extended to {body.args[-1].type} before it")
