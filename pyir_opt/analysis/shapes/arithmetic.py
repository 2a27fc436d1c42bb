"""Symbolic sizes, and arithmetic on them.

A size is an `int`, or a polynomial with integer factors whose variables are *atoms*. An atom is an
unknown, or `min`, `max`, `floordiv` or `stretch` of two sizes. Terms are merged and sorted, so two
sizes that are the same polynomial are `==`.

An unknown extent is never negative, and we assume that small polynomials in extents do not
overflow. Any other unknown integer may wrap around. Sums and products of it are still right in
their low 64 bits, so equalities hold, but nothing is concluded about its order or its quotients.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Atom(NamedTuple):
    """An unknown, or a function of other sizes that no polynomial can express."""

    age: int
    """How many unknowns had been made up to this one, or up to the newest in a function."""
    name: str
    from_extents: bool
    """Whether it is made of extents alone. Arithmetic on any other atom may wrap around."""
    operands: tuple[Terms, ...] = ()

    @property
    def arguments(self) -> list[Size]:
        return [sum_of(terms) for terms in self.operands]

    def __str__(self) -> str:
        listed = f"({', '.join(map(str, self.arguments))})" if self.operands else ""
        return self.name + listed


Monomial = tuple[Atom, ...]
"""A product of atoms, the newest first."""
Term = tuple[Monomial, int]
Terms = tuple[Term, ...]
"""A sum of monomials with their factors, the highest degree first."""


class Polynomial:
    """Made by `sum_of` and by Python's operators, which give an `int` where they can."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __add__(self, other: Size) -> Size:
        return sum_of(self.terms + terms_of(other))

    def __mul__(self, other: Size) -> Size:
        return sum_of(
            (tuple(sorted(ours + theirs, reverse=True)), m * n)
            for ours, m in self.terms
            for theirs, n in terms_of(other)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floor_div(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floor_div(other, self)

    def __repr__(self) -> str:
        oldest_first = sorted(self.terms, key=lambda term: (-len(term[0]), term[0]))
        return " + ".join(map(_spell_term, oldest_first)).replace("+ -", "- ")


Size = int | Polynomial
Sizes = tuple[Size, ...]


def _spell_term(term: Term) -> str:
    monomial, factor = term
    number = [abs(factor)] if abs(factor) != 1 or not monomial else []
    return "-" * (factor < 0) + "*".join(map(str, [*number, *reversed(monomial)]))


def sum_of(terms: Iterable[Term]) -> Size:
    factors: dict[Monomial, int] = {}
    for monomial, factor in terms:
        factors[monomial] = factors.get(monomial, 0) + factor
    kept = sorted(filter(lambda term: term[1], factors.items()), key=_degree_then_age, reverse=True)
    return Polynomial(tuple(kept)) if kept and kept[0][0] else factors.get((), 0)


def _degree_then_age(term: Term) -> tuple[int, Monomial]:
    return len(term[0]), term[0]


def terms_of(size: Size) -> Terms:
    if isinstance(size, Polynomial):
        return size.terms
    return (((), size),) if size else ()


def just(*atoms: Atom) -> Size:
    """The product of these atoms, which are in a monomial's order."""
    return Polynomial(((atoms, 1),))


def atoms_in(terms: Terms) -> list[Atom]:
    """Returns the atoms at any depth, each as often as it occurs."""
    found = [atom for monomial, _ in terms for atom in monomial]
    for atom in found:  # The list grows as it is read.
        found += [inner for terms in atom.operands for monomial, _ in terms for inner in monomial]
    return found


def age_of(size: Size) -> int:
    return max((atom.age for monomial, _ in terms_of(size) for atom in monomial), default=0)


def is_exact(size: Size) -> bool:
    """Whether a machine integer holds this very number, not just the same low 64 bits."""
    return all(atom.from_extents for monomial, _ in terms_of(size) for atom in monomial)


_MOST_ATOMS, _HIGHEST_DEGREE, _LARGEST_FACTOR = 32, 6, 1 << 32


def is_small(size: Size) -> bool:
    """Whether the size is worth keeping. Larger ones become unknowns, to bound each op's cost."""
    if isinstance(size, int):
        return -(1 << 63) <= size < 1 << 63
    terms = size.terms
    if len(terms) == len(terms[0][0]) == terms[0][1] == 1 and not terms[0][0][0].operands:
        return True  # Most sizes are a single unknown.
    small = all(abs(factor) <= _LARGEST_FACTOR for _, factor in terms)
    return small and len(terms[0][0]) <= _HIGHEST_DEGREE and len(atoms_in(terms)) <= _MOST_ATOMS


# Order and division. Each is worked out where that is provable, and otherwise is an atom.


def total(sizes: Iterable[Size]) -> Size:
    """Adds the sizes in one step, where `sum` would sort the terms once for each."""
    return sum_of(term for size in sizes for term in terms_of(size))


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
    """The least and the greatest value of a size, taking each of its terms alone."""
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
    if isinstance(extent, int) or at_most(2, extent) or size in (1, *stretch_parts(extent)):
        return extent
    return _applied("stretch", extent, size)


def stretch_parts(size: Size) -> list[Size]:
    """The arguments of a stretch at any depth, then the size itself. It is 1 only if all are."""
    return [*(part for one in _arguments_of("stretch", size) for part in stretch_parts(one)), size]


def floor_div(a: Size, b: Size) -> Size:
    """The quotient, rounded down. It holds for the runs in which `b` is not zero."""
    if is_exact(a) and isinstance(b, int) and b > 0:
        whole = sum_of((monomial, factor // b) for monomial, factor in terms_of(a))
        rest = a - whole * b
        return whole if isinstance(rest, int) else whole + _applied("floordiv", rest, b)
    quotient = exact_div(a, b)
    return _applied("floordiv", a, b) if quotient is None else quotient


def exact_div(a: Size, b: Size) -> Size | None:
    """The polynomial that gives `a` when multiplied by `b`, if there is one: long division."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b and not a % b else None
    if b in (1, a):  # These hold even for an integer that may have wrapped around.
        return a if b == 1 else 1
    if b == 0 or not (is_exact(a) and is_exact(b)):
        return None
    divisor, by = terms_of(b)[0]
    quotient: Size = 0
    while a != 0:
        monomial, factor = terms_of(a)[0]
        left = Counter(monomial) - Counter(divisor)
        if factor % by or left.total() != len(monomial) - len(divisor) or not is_small(a):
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
"""The function that each kind of atom stands for."""
