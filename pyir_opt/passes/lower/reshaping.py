"""Giving a tensor another shape, by `collapse_shape` and `expand_shape`."""

from __future__ import annotations

from collections.abc import Container, Sequence

from pyir_opt.analysis.shapes import Run
from pyir_opt.dialects import tensor
from pyir_opt.dialects.builders import build_collapse, build_reshape
from pyir_opt.ir import TensorType, Value
from pyir_opt.ir.extents import Sizes, static_shape
from pyir_opt.passes.lower.site import Site


def collapse(site: Site, x: Value, groups: tensor.Groups) -> Value:
    return build_collapse(site.rw, x, groups)


def expand(site: Site, x: Value, groups: tensor.Groups, shape: Sizes) -> Value:
    collapsed = tensor.collapsed_shape(static_shape(shape), groups)
    if len(groups) == len(shape):
        return x
    x = site.cast(x, TensorType(collapsed, x.type.element))
    sizes = [site.extents.value(size) for size in shape if not isinstance(size, int)]
    return build_reshape(site.rw, x, static_shape(shape), groups, sizes)


def groups_without(units: Container[int], rank: int) -> tensor.Groups:
    """Those that drop or add axes of extent 1. Each joins the group before it, if there is one."""
    return _groups_from([axis for axis in range(rank) if axis not in units], rank)


def _groups_from(starts: Sequence[int], rank: int) -> tensor.Groups:
    bounds = [0, *starts[1:], rank]
    return tuple(tuple(range(bounds[i], bounds[i + 1])) for i in range(len(starts)))


def regroup(site: Site, x: Value, runs: Sequence[Run], shape: Sizes) -> Value:
    """Collapses each run into one axis, and expands that."""
    shared = [run for run in runs if run.source and run.result]
    merged = _groups_from([run.source.start for run in shared], x.type.rank)
    parts = _groups_from([run.result.start for run in shared], len(shape))
    return expand(site, collapse(site, x, merged), parts, shape)
