"""Exact arithmetic at any width: compute in 64 bits, then wrap or round once."""

from __future__ import annotations

from pyir_opt.dialects.numeric import Array, dtype_of, np
from pyir_opt.ir import F16, F32, F64, I1, FloatType, Type

NEAREST_EVEN = "to_nearest_even"
ROUNDING_MODES = (NEAREST_EVEN, "downward", "upward", "toward_zero", "to_nearest_away")


def width_of(type: Type) -> int:
    return type.element.bitwidth or 0


def signed(x: Array, type: Type) -> Array:
    """The integers as `int64`. A true `i1` is -1."""
    wide = np.asarray(x, np.int64)
    return -wide if type.element is I1 else wide


def unsigned(x: Array, type: Type) -> Array:
    """The integers as `uint64`."""
    return np.asarray(x).astype(np.uint64) & np.uint64((1 << min(width_of(type), 64)) - 1)


def wrapped(x: Array, type: Type) -> Array:
    """The low bits of 64-bit integers, as elements of a type."""
    dtype, unused_bits = dtype_of(type), 64 - width_of(type)
    if width_of(type) != 8 * dtype.itemsize:
        x = np.asarray(x).astype(np.int64) << unused_bits >> unused_bits
    return np.asarray(x).astype(dtype)


def widened(x: Array) -> Array:
    """The floats as contiguous doubles: NumPy picks its loop, and so its error, by layout."""
    return np.asarray(x, np.float64, order="C")


def rounded(x: Array, type: Type, mode: str = NEAREST_EVEN) -> Array:
    """Rounds doubles to the elements of a float type."""
    element, dtype = type.element, dtype_of(type)
    if mode == NEAREST_EVEN and element in (F16, F32, F64):
        return np.asarray(x).astype(dtype)
    # A plain cast to one of the small floats would round twice, by way of float32.
    assert isinstance(element, FloatType)
    format = element.format
    exponent = np.frexp(np.maximum(np.abs(x), format.least_normal))[1] - 1
    step = np.ldexp(1.0, exponent - format.fraction_bits)
    result = _to_whole(x / step, mode) * step
    inward = {"downward": x > 0, "upward": x < 0, "toward_zero": True}.get(mode, False)
    saturated = np.clip(result, -format.maximum, format.maximum)
    return np.asarray(np.where(inward & np.isfinite(x), saturated, result), dtype)


def _to_whole(x: Array, mode: str) -> Array:
    by_mode = (np.rint, np.floor, np.ceil, np.trunc, round_half_away)
    return np.asarray(by_mode[ROUNDING_MODES.index(mode)](x))


def round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)
