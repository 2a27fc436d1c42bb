"""Chains of `arith` casts. One that narrows first loses bits, so it always stays."""

from __future__ import annotations

import math

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.numbers import NEAREST_EVEN, width_of
from pyir_opt.dialects.builders import build_constant
from pyir_opt.ir import BF16, F16, F32, F64, FloatAttr, Operation, constant_of, number_attr
from pyir_opt.rewrite import Miss, Outcome, Rewriter, rule


@rule(arith.truncf)
def narrow_literal(op: Operation, rw: Rewriter) -> Outcome:
    """truncf(constant) -> constant"""
    # Exporters write every epsilon so. Rounding it as the parser would spares loading NumPy.
    literal, type = constant_of(op.operands[0]), op.result.type
    if not (isinstance(literal, FloatAttr) and literal.type is F64 and type in (F32, F16, BF16)):
        return None
    plain = op[arith.ROUNDING] == NEAREST_EVEN and math.isfinite(literal.value)
    return build_constant(rw, number_attr(literal.value, type)) if plain else None


@rule(arith.extsi, arith.extui)
def merge_extensions(op: Operation, rw: Rewriter) -> Outcome:
    """ext(ext(x)) -> ext(x), unless zeros follow copies of the sign"""
    if not (inner := op.operands[0].made_by(op.defn, arith.extui)):
        return None
    return rw.build(inner.defn, inner.operands[0], types=op.result_types)


@rule(arith.trunci)
def truncate_source(op: Operation, rw: Rewriter) -> Outcome:
    """trunc(ext(x)) and trunc(trunc(x)) -> x, resized in one step"""
    if not (inner := op.operands[0].made_by(arith.extsi, arith.extui, arith.trunci)):
        return None
    x, type = inner.operands[0], op.result.type
    if width_of(type) == width_of(x.type):
        return x if x.type is type else None
    resize = arith.trunci if width_of(type) < width_of(x.type) else inner.defn
    return rw.build(resize, x, types=[type])


@rule(arith.extf, arith.truncf)
def convert_source(op: Operation, rw: Rewriter) -> Outcome:
    """truncf(extf(x)) -> x, and extf(extf(x)) -> extf(x)"""
    # Only these two hold every value of every narrower float.
    if op.operands[0].type.element not in (F32, F64):
        return None
    if not (inner := op.operands[0].made_by(arith.extf)):
        return None
    x = inner.operands[0]
    if op.defn is arith.extf:
        return rw.build(arith.extf, x, types=op.result_types)
    return x if x.type is op.result.type else None


@rule(arith.index_cast, arith.index_castui)
def cancel_index_casts(op: Operation, rw: Rewriter) -> Outcome:
    """index_cast(index_cast(x)) -> x, if the type between holds all of x"""
    inner = op.operands[0].made_by(op.defn)
    if not (inner and inner.operands[0].type is op.result.type):
        return None
    if width_of(inner.result.type) < width_of(op.result.type):
        return Miss(f"the casts do not cancel: '{inner.result.type}' drops bits")
    return inner.operands[0]


@rule(arith.bitcast)
def merge_bitcasts(op: Operation, rw: Rewriter) -> Outcome:
    """bitcast(bitcast(x)) -> bitcast(x), and a bitcast to the same type -> x"""
    x = op.operands[0]
    if x.type is op.result.type:
        return x
    inner = x.made_by(arith.bitcast)
    return rw.build(arith.bitcast, inner.operands[0], types=op.result_types) if inner else None


RULES = [merge_extensions, truncate_source, convert_source, cancel_index_casts, merge_bitcasts]
