"""Rules that make one cast of two, where the first loses nothing that the second would keep."""

from __future__ import annotations

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith import LHS, OPERAND, RHS
from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.ir import F32, F64, Operation
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(arith.extsi, arith.extui)
def merge_extensions(op: Operation, rw: Rewriter) -> Outcome:
    """ext(ext(x)) -> ext(x), unless zeros follow copies of the sign"""
    if not (inner := op[OPERAND].made_by(op.defn, arith.extui)):
        return None
    return rw.build(inner.defn, inner[OPERAND], types=op.result_types)


@rule(arith.index_cast, arith.index_castui)
def index_from_source(op: Operation, rw: Rewriter) -> Outcome:
    """index_cast(ext(x)) -> index_cast(x), if both are signed or both unsigned"""
    inner = op[OPERAND].made_by(arith.extsi if op.defn is arith.index_cast else arith.extui)
    return inner and rw.build(op.defn, inner[OPERAND], types=op.result_types)


@rule(arith.trunci)
def truncate_source(op: Operation, rw: Rewriter) -> Outcome:
    """trunc(ext(x)) and trunc(trunc(x)) -> x, resized in one step"""
    inner, type = op[OPERAND].made_by(arith.extsi, arith.extui, arith.trunci), op.result.type
    if not inner or width_of(inner[OPERAND].type) == width_of(type):
        return None
    resize = arith.trunci if width_of(type) < width_of(inner[OPERAND].type) else inner.defn
    return rw.build(resize, inner[OPERAND], types=[type])


@rule(arith.trunci)
def shift_in_zeros(op: Operation, rw: Rewriter) -> Outcome:
    """trunc(shrsi(x, n)) -> trunc(shrui(x, n)), if just the n copies of the sign are dropped"""
    shift = op[OPERAND].made_by(arith.shrsi)
    dropped = width_of(op[OPERAND].type) - width_of(op.result.type)
    if not (shift and len(shift.result.users) == 1 and ACTUAL.equals(shift[RHS], dropped)):
        return None
    unsigned = rw.build(arith.shrui, shift[LHS], shift[RHS], attrs=shift.attrs).result
    return rw.build(arith.trunci, unsigned, types=op.result_types)


@rule(arith.extf, arith.truncf)
def convert_source(op: Operation, rw: Rewriter) -> Outcome:
    """extf(extf(x)) and truncf(extf(x)) -> x, converted in one step"""
    x, type = arith.widened_exactly(op[OPERAND]), op.result.type
    if x and width_of(type) < width_of(x.type):
        return rw.build(arith.truncf, x, types=[type], attrs=op.attrs)
    is_exact = op.defn is arith.extf or type.element in (F32, F64)
    if x and width_of(type) > width_of(x.type) and is_exact:
        return rw.build(arith.extf, x, types=[type])
    return None


@rule(arith.truncf)
def round_integer_once(op: Operation, rw: Rewriter) -> Outcome:
    """truncf(sitofp(x)) -> sitofp(x), if only the second rounds, and names no mode"""
    inner = arith.converted_exactly(op[OPERAND])
    if not inner or arith.ROUNDING.name in op.attrs.by_name:
        return None
    return rw.build(inner.defn, inner[OPERAND], types=op.result_types)


@rule(arith.bitcast)
def merge_bitcasts(op: Operation, rw: Rewriter) -> Outcome:
    """bitcast(bitcast(x)) -> bitcast(x)"""
    inner = op[OPERAND].made_by(arith.bitcast)
    return inner and rw.build(arith.bitcast, inner[OPERAND], types=op.result_types)


RULES = [
    merge_extensions,
    index_from_source,
    truncate_source,
    shift_in_zeros,
    convert_source,
    round_integer_once,
    merge_bitcasts,
]
