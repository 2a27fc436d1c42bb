"""Ops that make elements out of nothing."""

from __future__ import annotations

from pyir_opt.dialects import nn, tensor
from pyir_opt.dialects.scalars import convert, index_cast, value_of
from pyir_opt.ir import I64, Operation, TensorType, Value
from pyir_opt.passes.lower.site import Lowerings, Site


def _full(op: Operation, site: Site) -> Value:
    """A fill and not a constant, since an in-place variant may overwrite it."""
    return site.filled(site.shapes[0], op[nn.VALUE], op.result.type.element)


def _arange(op: Operation, site: Site) -> Value:
    element = op.result.type.element
    return site.map(lambda: convert(site.ordinal(), element), [], site.destination())


def _shape(op: Operation, site: Site) -> Value:
    extents = [
        site.code.constant(size, I64) if isinstance(size, int) else index_cast(site.size(size), I64)
        for size in site.extents.shape(op.operands[0])
    ]
    if not extents:
        return site.destination()
    type = TensorType((len(extents),), I64)
    return site.rw.build(tensor.from_elements, list(map(value_of, extents)), types=[type]).result


LOWERINGS: Lowerings = {nn.full: _full, nn.arange: _arange, nn.shape: _shape}
