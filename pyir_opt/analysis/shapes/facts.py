"""The equalities between sizes that hold at each point of a program.

An equality is solved for one of its monomials: `a + b = 2*c` becomes `b := 2*c - a`. To simplify a
size is to substitute these solutions, so sizes that are known to be equal end in the same form.

Adding or ending an equality starts a new *moment*. Each monomial keeps the history of its
solutions, so a size can later be simplified as it would have been at any point of the walk.
"""

from __future__ import annotations

from bisect import bisect_right
from math import prod
from operator import itemgetter

from pyir_opt.analysis.shapes.arithmetic import (
    FUNCTIONS,
    Atom,
    Monomial,
    Size,
    Sizes,
    atoms_in,
    exact_div,
    is_small,
    just,
    stretch,
    stretch_parts,
    sum_of,
    terms_of,
)

_LONGEST_CHAIN = 12
"""The most substitutions that may follow one another. It bounds the cost of `simplify`."""


class Facts:
    def __init__(self) -> None:
        self.now = 0
        self._history: dict[Monomial, list[tuple[int, Size | None]]] = {}
        """The solutions of each monomial, with the moments at which they start. None ends one."""
        self._revealed: dict[Monomial, Size] = {}
        self._in_force: list[Monomial] = []
        self._chain_below: dict[Atom, int] = {}
        self._simplified: dict[tuple[Monomial, int], Size] = {}

    def simplify(self, size: Size, moment: int) -> Size:
        """The one form of all the sizes that are known to be equal to it at that moment."""
        if isinstance(size, int):
            return size
        if len(size.terms) == 1 and size.terms[0][1] == 1:  # This is by far the commonest case.
            return self._monomial(size.terms[0][0], moment)
        simpler = sum(factor * self._monomial(monomial, moment) for monomial, factor in size.terms)
        return simpler if is_small(simpler) else size

    def simplify_all(self, sizes: Sizes, moment: int) -> Sizes:
        return tuple([n if type(n) is int else self.simplify(n, moment) for n in sizes])

    def _monomial(self, monomial: Monomial, moment: int) -> Size:
        if not monomial:
            return 1
        key = monomial, moment
        if key not in self._simplified:
            self._simplified[key] = same = just(*monomial)  # Equalities may form a cycle.
            simpler = self._step(monomial, moment)
            if simpler != same and is_small(simpler):
                self._simplified[key] = self.simplify(simpler, moment)
        return self._simplified[key]

    def _step(self, monomial: Monomial, moment: int) -> Size:
        history = self._history.get(monomial, [])
        changes = bisect_right(history, moment, key=itemgetter(0))
        if changes and (solution := history[changes - 1][1]) is not None:
            return solution
        if monomial in self._revealed:
            return self._revealed[monomial]
        if len(monomial) > 1:
            return prod(self._monomial((atom,), moment) for atom in monomial)
        (atom,) = monomial
        arguments = [self.simplify(argument, moment) for argument in atom.arguments]
        return FUNCTIONS[atom.name](*arguments) if arguments else just(atom)

    def equate(self, a: Size, b: Size) -> bool:
        """Adds an equality, which holds until `forget`. Returns False if it cannot be solved."""
        a, b = self.simplify(a, self.now), self.simplify(b, self.now)
        if not self._solve(a, b):
            return False
        # If `stretch(x, y) = e`, then `e` is 1 only if `x` and `y` are, so neither can stretch it.
        for whole, extent in (a, b), (b, a):
            for part in stretch_parts(whole)[:-1]:
                self._solve(stretch(extent, part), extent)
        return True

    def _solve(self, a: Size, b: Size) -> bool:
        difference = self.simplify(a, self.now) - self.simplify(b, self.now)
        terms = terms_of(difference)
        for monomial, factor in sorted(terms, key=_preference, reverse=True):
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
        """Gives an unknown a solution that holds at every moment, the past ones too."""
        ((monomial, _),) = terms_of(unknown)
        self._revealed[monomial] = size
        self._simplified.clear()

    def mark(self) -> int:
        return len(self._in_force)

    def forget(self, mark: int) -> None:
        """Ends the equalities that were learnt since the mark."""
        while len(self._in_force) > mark:
            self._change(self._in_force.pop(), None)


def _preference(term: tuple[Monomial, int]) -> tuple[bool, bool, Monomial]:
    """Which monomial to solve for: a single atom, then one that is no extent, then the newest."""
    monomial = term[0]
    return len(monomial) == 1, not all(atom.from_extents for atom in monomial), monomial


def _cancel(rest: Size, monomial: Monomial, factor: int) -> Size | None:
    """Solves `factor * monomial + rest = 0`. Where a product may wrap, no factor cancels."""
    return exact_div(rest, -factor) if all(atom.from_extents for atom in monomial) else None
