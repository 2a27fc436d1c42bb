"""f(x)[s] -> f(x[s]): the part of a producer that one slice needs, which can then be fused."""

from __future__ import annotations

import math
from itertools import starmap
from typing import NamedTuple

from pyir_opt.buffers.legality import can_relocate
from pyir_opt.dialects import mixed, tensor
from pyir_opt.dialects.builders import build_empty
from pyir_opt.ir import NO_EFFECT, AffineExpr, AffineMap, Operation, TensorType, Value
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.loops import split_to
from pyir_opt.transforms.elementwise.merge import copy_of
from pyir_opt.transforms.elementwise.nest import Access, Nest
from pyir_opt.transforms.elementwise.reshapes import reshaped
from pyir_opt.transforms.elementwise.store import store
from pyir_opt.transforms.indices import remap_indices


class Span(NamedTuple):
    """The points that one loop keeps."""

    offset: int | Value
    size: int | Value
    stride: int | Value


class Part(NamedTuple):
    slice: Operation
    whole: Nest
    """The producer, with loops that follow the axes of what is sliced."""
    spans: list[Span]
    nest: Nest
    """What the producer would be if it gave only the slice."""

    @property
    def share(self) -> float:
        """Of the producer's work, at most."""
        pairs = zip(self.nest.extents, self.whole.extents, strict=True)
        return math.prod(kept / full if kept and full else 1 for kept, full in pairs)


def part_for(fuser: Fuser, producer: Nest, slice: Operation) -> Part | None:
    source, sizes = slice.operands[0], slice[tensor.SIZES]
    if slice.block is not fuser.block or 0 in sizes or not _can_be_cut(fuser, producer):
        return None
    if not (found := _loops_along(producer, source)):
        return None
    whole, loops = found
    spans = [Span(0, 1, 1)] * len(whole.extents)
    for loop, span in zip(loops, map(Span, *tensor.slice_bounds(slice)), strict=True):
        if loop is not None:
            spans[loop] = span
        elif span.size != 1:
            return None
    if whole.body.has_indices and None in slice[tensor.OFFSETS] + slice[tensor.STRIDES]:
        return None

    extents, shape = mixed.split([span.size for span in spans])[0], slice.result.type.shape
    inputs = [
        access._replace(shape=mixed.split(_box(access, spans)[1])[0]) for access in whole.inputs
    ]
    kept = [loops[axis] for axis in tensor.kept_axes(sizes, shape) or ()]
    map_ = AffineMap(len(spans), tuple(Constant(0) if loop is None else Dim(loop) for loop in kept))
    out = Access(whole.outputs[0].value, map_, shape, whole.outputs[0].arg, slice.result)
    return Part(slice, whole, spans, Nest(whole.op, extents, (), inputs, [out], whole.body))


def _can_be_cut(fuser: Fuser, nest: Nest) -> bool:
    if len(nest.outputs) != 1 or nest.reductions or nest.body.effect != NO_EFFECT:
        return False
    (out,) = nest.outputs
    if out.arg.users or not nest.visits_once(out):
        return False
    if not can_relocate(fuser.aliases, nest.op.result):
        return False
    return all(
        isinstance(index, Dim) or (isinstance(index, Constant) and extent)
        for access in nest.inputs
        for index, extent in zip(access.map.results, access.shape, strict=True)
    )


def _loops_along(nest: Nest, value: Value) -> tuple[Nest, list[int | None]] | None:
    """The loop for each axis of the result, or of a reshape of it. An axis of 1 may have none."""
    (out,) = nest.outputs
    if value is out.result:
        # If only an input knows an extent, the slice has not been checked against it.
        agree = out.shape.count(None) == nest.extents.count(None)
        return (nest, list(out.map.positions)) if agree else None
    if not (split := split_to(nest, out, value.type.shape)):
        return None
    path = iter(split.outputs[0].path)
    return split, [None if extent == 1 else next(path).dims[0] for extent in value.type.shape]


def _box(access: Access, spans: list[Span]) -> list[mixed.Mixed]:
    """The offsets, the sizes and the strides of what the loops still read of an operand."""
    axes = [
        Span(0, extent or 0, 1) if loop is None else spans[loop]
        for loop, extent in zip(access.map.positions, access.shape, strict=True)
    ]
    return [[span[field] for span in axes] for field in range(len(Span._fields))]


def build_part(rw: Rewriter, part: Part) -> Operation:
    """Replace the slice by a new op."""
    slice, twin = part.slice, copy_of(part.whole)
    rw.before(slice)
    inputs = [_sliced(rw, access, part.spans) for access in twin.inputs]
    type, sizes = slice.result.type, mixed.split(tensor.slice_bounds(slice)[1])[1]
    assert isinstance(type, TensorType)
    out = Access(
        build_empty(rw, type, sizes), part.nest.outputs[0].map, type.shape, twin.outputs[0].arg
    )
    op = rw.insert(twin.op)
    if twin.body.has_indices:
        loops = AffineMap(len(part.spans), tuple(starmap(_position, enumerate(part.spans))))
        remap_indices(rw, op.body, twin.old_loops.compose(loops) if twin.old_loops else loops)
    store(rw, part.nest._replace(op=op, inputs=inputs, outputs=[out]), twin.yielded)
    rw.replace(slice, op)
    return op


def _position(loop: int, span: Span) -> AffineExpr:
    assert isinstance(span.offset, int)
    assert isinstance(span.stride, int)
    return Dim(loop) * span.stride + span.offset


def _sliced(rw: Rewriter, access: Access, spans: list[Span]) -> Access:
    value, box = access.value, _box(access, spans)
    if access.groups is not None:
        value = reshaped(rw, value, access.shape, access.groups)
    rank = len(access.shape)
    if box != [[0] * rank, list(access.shape), [1] * rank]:
        static, dynamic = zip(*map(mixed.split, box), strict=True)
        attrs = [key(numbers) for key, numbers in zip(tensor.SLICE_KEYS, static, strict=True)]
        value = rw.build(tensor.extract_slice, value, *dynamic, attrs=attrs).result
    return Access(value, access.map, value.type.shape if rank else (), access.arg)
