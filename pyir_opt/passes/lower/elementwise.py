"""Ops that compute each element alone: one parallel `linalg.generic` each."""

from __future__ import annotations

from functools import partial

from pyir_opt.dialects import nn
from pyir_opt.dialects.scalars import Scalar, where
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.passes.lower.site import Lowerings, Site


def _by_formula(op: Operation, site: Site) -> Value:
    formula = nn.FORMULA.of(op)
    assert formula
    return site.map(partial(formula, op), op.operands, site.destination())


def _triangle(op: Operation, site: Site) -> Value:
    rank, relation = op.result.type.rank, "ge" if op.defn.plain is nn.triu else "le"

    def masked(x: Scalar) -> Scalar:
        diagonal = site.position(rank - 1) - site.position(rank - 2)
        return where(diagonal.compare(relation, op[nn.DIAGONAL]), x, 0)

    return site.map(masked, op.operands, site.destination())


LOWERINGS: Lowerings = {
    **{defn: _by_formula for defn in nn.dialect.ops.values() if defn.traits & traits.ELEMENTWISE},
    nn.triu: _triangle,
    nn.tril: _triangle,
}
