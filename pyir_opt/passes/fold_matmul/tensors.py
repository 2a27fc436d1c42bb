"""Builds the reshapes between two layouts, and the sizes that they need."""

from __future__ import annotations

from pyir_opt.buffers.accesses import destination_of
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_cast, build_collapse, build_dim, build_reshape
from pyir_opt.ir import TensorType, Value
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.fold_matmul.layouts import Layout, refine, same_layout, shape_of
from pyir_opt.rewrite import Rewriter


def extent_of(rw: Builder, value: Value, axis: int) -> Value:
    """Read from the `tensor.empty` behind it, if there is one, to keep no tensor alive."""
    if value.made_by(linalg.fill):
        value = destination_of(value) or value
    if (empty := value.made_by(tensor.empty)) and value.type.shape[axis] is None:
        return empty.operands[value.type.shape[:axis].count(None)]
    return build_dim(rw, value, axis)


def regroup(rw: Rewriter, value: Value, old: Layout, new: Layout) -> Value:
    """Expand and then collapse, as far as is needed to have the same loops on other axes."""
    if same_layout(old, new):
        return value
    pieces, expansion, collapse = refine(old, new)
    value = build_cast(rw, value, TensorType(shape_of(old), value.type.element))
    value = build_reshape(rw, value, shape_of(pieces), expansion, build_extent=extent_of)
    return build_collapse(rw, value, collapse)
