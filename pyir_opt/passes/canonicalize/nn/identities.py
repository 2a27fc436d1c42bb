"""Identities of elementwise ops that hold for every bit. Merging two scales would not."""

from __future__ import annotations

from pyir_opt.dialects import nn
from pyir_opt.ir import F32, F64, FloatType, OpDef, Operation, Type, Value
from pyir_opt.ir.traits import COMMUTATIVE
from pyir_opt.passes.canonicalize.nn.context import needed_check, would_verify
from pyir_opt.passes.canonicalize.nn.values import number_in
from pyir_opt.rewrite import Miss, Outcome, Rewriter, rule
from pyir_opt.transforms.canonical.constants import equals

# Adding +0.0 is not here, since it turns -0.0 into +0.0. As an integer, -0.0 is 0.
_NEUTRAL: dict[OpDef, float] = {
    **dict.fromkeys([nn.sub, nn.or_, nn.xor], 0.0),
    **dict.fromkeys([nn.mul, nn.div, nn.pow_], 1.0),
    nn.add: -0.0,
    nn.and_: -1,
}


def bypass(op: Operation, source: Value, rw: Rewriter) -> Outcome:
    """The outcome for an op whose result has the elements of `source`, unless it broadcasts."""
    if source.type is not op.result.type:
        return None
    return needed_check(op, rw) or source


@rule(*_NEUTRAL)
def drop_neutral(op: Operation, rw: Rewriter) -> Outcome:
    """x * 1 -> x, and likewise for each op's neutral element"""
    plain = op.defn.plain
    for x, y in (op.operands, op.operands[::-1]) if plain.traits & COMMUTATIVE else (op.operands,):
        if (number := number_in(y)) and equals(number, _NEUTRAL[plain]):
            return bypass(op, x, rw)
    return None


@rule(nn.scale)
def drop_unit_scale(op: Operation, rw: Rewriter) -> Outcome:
    """scale(x, 1, 0) -> x"""
    return bypass(op, op.operands[0], rw) if (op[nn.SCALE], op[nn.BIAS]) == (1, 0) else None


@rule(nn.maximum, nn.minimum, nn.and_, nn.or_)
def combine_with_itself(op: Operation, rw: Rewriter) -> Outcome:
    """maximum(x, x) -> x"""
    x, y = op.operands
    return bypass(op, x, rw) if x is y else None


@rule(nn.neg, nn.not_)
def cancel_negation(op: Operation, rw: Rewriter) -> Outcome:
    """-(-x) -> x"""
    inner = op.operands[0].made_by(op.defn.plain)
    return bypass(op, inner.operands[0], rw) if inner else None


@rule(nn.relu, nn.relu6, nn.abs_, nn.floor, nn.ceil, nn.round_)
def apply_once(op: Operation, rw: Rewriter) -> Outcome:
    """relu(relu(x)) -> relu(x)"""
    x = op.operands[0]
    return bypass(op, x, rw) if x.made_by(op.defn.plain) else None


@rule(nn.where)
def decide_where(op: Operation, rw: Rewriter) -> Outcome:
    """where(true, x, y) -> x, and where(c, x, x) -> x"""
    condition, x, y = op.operands
    if known := number_in(condition):
        return bypass(op, x if known.value else y, rw)
    return bypass(op, x, rw) if x is y else None


@rule(nn.cast)
def merge_casts(op: Operation, rw: Rewriter) -> Outcome:
    """cast(cast(x)) -> cast(x) if the first keeps every value, and a cast to the same type -> x"""
    between = op.operands[0]
    if between.type is op.result.type:
        return bypass(op, between, rw)
    if not (inner := between.made_by(nn.cast)):
        return None
    x = inner.operands[0]
    if not _holds_all(between.type.element, x.type.element):
        return Miss(f"the casts do not merge: '{between.type.element}' may lose values")
    if not would_verify(op, nn.cast, [x], inner.attrs):
        return None
    return rw.build(nn.cast, x, types=op.result_types)


def _holds_all(wide: Type, narrow: Type) -> bool:
    same_kind = wide in (F32, F64) if isinstance(narrow, FloatType) else type(wide) is type(narrow)
    return same_kind and (wide.bitwidth or 0) > (narrow.bitwidth or 0)


RULES = [
    drop_neutral,
    drop_unit_scale,
    combine_with_itself,
    cancel_negation,
    apply_once,
    decide_where,
    merge_casts,
]
