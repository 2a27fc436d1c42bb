"""An operand of a structured op, as its loops see it through an indexing map."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.ir import AffineExpr, AffineMap
from pyir_opt.ir.affine import Binary, Constant, Symbol

Step = tuple[int, ...]
"""The indices of the loops that are stepped through."""


class Loops(NamedTuple):
    """A loop nest. The `stepped` loops run in order, and those `at_once` are axes of the lanes."""

    extents: Sequence[int]
    stepped: Sequence[int]
    at_once: Sequence[int]

    def point(self, step: Step) -> list[Array]:
        """The index of every loop."""
        return [self.index_at(loop, step) for loop in range(len(self.extents))]

    def index_at(self, loop: int, step: Step) -> Array:
        if loop in self.stepped:
            return np.array(step[self.stepped.index(loop)], np.int64)
        shape = [-1 if other == loop else 1 for other in self.at_once]
        return np.arange(self.extents[loop], dtype=np.int64).reshape(shape)


class Window(Protocol):
    """`window[step]` has, in each lane, the element that the map picks."""

    def __getitem__(self, step: Step, /) -> Any: ...

    def __setitem__(self, step: Step, value: Any, /) -> None: ...


def window(array: Array, map: AffineMap, loops: Loops) -> Window:
    """Returns the array as the loops see it. Writes reach the array only if it is contiguous."""
    terms = _linear_terms(map)
    if terms is None:
        return _Gathered(array, map, loops)
    array = np.asarray(array, order="C")
    offset, strides = 0, [0] * map.dims
    for (constant, factors), extent, stride in zip(terms, array.shape, array.strides, strict=True):
        low = high = constant
        offset += constant * stride
        for loop, factor in factors:
            reach = factor * (loops.extents[loop] - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
            strides[loop] += factor * stride if reach else 0
        _check_bounds(low, high, extent)
    shape = [loops.extents[loop] for loop in loops.stepped]
    shape += [loops.extents[loop] if strides[loop] else 1 for loop in loops.at_once]
    ordered = [strides[loop] for loop in (*loops.stepped, *loops.at_once)]
    return np.ndarray(shape, array.dtype, array, offset, ordered)


def is_strided(map: AffineMap) -> bool:
    """Whether a window through this map is a view of the array."""
    return _linear_terms(map) is not None


def _check_bounds(low: int, high: int, extent: int) -> None:
    if low < 0 or high >= extent:
        raise Undefined(f"index {low if low < 0 else high} is out of bounds for extent {extent}")


@cache
def _linear_terms(map: AffineMap) -> list[tuple[int, list[tuple[int, int]]]] | None:
    """For each result, its constant and the factor of each loop. None if the map divides."""
    if not all(_is_linear(result) for result in map.results):
        return None
    terms = []
    for result in map.results:
        constant = result.evaluate([0] * map.dims)
        at_one = {d: result.evaluate([int(i == d) for i in range(map.dims)]) for d in result.dims}
        terms.append((constant, [(loop, value - constant) for loop, value in at_one.items()]))
    return terms


def _is_linear(expr: AffineExpr) -> bool:
    if not isinstance(expr, Binary):
        return not isinstance(expr, Symbol)
    if expr.kind == "+":
        return _is_linear(expr.lhs) and _is_linear(expr.rhs)
    return expr.kind == "*" and isinstance(expr.rhs, Constant) and _is_linear(expr.lhs)


class _Gathered:
    """A window made by indexing at each step, for a map that strides cannot express."""

    def __init__(self, array: Array, map: AffineMap, loops: Loops) -> None:
        self.array, self.map, self.loops = array, map, loops

    def _indices(self, step: Step) -> tuple[Array, ...]:
        indices = self.map.evaluate(self.loops.point(step))
        for index, extent in zip(indices, self.array.shape, strict=True):
            _check_bounds(np.min(index), np.max(index), extent)
        return indices

    def __getitem__(self, step: Step) -> Any:
        return self.array[self._indices(step)]

    def __setitem__(self, step: Step, value: Any) -> None:
        self.array[self._indices(step)] = value
