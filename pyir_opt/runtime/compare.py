"""Whether two lists of results are the same, and if not, where they first differ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyir_opt.dialects.numeric import Array
from pyir_opt.runtime.unset import mask_of, plain


class Tolerance(NamedTuple):
    """Floats agree when `|actual - expected| <= atol + rtol * |expected|`."""

    rtol: float = 1e-4
    atol: float = 2e-5


def is_float(array: Array) -> bool:
    """True of complex numbers too, and of the small floats that NumPy has no kind for."""
    return array.dtype.kind not in "biuU"


def widened(array: Array) -> Array:
    """Returns the same floats as doubles, on which all of NumPy works."""
    with np.errstate(invalid="ignore"):
        return plain(array).astype(complex if array.dtype.kind == "c" else float)


def spell_shape(shape: Sequence[int]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def first_difference(
    label: str, expected: Array, actual: Array, tolerance: Tolerance | None = None
) -> str | None:
    """Describes the first element that differs, if there is one.

    Without a tolerance, floats must have the same bits, except that all NaNs are equal. An element
    that is unset in `expected` may be anything in `actual`.
    """
    if expected.shape != actual.shape:
        return f"{label} has shape {spell_shape(actual.shape)}, not {spell_shape(expected.shape)}"
    unset = mask_of(actual)
    wrong = (~_agree(plain(expected), plain(actual), tolerance) | unset) & ~mask_of(expected)
    if not wrong.any():
        return None
    at = np.unravel_index(wrong.argmax(), wrong.shape)
    found = "unset" if unset[at] else str(plain(actual)[at])
    if not at:
        return f"{label} is {found}, not {plain(expected)[at]!s}"
    place, share = spell_shape([int(i) for i in at]), f"{wrong.sum()} of {wrong.size}"
    return f"{label} at {place} is {found}, not {plain(expected)[at]!s} ({share} elements differ)"


def _agree(expected: Array, actual: Array, tolerance: Tolerance | None) -> Array:
    if not is_float(expected):
        return np.asarray(expected == actual)
    if expected.dtype.kind == "c":
        real = _agree(expected.real, actual.real, tolerance)
        return np.asarray(real & _agree(expected.imag, actual.imag, tolerance))
    expected, actual = widened(expected), widened(actual)
    if tolerance:
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(actual, expected, *tolerance, equal_nan=True))
    same = (expected == actual) & (np.signbit(expected) == np.signbit(actual))
    return np.asarray(same | (np.isnan(expected) & np.isnan(actual)))
