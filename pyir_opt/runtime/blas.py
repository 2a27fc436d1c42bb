"""Sums of products, computed by BLAS. Every matrix product and convolution is one.

The two factors come as arrays with an axis for each loop, of extent 1 where a factor does not
depend on that loop. The axes fall into four groups: those that are summed (K), those that only the
first factor has (M), those that only the second has (N), and those that both have (B). Merging each
group into one axis leaves a batch of B matrix products. For a convolution, that merge is im2col.

BLAS adds the terms in an order that depends on the layout, so a product and its transposed form
round differently. A *reproducible* sum does not: it is the sum of the exact products, added in
order in f64, and rounded to f32. BLAS in f64 comes so close to that sum that both nearly always
round to the same f32, and the few elements where they may not are added again in order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from pyir_opt.dialects.numeric import MOST_ELEMENTS, Array, check_size

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame


class Mode(Enum):
    """How the interpreter trades the program's own rounding for speed."""

    EXACT = auto()
    """Every op rounds as the program says."""
    REPRODUCIBLE = auto()
    """Products have reproducible sums, and all else is exact. A large model is checked this way."""
    FAST = auto()
    """Sums are added in any order, as under `pyir-run --fast`."""


_PANEL_ELEMENTS = 1 << 19
"""A factor is converted to the type that BLAS takes in panels of this size, which stay in cache."""
_LEAST_PANEL_ROWS = 128
_LEAST_RUN = 8
"""NumPy copies slowly if its innermost loop is shorter than this."""


def sum_of_products(frame: Frame, a: Array, b: Array, summed: Sequence[int]) -> Array | None:
    """Sums `a * b` over these axes, and keeps them with extent 1.

    Returns None if BLAS cannot do that in this mode. Otherwise the result may have a wider type
    than the factors.
    """
    shape = np.broadcast_shapes(a.shape, b.shape)
    kept = [axis for axis, extent in enumerate(shape) if axis not in summed and extent > 1]
    rows = [axis for axis in kept if b.shape[axis] == 1]
    columns = [axis for axis in kept if a.shape[axis] == 1]
    batch = [axis for axis in kept if axis not in rows + columns]
    terms = math.prod(shape[axis] for axis in summed)
    is_matrix_product = (rows or columns) and terms > 1 and 0 not in shape
    if not is_matrix_product or max(a.size, b.size) > MOST_ELEMENTS:
        return None
    mode = frame.run.interpreter.mode
    if (dtype := _blas_type(a, b, terms, mode)) is None:
        return None
    order = batch + rows + columns
    check_size(extents := [shape[axis] for axis in order])
    frame.run.budget.spend_on_blas(terms * math.prod(extents))
    frame.run.trace.products.append((terms, math.prod(extents)))
    a, b = (_matrices(x, shape, batch, own, summed) for x, own in [(a, rows), (b, columns)])
    is_integer = a.dtype.kind in "iu"
    total = _multiply(a, b, dtype, reproducible=mode is Mode.REPRODUCIBLE and not is_integer)
    total = total.astype(np.int64) if is_integer else total
    total = total.reshape(extents).transpose(np.argsort(order))
    return total.reshape([extent if axis in kept else 1 for axis, extent in enumerate(shape)])


def _blas_type(a: Array, b: Array, terms: int, mode: Mode) -> type[np.floating[Any]] | None:
    if a.dtype.kind in "bc":
        return None
    if a.dtype.kind in "iu":  # Doubles add whole numbers exactly, up to 2^53.
        largest = math.prod(max(int(x.max()), -int(x.min())) for x in (a, b))
        return np.float64 if terms * largest < 1 << 53 else None
    if np.float64 in (a.dtype, b.dtype):
        return np.float64 if mode is Mode.FAST else None
    return np.float32 if mode is Mode.FAST else np.float64


def _matrices(
    factor: Array, shape: Sequence[int], batch: list[int], own: list[int], summed: Sequence[int]
) -> Array:
    """Returns the factor with three axes: the batch, its own loops, and the terms of each sum."""
    used = [*batch, *own, *summed]
    unused = [axis for axis in range(len(shape)) if axis not in used]
    factor = np.broadcast_to(factor, [n if i in used else 1 for i, n in enumerate(shape)])

    def merged(*groups: Sequence[int]) -> Array:
        axes = [axis for group in (unused, *groups) for axis in group]
        return factor.transpose(axes).reshape([math.prod(shape[i] for i in one) for one in groups])

    # Merging may copy, which is fast only along a long axis whose elements are close together.
    last = [axis for axis in summed if shape[axis] > 1][-1]
    if own and (shape[last] < _LEAST_RUN or factor.strides[own[-1]] < factor.strides[last]):
        return merged(batch, summed, own).swapaxes(1, 2)
    return merged(batch, own, summed)


def _multiply(a: Array, b: Array, dtype: type[np.floating[Any]], *, reproducible: bool) -> Array:
    """Returns `a @ b.T` for each pair of matrices. The larger factor is taken panel by panel."""
    result = np.empty((len(a), a.shape[1], b.shape[1]), np.float32 if reproducible else dtype)
    small, large, out = (a, b, result) if a.size <= b.size else (b, a, result.swapaxes(1, 2))
    small = small.astype(dtype, copy=False)
    lengths = _lengths(small) if reproducible else None
    step = max(_LEAST_PANEL_ROWS, _PANEL_ELEMENTS // (len(a) * max(small.shape[1:])))
    for start in range(0, large.shape[1], step):
        panel = large[:, start : start + step].astype(dtype, copy=False)
        sums = small @ panel.swapaxes(1, 2)
        out[..., start : start + step] = (
            sums if lengths is None else _rounded_reproducibly(sums, small, lengths, panel)
        )
    return result


def _lengths(matrices: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("bik,bik->bi", matrices, matrices)))


def _rounded_reproducibly(sums: Array, a: Array, lengths_of_a: Array, b: Array) -> Array:
    """Rounds sums that BLAS has added to the f32 that the sums in order round to.

    In any order, K terms add up to within K * 2^-53 * sum(|a * b|) of their true sum, and that sum
    of magnitudes is at most the product of the two rows' lengths. So two orders differ by at most
    twice as much, and a sum is settled if all the numbers within that distance round alike.
    """
    terms = a.shape[2]
    distance = (lengths_of_a * (terms + 2) * 2.0**-52)[:, :, None] * _lengths(b)[:, None, :]
    distance[~np.isfinite(sums)] = 0  # Any order gives the same infinity, or a NaN.
    low, high = (sums - distance).astype(np.float32), (sums + distance).astype(np.float32)
    unsettled = np.flatnonzero(low < high)
    step = max(1, _PANEL_ELEMENTS // terms)
    for start in range(0, unsettled.size, step):
        at = batch, row, column = np.unravel_index(unsettled[start : start + step], sums.shape)
        high[at] = np.add.accumulate(a[batch, row] * b[batch, column], axis=1)[:, -1]
    return np.asarray(high + 0.0)  # The sign of a zero depends on the order too.
