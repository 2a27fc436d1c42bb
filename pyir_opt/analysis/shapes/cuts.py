"""How the axes of a reshape's operand correspond to those of its result."""

from __future__ import annotations

from itertools import accumulate
from operator import mul
from typing import NamedTuple

from pyir_opt.analysis.shapes.polynomials import Sizes


class Run(NamedTuple):
    """Neighbouring axes of each shape that hold the same elements. One side may have none."""

    source: range
    result: range


def reshape_runs(source: Sizes, result: Sizes) -> list[Run]:
    """Cut both shapes into the shortest runs whose products are provably equal.

    `[a, b, 32]` and `[a*b, 4, 8]` give `a, b : a*b` and `32 : 4, 8`. An axis of 1 between runs is
    a run of its own. Shapes that have no such cut, or no elements, are one run.
    """
    runs: list[Run] = []
    i = j = 0
    while i < len(source) or j < len(result):
        lengths = _first_run(source[i:], result[j:])
        if lengths is None or 0 in source:
            return [Run(range(len(source)), range(len(result)))]
        runs.append(Run(range(i, i + lengths[0]), range(j, j + lengths[1])))
        i, j = i + lengths[0], j + lengths[1]
    return runs


def _first_run(source: Sizes, result: Sizes) -> tuple[int, int] | None:
    ones = int(source[:1] == (1,)), int(result[:1] == (1,))
    if any(ones):
        return ones
    products = list(accumulate(result, mul))
    for length, product in enumerate(accumulate(source, mul), 1):
        if product in products:
            return length, products.index(product) + 1
    return None
