"""The equalities between sizes that hold at each point of a program.

An equality is solved for one of its monomials, which from then on stands for the rest. Each
change starts a new *moment*, and no old one is lost, so any point can be asked about afterwards.
"""

from __future__ import annotations

from bisect import bisect_right
from operator import itemgetter

from pyir_opt.analysis.shapes.arithmetic import FUNCTIONS, exact_div, product
from pyir_opt.analysis.shapes.polynomials import (
    Atom,
    Monomial,
    Size,
    atoms_in,
    is_modest,
    just,
    sum_of,
    terms_of,
)

_LONGEST_CHAIN = 12
"""Of unknowns that each stand for the next. It bounds the cost of `simplify`."""


class Facts:
    def __init__(self) -> None:
        self.now = 0
        self._history: dict[Monomial, list[tuple[int, Size | None]]] = {}
        """What each stands for, from which moment on."""
        self._timeless: dict[Monomial, Size] = {}
        self._in_force: list[Monomial] = []
        self._chain_below: dict[Atom, int] = {}
        self._simplified: dict[tuple[Monomial, int], Size] = {}

    def simplify(self, size: Size, moment: int) -> Size:
        """The one form of all the sizes that are known to be equal to it at that moment."""
        if isinstance(size, int):
            return size
        if len(size.terms) == 1 and size.terms[0][1] == 1:  # by far the commonest case
            return self._monomial(size.terms[0][0], moment)
        simpler = sum(factor * self._monomial(monomial, moment) for monomial, factor in size.terms)
        return simpler if is_modest(simpler) else size

    def _monomial(self, monomial: Monomial, moment: int) -> Size:
        if not monomial:
            return 1
        key = monomial, moment
        if key not in self._simplified:
            self._simplified[key] = same = just(*monomial)  # in case equalities form a cycle
            simpler = self._step(monomial, moment)
            if simpler != same and is_modest(simpler):
                self._simplified[key] = self.simplify(simpler, moment)
        return self._simplified[key]

    def _step(self, monomial: Monomial, moment: int) -> Size:
        history = self._history.get(monomial, [])
        changes = bisect_right(history, moment, key=itemgetter(0))
        if changes and (solution := history[changes - 1][1]) is not None:
            return solution
        if monomial in self._timeless:
            return self._timeless[monomial]
        if len(monomial) > 1:
            return product(self._monomial((atom,), moment) for atom in monomial)
        (atom,) = monomial
        arguments = [self.simplify(argument, moment) for argument in atom.arguments]
        return FUNCTIONS[atom.name](*arguments) if arguments else just(atom)

    def equate(self, a: Size, b: Size) -> bool:
        """From now on, until `forget`. False if we cannot solve the equality, which is dropped."""
        difference = self.simplify(a, self.now) - self.simplify(b, self.now)
        terms = terms_of(difference)
        for monomial, factor in sorted(terms, key=_readiness_to_go, reverse=True):
            rest = sum_of(term for term in terms if term[0] != monomial)
            solution = -factor * rest if abs(factor) == 1 else _cancel(rest, monomial, factor)
            if monomial and solution is not None and self._may_stand_for(monomial, solution):
                self.substitute(monomial, solution)
                return True
        return not terms

    def substitute(self, monomial: Monomial, solution: Size) -> None:
        self._in_force.append(monomial)
        self._change(monomial, solution)

    def _may_stand_for(self, monomial: Monomial, solution: Size) -> bool:
        atoms = atoms_in(terms_of(solution))
        chain = 1 + max(self._chain_below.get(atom, 0) for atom in monomial)
        if set(monomial) <= set(atoms) or (atoms and chain > _LONGEST_CHAIN):
            return False
        for atom in atoms:
            self._chain_below[atom] = max(chain, self._chain_below.get(atom, 0))
        return True

    def _change(self, monomial: Monomial, solution: Size | None) -> None:
        self.now += 1
        self._history.setdefault(monomial, []).append((self.now, solution))

    def reveal(self, unknown: Size, size: Size) -> None:
        """Say what an unknown has been all along."""
        ((monomial, _),) = terms_of(unknown)
        self._timeless[monomial] = size
        self._simplified.clear()

    def mark(self) -> int:
        return len(self._in_force)

    def forget(self, mark: int) -> None:
        """End the equalities that were learnt since the mark."""
        while len(self._in_force) > mark:
            self._change(self._in_force.pop(), None)


def _readiness_to_go(term: tuple[Monomial, int]) -> tuple[bool, bool, Monomial]:
    """Single atoms go first, then any integer before an extent, then the young before the old."""
    monomial = term[0]
    return len(monomial) == 1, not all(atom.from_extents for atom in monomial), monomial


def _cancel(rest: Size, monomial: Monomial, factor: int) -> Size | None:
    """Solves `factor * monomial + rest = 0`. Where a product may wrap, no factor cancels."""
    return exact_div(rest, -factor) if all(atom.from_extents for atom in monomial) else None
