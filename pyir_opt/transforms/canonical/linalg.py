"""Structured ops that do less than they seem to, and work that need not be in their bodies."""

from __future__ import annotations

from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_index
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.ir import OpDef, Operation, traits
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.canonical.hoisting import hoist

_STAYS_PUT = traits.CONSTANT | traits.READS_LOOP | traits.TERMINATOR | traits.YIELDS


def _may_run_anywhere(defn: OpDef) -> bool:
    return defn.effects.speculatable and not defn.traits & _STAYS_PUT and defn.regions == ()


@rule(_may_run_anywhere)
def hoist_invariant(op: Operation, rw: Rewriter) -> Outcome:
    """generic {f(a)} -> f(a); generic {}, if a is from outside and f cannot fail"""
    body = op.block
    for value in op.operands:
        if value.block is body:
            return None
    if not ((loop := op.parent) and linalg.structured(loop)):
        return None
    hoist(op, rw.before(loop))
    return op


@rule(linalg.index)
def index_of_one_trip(op: Operation, rw: Rewriter) -> Outcome:
    """The position in a loop of one trip -> 0"""
    return build_index(rw, 0) if linalg.trips_of_index(op) == 1 else None


@rule(linalg.transpose)
def merge_transposes(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    inner = op.operands[0].made_by(linalg.transpose)
    if not (inner and has_implied_body(inner) and has_implied_body(op)):
        return None
    if inner.operands[0].type.element is not inner.result.type.element:
        return None
    permutation = tuple(inner[linalg.PERMUTATION][axis] for axis in op[linalg.PERMUTATION])
    attrs = op.attrs.updated(linalg.PERMUTATION(permutation))
    return rw.build(linalg.transpose, inner.operands[0], op.operands[1], attrs=attrs)


@rule(linalg.generic, linalg.transpose, linalg.broadcast)
def drop_identity(op: Operation, rw: Rewriter) -> Outcome:
    """An op that puts each element of an input at the same place -> that input"""
    end = op.body.terminator
    if end.previous or len(op.results) != 1 or end.operands[0].argument_of is not op.body:
        return None
    view, position = linalg.structured(op), end.operands[0].index
    assert view
    same_place = view.maps[position] is view.maps[-1] and view.maps[-1].is_permutation
    if not (view.on_tensors and same_place):
        return None
    source = op.operands[position]
    return source if source.type is op.result.type else None


@rule(tensor.extract)
def extract_from_fill(op: Operation, rw: Rewriter) -> Outcome:
    """fill(x)[i] -> x"""
    fill = op.operands[0].made_by(linalg.fill)
    plain = fill and fill.operands[0].type is op.result.type and has_implied_body(fill)
    return fill.operands[0] if fill and plain else None


RULES = [
    hoist_invariant,
    index_of_one_trip,
    merge_transposes,
    drop_identity,
    extract_from_fill,
]
