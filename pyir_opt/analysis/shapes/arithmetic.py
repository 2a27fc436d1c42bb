"""Order and division on sizes. Each is worked out where that is provable, and else is an atom."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable

from pyir_opt.analysis.shapes.polynomials import (
    Atom,
    Monomial,
    Size,
    age_of,
    is_exact,
    is_modest,
    just,
    sum_of,
    terms_of,
)


def total(sizes: Iterable[Size]) -> Size:
    """In one step: `sum` would sort the terms once for each size."""
    return sum_of(term for size in sizes for term in terms_of(size))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` is provable."""
    if a == b or b in _arguments_of("min", a) or a in _arguments_of("max", b):
        return True
    return is_exact(a) and is_exact(b) and _bounds(b - a)[0] >= 0


def is_less(a: Size, b: Size) -> bool | None:
    """Whether `a < b`, or None if that depends on the unknowns."""
    if at_most(b, a):
        return False
    return True if is_exact(a) and at_most(a + 1, b) else None


def _arguments_of(function: str, size: Size) -> list[Size]:
    match terms_of(size):
        case [((atom,), 1)] if atom.name == function:
            return atom.arguments
    return []


def _bounds(size: Size) -> tuple[float, float]:
    """From the bounds of each term alone."""
    lowest: float = 0
    highest: float = 0
    for monomial, factor in terms_of(size):
        low, high = sorted(factor * bound for bound in _monomial_bounds(monomial))
        lowest, highest = lowest + low, highest + high
    return lowest, highest


def _monomial_bounds(monomial: Monomial) -> tuple[float, float]:
    each = list(map(_atom_bounds, monomial))
    if len(each) <= 1:
        return each[0] if each else (1, 1)
    return (0 if min(each)[0] >= 0 else -math.inf), math.inf


def _atom_bounds(atom: Atom) -> tuple[float, float]:
    if not atom.operands:
        return 0, math.inf
    lows, highs = zip(*map(_bounds, atom.arguments), strict=True)
    if atom.name == "floordiv":
        return (0, highs[0]) if min(lows) >= 0 else (-math.inf, math.inf)
    if atom.name == "stretch":
        return min(lows), max(highs)
    pick = min if atom.name == "min" else max
    return pick(lows), pick(highs)


def _applied(name: str, a: Size, b: Size) -> Size:
    operands = terms_of(a), terms_of(b)
    if name in ("min", "max"):
        operands = max(operands), min(operands)
    return just(Atom(max(age_of(a), age_of(b)), name, is_exact(a) and is_exact(b), operands))


def minimum(a: Size, b: Size) -> Size:
    return a if at_most(a, b) else b if at_most(b, a) else _applied("min", a, b)


def maximum(a: Size, b: Size) -> Size:
    return b if at_most(a, b) else a if at_most(b, a) else _applied("max", a, b)


def stretch(extent: Size, size: Size) -> Size:
    """`size` if the extent is 1, and otherwise the extent."""
    if extent == 1:
        return size
    if isinstance(extent, int) or at_most(2, extent) or size == 1 or _absorbs(extent, size):
        return extent
    return _applied("stretch", extent, size)


def _absorbs(extent: Size, size: Size) -> bool:
    """Whether the extent is 1 only if the size is. A stretch is 1 only if both arguments are."""
    return extent == size or any(_absorbs(part, size) for part in _arguments_of("stretch", extent))


def floor_div(a: Size, b: Size) -> Size:
    """For a program in which `b` is not zero."""
    if is_exact(a) and isinstance(b, int) and b > 0:
        whole = sum_of((monomial, factor // b) for monomial, factor in terms_of(a))
        rest = a - whole * b
        return whole if isinstance(rest, int) else whole + _applied("floordiv", rest, b)
    quotient = exact_div(a, b)
    return _applied("floordiv", a, b) if quotient is None else quotient


def ceil_div(a: Size, b: Size) -> Size:
    """For a `b` above zero."""
    quotient = exact_div(a, b)
    return floor_div(a + b - 1, b) if quotient is None else quotient


def exact_div(a: Size, b: Size) -> Size | None:
    """The polynomial that gives `a` when multiplied by `b`, if there is one: long division."""
    if b == 0 or not (is_exact(a) and is_exact(b)):
        return None
    divisor, by = terms_of(b)[0]
    quotient: Size = 0
    while a != 0:
        monomial, factor = terms_of(a)[0]
        left = Counter(monomial) - Counter(divisor)
        if factor % by or left.total() != len(monomial) - len(divisor) or not is_modest(a):
            return None
        step = sum_of([(tuple(left.elements()), factor // by)])
        quotient, a = quotient + step, a - step * b
    return quotient


FUNCTIONS: dict[str, Callable[[Size, Size], Size]] = {
    "min": minimum,
    "max": maximum,
    "floordiv": floor_div,
    "stretch": stretch,
}
"""By the name of the atom that each makes."""
