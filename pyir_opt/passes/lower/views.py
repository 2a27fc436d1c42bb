"""Reshapes and slices, which become `tensor` ops that share their operand's buffer too."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.analysis.shapes import reshape_runs
from pyir_opt.dialects import nn, tensor
from pyir_opt.dialects.builders import build_slice
from pyir_opt.dialects.nn.views import Span
from pyir_opt.ir import Operation, TensorType, Value
from pyir_opt.ir.extents import Sizes, static_shape
from pyir_opt.passes.lower.reshaping import regroup
from pyir_opt.passes.lower.site import Lowerings, Site


def _identity(op: Operation, site: Site) -> Value:
    return op.operands[0]


def _reshape(op: Operation, site: Site) -> Value:
    x, (old, *_, new) = op.operands[0], site.extents.symbols.checked
    if 0 in old or 0 in new:
        return site.destination()
    if all(extent == 1 for extent in new):  # so there is one element, and every extent is 1
        old = (1,) * len(old)
    # A `?` that is provably a number must be one in the types too, if it is to be dropped.
    x = site.cast(x, TensorType(static_shape(old), x.type.element))
    pairs = zip(new, site.shapes[0], strict=True)
    shape = [symbol if isinstance(symbol, int) else size for symbol, size in pairs]
    return regroup(site, x, reshape_runs(old, new), shape)


def _slice(op: Operation, site: Site) -> Value:
    spans = nn.slice_spans(op, site.extents)
    dropped = nn.axes_of(op[nn.DECREASE_AXIS], len(spans))
    sizes = iter(site.shapes[0])
    spans = [s._replace(size=1 if i in dropped else next(sizes)) for i, s in enumerate(spans)]
    return _extract(site, op.operands[0], spans, site.shapes[0])


def _split(op: Operation, site: Site) -> list[Value]:
    x, start, parts = op.operands[0], 0, list[Value]()
    axis = nn.axis_of(op[nn.AXIS], x.type.rank)
    for shape in site.shapes:
        spans = [Span(start if i == axis else 0, size) for i, size in enumerate(shape)]
        parts.append(site.unshared(_extract(site, x, spans, shape), shape, len(parts)))
        start += shape[axis]
    return parts


def _extract(site: Site, x: Value, spans: Sequence[Span], shape: Sizes) -> Value:
    if 0 in shape or 0 in x.type.shape:  # no offset would be in bounds
        return site.empty(shape, x.type.element)
    box = [[site.extents.mixed(span[part]) for span in spans] for part in range(3)]
    type = TensorType(static_shape(shape), x.type.element)
    return build_slice(site.rw, tensor.extract_slice, [x], box, type).result


LOWERINGS: Lowerings = {
    nn.identity: _identity,
    nn.reshape: _reshape,
    nn.flatten: _reshape,
    nn.squeeze: _reshape,
    nn.unsqueeze: _reshape,
    nn.slice_: _slice,
    nn.split: _split,
}
