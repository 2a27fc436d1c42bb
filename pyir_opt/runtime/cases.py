"""Searches for inputs on which a function runs to its end and gives informative results.

Results are *informative* if a wrong pass would be likely to change them. All NaNs, or one value
everywhere, are not. The search has three stages. It tries recipes for seeded arguments until one
gives such results. It then varies that recipe, with other extents and with edge values. Last,
`exploration` steers the inputs into the branches that were missed. Each stage has a budget of
steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, product

import numpy as np

from pyir_opt.dialects.numeric import Array, Unsupported, stored_type
from pyir_opt.ir import FloatType, Operation, Type
from pyir_opt.runtime import inputs
from pyir_opt.runtime.blas import Mode
from pyir_opt.runtime.budget import DEFAULT_STEPS
from pyir_opt.runtime.compare import first_difference, is_float, widened
from pyir_opt.runtime.coverage import Reach, ops_tested
from pyir_opt.runtime.embeddings import height, with_ids
from pyir_opt.runtime.exploration import Explorer, compared_numbers, is_comparison
from pyir_opt.runtime.inputs import EXTERNAL_SEEDS, MEMORY_SEEDS, Extents, Externals, Recipe
from pyir_opt.runtime.interpreter import Interpreter
from pyir_opt.runtime.outcome import CannotRun, Case, FailedAssert, Outcome, Trace, unset_result
from pyir_opt.runtime.unset import mask_of, plain

SEARCH_STEPS, _STEPS_AN_OP = 400_000, 20
"""The budget of one run. It is small, since made-up inputs may keep a loop from ending."""
_EXTRA_STEPS = 20_000
"""The budget of all the optional cases. A small function gets dozens of them, and a model none."""
_LEAST_STEPS = 100
"""A run counts as at least this many, for the work of making its inputs."""
_MOST_UNINFORMATIVE_RUNS = 8
"""After this many uninformative runs, other inputs are unlikely to do better."""
_EDGE_ROUNDS = 14
_MOST_MISMATCHES = 8
_MOST_MIXTURES = 16
_MOST_TERMS_WITH_EDGES = 1 << 31
"""A model whose products have more terms gets no edge values, since each case takes seconds."""
_RUNS_OF_A_CONSTANT = 12
_STEERED_RUNS, _STEERED_RUNS_IF_MISSED = 100, 2000
_STEERED_STEPS_IF_MISSED = 400_000
"""The search goes on for far longer while there is code that no input has reached."""


class Search:
    """Runs one function on seeded inputs. `tried` maps each recipe to its run, in order.

    With `stub_externals`, functions that have no body give seeded results.
    """

    def __init__(
        self,
        interpreter: Interpreter,
        function: Operation,
        seed: int = 0,
        fixed: Mapping[int, Array] = {},
        *,
        stub_externals: bool = False,
    ) -> None:
        self.tried: dict[Recipe, Case] = {}
        self.ids: int | None = None
        """The position of the argument that picks rows of the tallest table, if one was found."""
        self._interpreter = interpreter
        self._function = function
        self._fixed = fixed
        """Arguments that are given, such as a model's weights, by position."""
        self._types = [
            stored_type(arg.type) for arg in function.body.args if arg.index not in fixed
        ]
        self._seed = seed
        self._stub_externals = stub_externals
        self._numbers = compared_numbers(function)
        self._shared_globals = interpreter.variables.shared_by(function)
        steps = SEARCH_STEPS if interpreter.mode is Mode.EXACT else DEFAULT_STEPS
        self._steps_a_run = steps + _STEPS_AN_OP * sum(1 for _ in function.walk())
        self._steps_left = 2 * self._steps_a_run

    def arguments(self) -> Sequence[Array]:
        """Returns the best arguments found. Raises `CannotRun` if the types allow none."""
        if not self._types:
            return self._with_fixed([])
        case = self.tried[self.best()]
        if not case.args and case.outcome.stop:
            raise case.outcome.stop
        return case.args

    def cases(self) -> list[Case]:
        """Returns all the cases on which a pass should be checked."""
        best = self.best()
        if self.tried[best].outcome.trace.products:
            self._vary_large(best)
        else:
            self._vary(best)
        self._spread_ids(best)
        seeded = list(self.tried.values())
        found = seeded + self._steered(seeded, self.tried[best])
        affordable = min(_MOST_MIXTURES, _EXTRA_STEPS // _cost(self.tried[best]))
        return found + list(islice(self._one_edge_each(found, self.tried[best]), affordable))

    def cases_on(self, args: Sequence[Array], seeds: int) -> list[Case]:
        """Returns the runs on these arguments, with up to this many seeds of its surroundings."""
        finite = all(np.isfinite(widened(arg)).all() for arg in args if is_float(arg))
        cases = [self._case_on(args, 0, DEFAULT_STEPS)]
        if cases[0].outcome.trace.is_seeded:
            count = min(seeds, self._steps_left // _cost(cases[0]))
            cases += [self._case_on(args, seed, self._steps_a_run) for seed in range(1, count)]
        return [case._replace(ordinary=finite) for case in cases]

    def best(self) -> Recipe:
        """Returns the first recipe with informative results, or else the one that came closest."""
        uninformative = 0
        for recipe in self._candidates():
            case = self._run(recipe)
            if not _is_mostly(_is_not_finite, case) and is_informative([case], alone=True):
                return recipe
            uninformative += _is_finite(case) or isinstance(case.outcome.stop, CannotRun)
            if uninformative == _MOST_UNINFORMATIVE_RUNS or self._steps_left < _LEAST_STEPS:
                break
        return min(self.tried, key=lambda recipe: _rank(self.tried[recipe]))

    def _candidates(self) -> Iterator[Recipe]:
        styles = inputs.FLOAT_STYLES if _has_floats(self._types) else [inputs.SIGNED]
        yield from self._recipes(inputs.extent_choices(self._types), styles)
        stops = [case.outcome.stop for case in self.tried.values()]
        if all(stop and not isinstance(stop, CannotRun) for stop in stops):
            inner = [type for op in self._function.walk() for type in op.result_types]
            yield from self._recipes(inputs.larger_extent_choices(self._types, inner), styles)

    def _recipes(self, choices: Iterable[Extents], styles: Iterable[int]) -> Iterator[Recipe]:
        for extents, floats in product(choices, styles):
            for integers in self._integer_ranges():
                yield (recipe := Recipe(self._seed, extents, floats, integers))
                case = self.tried[recipe]
                if not case.outcome.stop and not _is_finite(case):
                    break  # Other integers cannot help, since the floats are at fault.

    def _vary(self, best: Recipe) -> None:
        """Tries other extents and edge values, and many more inputs if the function is cheap."""
        case = self.tried[best]
        if not (case.args or case.outcome.trace.is_seeded):
            return
        if not case.outcome.stop:
            self._steps_a_run = min(self._steps_a_run, steps_allowed_after(case.outcome))
        seeds = range(MEMORY_SEEDS if case.outcome.trace.varies_with_seed else 0)
        others = [best._replace(seed=seed) for seed in seeds]
        others += [best._replace(extents=one) for one in inputs.extent_choices(self._types)[-3:]]
        others += [best._replace(edges=edges) for edges in (inputs.ZEROS, inputs.ALL_EDGES)]
        self._run_while_affordable([*others, *self._mismatched_extents(best)], _cost(case))
        self._steps_left = min(self._steps_left, _EXTRA_STEPS)
        self._run_while_affordable(self._extras(best), _cost(case))

    def _vary_large(self, best: Recipe) -> None:
        """A large model gets few cases: edge values, other extents, and those that fail a check."""
        if count_terms(self.tried[best]) <= _MOST_TERMS_WITH_EDGES:
            self._run(best._replace(edges=inputs.ALL_EDGES))
            if _has_floats(self._types):
                self._run(best._replace(edges=inputs.ZEROS))
        if all(type.static for type in self._types):
            return
        self._run(best._replace(extents=inputs.all_of(3)))
        for recipe in islice(self._mismatched_extents(best), _MOST_MISMATCHES):
            if not self._run(recipe).outcome.stop:
                break  # Runs that get to their end are costly.

    def _spread_ids(self, best: Recipe) -> None:
        """Finds the argument that holds token ids, and spreads those over the whole table.

        It is the one that stops the run if an element is just past the table's last row.
        """
        case, table = self.tried[best], self._interpreter.table
        if case.outcome.stop or not table:
            return
        run, rows = partial(self._case_on, seed=case.seed, steps=self._steps_a_run), height(table)
        for position, arg in enumerate(case.args):
            if arg.dtype.kind not in "iu" or np.iinfo(arg.dtype).max < rows:
                continue
            past_the_end = run(with_ids(case.args, position, np.array([rows])))
            if not past_the_end.outcome.stop:
                continue
            ids = np.linspace(rows - 1, 0, (arg.size + 1) // 2).astype(int)
            spread = run(with_ids(case.args, position, ids))
            if not spread.outcome.stop and is_informative([spread], alone=True):
                self.ids = position
                # A large model is costly to run, so there this case takes the place of the best.
                is_large = case.outcome.trace.products
                self.tried[best if is_large else best._replace(integers=(0, rows - 1))] = spread
                self.tried[best._replace(integers=(0, rows))] = past_the_end
                return

    def _mismatched_extents(self, best: Recipe) -> Iterator[Recipe]:
        """Yields recipes in which one `?` differs from the rest, so that each check can fail."""
        given = [arg for i, arg in enumerate(self.tried[best].args) if i not in self._fixed]
        for index, (type, arg) in enumerate(zip(self._types, given, strict=True)):
            for axis in (axis for axis, extent in enumerate(type.shape) if extent is None):
                for extent in (1, arg.shape[axis] + 1):
                    yield best._replace(odd_extent=(index, axis, extent))

    def _steered(self, seeded: Sequence[Case], best: Case) -> list[Case]:
        """Returns more cases, on the boundaries of comparisons and in missed branches."""
        if not (best.args or best.outcome.trace.is_seeded):
            return []
        steps = min(self._steps_a_run, 10 * best.outcome.steps + _EXTRA_STEPS)
        explorer = Explorer(self._types, self._numbers, partial(self._case_on, steps=steps))
        for case in seeded:
            if len(case.args) == len(self._types):
                explorer.is_new(case)
        missed = self._misses_code(seeded)
        has_distances = any(case.outcome.trace.distances for case in seeded)
        has_distances &= not best.outcome.trace.products
        found: list[Case] = []
        runs, spent, tries = 0, _cost(best), explorer.cases()
        while (
            runs < _STEERED_RUNS_IF_MISSED and spent < _STEERED_STEPS_IF_MISSED
            if missed
            else has_distances and runs < _STEERED_RUNS and spent < _EXTRA_STEPS
        ):
            case = next(tries)
            runs, spent = runs + 1, spent + _cost(case)
            if explorer.is_new(case):
                found.append(case)
                missed = missed and self._misses_code([*seeded, *found])
        return found

    def _one_edge_each(self, cases: Sequence[Case], best: Case) -> Iterator[Case]:
        """Tries again for the blocks that only edge values reach, with those in one argument.

        When all the arguments are NaN, a branch that handles NaN gives NaN, right or wrong.
        """
        entered = {block for case in cases if case.ordinary for block in case.outcome.trace.blocks}
        for case in cases:
            if entered.issuperset(case.outcome.trace.blocks) or len(best.args) < 2:
                continue
            entered |= case.outcome.trace.blocks
            for index, edge in enumerate(case.args):
                args = [*best.args[:index], edge, *best.args[index + 1 :]]
                yield self._case_on(args, case.seed, self._steps_a_run)._replace(ordinary=False)

    def _misses_code(self, cases: Sequence[Case]) -> bool:
        """Whether other inputs might run more ops. They cannot if an op has no meaning."""
        outcomes = [case.outcome for case in cases]
        if all(type(outcome.stop) is CannotRun for outcome in outcomes):
            return False
        tested = ops_tested(outcomes)
        return not tested.issuperset(Reach(self._function, tested).possible_ops)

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
        if self.tried[best].outcome.trace.varies_with_seed:
            seeds = (seed for seed in range(EXTERNAL_SEEDS) if Externals(seed).overlaps_arguments)
            yield from (best._replace(seed=seed) for seed in seeds)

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
            stop = CannotRun(f"cannot run {limit}", self._function.origin)
            return Case((), Outcome(0, Trace(), stop))
        case = self._case_on(args, recipe.seed % EXTERNAL_SEEDS, self._steps_a_run)
        outcome = case.outcome
        if outcome.stop and 2 * outcome.steps > self._steps_a_run:
            self._steps_a_run = _EXTRA_STEPS  # It may be endless on other inputs too.
        if sum(result.size for result in outcome.results) > inputs.MOST_SEEDED_ELEMENTS:
            too_large = CannotRun("its results are too large to compare", self._function.origin)
            outcome = Outcome(self._steps_left, outcome.trace, too_large)
        return Case(args, outcome, recipe.edges == inputs.NO_EDGES, case.seed)

    def _case_on(self, args: Sequence[Array], seed: int, steps: int) -> Case:
        stubs = Externals(seed, self._numbers, shared_globals=self._shared_globals)
        externals = stubs if self._stub_externals else None
        outcome = self._interpreter.run(self._function, args, steps, externals=externals)
        return Case(args, outcome, seed=seed)


def _cost(case: Case) -> int:
    """Returns the cost in steps. Drawing or comparing an element costs more than adding it."""
    elements = sum(array.size for array in (*case.args, *case.outcome.results))
    return max(case.outcome.steps + elements // 64, _LEAST_STEPS)


def count_terms(case: Case) -> int:
    """Returns how many multiplications BLAS did in the run."""
    return sum(terms * sums for terms, sums in case.outcome.trace.products)


def steps_allowed_after(outcome: Outcome) -> int:
    """Returns the number of steps to allow a run that should be like this one."""
    return 50 * outcome.steps + 50_000


def _has_floats(types: Sequence[Type]) -> bool:
    return any(isinstance(type.element, FloatType) for type in types)


def _rank(case: Case) -> int:
    """Ranks a run by how close it came to giving finite results. Lower is better."""
    stop = case.outcome.stop
    if stop is None:
        return 0 if _is_finite(case) else 1
    if not case.outcome.trace.blocks:
        return 5
    return 2 if isinstance(stop, CannotRun) else 3 if isinstance(stop, FailedAssert) else 4


def _observed(case: Case) -> list[Array]:
    """Returns the elements that are set, for each result and each writable argument."""
    arrays = (*case.outcome.results, *case.outcome.writable.values())
    return [plain(array)[~mask_of(array)] for array in arrays]


def _is_finite(case: Case) -> bool:
    """Whether the run ended, with more than half of its results finite."""
    return _has_elements(case) and not _is_mostly(_is_not_finite, case)


def _is_not_finite(array: Array) -> Array:
    return np.asarray(~np.isfinite(array))


def _is_mostly(test: Callable[[Array], Array], case: Case) -> bool:
    """Whether the test holds of some floats, and of at least half of all results."""
    outcome = case.outcome
    # The weights that a model is given as memrefs would outnumber its results.
    written = (
        one for i, one in outcome.writable.items() if first_difference("", case.args[i], one)
    )
    observed = [plain(array)[~mask_of(array)] for array in (*outcome.results, *written)]
    count = sum(int(test(widened(array)).sum()) for array in observed if is_float(array))
    return count > 0 and 2 * count >= sum(array.size for array in observed)


def _has_elements(case: Case) -> bool:
    return any(array.size for array in _observed(case))


def is_informative(cases: Sequence[Case], *, alone: bool = False) -> bool:
    """Whether a wrong pass would show: the results are mostly numbers, and not all the same.

    `alone` says that there is only one case, so that a scalar result need not vary.
    """
    finished = [case for case in cases if not case.outcome.stop]
    if any(case.outcome.trace.calls or not _observed(case) for case in finished):
        return True  # Its calls and what it prints are compared, and it may have no other outputs.
    if len({"".join(case.outcome.trace.printed) for case in finished}) > 1:
        return True
    if any(not case.args and _has_elements(case) for case in finished):
        return True  # There is no other input to try.
    scalar = (case for case in cases if all(array.size < 2 for array in _observed(case)))
    if alone and any(map(_is_finite, scalar)):
        return True
    numbers = [_observed(case) for case in finished if not _is_mostly(np.isnan, case)]
    for same_result in zip(*numbers, strict=False):
        elements = np.concatenate(same_result)
        if is_float(elements):
            elements = elements[np.isfinite(widened(elements))]
        if (elements != elements[:1]).any():
            return True
    return False


def is_constant(function: Operation, cases: Sequence[Case]) -> bool:
    """Whether the function gives the same results on every input, so that they need not vary.

    Many equal results are evidence enough, as for `(x + 5) - x`, unless the function has a
    comparison, which may hide other results on all but a few inputs.
    """
    tested = ops_tested(case.outcome for case in cases)
    if tested and Reach(function, tested).has_one_outcome():
        return True
    many = sum(map(_is_finite, cases)) >= _RUNS_OF_A_CONSTANT
    return many and not any(map(is_comparison, function.walk()))


def why_uninformative(cases: Sequence[Case]) -> str:
    closest = min(cases, key=_rank)
    if stop := closest.outcome.stop:
        return stop.summary if isinstance(stop, CannotRun) else f"no input ran: {stop.summary}"
    if not any(map(_has_elements, cases)):
        unset = unset_result(closest.outcome)
        return unset[0] if unset else "its results have no elements"
    return "its results never vary" if _is_finite(closest) else "its results are not finite"
