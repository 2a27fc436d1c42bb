"""The ops that only move elements. Each is rebuilt with its lists of axes in the new order."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_cast, build_reshape, build_slice
from pyir_opt.dialects.mixed import split
from pyir_opt.dialects.slices import SIZES, kept_axes, slice_bounds
from pyir_opt.ir import OpDef, Operation, Value
from pyir_opt.passes.channels_last.layouts import Layouts, Moved, Rule, channels_last_order
from pyir_opt.transforms.transposes import (
    Order,
    consecutive_groups,
    flattened,
    inverse,
    keeps_elements_in_place,
    permuted,
    permuted_type,
)


def _first_order(values: Iterable[Value], layouts: Layouts) -> Order | None:
    return next(filter(None, map(layouts.order_of, values)), None)


def _transpose(op: Operation, layouts: Layouts) -> list[Moved] | None:
    """A transpose in the input only renames the axes of a moved value, and may undo the move."""
    source, back = op.operands[0], inverse(op[linalg.PERMUTATION])
    if order := layouts.order_of(source):
        return [Moved(layouts.transposed(source, order), permuted(back, order))]
    # One that puts the channels first for a convolution has the image that is wanted.
    if back == channels_last_order(len(back)) and not layouts.rw.aliases.is_pinned(source):
        return [Moved(source, back)] if op.result in layouts.images else None
    return None


def _pad(op: Operation, layouts: Layouts) -> list[Moved] | None:
    """The pad of a first layer moves too, so that the smaller tensor is the one transposed."""
    source = op[tensor.SOURCE]
    order = layouts.order_of(source) or channels_last_order(source.type.rank)
    (low, dynamic_low), (high, dynamic_high) = (
        split(permuted(amounts, order)) for amounts in tensor.padding(op)
    )
    border = op.regions[0].clone({})
    border.blocks[0].set_arguments(permuted(border.blocks[0].args, order))
    new = layouts.rw.build(
        tensor.pad,
        *(layouts.transposed(source, order), dynamic_low, dynamic_high),
        types=[permuted_type(op.result.type, order)],
        attrs=op.attrs.updated(tensor.LOW(low), tensor.HIGH(high)),
        regions=[border],
    )
    return [Moved(new.result, order)]


def _concat(op: Operation, layouts: Layouts) -> list[Moved] | None:
    if not (order := _first_order(op.operands, layouts)):
        return None
    parts = [layouts.transposed(part, order) for part in op.operands]
    type, axis = permuted_type(op.result.type, order), order.index(op[tensor.DIM])
    # An empty part has no offset that `insert_slice` would accept.
    can_insert = all(x.type.shape[axis] is not None and 0 not in x.type.shape for x in parts)
    if axis == type.rank - 1 and can_insert:
        return [Moved(build_cast(layouts.rw, _side_by_side(parts, layouts), type), order)]
    attrs = op.attrs.updated(tensor.DIM(axis))
    return [Moved(layouts.rw.build(tensor.concat, parts, types=[type], attrs=attrs).result, order)]


def _side_by_side(parts: list[Value], layouts: Layouts) -> Value:
    """Joins tensors along their last axis, whose extents are static, by inserting each in turn.

    Given a `tensor.concat` on that axis, a back end may transpose all the parts to join them.
    """
    rank = parts[0].type.rank
    sizes = [[layouts.size(part, axis) for axis in range(rank)] for part in parts]
    *offsets, total = accumulate((part.type.shape[-1] or 0 for part in parts), initial=0)
    whole = layouts.empty([*sizes[0][:-1], total], parts[0].type.element)
    for part, offset, size in zip(parts, offsets, sizes, strict=True):
        box = [*[0] * (rank - 1), offset], size, [1] * rank
        whole = build_slice(layouts.rw, tensor.insert_slice, [part, whole], box, whole.type).result
    return whole


def _cast(op: Operation, layouts: Layouts) -> list[Moved] | None:
    if not (order := layouts.order_of(op[tensor.SOURCE])):
        return None
    source = layouts.transposed(op[tensor.SOURCE], order)
    return [Moved(build_cast(layouts.rw, source, permuted_type(op.result.type, order)), order)]


def _order_of_part(op: Operation, part: Value, order: Order) -> Order:
    """The order of a slice's axes, given that of the whole tensor. A slice may drop some."""
    kept = kept_axes(op[SIZES], part.type.shape) or []
    return tuple(kept.index(axis) for axis in order if axis in kept)


def _extract_slice(op: Operation, layouts: Layouts) -> list[Moved] | None:
    if not (order := layouts.order_of(op[tensor.SOURCE])):
        return None
    source = layouts.transposed(op[tensor.SOURCE], order)
    part = _order_of_part(op, op.result, order)
    box = [permuted(bounds, order) for bounds in slice_bounds(op)]
    type = permuted_type(op.result.type, part)
    return [Moved(build_slice(layouts.rw, op.defn, [source], box, type).result, part)]


def _insert_slice(op: Operation, layouts: Layouts) -> list[Moved] | None:
    part, whole = op[tensor.SOURCE], op[tensor.DEST]
    same_rank = part.type.rank == whole.type.rank
    if not (order := _first_order([whole, part] if same_rank else [whole], layouts)):
        return None
    part = layouts.transposed(part, _order_of_part(op, part, order))
    whole = layouts.transposed(whole, order, written=True)
    box = [permuted(bounds, order) for bounds in slice_bounds(op)]
    return [Moved(build_slice(layouts.rw, op.defn, [part, whole], box, whole.type).result, order)]


def _expand_shape(op: Operation, layouts: Layouts) -> list[Moved] | None:
    if not (order := layouts.order_of(op[tensor.SOURCE])):
        return None
    new = layouts.expand_again(op, layouts.transposed(op[tensor.SOURCE], order), order)
    return [Moved(new, flattened(permuted(op[tensor.REASSOCIATION], order)))]


def _collapse_shape(op: Operation, layouts: Layouts) -> list[Moved] | None:
    """Axes merge in the new layout only if they are still next to each other, and in order."""
    source, groups = op[tensor.SOURCE], op[tensor.REASSOCIATION]
    if not (stored := layouts.order_of(source)) or not groups:
        return None
    shape = source.type.shape

    def place(group: int) -> int:
        return stored.index(next((x for x in groups[group] if shape[x] != 1), groups[group][0]))

    order = tuple(sorted(range(len(groups)), key=place))
    further = permuted(inverse(stored), flattened(permuted(groups, order)))
    if not keeps_elements_in_place(permuted(shape, stored), further):
        if op.result not in layouts.images:
            layouts.rw.remark(op, "needs a transpose: it merges axes that the new layout parts")
            return None
        # A shuffle of pixels or channels needs one transpose, which can give the layout as well.
        order = channels_last_order(len(groups))
    groups = permuted(groups, order)
    source = layouts.transposed(source, flattened(groups))
    merged = consecutive_groups(map(len, groups))
    new = build_reshape(layouts.rw, source, permuted(op.result.type.shape, order), merged)
    return [Moved(new, order)]


RULES: dict[OpDef, Rule] = {
    linalg.transpose: _transpose,
    tensor.pad: _pad,
    tensor.concat: _concat,
    tensor.cast: _cast,
    tensor.extract_slice: _extract_slice,
    tensor.insert_slice: _insert_slice,
    tensor.expand_shape: _expand_shape,
    tensor.collapse_shape: _collapse_shape,
}
