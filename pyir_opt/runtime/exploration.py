"""Steers a function's inputs into the branches that seeded inputs miss.

Every run records a *branch distance* for each comparison of scalars, which is the difference of its
two sides, and for each switch, which is the value that it switches on. The search changes one
variable at a time: an argument, or a `?` extent. If two values of a variable give a comparison
different distances, the line through them says where the distance is zero. That solves
`3 * x + 7 == 100` in one step, and the numbers on either side of the solution take both branches of
an inequality. A condition that is not linear is left to chance and to the program's constants.
"""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from pyir_opt.dialects import cf, scf
from pyir_opt.dialects.cf import CASE_VALUES
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import I1, AffineSet, ComplexType, Operation, Type, splat_of, traits
from pyir_opt.runtime.inputs import EXTERNAL_SEEDS, MOST_SEEDED_ELEMENTS, filled_with
from pyir_opt.runtime.outcome import Case

_MOST_SEEDED_EXTENT = 4096
_SMALL_NUMBERS = range(-2, 10)
_CLOSE = 2
"""Distances up to this far from zero are told apart, so that a case on each boundary is kept."""


def is_comparison(op: Operation) -> bool:
    if not op.defn.traits & traits.ELEMENTWISE or len(op.operands) != 2:
        return False
    return op.result_types[0].element is I1 and op.operand_types[0].element is not I1


def has_distance(op: Operation) -> bool:
    if is_comparison(op):
        return not isinstance(op.operand_types[0].element, ComplexType)  # They have no order.
    return op.name in ("scf.index_switch", "affine.if")


def branch_distance(op: Operation, operands: Sequence[float]) -> float:
    """That of an `affine.if` is the value of its first constraint that fails, or of its last."""
    if op.name != "affine.if":
        return operands[0] - sum(operands[1:])
    condition, distance = cast(AffineSet, op.attrs.by_name["condition"]), 0
    for expr, relation in condition.constraints:
        try:
            distance = expr.evaluate(operands[: condition.dims], operands[condition.dims :])
        except ZeroDivisionError:
            return math.nan
        if distance < 0 or (distance and relation == "=="):
            break
    return distance


def compared_numbers(function: Operation) -> list[float]:
    """Returns the constants that the function compares or switches on, and their neighbours."""
    numbers: list[float] = []
    for op in function.walk():
        if is_comparison(op):
            numbers += [scalar.value for scalar in map(splat_of, op.operands) if scalar]
        elif op.defn in (cf.switch, scf.index_switch):
            numbers += _targets(op)
    finite = filter(math.isfinite, numbers)
    return list(dict.fromkeys(near for number in finite for near in _around(number)))


def _around(number: float) -> list[float]:
    """Returns the number and its neighbours. A float's threshold may move by far less than 1."""
    steps = [1, abs(number) / 4096] if isinstance(number, float) and number else [1]
    return [number, *(number + sign * step for step in steps for sign in (-1, 1))]


def _targets(op: Operation) -> Sequence[int]:
    """Returns the branch distances at which the op's outcome changes."""
    if op.defn is cf.switch:
        return values.integers() if (values := op[CASE_VALUES]) else ()
    return op[scf.CASES] if op.defn is scf.index_switch else (0,)


class _Variable(NamedTuple):
    argument: int
    axis: int | None = None
    """The axis whose extent varies. Without one, all the argument's elements vary together."""


class Explorer:
    """Makes new cases from earlier ones. `run` takes arguments and a seed for external calls."""

    def __init__(
        self,
        types: Sequence[Type],
        numbers: Sequence[float],
        run: Callable[[Sequence[Array], int], Case],
    ) -> None:
        self._types = types
        self._numbers = [*numbers, *_SMALL_NUMBERS]
        self._run = run
        self._random = random.Random(0)
        self._variables = [_Variable(index) for index in range(len(types))]
        for index, type in enumerate(types):
            self._variables += [
                _Variable(index, axis) for axis, n in enumerate(type.shape) if n is None
            ]
        self._seen: set[object] = set()
        self._starts: list[Case] = []

    def is_new(self, case: Case) -> bool:
        """Whether the case goes where no earlier one did. If so, the search builds on it."""
        trace, stop = case.outcome.trace, case.outcome.stop
        sides = [
            (op, distance > 0, distance < 0, min(_CLOSE, round(abs(distance))))
            for op, distance in trace.distances.items()
        ]
        kind = type(stop), case.ordinary
        places = {(place, kind) for place in (*trace.blocks, *sides, trace.stopped_at)}
        if places <= self._seen:
            return False
        self._seen |= places
        self._starts.append(case)
        return True

    def cases(self) -> Iterator[Case]:
        """Yields cases for ever, by taking an earlier case and changing its variables in turn."""
        while True:
            recent = self._starts[-3:] if self._random.random() < 0.5 else self._starts
            case = self._random.choice(recent)
            if case.outcome.trace.calls or not self._variables:
                seed = self._random.randrange(EXTERNAL_SEEDS)
                yield (case := self._varied(case, case.args, seed))
            for variable in self._random.sample(self._variables, len(self._variables)):
                number = self._random.choice(self._numbers)
                number = number if variable.axis is None else abs(number)
                yield (first := self._with_value(case, variable, number))
                yield (second := self._with_value(case, variable, number + 1))
                aimed = []
                for root in self._roots(variable, number, first, second):
                    aimed.append(self._with_value(case, variable, root))
                    yield aimed[-1]
                finished = [one for one in aimed if not one.outcome.stop]
                case = self._random.choice(finished or aimed or [case])

    def _roots(self, variable: _Variable, number: float, first: Case, second: Case) -> list[float]:
        """Returns the values at and around which a branch flips, by linear extrapolation.

        The cases `first` and `second` have the variable set to `number` and to `number + 1`.
        """
        roots, distances = [], second.outcome.trace.distances
        for op, distance in first.outcome.trace.distances.items():
            if slope := distances.get(op, distance) - distance:
                is_whole = isinstance(distance, int) and isinstance(number, int)
                divide = operator.floordiv if is_whole else operator.truediv
                roots += [number + divide(target - distance, slope) for target in _targets(op)]
        roots = list(dict.fromkeys(filter(math.isfinite, roots)))
        self._random.shuffle(roots)
        return [near for root in roots for near in _around(root)]

    def _with_value(self, case: Case, variable: _Variable, number: float) -> Case:
        args, (index, axis) = list(case.args), variable
        if axis is None:
            args[index] = filled_with(number, args[index].shape, self._types[index])
            return self._varied(case, args, case.seed)
        # Extents that are equal now may have to stay so.
        old, new = args[index].shape[axis], min(max(int(number), 0), _MOST_SEEDED_EXTENT)
        shapes = [
            [
                new if n == old and None in type.shape[at : at + 1] else n
                for at, n in enumerate(arg.shape)
            ]
            for type, arg in zip(self._types, args, strict=True)
        ]
        if sum(map(math.prod, shapes)) > MOST_SEEDED_ELEMENTS // 32:
            return case
        return self._varied(case, list(map(np.resize, args, shapes)), case.seed)

    def _varied(self, case: Case, args: Sequence[Array], seed: int) -> Case:
        return self._run(args, seed)._replace(ordinary=case.ordinary)
