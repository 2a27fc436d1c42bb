"""Recognises a tensor that is updated slice by slice, as tiling leaves it.

    %part = tensor.extract_slice %whole[box]
    %new = linalg.exp ins(...) outs(%part)
    %updated = tensor.insert_slice %new into %whole[box]

The insertion needs `%whole` only outside the box, so a write into `%part` does it no harm. And
`%new` is either in its place already or in another buffer, so the insertion does that no harm.
"""

from __future__ import annotations

from collections.abc import Hashable

from pyir_opt.dialects import tensor
from pyir_opt.dialects.slices import kept_axes
from pyir_opt.ir import Operation, Value, integer_of, traits

INSERTIONS = (tensor.insert_slice, tensor.parallel_insert_slice)


def box_of(op: Operation) -> Hashable:
    """A key that two slicing ops share only if they have the same offsets, sizes and strides."""
    return tuple(_bound_key(bound) for bounds in tensor.slice_bounds(op) for bound in bounds)


def _bound_key(bound: int | Value) -> Hashable:
    """Tiling often computes one offset twice, so a pure op stands for what it computes."""
    if isinstance(bound, int):
        return bound
    if (number := integer_of(bound)) is not None:
        return number
    op = bound.op
    if op and op.defn.effects.pure and not (op.regions or op.defn.traits & traits.READS_LOOP):
        return op.defn, op.attrs, bound.index, *op.operands
    return bound


def has_private_slices(shared: Value) -> bool:
    """Whether a trip of `scf.forall` touches this output only in the slices that it writes.

    Otherwise it might see what another trip has written there, and must get the original tensor.
    """
    written = {box_of(user) for user in shared.users if writes_part_of(user, shared)}
    return all(
        box_of(user) in written
        if user.defn is tensor.extract_slice
        else user.defn.traits & traits.SHAPE_ONLY or writes_part_of(user, shared)
        for user in shared.users
    )


def writes_part_of(op: Operation, shared: Value) -> bool:
    return op.defn is tensor.parallel_insert_slice and op[tensor.SOURCE] is not shared


def is_slice_for(value: Value, insertion: Operation) -> bool:
    """Whether the value is the very slice that the op inserts into."""
    taken = value.made_by(tensor.extract_slice)
    same_tensor = taken and taken[tensor.SOURCE] is insertion[tensor.DEST]
    return bool(taken and same_tensor and box_of(taken) == box_of(insertion))


def is_contiguous(op: Operation) -> bool:
    """Whether an `extract_slice` of a contiguous buffer surely has the identity layout."""
    offsets, _, strides = ({*map(_bound_key, bounds)} for bounds in tensor.slice_bounds(op))
    sizes, whole = op[tensor.SIZES], op[tensor.SOURCE].type.shape
    outermost, *_ = kept_axes(sizes, op.result.type.shape) or [len(sizes)]
    inner = sizes[outermost + 1 :]
    has_whole_rows = None not in inner and inner == whole[outermost + 1 :]
    return has_whole_rows and offsets <= {0} and strides <= {1}


def takes_everything(op: Operation) -> bool:
    """Whether the types show that an `extract_slice` has all the elements, in their order."""
    whole = op[tensor.SOURCE].type
    in_order = set(op[tensor.STRIDES]) <= {1}
    return whole.static and in_order and op[tensor.SIZES] == whole.shape
