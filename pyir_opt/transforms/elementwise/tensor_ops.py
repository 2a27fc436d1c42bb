"""Tensor ops that stand between two linalg ops, rewritten so that the two can be fused.

f(x)[s]         ->  f(x[s])                             a slice of a producer
f(x)[i]         ->  f(x[i])                             an extract in a consumer's body
generic {x[i]}  ->  generic ins(x)                      an extract at the loops' own indices
concat(a, b)    ->  collapse(generic {k == 0 ? a : b})
reshape(x, s)   ->  expand_shape(x) or collapse_shape(x)
"""

from __future__ import annotations

import math
from typing import NamedTuple

from pyir_opt.analysis.extracts import map_of_extract
from pyir_opt.buffers.legality import can_read, can_relocate
from pyir_opt.dialects import arith, linalg, mixed, tensor
from pyir_opt.dialects.axes import is_dense_and_not_empty, reshape_runs
from pyir_opt.dialects.builders import build_dims, build_empty, build_index, build_slice
from pyir_opt.ir import AffineMap, Block, Operation, Region, TensorType, Value
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.loops import split_to
from pyir_opt.transforms.elementwise.nest import Access, Nest, Readers
from pyir_opt.transforms.elementwise.store import copy_of, move_to_loops, reshaped, store

_MOST_PIECES = 3
"""A fused concatenation loads from every piece. Up to here, that is no more than a copy costs."""


def _is_recomputable(fuser: Fuser, nest: Nest) -> bool:
    """Whether any part of its one result can be computed elsewhere, from parts of its inputs."""
    if len(nest.outputs) != 1 or nest.body.effect or nest.outputs[0].arg.users:
        return False
    indices = [index for access in nest.inputs for index in access.map.results]
    is_simple = all(isinstance(index, Dim | Constant) for index in indices)
    return is_simple and bool(can_relocate(fuser.rw.aliases, nest.op.result))


# Slices.


class Span(NamedTuple):
    """The points of one loop that a slice keeps."""

    offset: int | Value
    size: int | Value
    stride: int | Value


class SlicedProducer(NamedTuple):
    slice: Operation
    whole: Nest
    """The producer, with loops that follow the axes of the slice's source."""
    spans: list[Span]
    part: Nest
    """What the producer would be if it computed only the slice."""

    @property
    def share(self) -> float:
        """An upper bound on the fraction of the producer's work that the slice needs."""
        pairs = zip(self.part.extents, self.whole.extents, strict=True)
        return math.prod(kept / full if kept and full else 1 for kept, full in pairs)


def plan_slice(fuser: Fuser, producer: Nest, slice: Operation) -> SlicedProducer | None:
    sizes = slice[tensor.SIZES]
    if slice.block is not fuser.block or 0 in sizes or not _can_be_sliced(fuser, producer):
        return None
    if not (found := _loops_along(producer, slice[tensor.SOURCE])):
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
    inputs = [one._replace(shape=mixed.split(_box(one, spans)[1])[0]) for one in whole.inputs]
    kept = [loops[axis] for axis in tensor.kept_axes(sizes, shape) or ()]
    map_ = AffineMap(len(spans), tuple(Constant(0) if loop is None else Dim(loop) for loop in kept))
    out = Access(whole.outputs[0].value, map_, shape, whole.outputs[0].arg, slice.result)
    part = Nest(whole.op, extents, (), inputs, [out], whole.body)
    return SlicedProducer(slice, whole, spans, part)


def _can_be_sliced(fuser: Fuser, nest: Nest) -> bool:
    if nest.reductions or not (_is_recomputable(fuser, nest) and nest.visits_once(nest.outputs[0])):
        return False
    # An axis that no loop runs along is taken whole, so its extent must be known.
    axes = (axis for one in nest.inputs for axis in zip(one.map.positions, one.shape, strict=True))
    return all(loop is not None or extent for loop, extent in axes)


def _loops_along(nest: Nest, value: Value) -> tuple[Nest, list[int | None]] | None:
    """Finds the loop along each axis of the result, or of a reshape. A unit axis may have none."""
    (out,) = nest.outputs
    if value is out.result:
        # If only an input's type has an extent, the slice has not been checked against it.
        agree = out.shape.count(None) == nest.extents.count(None)
        return (nest, list(out.map.positions)) if agree else None
    if not (split := split_to(nest, out, value.type.shape)):
        return None
    indices = iter(split.outputs[0].indices)
    return split, [None if extent == 1 else next(indices).dims[0] for extent in value.type.shape]


def _box(access: Access, spans: list[Span]) -> list[mixed.Mixed]:
    """The offsets, the sizes and the strides of what the loops still read of an operand."""
    axes = [
        Span(0, extent or 0, 1) if loop is None else spans[loop]
        for loop, extent in zip(access.map.positions, access.shape, strict=True)
    ]
    return [[span[field] for span in axes] for field in range(len(Span._fields))]


def compute_slice(rw: Rewriter, sliced: SlicedProducer) -> Operation:
    """Replaces the slice by a copy of the producer that reads slices of its inputs."""
    slice, spans, copy = sliced.slice, sliced.spans, copy_of(sliced.whole)
    rw.before(slice)
    inputs = [_slice_input(rw, access, spans) for access in copy.inputs]
    init = build_empty(rw, slice.result.type, mixed.split(tensor.slice_bounds(slice)[1])[1])
    out = Access(init, sliced.part.outputs[0].map, init.type.shape, copy.outputs[0].arg)
    op = rw.insert(copy.op)
    if copy.body.has_indices:
        positions = []
        for loop, (offset, _, stride) in enumerate(spans):
            assert isinstance(offset, int)
            assert isinstance(stride, int)
            positions.append(Dim(loop) * stride + offset)
        move_to_loops(rw, copy, AffineMap(len(spans), tuple(positions)))
    store(rw, sliced.part._replace(op=op, inputs=inputs, outputs=[out]))
    rw.replace(slice, op)
    rw.commit(
        "slice-producer",
        sliced.whole.op,
        f"computed its slice {op.label} from slices of its inputs",
    )
    return op


def _slice_input(rw: Rewriter, access: Access, spans: list[Span]) -> Access:
    value, box, rank = access.value, _box(access, spans), len(access.shape)
    if access.groups is not None:
        value = reshaped(rw, value, access.shape, access.groups)
    if box != [[0] * rank, list(access.shape), [1] * rank]:
        type = TensorType(mixed.split(box[1])[0], value.type.element)
        value = build_slice(rw, tensor.extract_slice, [value], box, type).result
    return Access(value, access.map, value.type.shape if rank else (), access.arg)


# Extracts.


def fuse_into_extract(fuser: Fuser, nest: Nest, readers: Readers) -> bool:
    """Replaces an extract in a body by the producer's own body, if nothing else reads it."""
    rw = fuser.rw
    if len(readers.ops) != 1 or (extract := readers.ops[0]).defn is not tensor.extract:
        return False
    host = extract.parent and fuser.nests.of(extract.parent)
    if not (host and extract[tensor.SOURCE].op is nest.op and _is_recomputable(fuser, nest)):
        return False
    if not (nest.outputs[0].map.is_permutation and fuser.policy.is_worth_gathering(nest, host)):
        return False
    if not all(can_read(rw.aliases, one, host.op) for one in nest.op.operands + nest.op.captures()):
        return False

    rw.before(extract)
    point = dict(zip(nest.outputs[0].map.positions, extract[tensor.INDICES], strict=True))
    values = {access.arg: access.value for access in nest.inputs}
    loads = [access for access in nest.inputs if access.value.type is not access.arg.type]
    for access in loads:
        indices = [
            build_index(rw, index.value) if isinstance(index, Constant) else point[loop]
            for index, loop in zip(access.map.results, access.map.positions, strict=True)
        ]
        values[access.arg] = rw.build(tensor.extract, access.value, indices).result
    *ops, end = nest.op.body.ops
    for op in ops:
        if op.defn is linalg.index:
            values[op.result] = point[op[linalg.DIM]]
        else:
            rw.insert(op.clone(values))
    rw.replace(extract, [values.get(value, value) for value in end.operands])
    rw.absorb(host.op, nest.op)
    # The host's body is not read again, since it may have an extract for each of many producers.
    body = host.body.joined(nest.body._replace(has_indices=False))
    fuser.nests.changed(host.op, body._replace(work=body.work + len(loads) - 1))
    fuser.unfolded.add(host.op)
    rw.commit(
        "fuse-into-gather",
        nest.op,
        f"fused into the tensor.extract that reads it in {host.op.label}",
    )
    return True


def raise_extracts(fuser: Fuser, nest: Nest) -> bool:
    """Turns `x[i, j]` in the body into an input, if `i` and `j` are loops that cover all of `x`."""
    op, inputs = nest.op, []
    if not (nest.body.has_extracts and nest.body.has_indices):
        return False
    for extract in [inner for inner in op.body.ops if inner.defn is tensor.extract]:
        source = extract[tensor.SOURCE]
        if is_dense_and_not_empty(source.type) and (map := map_of_extract(extract, fuser.shapes)):
            arg = Value(extract.result.type, None, 0, op.body)
            inputs.append(Access(source, map, source.type.shape, arg))
            fuser.rw.replace(extract, [arg])
    if inputs:
        store(fuser.rw, nest._replace(inputs=nest.inputs + inputs))
        names = ", ".join(repr(access.value) for access in inputs)
        fuser.rw.commit("raise-extract", op, f"made an input of {names}, which its body read")
    return bool(inputs)


# Concatenations and reshapes.


def concat_as_generic(fuser: Fuser, op: Operation) -> Operation | None:
    """Returns the new op, if this one joins a few pieces of one type for a single linalg op."""
    if not (found := tensor.concatenation(op)):
        return None
    rw, (axis, pieces) = fuser.rw, found
    piece, count = pieces[0].type, len(pieces)
    if not (1 < count <= _MOST_PIECES and all(one.type is piece for one in pieces)):
        return None
    if not (is_dense_and_not_empty(piece) and piece.shape[axis]):
        return None
    shape = (*piece.shape[:axis], count, *piece.shape[axis:])
    groups = tuple((i,) * (i <= axis) + (i + 1,) * (i >= axis) for i in range(piece.rank))
    joined, readers = TensorType(tensor.collapsed_shape(shape, groups), piece.element), Readers(op)
    has_one_host = len(readers.ops) == 1 and fuser.nests.of(readers.ops[0])
    if not (op.result.type is joined and has_one_host and can_relocate(rw.aliases, op.result)):
        return None

    rw.before(op)
    init = build_empty(rw, TensorType(shape, piece.element), build_dims(rw, pieces[0]))
    rank = len(shape)
    within = AffineMap.select(rank, (loop for loop in range(rank) if loop != axis))
    maps = [within] * count + [AffineMap.identity(rank)]
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * rank, count)
    body = Block([piece.element] * (count + 1))
    generic = rw.build(linalg.generic, pieces, [init], attrs=attrs, regions=[Region(body)])
    position = rw.at_end(body).build(linalg.index, attrs=[linalg.DIM(axis)]).result
    chosen, *others = body.args[:-1]
    for element in others:
        number, equal = build_index(rw, element.index), [arith.CMPI_PREDICATE("eq")]
        is_its_turn = rw.build(arith.cmpi, position, number, attrs=equal).result
        chosen = rw.build(arith.select, is_its_turn, element, chosen).result
    rw.build(linalg.yield_, [chosen])
    rw.replace(op, [reshaped(rw.after(generic), generic.result, joined.shape, groups)])
    rw.commit("concat-as-generic", op, "made a linalg.generic of it, to be fused")
    return generic


def regroup_reshape(fuser: Fuser, op: Operation) -> None:
    """Replaces a `tensor.reshape` between two nests, if it provably only expands or collapses."""
    source, result = op[tensor.SOURCE], op.result
    if not (is_dense_and_not_empty(source.type) and is_dense_and_not_empty(result.type)):
        return
    if not (source.op and fuser.nests.of(source.op) and any(map(fuser.nests.of, Readers(op).ops))):
        return
    coarse, fine = sorted((source, result), key=lambda value: value.type.rank)
    groups: list[tuple[int, ...]] = []
    loose: tuple[int, ...] = ()  # These are the axes of 1 that belong to no group yet.
    for run in reshape_runs(fuser.shapes.extents(coarse, op), fuser.shapes.extents(fine, op)):
        if len(run.source) > 1 or not run.result:
            return
        loose += tuple(run.result)
        if run.source:
            groups.append(loose)
            loose = ()
    if not groups or coarse.type.rank == fine.type.rank:
        return
    regrouping = (*groups[:-1], groups[-1] + loose)
    fits = tensor.collapsed_shape(fine.type.shape, regrouping) == coarse.type.shape
    if fits and not tensor.is_ambiguous(fine.type.shape, regrouping):
        fuser.rw.replace(op, [reshaped(fuser.rw.before(op), source, result.type.shape, regrouping)])
        fuser.rw.commit("regroup-reshape", op, "made it an expansion or a collapse")
