"""`tm_tensor.scatter`, which stands for PyTorch's `scatter` and `index_put`."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.numeric import Array, Runner, actual_extents, np
from pyir_opt.dialects.shaped import check_in_bounds
from pyir_opt.dialects.tm_tensor.base import (
    check_counts,
    check_same_element,
    combiner,
    run_body,
    tm_op,
)
from pyir_opt.ir import Key, Operation, require
from pyir_opt.ir.constraints import is_signless
from pyir_opt.ir.extents import Extents, Sizes
from pyir_opt.ir.keys import BOOL, INT64_ARRAY

DIMENSION_MAP = Key("dimension_map", INT64_ARRAY)
"""The axis of the original that each column of the indices gives an offset along."""
UNIQUE_INDICES = Key("unique_indices", BOOL, True, stores_default=True)
"""It lets a compiler apply the updates in any order. We always apply them first to last."""


def _check_types(op: Operation) -> None:
    check_counts(op, [2], 1)
    (updates, indices, original), axes = op.operand_types, op[DIMENSION_MAP]
    check_same_element("update/original", updates, original)
    is_table = indices.rank == 2 and is_signless(indices.element)
    require(is_table, "expected indices to be integers of rank 2")
    require(indices.shape[1] == len(axes), "expected a dimension map entry for each index column")
    require(len(set(axes) & set(range(original.rank))) == len(axes), "dimension map is invalid")
    require(updates.rank >= 1, "expected update value to be at least rank 1")
    # After its first axis, an update runs along the last axes of the original.
    leading = original.rank - (updates.rank - 1)
    require(leading >= 0, "update value rank exceeds the rank of the original value")
    covers = set(axes) >= set(range(leading))
    require(covers, "index depth and update value does not cover rank of original value")
    for axis, size in enumerate(updates.shape[1:], leading):
        extent = original.shape[axis]
        fits = size is None or extent is None or size <= extent
        require(fits, f"shape of update value exceeds original value at dim#{axis}")


def _shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    updates, indices, original = map(e.shape, op.operands)
    e.equal(updates[0], indices[0], "the numbers of updates and of indices")
    return [original]


@tm_op(
    "scatter",
    "custom<Property>($dimension_map) attr-dict `unique_indices` `(` $unique_indices `)`",
    combiner,
    attrs=[DIMENSION_MAP, UNIQUE_INDICES],
    shapes=_shapes,
    check_types=[_check_types],
)
def scatter(
    op: Operation, run: Runner, updates: Array, indices: Array, original: Array
) -> list[Array]:
    """Combines each update, in order, with the slice that starts at its row of the indices."""
    actual_extents(op, [updates, indices, original])
    if not updates.size:
        return [original]
    targets = _targets(op, updates, indices, original)
    result, elements = original.flatten(), updates.ravel()
    for chosen in _rounds(targets):
        result[targets[chosen]] = run_body(op, run, elements[chosen], result[targets[chosen]])
    return [result.reshape(original.shape)]


def _targets(op: Operation, updates: Array, indices: Array, original: Array) -> Array:
    """For each element of the updates, the row-major position in the original that it goes to."""
    row, *within = np.ix_(*map(np.arange, updates.shape))
    index = [np.array(0)] * (original.ndim - len(within)) + within
    for column, axis in enumerate(op[DIMENSION_MAP]):
        index[axis] = index[axis] + indices[row, column]
    check_in_bounds(index, original.shape)
    return np.broadcast_to(np.ravel_multi_index(index, original.shape), updates.shape).ravel()


def _rounds(targets: Array) -> list[Array]:
    """Divides the updates into rounds that can run at once. Round n has each target's n-th."""
    by_target = np.argsort(targets, kind="stable")
    ordered = targets[by_target]
    turns = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
    by_turn = by_target[np.argsort(turns, kind="stable")]
    return np.split(by_turn, np.bincount(turns).cumsum()[:-1])
