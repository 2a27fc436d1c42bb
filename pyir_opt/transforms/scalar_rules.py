"""The rules for ops on scalars that build or edit ops, and so cannot be folds.

Each holds for every bit. `canonicalize` applies them everywhere, and fusion in the bodies it makes.
"""

from __future__ import annotations

import math

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith import OPERAND
from pyir_opt.ir import FloatAttr, OpDef, Operation, constant_of, splat_of, traits
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.extents import resolve_dim
from pyir_opt.transforms.folding import build_splat
from pyir_opt.transforms.hoisting import hoist_invariant

_MIRRORED = str.maketrans("lg", "gl")  # slt becomes sgt, and uge becomes ule.


def _is_commutative(defn: OpDef) -> bool:
    """In `nn` the order of the operands also says which one an in-place variant overwrites."""
    return bool(defn.traits & traits.COMMUTATIVE) and defn.dialect_name != "nn"


@rule(_is_commutative, arith.cmpi)
def put_constant_last(op: Operation, rw: Rewriter) -> Outcome:
    """c + x -> x + c, and c < x -> x > c"""
    if not constant_of(op.operands[0]) or constant_of(op.operands[-1]):
        return None
    rw.set_operands(op, op.operands[::-1])
    if op.defn is arith.cmpi:
        mirrored = op[arith.CMPI_PREDICATE].translate(_MIRRORED)
        rw.set_attrs(op, op.attrs.updated(arith.CMPI_PREDICATE(mirrored)))
    return op


@rule(arith.divf)
def multiply_by_reciprocal(op: Operation, rw: Rewriter) -> Outcome:
    """x / c -> x * (1 / c), where c is a power of two: both round the same real number"""
    x, y = op.operands
    divisor = splat_of(y)
    if not isinstance(divisor, FloatAttr) or abs(math.frexp(divisor.value)[0]) != 0.5:
        return None
    format, reciprocal = divisor.type.format, 1 / divisor.value
    if format.width > 64 or not format.least_normal <= abs(reciprocal) <= format.maximum:
        return None
    factor = build_splat(rw, reciprocal, y.type)
    return factor and rw.build(arith.mulf, x, factor, attrs=op.attrs)


@rule(arith.mulf, arith.divf)
def cancel_signs(op: Operation, rw: Rewriter) -> Outcome:
    """-x * -y -> x * y, and likewise for a quotient"""
    x, y = op.operands
    if not ((left := x.made_by(arith.negf)) and (right := y.made_by(arith.negf))):
        return None
    return rw.build(op.defn, left[OPERAND], right[OPERAND], attrs=op.attrs)


@rule(lambda defn: defn.name == "math.absf")  # By name, so that `math` need not load.
def ignore_sign(op: Operation, rw: Rewriter) -> Outcome:
    """abs(-x) and abs(abs(x)) -> abs(x)"""
    inner = op[OPERAND].made_by(arith.negf, op.defn)
    return inner and rw.build(op.defn, inner[OPERAND])


@rule(lambda defn: defn.name in ("affine.apply", "affine.min", "affine.max"))
def compose_maps(op: Operation, rw: Rewriter) -> Outcome:
    """f(apply g(x), constant) -> h(x)"""
    from pyir_opt.transforms.affine.maps import compose  # It loads the affine dialect.

    return compose(op, rw)


RULES = [
    put_constant_last,
    multiply_by_reciprocal,
    cancel_signs,
    ignore_sign,
    compose_maps,
    resolve_dim,
    hoist_invariant,
]
