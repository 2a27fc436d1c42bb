"""`tm_tensor.sort` and `tm_tensor.topk`, whose bodies compare elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from pyir_opt.dialects.numeric import MOST_ELEMENTS, Array, Runner, Unsupported, actual_extents, np
from pyir_opt.dialects.tm_tensor.base import (
    DIMENSION,
    INPUTS,
    OUTPUTS,
    Signature,
    check_counts,
    check_dimension,
    check_same_element,
    run_body,
    tm_op,
)
from pyir_opt.ir import I1, I32, Operation, require
from pyir_opt.ir.extents import Extents, Sizes, common_shape, equal_shapes

_SETTINGS = "attr-dict `dimension` `(` $dimension `)`"

Comparison = Callable[[Array, Array], Array]
"""Whether the elements at some positions along the axis may stand before those at others."""


def _check_sort(op: Operation) -> None:
    require(not op[INPUTS], "does not expect to take any inputs")
    require(op[OUTPUTS], "expected at least one `outs` operand")
    check_dimension(op)


def _sort_shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [common_shape(list(map(e.shape, op.operands)), e)] * len(op.operands)


def _sort_body(op: Operation) -> Signature:
    return [type.element for type in op.operand_types for _ in range(2)], I1


@tm_op(
    "sort", _SETTINGS, _sort_body, attrs=[DIMENSION], shapes=_sort_shapes, check_types=[_check_sort]
)
def sort(op: Operation, run: Runner, *tensors: Array) -> Sequence[Array]:
    """Sorts its outs together along an axis. The body says whether two neighbours stay in order."""
    actual_extents(op, tensors)
    if not tensors[0].size:
        return tensors
    rows = [np.moveaxis(x, op[DIMENSION], -1) for x in tensors]

    def in_order(left: Array, right: Array) -> Array:
        pairs = [np.take_along_axis(x, at, -1) for x in rows for at in (left, right)]
        return run_body(op, run, *pairs)

    order = np.broadcast_to(np.arange(rows[0].shape[-1]), rows[0].shape).copy()
    # Under an order such as `<=`, bubble sort is stable, so any stable sort gives its result.
    # Under `<`, or with a NaN, it is not. Then some element is not in order with itself.
    algorithm = _bitonic_sort if in_order(order, order).all() else _bubble_sort
    algorithm(order, in_order)
    return [np.moveaxis(np.take_along_axis(x, order, -1), -1, op[DIMENSION]) for x in rows]


def _bitonic_sort(order: Array, in_order: Comparison) -> None:
    """Sorts the positions in each row. Each pair is compared in its first order, to keep ties."""
    for low, high in _bitonic_network(order.shape[-1]):
        a, b = order[..., low], order[..., high]
        a, b = np.minimum(a, b), np.maximum(a, b)
        stay = in_order(a, b)
        order[..., low], order[..., high] = np.where(stay, a, b), np.where(stay, b, a)


def _bitonic_network(length: int) -> Iterator[tuple[Array, Array]]:
    """The pairs of each stage. They all sort upward, so those past the end can be left out."""
    places = np.arange(length)
    for level in range((length - 1).bit_length()):
        mirror = (2 << level) - 1
        for flipped_bits in (mirror, *(1 << bit for bit in reversed(range(level)))):
            partners = places ^ flipped_bits
            is_low = (places < partners) & (partners < length)
            yield places[is_low], partners[is_low]


def _bubble_sort(order: Array, in_order: Comparison) -> None:
    """Sweeps each row once for each of its elements. Each sweep runs two places behind the last."""
    length = order.shape[-1]
    if order.size * length > MOST_ELEMENTS:
        raise Unsupported("so large a 'tm_tensor.sort' with a NaN or a strict comparison")
    for time in range(3 * length):
        low = time - 2 * np.arange(length)
        low = low[(low >= 0) & (low < length - 1)]
        if low.size:
            a, b = order[..., low], order[..., low + 1]
            stay = in_order(a, b)
            order[..., low], order[..., low + 1] = np.where(stay, a, b), np.where(stay, b, a)


def _check_topk(op: Operation) -> None:
    check_counts(op, [1, 2], 2)
    check_dimension(op)
    (values, *indices), (best, best_indices) = op[INPUTS], op[OUTPUTS]
    check_same_element("input/output", values.type, best.type)
    are_i32 = all(one.type.element is I32 for one in (*indices, best_indices))
    require(are_i32, "expected input/output indices types to be int32")
    require(values.type.rank == best.type.rank, "expected input/output to have the same rank")


def _topk_shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    given, kept = (common_shape(list(map(e.shape, op[one])), e) for one in (INPUTS, OUTPUTS))
    axis = op[DIMENSION]
    return [equal_shapes([*given[:axis], kept[axis], *given[axis + 1 :]], kept, e)] * 2


def _topk_body(op: Operation) -> Signature:
    return [op.operands[0].type.element] * 2, I1


@tm_op(
    "topk", _SETTINGS, _topk_body, attrs=[DIMENSION], shapes=_topk_shapes, check_types=[_check_topk]
)
def topk(op: Operation, run: Runner, *tensors: Array) -> Sequence[Array]:
    """Merges the elements along an axis, and their indices, into the best so far in its outs."""
    actual_extents(op, tensors)
    if not all(x.size for x in tensors):
        return tensors[-2:]
    values, *given, best, best_indices = (np.moveaxis(x, op[DIMENSION], -1).copy() for x in tensors)
    length, k = values.shape[-1], best.shape[-1]
    counted = np.broadcast_to(np.arange(length, dtype=np.int32), values.shape)
    indices = given[0] if given else counted.copy()
    # Each element passes all k slots, and swaps with what it beats. The next is one slot behind.
    for time in range(length + k - 1):
        slots = np.arange(max(0, time - length + 1), min(k, time + 1))
        passing, held = (..., time - slots), (..., slots)
        wins = run_body(op, run, values[passing], best[held])
        ties = wins == run_body(op, run, best[held], values[passing])
        index_wins = wins | (ties & (indices[passing] < best_indices[held]))
        for ours, theirs, swap in ((values, best, wins), (indices, best_indices, index_wins)):
            a, b = ours[passing], theirs[held]
            ours[passing], theirs[held] = np.where(swap, b, a), np.where(swap, a, b)
    return [np.moveaxis(x, -1, op[DIMENSION]) for x in (best, best_indices)]
