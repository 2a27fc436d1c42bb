"""Faster ways to compute some ops than their meanings, for every `Mode` but the exact one.

A kernel takes the place of a meaning. It gives None for operands that it cannot handle, and the
meaning then runs after all. Linalg ops have their own fast paths, in `structured`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from pyir_opt.dialects import math as math_dialect
from pyir_opt.dialects import nn
from pyir_opt.dialects.numeric import Array, actual_shape
from pyir_opt.dialects.scalars import Lanes, Scalar, array_of
from pyir_opt.ir import NamedAttr, OpDef, Operation, Type
from pyir_opt.runtime.blas import Mode, sum_of_products

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame

Kernel = Callable[["Frame", Operation, Sequence[Array]], Array | None]


def _matmul(frame: Frame, op: Operation, args: Sequence[Array]) -> Array | None:
    rank = len(actual_shape(op, *args))
    a, b = (x[(None,) * (rank - x.ndim)] for x in nn.matmul_factors(op, *args))
    total = sum_of_products(frame, a[..., None], b[..., None, :, :], [rank - 1])
    return None if total is None else nn.matmul_result(op, total[..., 0, :].astype(a.dtype))


def _conv2d(frame: Frame, op: Operation, args: Sequence[Array]) -> Array | None:
    """The loops are the batch, group, filter, row and column, and then three that are summed."""
    shape, (image, weight) = actual_shape(op, *args), args
    if not (image.size and weight.size):
        return None
    groups, (filters, depth, *kernel) = op[nn.GROUPS], weight.shape
    (down, across), (row_gap, column_gap) = op[nn.STRIDES], op[nn.DILATIONS]
    image = nn.padded(image, *nn.window_padding(op), 0, op.result.type)
    image = image.reshape(len(image), groups, 1, depth, *image.shape[2:])
    reach = (kernel[0] - 1) * row_gap + 1, (kernel[1] - 1) * column_gap + 1
    windows = np.lib.stride_tricks.sliding_window_view(image, reach, (4, 5))
    windows = np.moveaxis(windows[..., ::down, ::across, ::row_gap, ::column_gap], 3, 5)
    weight = weight.reshape(1, groups, filters // groups, 1, 1, depth, *kernel)
    total = sum_of_products(frame, weight, windows, [5, 6, 7])
    return None if total is None else total.astype(image.dtype, copy=False).reshape(shape)


# ---- NumPy has no error function, and Python's takes one number at a time.

_ERF_KNOTS_PER_UNIT = 1024
_ERF_LIMIT = 4
"""From here on, the error function rounds to 1 in f32."""


@cache
def _erf_table() -> tuple[Array, Array]:
    """The function and its slope, at each knot."""
    knots = np.arange(_ERF_LIMIT * _ERF_KNOTS_PER_UNIT + 1) / _ERF_KNOTS_PER_UNIT
    slopes = 2 / math.sqrt(math.pi) * np.exp(-knots * knots)
    return np.array(list(map(math.erf, knots)), np.float32), slopes.astype(np.float32)


def _erf(x: Array) -> Array | None:
    """Takes three terms of the Taylor series at the nearest knot, which is enough for f32."""
    if x.dtype == np.float64:
        return None
    values, slopes = _erf_table()
    single = x.astype(np.float32, copy=False)
    size = np.minimum(np.abs(single), _ERF_LIMIT)
    nearest = np.rint(size * _ERF_KNOTS_PER_UNIT)
    knot, index = nearest / _ERF_KNOTS_PER_UNIT, nearest.astype(np.intp)
    step = size - knot  # A NaN has no index, but it stays a NaN through this.
    rise = slopes.take(index, mode="clip") * step * (1 - knot * step)
    return np.asarray(np.copysign(values.take(index, mode="clip") + rise, single), x.dtype)


class _FastLanes(Lanes):
    """Runs the formula of an elementwise `nn` op with the fast error function."""

    def make(
        self, defn: OpDef, operands: Sequence[Scalar], type: Type, *attrs: NamedAttr
    ) -> Scalar:
        fast = _erf(self.array) if defn is math_dialect.erf else None
        array = array_of(super().make(defn, operands, type, *attrs)) if fast is None else fast
        return _FastLanes(array, type)


def _formula_with_erf(frame: Frame, op: Operation, args: Sequence[Array]) -> Array | None:
    formula = nn.FORMULA.of(op)
    assert formula
    return np.asarray(array_of(formula(op, _FastLanes(args[0], op.result.type))))


_PRODUCTS: dict[OpDef, Kernel] = {nn.matmul: _matmul, nn.conv2d: _conv2d}

KERNELS: dict[Mode, dict[OpDef, Kernel]] = {
    Mode.REPRODUCIBLE: _PRODUCTS,
    Mode.FAST: {
        **_PRODUCTS,
        math_dialect.erf: lambda frame, op, args: _erf(args[0]),
        nn.erf: _formula_with_erf,
        nn.gelu: _formula_with_erf,
    },
}
