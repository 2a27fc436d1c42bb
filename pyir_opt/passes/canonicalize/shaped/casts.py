"""Chains of casts become one, and an op that only accesses elements looks through a cast."""

from __future__ import annotations

from pyir_opt.dialects.shaped import SOURCE
from pyir_opt.ir import AnyMemRefType, OpDef, Operation, Type
from pyir_opt.passes.canonicalize.shaped.retyping import CASTS, is_valid, retype, sketch
from pyir_opt.rewrite import Outcome, Rewriter, named, rule


@rule(named(*CASTS, "tensor.bitcast", "memref.memory_space_cast"))
def merge_casts(op: Operation, rw: Rewriter) -> Outcome:
    """cast(cast(x)) -> cast(x), unless only the type between them knows some extent of a tensor"""
    if not (inner := op[SOURCE].made_by(op.defn)):
        return None
    first, middle, last = inner[SOURCE].type, inner.result.type, op.result.type
    if first is last:
        return inner[SOURCE]
    if not isinstance(middle, AnyMemRefType) and _knows_more(middle, first, last):
        return None
    if not is_valid(sketch(op.defn, [first], [last])):
        return None
    rw.set_operand(op, 0, inner[SOURCE])
    return op


def _knows_more(type: Type, *others: Type) -> bool:
    """Whether the type has a rank or an extent that none of the others has."""
    shapes = [other.shape for other in others if other.ranked]
    if not (type.ranked and shapes):
        return type.ranked
    axes = zip(type.shape, *shapes, strict=True)
    return any(extent is not None and extent not in rest for extent, *rest in axes)


def _names_its_accesses(defn: OpDef) -> bool:
    return bool(defn.effects.accesses) and not defn.effects.on_any_memory


@rule(_names_its_accesses)
def access_before_cast(op: Operation, rw: Rewriter) -> Outcome:
    """load(cast(m)) -> load(m), and likewise for each op that reads, writes or frees a memref"""
    operands = list(op.operands)
    for position, value in enumerate(operands):
        cast = value.made_by("memref.cast")
        if cast and cast[SOURCE].type.ranked and _is_accessed(op, position):
            operands[position] = cast[SOURCE]
    return None if operands == op.operands else retype(rw, op, operands, op.result_types)


def _is_accessed(op: Operation, position: int) -> bool:
    """A memref may also be the very value that is stored, and then its type matters."""
    accesses = op.defn.effects.accesses
    return any(one.positions and position in one.positions(op) for one in accesses)


@rule(named("tensor.extract"))
def extract_before_cast(op: Operation, rw: Rewriter) -> Outcome:
    """cast(x)[i] -> x[i]"""
    cast = op[SOURCE].made_by("tensor.cast")
    if not (cast and cast[SOURCE].type.ranked):
        return None
    rw.set_operand(op, 0, cast[SOURCE])
    return op


RULES = [merge_casts, extract_before_cast]
