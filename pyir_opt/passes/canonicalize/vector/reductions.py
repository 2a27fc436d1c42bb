"""A reduction along axes of extent 1 is one `arith` op, and a contraction takes in a later sum."""

from __future__ import annotations

from pyir_opt.dialects import arith, vector
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.dialects.vector import ACC, KIND, UNIT
from pyir_opt.ir import I1, FloatType, IntegerType, Operation
from pyir_opt.ir.constraints import is_signless
from pyir_opt.passes.canonicalize.vector.moves import build_reshape
from pyir_opt.passes.canonicalize.vector.windows import axes_in
from pyir_opt.rewrite import Miss, Outcome, Rewriter, rule


@rule(vector.reduction, vector.multi_reduction, vector.mask)
def reduce_one_element(op: Operation, rw: Rewriter) -> Outcome:
    """reduction(x, acc) -> acc + x, or whatever its kind is, if x has one element to combine"""
    inner = vector.masked_op(op) if op.defn is vector.mask else op
    if not (inner and inner.defn in (vector.reduction, vector.multi_reduction)):
        return None
    (x, *acc), type = inner.operands, op.result.type
    long_axes = [[axis for axis in axes_in(one) if axis != UNIT] for one in (x.type, type)]
    combine = vector.combining_op(inner[KIND], type.element)
    if long_axes[0] != long_axes[1] or not combine:
        return None
    if isinstance(type.element, IntegerType) and not is_signless(type.element):
        return None  # `arith` takes no such integers.
    if not acc:
        if combine is arith.addf and "nsz" not in inner[arith.FASTMATH]:
            return Miss("the sum starts from +0.0, which turns -0.0 into +0.0")
        return build_reshape(rw, x, type) if inner is op else None
    mask_type = vector.vector_or_scalar(axes_in(type), I1)
    on = None if inner is op else build_reshape(rw, op[vector.MASK], mask_type)
    term = build_reshape(rw, x, type)
    # The operands are in the order that MLIR gives them.
    if inner.defn is vector.multi_reduction:
        total = rw.build(combine, acc[0], term)
    else:
        flags = [arith.FASTMATH(inner[arith.FASTMATH])] if isinstance(type, FloatType) else []
        total = rw.build(combine, term, acc[0], attrs=flags)
    return rw.build(arith.select, on, total.result, acc[0]) if on else total


@rule(arith.addi)
def accumulate_in_contraction(op: Operation, rw: Rewriter) -> Outcome:
    """contract(a, b, 0) + c -> contract(a, b, c), on integers"""
    for product, addend in op.operands, op.operands[::-1]:
        inner = product.made_by(vector.contract)
        if not (inner and inner.block is op.block and len(product.users) == 1):
            continue
        is_sum = inner[vector.PRODUCT_KIND] == "add"
        if is_sum and ACTUAL.equals(inner[ACC], 0) and addend is not product:
            factors = inner[vector.LHS], inner[vector.RHS]
            return rw.build(inner.defn, *factors, addend, attrs=inner.attrs, types=op.result_types)
    return None


RULES = [reduce_one_element, accumulate_in_contraction]
