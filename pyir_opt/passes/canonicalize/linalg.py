"""Chains of structured ops that one op can stand for."""

from __future__ import annotations

from pyir_opt.dialects import linalg
from pyir_opt.dialects.linalg.bodies import has_implied_body
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(linalg.transpose)
def merge_transposes(op: Operation, rw: Rewriter) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    inner = op[linalg.INPUT].made_by(linalg.transpose)
    if not (inner and has_implied_body(inner) and has_implied_body(op)):
        return None
    if inner[linalg.INPUT].type.element is not inner.result.type.element:
        return None
    permutation = tuple(inner[linalg.PERMUTATION][axis] for axis in op[linalg.PERMUTATION])
    attrs = op.attrs.updated(linalg.PERMUTATION(permutation))
    return rw.build(linalg.transpose, inner[linalg.INPUT], op[linalg.INIT], attrs=attrs)


RULES = [merge_transposes]
