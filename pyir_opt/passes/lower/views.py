"""Reshapes and slices, which become `tensor` ops that share their operand's buffer too."""

from __future__ import annotations

from collections.abc import Container, Sequence

from pyir_opt.analysis.shapes import reshape_runs
from pyir_opt.dialects import nn, tensor
from pyir_opt.dialects.builders import build_cast, build_collapse, build_slice
from pyir_opt.dialects.nn.views import Span
from pyir_opt.ir import Operation, TensorType, Value
from pyir_opt.ir.extents import Sizes, static_shape
from pyir_opt.passes.lower.site import Lowerings, Site
from pyir_opt.passes.lower.sizes import mixed


def _reshape(op: Operation, site: Site) -> Value:
    """Collapses each run of axes that changes into one axis, and then expands that."""
    x, (old, *_, new) = op[nn.INPUT], site.extents.known.checked
    if 0 in old or 0 in new:
        return site.destination()
    if all(extent == 1 for extent in new):  # There is one element, so every old extent is 1.
        old = (1,) * len(old)
    # An axis of 1 can be dropped or added only if the type says 1, and not `?`.
    x = build_cast(site.rw, x, TensorType(static_shape(old), x.type.element))
    pairs = zip(new, site.shapes[0], strict=True)
    shape = [symbol if isinstance(symbol, int) else size for symbol, size in pairs]
    runs = [run for run in reshape_runs(old, new) if run.source and run.result]
    x = build_collapse(site.rw, x, _groups([run.source.start for run in runs], len(old)))
    groups = _groups([run.result.start for run in runs], len(new))
    return x if len(groups) == len(new) else site.expand(x, groups, shape)


def groups_without(units: Container[int], rank: int) -> tensor.Groups:
    """Returns the groups that drop or add these axes of extent 1."""
    return _groups([axis for axis in range(rank) if axis not in units], rank)


def _groups(starts: Sequence[int], rank: int) -> tensor.Groups:
    """Each group runs up to the next start. The first also takes any axes before its own."""
    bounds = [0, *starts[1:], rank]
    return tuple(tuple(range(bounds[i], bounds[i + 1])) for i in range(len(starts)))


def _slice(op: Operation, site: Site) -> Value:
    spans = nn.slice_spans(op, site.extents)
    dropped = nn.axes_of(op[nn.DECREASE_AXIS], len(spans))
    sizes = iter(site.shapes[0])
    spans = [s._replace(size=1 if i in dropped else next(sizes)) for i, s in enumerate(spans)]
    return _extract(site, op[nn.INPUT], spans, site.shapes[0])


def _split(op: Operation, site: Site) -> list[Value]:
    x, start, parts = op[nn.INPUT], 0, list[Value]()
    axis = nn.axis_of(op[nn.AXIS], x.type.rank)
    for shape in site.shapes:
        spans = [Span(start if i == axis else 0, size) for i, size in enumerate(shape)]
        parts.append(site.copy_if_needed(_extract(site, x, spans, shape), len(parts)))
        start += shape[axis]
    return parts


def _extract(site: Site, x: Value, spans: Sequence[Span], shape: Sizes) -> Value:
    if 0 in shape or 0 in x.type.shape:  # No offset would be in bounds.
        return site.empty(shape, x.type.element)
    box = [[mixed(span[part]) for span in spans] for part in range(3)]
    type = TensorType(static_shape(shape), x.type.element)
    return build_slice(site.rw, tensor.extract_slice, [x], box, type).result


LOWERINGS: Lowerings = {
    nn.identity: lambda op, _: op[nn.INPUT],
    nn.reshape: _reshape,
    nn.flatten: _reshape,
    nn.squeeze: _reshape,
    nn.unsqueeze: _reshape,
    nn.slice_: _slice,
    nn.split: _split,
}
