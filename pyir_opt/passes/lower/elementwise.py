"""Ops that compute each element on its own, from their operands or from its position."""

from __future__ import annotations

from functools import partial

from pyir_opt.dialects import nn, tensor
from pyir_opt.dialects.scalars import Scalar, convert, index_cast, value_of, where
from pyir_opt.ir import I64, Operation, TensorType, Value, traits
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


def _full(op: Operation, site: Site) -> Value:
    """Builds a fill and not a constant, since an in-place op may overwrite it."""
    return site.filled(site.shapes[0], op[nn.VALUE], op.result.type.element)


def _arange(op: Operation, site: Site) -> Value:
    return site.map(lambda: convert(site.ordinal(), op.result.type.element), [], site.destination())


def _shape(op: Operation, site: Site) -> Value:
    extents = [
        site.constant(size, I64) if isinstance(size, int) else index_cast(site.size(size), I64)
        for size in site.extents.shape(op[nn.INPUT])
    ]
    if not extents:
        return site.destination()
    type = TensorType((len(extents),), I64)
    return site.rw.build(tensor.from_elements, list(map(value_of, extents)), types=[type]).result


LOWERINGS: Lowerings = {
    **{defn: _by_formula for defn in nn.dialect.ops.values() if defn.traits & traits.ELEMENTWISE},
    nn.triu: _triangle,
    nn.tril: _triangle,
    nn.full: _full,
    nn.arange: _arange,
    nn.shape: _shape,
}
