"""What passes ask about shapes."""

from __future__ import annotations

from functools import cached_property
from typing import cast

from pyir_opt.analysis.shapes.inference import Inference
from pyir_opt.analysis.shapes.polynomials import Size, Sizes
from pyir_opt.ir import Operation, Value
from pyir_opt.ir.purity import checks_extents


class Shapes:
    """The sizes in one function. Two are provably equal if they are `==`, and they hash alike.

    Each answer holds where the op `at` runs: it draws on what that op and those before it imply,
    never on a later op or on code that may have been skipped. Compare only answers for one `at`.
    With `before`, what `at` itself implies is left out.

    What an op checks stays true while a pass edits the function, because an op whose check may
    fail is never dead. A rewrite that drops or replaces such an op must ask `may_fail` first.

    The function is walked once, at the first question that types do not answer. A pass may go on
    asking while it adds, replaces and erases ops, but not about an op that it has moved earlier.
    """

    def __init__(self, function: Operation) -> None:
        self.function = function

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.function)

    def extents(self, value: Value, at: Operation, *, before: bool = False) -> Sizes:
        """One for each axis: none for a scalar, or for an unranked tensor."""
        if None not in value.type.shape:
            return cast(Sizes, value.type.shape)
        self._inference.catch_up(value)
        return tuple([self._simplify(size, at, before) for size in self._inference.extents(value)])

    def numbers(self, value: Value, at: Operation, *, before: bool = False) -> Sizes | None:
        """The elements of an index, of a 64-bit integer, or of a small tensor of either."""
        self._inference.catch_up(value)
        numbers = self._inference.numbers(value)
        return numbers and tuple([self._simplify(size, at, before) for size in numbers])

    def same_extents(self, a: Value, b: Value, at: Operation) -> bool:
        ranked = a.type.ranked and b.type.ranked
        return a is b or (ranked and self.extents(a, at) == self.extents(b, at))

    def may_fail(self, op: Operation) -> bool:
        """Whether the op has a run-time check that the code before it does not prove."""
        return checks_extents(op) and not self._inference.proves_checks(op)

    def unknown(self) -> Size:
        """An integer that is provably equal to no other."""
        return self._inference.unknown("?", from_extents=False)

    def _simplify(self, size: Size, at: Operation, before: bool = False) -> Size:
        if isinstance(size, int):
            return size
        last = self._inference.op_before(at) if before else at
        return self._inference.facts.simplify(size, self._inference.moment_after(last))
