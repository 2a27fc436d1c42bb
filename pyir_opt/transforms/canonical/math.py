"""Identities of `math` that hold for every bit. `exp(log(x))` and its like do not."""

from __future__ import annotations

from pyir_opt.dialects import arith, math
from pyir_opt.ir import I1, Operation
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.canonical.constants import is_number
from pyir_opt.transforms.canonical.folding import folding

_ROUNDINGS = (math.ceil, math.floor, math.round, math.roundeven, math.trunc)


@rule(*_ROUNDINGS)
def round_once(op: Operation, rw: Rewriter) -> Outcome:
    """floor(ceil(x)) -> ceil(x), and likewise for any two roundings"""
    x = op.operands[0]
    return x if x.made_by(*_ROUNDINGS) else None


@rule(math.absf)
def ignore_sign(op: Operation, rw: Rewriter) -> Outcome:
    """abs(-x) and abs(abs(x)) -> abs(x)"""
    inner = op.operands[0].made_by(arith.negf, math.absf)
    return rw.build(math.absf, inner.operands[0]) if inner else None


@rule(math.powf, math.fpowi, math.ipowi)
def first_power(op: Operation, rw: Rewriter) -> Outcome:
    """x ** 1 -> x"""
    x, power = op.operands
    # As an exponent, a true `i1` is -1.
    return x if is_number(power, 1) and power.type.element is not I1 else None


RULES = [folding(math.dialect), round_once, ignore_sign, first_power]
