"""Tracks the elements that are unset or poison, and those that are computed from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from pyir_opt.dialects import func
from pyir_opt.dialects.arith.flags import has_flags
from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.ir import Operation

Compute = Callable[[Sequence[Array]], list[Array]]
"""Computes an op's results from operands in which every element is set."""


class Partial(np.ndarray[Any, Any]):
    """An array with some unset elements.

    It is a subclass of `ndarray`, so the meaning of a loop or a branch can pass it on like any
    other value. Using it as a condition or an index is undefined behaviour.
    """

    mask: Array
    """True where an element is unset."""
    source: Operation
    """The op that left those elements unset."""

    def __array_finalize__(self, parent: Any) -> None:
        if isinstance(parent, Partial):
            raise Undefined(f"uses {describe(parent.source)}")

    def _decide(self, *_: object) -> NoReturn:
        raise Undefined(f"depends on {describe(self.source)}")

    __bool__ = __int__ = __index__ = item = _decide


def marked(data: Array, mask: Array, source: Operation) -> Array:
    """Returns the data, with the elements in the mask marked as unset."""
    if not mask.any():
        return data
    partial = data.view(Partial)
    partial.mask, partial.source = mask, source
    if mask.shape != data.shape:
        partial.mask = np.broadcast_to(mask, data.shape)
    return partial


def also_marked(array: Array, mask: Any, source: Operation) -> Array:
    """Returns the array, in which some more elements are unset."""
    if not np.count_nonzero(mask):
        return array
    return marked(plain(array), mask_of(array) | mask, source_of([array]) or source)


def copy_of(array: Array) -> Array:
    """Returns a contiguous copy of the array and of its mask."""
    data = np.array(array, order="C")
    if type(array) is Partial:
        return marked(data, np.array(array.mask, order="C"), array.source)
    return data


def plain(array: Array) -> Array:
    """Returns the data without its mask. Unset elements hold arbitrary values."""
    return np.asarray(array)


def mask_of(array: Array) -> Array:
    return array.mask if type(array) is Partial else np.broadcast_to(False, array.shape)


def describe(source: Operation, noun: str = "a value") -> str:
    """Names what the op has left in an unset element."""
    if has_flags(source):
        return f"poison, since a flag of '{source.name}' does not hold"
    if func.is_function(source):
        return "poison in an argument"
    return f"{noun} that was never set"


def source_of(arrays: Sequence[Array]) -> Operation | None:
    """Returns the op that left elements unset in the first array that has any."""
    for array in arrays:
        if type(array) is Partial:
            return array.source
    return None


class TrackedBuffer:
    """A `Buffer`: whatever moves the elements moves their mask too."""

    def __init__(self, initial: Array) -> None:
        self._data, self._mask = np.array(initial), np.array(mask_of(initial))
        self._source = source_of([initial])

    def write(self, part: Array, place: Callable[[Array, Array], None]) -> None:
        place(plain(part), self._data)
        self._source = source_of([part]) or self._source
        if self._source:
            place(mask_of(part), self._mask)

    def result(self) -> Array:
        return marked(self._data, self._mask, self._source) if self._source else self._data


def filled(array: Array, filler: float) -> Array:
    if type(array) is not Partial:
        return array
    data = np.array(array)
    data[array.mask] = filler
    return data


def through_elementwise(compute: Compute, args: Sequence[Array], source: Operation) -> list[Array]:
    """A result element is unset if any operand's is. The op runs with 1 there, a safe divisor."""
    mask = reduce(np.logical_or, map(mask_of, args))
    results = compute([filled(arg, 1) for arg in args])
    # A result that does not depend on every operand may have fewer lanes than the mask.
    return [marked(np.broadcast_arrays(result, mask)[0], mask, source) for result in results]


def through_select(compute: Compute, args: Sequence[Array], source: Operation) -> list[Array]:
    """An unset element on the side that is not selected does no harm."""
    condition, chosen, other = args
    mask = mask_of(condition) | np.where(plain(condition), mask_of(chosen), mask_of(other))
    return [marked(result, mask, source) for result in compute([plain(arg) for arg in args])]


def through_any(compute: Compute, args: Sequence[Array], source: Operation) -> list[Array]:
    """Runs the op twice, with different values in the unset elements, and marks what changes.

    That is exact for an op that only moves elements, and needs to know nothing about the op.
    """
    first = compute([filled(arg, 0) for arg in args])
    second = compute([filled(arg, 1 if arg.dtype.kind in "biu" else np.nan) for arg in args])
    if any(a.shape != b.shape for a, b in zip(first, second, strict=True)):
        raise Undefined(f"takes an extent from {describe(source)}")
    return [
        marked(plain(a), _changed(plain(a), plain(b)) | mask_of(a), source)
        for a, b in zip(first, second, strict=True)
    ]


def _changed(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ((a == a) | (b == b)))
