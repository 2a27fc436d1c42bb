"""The search for inputs on which a function really runs, and shows what it computes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pyir_opt.dialects.numeric import Array, Unsupported
from pyir_opt.ir import FloatType, Operation, Type
from pyir_opt.runtime import inputs
from pyir_opt.runtime.compare import is_float, widened
from pyir_opt.runtime.inputs import Recipe
from pyir_opt.runtime.interpreter import Interpreter
from pyir_opt.runtime.outcome import CannotRun, FailedAssert, Outcome
from pyir_opt.runtime.unset import mask_of, plain

_STEPS, _STEPS_AN_OP = 400_000, 20
"""For one run. The inputs are made up, and may be the reason why it does not end."""
_EXTRA_STEPS = 20_000
"""What the optional cases may cost in all: a small function gets dozens, and a model none."""
_LEAST_STEPS = 100
"""A run counts as at least this many, for the work of making its inputs."""
_MOST_DULL_RUNS = 8
"""After so many that neither failed nor told anything, other inputs are unlikely to do better."""
_EDGE_ROUNDS = 14


class Case(NamedTuple):
    args: Sequence[Array]
    outcome: Outcome
    ordinary: bool = True
    """Whether the floats are finite and of modest size, so that a tolerance makes sense."""


class Search:
    """Runs one function on seeded inputs. `tried` has every run, in order."""

    def __init__(
        self,
        interpreter: Interpreter,
        function: Operation,
        seed: int = 0,
        fixed: Mapping[int, Array] = {},
    ) -> None:
        self.tried: dict[Recipe, Case] = {}
        self._interpreter = interpreter
        self._function = function
        self._fixed = fixed
        """Arguments that are given, such as a model's weights, by position."""
        self._types = [arg.type for arg in function.body.args if arg.index not in fixed]
        self._seed = seed
        self._steps_a_run = _STEPS + _STEPS_AN_OP * sum(1 for _ in function.walk())
        self._steps_left = 2 * self._steps_a_run

    def arguments(self) -> Sequence[Array]:
        """The best that can be found. Raises `CannotRun` if the types allow none."""
        if not self._types:
            return self._with_fixed([])
        case = self.tried[self.best()]
        if not case.args and case.outcome.stop:
            raise case.outcome.stop
        return case.args

    def best(self) -> Recipe:
        """The first recipe with telling results, or else the one that came closest."""
        dull = 0
        for recipe in self._candidates():
            case = self._run(recipe)
            if is_telling([case], alone=True):
                return recipe
            dull += _is_finite(case) or isinstance(case.outcome.stop, CannotRun)
            if dull == _MOST_DULL_RUNS or self._steps_left < _LEAST_STEPS:
                break
        return min(self.tried, key=lambda recipe: _distance(self.tried[recipe]))

    def _candidates(self) -> Iterator[Recipe]:
        styles = inputs.FLOAT_STYLES if _has_floats(self._types) else [inputs.SIGNED]
        for extents, floats in product(inputs.extent_choices(self._types), styles):
            for integers in self._integer_ranges():
                yield (recipe := Recipe(self._seed, extents, floats, integers))
                case = self.tried[recipe]
                if not case.outcome.stop and not _is_finite(case):
                    break  # the floats are to blame

    def widen(self, best: Recipe) -> None:
        """Try other extents and edge values, and for a cheap function many more."""
        case = self.tried[best]
        if not case.args:
            return
        if not case.outcome.stop:
            self._steps_a_run = min(self._steps_a_run, room_after(case.outcome))
        others = [best._replace(extents=one) for one in inputs.extent_choices(self._types)[-3:]]
        others += [best._replace(edges=edges) for edges in (inputs.ZEROS, inputs.ALL_EDGES)]
        self._run_while_affordable(others, _cost(case))
        self._steps_left = min(self._steps_left, _EXTRA_STEPS)
        self._run_while_affordable(self._extras(best), _cost(case))

    def _run_while_affordable(self, recipes: Iterable[Recipe], usual_cost: int) -> None:
        for recipe in recipes:
            if self._steps_left < usual_cost:
                return
            self._run(recipe)

    def _extras(self, best: Recipe) -> Iterator[Recipe]:
        ranges, extents = self._integer_ranges(), inputs.extent_choices(self._types)
        for seed in range(_EDGE_ROUNDS):
            if _has_floats(self._types):
                yield best._replace(seed=seed, edges=inputs.FLOAT_EDGES)
            if len(ranges) > 1:
                yield best._replace(seed=seed, edges=inputs.ALL_EDGES)
            if seed < len(inputs.INTEGER_RANGES):
                yield best._replace(seed=seed + 1, integers=ranges[seed % len(ranges)])
        for choice, seed in product(extents, (1, 2)):
            yield best._replace(seed=seed, extents=choice)
        yield best._replace(extents=inputs.all_of(0))

    def _integer_ranges(self) -> Sequence[tuple[int, int]]:
        has_integers = not all(isinstance(type.element, FloatType) for type in self._types)
        return inputs.INTEGER_RANGES if has_integers else inputs.INTEGER_RANGES[:1]

    def _run(self, recipe: Recipe) -> Case:
        if recipe not in self.tried:
            self.tried[recipe] = self._new_case(recipe)
            self._steps_left -= _cost(self.tried[recipe])
        return self.tried[recipe]

    def _with_fixed(self, args: list[Array]) -> list[Array]:
        for index in sorted(self._fixed):
            args.insert(index, self._fixed[index])
        return args

    def _new_case(self, recipe: Recipe) -> Case:
        try:
            args = self._with_fixed(recipe.make(self._types))
        except Unsupported as limit:
            return Case((), Outcome(0, CannotRun(f"cannot run {limit}", self._function.origin)))
        outcome = self._interpreter.run(self._function, args, self._steps_a_run)
        if outcome.stop and 2 * outcome.steps > self._steps_a_run:
            self._steps_a_run = _EXTRA_STEPS  # it may be endless on other inputs too
        if sum(result.size for result in outcome.results) > inputs.MOST_SEEDED_ELEMENTS:
            too_large = CannotRun("its results are too large to compare", self._function.origin)
            outcome = Outcome(self._steps_left, too_large)
        return Case(args, outcome, recipe.edges == inputs.NO_EDGES)


def _cost(case: Case) -> int:
    """In steps. Drawing or comparing an element takes far longer than adding it."""
    elements = sum(array.size for array in (*case.args, *case.outcome.results))
    return max(case.outcome.steps + elements // 64, _LEAST_STEPS)


def room_after(outcome: Outcome) -> int:
    """The steps to allow a run that should be like this one."""
    return 50 * outcome.steps + 50_000


def _has_floats(types: Sequence[Type]) -> bool:
    return any(isinstance(type.element, FloatType) for type in types)


def _distance(case: Case) -> int:
    stop = case.outcome.stop
    if stop is None:
        return 0 if _is_finite(case) else 1
    return 2 if isinstance(stop, CannotRun) else 3 if isinstance(stop, FailedAssert) else 4


def _observed(case: Case) -> list[Array]:
    """The elements that a caller could look at, for each result and each writable argument."""
    arrays = (*case.outcome.results, *case.outcome.writable.values())
    return [plain(array)[~mask_of(array)] for array in arrays]


def _is_finite(case: Case) -> bool:
    """Whether the run ended, with more than half of its results finite."""
    observed = _observed(case)
    not_finite = sum(int((~np.isfinite(widened(a))).sum()) for a in observed if is_float(a))
    return 2 * not_finite < sum(array.size for array in observed)


def _is_tiny(case: Case) -> bool:
    return all(array.size < 2 for array in _observed(case))


def is_telling(cases: Sequence[Case], *, alone: bool = False) -> bool:
    """Whether a wrong pass could show: the results are mostly finite, and not all alike.

    `alone` says that there is one case only, so single numbers need not vary.
    """
    if any(not case.args and not case.outcome.stop and _observed(case) for case in cases):
        return True  # there is no other input
    if alone and all(_is_finite(case) and _is_tiny(case) for case in cases):
        return True
    finite = [_observed(case) for case in cases if _is_finite(case)]
    for same_result in zip(*finite, strict=False):
        elements = np.concatenate(same_result)
        if (elements != elements[:1]).any():
            return True
    return False


def why_not_telling(cases: Sequence[Case]) -> str:
    closest = min(cases, key=_distance)
    if stop := closest.outcome.stop:
        return stop.summary if isinstance(stop, CannotRun) else f"no input ran: {stop.summary}"
    if not any(array.size for case in cases for array in _observed(case)):
        return "it has no results to compare"
    return "its results never vary" if _is_finite(closest) else "its results are not finite"
