"""Sizes and trip counts as plain numbers, with one assumed value for all that is unknown."""

from __future__ import annotations

from math import prod

from pyir_opt.analysis.shapes import Shapes, Size
from pyir_opt.analysis.shapes.arithmetic import FUNCTIONS, Atom, terms_of
from pyir_opt.dialects import linalg, scf
from pyir_opt.dialects.mixed import Mixed
from pyir_opt.ir import Operation, Value, integer_of, storage_size


class Estimates:
    def __init__(self, function: Operation, unknown: int) -> None:
        self.shapes = Shapes(function)
        self.unknown = unknown
        self.guessed = False
        """Whether any answer so far rests on `unknown`."""

    def count(self, value: Value, at: Operation) -> int:
        """The number of a tensor's elements, or 1 for a scalar."""
        if not value.type.ranked:
            return self._guess()
        return prod(max(0, self._number(size)) for size in self.shapes.extents(value, at))

    def bytes(self, value: Value, at: Operation) -> int:
        return self.count(value, at) * storage_size(value.type.element)

    def trips(self, loop: Operation) -> int:
        """How often the body of an op that repeats it runs."""
        if view := linalg.structured(loop):
            sizes = [self.shapes.extents(loop.operands[i], loop)[axis] for i, axis in view.bounds]
            return prod(max(0, self._number(size)) for size in sizes)
        if ranges := _ranges(loop):
            return prod(self._steps(loop, *bounds) for bounds in zip(*ranges, strict=True))
        if loop.defn is scf.while_:
            return self._guess()
        return self.count(loop.results[0], loop) if loop.results else 1

    def _steps(self, loop: Operation, *bounds: int | Value) -> int:
        lower, upper, step = (self._bound(bound, loop) for bound in bounds)
        return max(0, -(self._number(lower - upper) // max(1, self._number(step))))

    def _bound(self, bound: int | Value, at: Operation) -> Size:
        if isinstance(bound, int):
            return bound
        if numbers := self.shapes.numbers(bound, at):
            return numbers[0]
        constant = integer_of(bound)
        return self._guess() if constant is None else constant

    def _number(self, size: Size) -> int:
        if isinstance(size, int):
            return size
        return sum(factor * prod(map(self._atom, atoms)) for atoms, factor in terms_of(size))

    def _atom(self, atom: Atom) -> int:
        known = FUNCTIONS[atom.name](*map(self._number, atom.arguments)) if atom.operands else None
        return known if isinstance(known, int) else self._guess()

    def _guess(self) -> int:
        self.guessed = True
        return self.unknown


def _ranges(loop: Operation) -> list[Mixed]:
    """The lower bounds, upper bounds and steps of a counted loop."""
    if loop.defn is scf.forall:
        return scf.forall_ranges(loop)
    if loop.defn is scf.for_:
        return [[loop[scf.LOWER_BOUND]], [loop[scf.UPPER_BOUND]], [loop[scf.STEP]]]
    if loop.defn is scf.parallel:
        return [list(loop[group]) for group in scf.GRID]
    return []
