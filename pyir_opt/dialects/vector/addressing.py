"""Reads and writes the elements of a memref or a tensor, each at an index of its own.

Every op that moves a vector to or from a buffer works out an array of indices for each axis of the
buffer. Those arrays broadcast to the vector's shape, and so does the mask of the active elements.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.dialects.numeric import Array, check_size, np
from pyir_opt.dialects.shaped import check_in_bounds

Base = Any
"""A tensor's array, or a `MemRef`."""


def consecutive(
    starts: Sequence[Array], along: Sequence[int | None], shape: Sequence[int]
) -> list[Array]:
    """The indices of a block of this shape. Its axis `i` runs along the buffer's axis `along[i]`.

    Where that is None, the block repeats one element.
    """
    check_size(shape)
    indices = [start.reshape(start.shape + (1,) * len(shape)) for start in starts]
    for axis, steps in zip(along, np.indices(shape, sparse=True), strict=True):
        if axis is not None:
            indices[axis] = indices[axis] + steps
    return indices


def read(
    base: Base,
    indices: Sequence[Array],
    active: Array | None = None,
    otherwise: Array | None = None,
) -> Array:
    """An element that is not active is not read, and is taken from `otherwise`."""
    if not isinstance(base, np.ndarray):
        loaded: Array = base.load(indices, active, otherwise)
        return loaded
    active, at = _active_indices(base, indices, active)
    result = np.empty(active.shape, base.dtype)
    if otherwise is not None:
        result[...] = otherwise
    result[active] = base[at]
    return result


def write(
    base: Base, indices: Sequence[Array], values: Array, active: Array | None = None
) -> list[Array]:
    """Returns the results of the op that writes: the new tensor, or none for a memref."""
    if not isinstance(base, np.ndarray):
        base.store(indices, values, active)
        return []
    if active is None:
        active = np.ones(values.shape, bool)
    active, at = _active_indices(base, indices, active)
    updated = base.copy()
    if active.any():
        updated[at] = values[active] if at else values[active][-1]
    return [updated]


def _active_indices(
    tensor: Array, indices: Sequence[Array], active: Array | None
) -> tuple[Array, tuple[Array, ...]]:
    """Returns the mask in its full shape, and the indices of the elements where it is on."""
    mask, *each = np.broadcast_arrays(True if active is None else active, *indices)
    at = tuple(index[mask] for index in each)
    check_in_bounds(at, tensor.shape)
    return mask, at
