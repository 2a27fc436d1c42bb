"""Sizes in a canonical form, so that `==` says whether two are the same whatever the unknowns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Atom(NamedTuple):
    """An unknown, or a function of other sizes that no polynomial can express."""

    age: int
    """When the unknown was made; for a function, the latest among its operands."""
    name: str
    from_extents: bool
    """If not, it may be any integer, and so arithmetic on it may wrap around."""
    operands: tuple[Terms, ...] = ()

    @property
    def arguments(self) -> list[Size]:
        return [sum_of(terms) for terms in self.operands]

    def __str__(self) -> str:
        listed = f"({', '.join(map(str, self.arguments))})" if self.operands else ""
        return self.name + listed


Monomial = tuple[Atom, ...]
"""A product, youngest first."""
Term = tuple[Monomial, int]
Terms = tuple[Term, ...]
"""A sum, highest degree first."""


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
        return _floor_div(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_div(other, self)

    def __repr__(self) -> str:
        oldest_first = sorted(self.terms, key=lambda term: (-len(term[0]), term[0]))
        return " + ".join(map(_spell_term, oldest_first)).replace("+ -", "- ")


Size = int | Polynomial
Sizes = tuple[Size, ...]


def _floor_div(a: Size, b: Size) -> Size:
    from pyir_opt.analysis.shapes.arithmetic import floor_div  # it builds on this module

    return floor_div(a, b)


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
    """At any depth, and as often as each occurs."""
    found = [atom for monomial, _ in terms for atom in monomial]
    for atom in found:  # the list grows as it is read
        found += [inner for terms in atom.operands for monomial, _ in terms for inner in monomial]
    return found


def age_of(size: Size) -> int:
    return max((atom.age for monomial, _ in terms_of(size) for atom in monomial), default=0)


def is_exact(size: Size) -> bool:
    """Whether a machine integer holds this very number, not just the same low 64 bits.

    We take it that modest arithmetic on the extents of tensors does not overflow.
    """
    return all(atom.from_extents for monomial, _ in terms_of(size) for atom in monomial)


_MOST_ATOMS, _HIGHEST_DEGREE, _LARGEST_FACTOR = 32, 6, 1 << 32


def is_modest(size: Size) -> bool:
    """Sizes that are not are forgotten, which keeps the cost of each op bounded."""
    if isinstance(size, int):
        return -(1 << 63) <= size < 1 << 63
    terms = size.terms
    small = all(abs(factor) <= _LARGEST_FACTOR for _, factor in terms)
    return small and len(terms[0][0]) <= _HIGHEST_DEGREE and len(atoms_in(terms)) <= _MOST_ATOMS
