"""Reads and writes the elements of a memref or a tensor, each at an index of its own.

Every op that moves a vector to or from a buffer works out an array of indices for each axis of the
buffer. Those arrays broadcast to the vector's shape, and so does the mask of the active elements.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.dialects.numeric import Array, Unsupported, check_size, np
from pyir_opt.dialects.shaped import check_in_bounds
from pyir_opt.dialects.vector.base import shape_of
from pyir_opt.ir import MemRefType, Type
from pyir_opt.ir.layouts import has_identity_layout, strided_layout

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


def along_last_axes(type: Type, base: Base, starts: Sequence[Array], vector: Type) -> list[Array]:
    """The indices of a vector that is loaded or stored. `type` is that of the memref."""
    if type.element is vector:
        return list(starts)
    if vector.rank > type.rank:
        raise Unsupported(f"an access of a '{vector}' in a memref of a lower rank")
    indices = consecutive(starts, range(type.rank - vector.rank, type.rank), shape_of(vector))
    if type.rank < 2 or not (overflows := indices[-1] >= base.shape[-1]).any():
        return indices
    pairs = zip(across_rows(type, base, indices), indices, strict=True)
    return [np.where(overflows, carried, index) for carried, index in pairs]


def is_row_major(type: Type) -> bool:
    if has_identity_layout(type):
        return True
    layout = strided_layout(type)
    is_known = layout is not None and None not in layout.strides
    return is_known and layout is strided_layout(MemRefType(type.shape, type.element))


def across_rows(type: Type, base: Base, indices: Sequence[Array]) -> list[Array]:
    """In a row-major buffer, an index outside its row stands for an element of another row.

    Compiled code only adds to an address. MLIR's vectorizer and hand-written kernels rely on that.
    """
    indices = list(indices)
    if is_row_major(type) and 0 not in base.shape:
        for axis in reversed(range(1, base.ndim)):
            carry, indices[axis] = np.divmod(indices[axis], base.shape[axis])
            indices[axis - 1] = indices[axis - 1] + carry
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
