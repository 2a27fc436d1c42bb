"""What one function did on some inputs, and whether another version of it does the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Block, Operation, Origin, Value
from pyir_opt.ir.symbols import SYM_VISIBILITY
from pyir_opt.runtime.blas import Mode
from pyir_opt.runtime.budget import DEFAULT_STEPS, MOST_NESTED_CALLS
from pyir_opt.runtime.cases import (
    SEARCH_STEPS,
    Search,
    count_terms,
    is_constant,
    is_informative,
    steps_allowed_after,
    why_uninformative,
)
from pyir_opt.runtime.compare import (
    first_difference,
    float_free_results,
    returned_values,
    tolerance_for,
    usual_size,
)
from pyir_opt.runtime.embeddings import Weight, changed_rows, tallest_table, with_ids
from pyir_opt.runtime.globals import Variables
from pyir_opt.runtime.heap import new_leak
from pyir_opt.runtime.inputs import Externals
from pyir_opt.runtime.interpreter import Interpreter, functions_in
from pyir_opt.runtime.outcome import (
    CannotRun,
    Case,
    FailedAssert,
    Outcome,
    OutOfSteps,
    Stop,
    TooDeep,
)
from pyir_opt.runtime.output import output_difference
from pyir_opt.runtime.recording import Adjust, Recording
from pyir_opt.runtime.resynchronization import Resynchronization
from pyir_opt.runtime.signatures import FormerTensors, former_tensors, writable_positions

MOST_EXACT_TERMS = 1 << 26
"""The exact interpreter takes up to about a second for products with so many terms."""

Errors = Mapping[Value, float]
"""The relative error allowed in each value that is computed from a float of 16 bits or fewer."""


class Difference(NamedTuple):
    function: str
    """The function's name, with its `@`."""
    what: str
    origin: Origin
    case: Case | None = None
    """The inputs that show it, and the reference's outcome on them."""


class Copy:
    """A module as it was, which can still be run once a pass has edited the module itself."""

    def __init__(self, module: Operation) -> None:
        copies: dict[Value, Value] = {}
        self.module = module.clone(copies)
        self.originals = {copy: value for value, copy in copies.items()}
        self.table = tallest_table(self.module)


class Rerun(NamedTuple):
    """The outcome of running a new version of a function on the old version's cases."""

    cases: list[Case]
    """The cases on which it ran, with their new outcomes."""
    why_skipped: str | None = None
    """Why some cases could not be compared."""
    differs_on_edges: bool = False
    """Whether a change of rounding had to excuse a difference on edge values."""


class _Output(NamedTuple):
    """An array that is visible outside the function, before a pass and after it."""

    label: str
    expected: Array
    actual: Array
    values: Sequence[Value]
    """The SSA values that hold the array, in either version. Memory may have none."""


class Expectation:
    """The cases of one function that any other version of it must match.

    If `args` are given, they are tried with up to `seeds` states of memory and external functions.
    """

    def __init__(
        self,
        name: str,
        function: Operation,
        interpreter: Interpreter,
        args: Sequence[Array] | None,
        seeds: int,
    ) -> None:
        self.name = name
        self.type = function[func.FUNCTION_TYPE]
        self.public = function[SYM_VISIBILITY] not in ("private", "nested")
        self.origin = function.origin
        self.mode = interpreter.mode
        self.copy: Copy | None = None
        """The version that gave the cases, if it may have to run again."""
        self._writable = (
            writable_positions(function) if self.public else set(range(len(self.type.inputs)))
        )
        """The arguments that may be overwritten. For a private function, its callers decide."""
        self._writable_upstream = self._writable | {
            arg.index
            for arg in function.body.args
            if not func.is_declared_read_only(function, arg.index)
        }
        """Those that another tool may overwrite. MLIR's bufferizer takes any that is unmarked."""
        search = Search(interpreter, function, stub_externals=True)
        tried = search.cases() if args is None else search.cases_on(args, seeds)
        self._ids = search.ids
        self.needs_copy = self.mode is Mode.REPRODUCIBLE or search.ids is not None
        self.is_small = all(
            count_terms(case) <= MOST_EXACT_TERMS and case.outcome.steps <= SEARCH_STEPS
            for case in tried
        )
        """Whether the exact interpreter would be quick enough."""
        self.is_exhaustive = all(map(_has_no_input, tried))
        """Whether the function has no inputs, so that one run shows all that it does."""
        always_stops = self.is_exhaustive and tried[0].outcome.stop
        informative = (
            is_informative(tried, alone=args is not None)
            or always_stops
            or is_constant(function, tried)
        )
        self.why_inconclusive = None if informative else why_uninformative(tried)
        """Why equal outcomes on these cases would prove little or nothing, if that is so."""
        self.stops: dict[Block, Stop] = {
            block: case.outcome.stop
            for case in reversed(tried)
            if case.outcome.stop
            for block in case.outcome.trace.blocks
        }
        """Maps each block that an unfinished run entered to the reason why that run stopped."""
        self.ran_out_of_steps = not informative and any(
            type(case.outcome.stop) is OutOfSteps for case in tried
        )
        self.adopt(function, [case for case in tried if _must_be_kept(case.outcome)])

    def adopt(self, function: Operation, cases: list[Case]) -> None:
        """Makes this version of the function the one that later versions must match."""
        self.cases = cases
        self._returned = returned_values(function)
        self._float_free = float_free_results(function)
        self._parameters = list(function.body.args)
        self._sizes: dict[int, float] = {}

    def entered(self, blocks: Set[Block]) -> bool:
        return any(not blocks.isdisjoint(case.outcome.trace.blocks) for case in self.cases)

    def arguments_of_long_run(self) -> Sequence[Array] | None:
        """Returns some if the passes have made the function too slow for a search to find any."""
        finished = [case for case in self.cases if case.ordinary and not case.outcome.stop]
        is_slow = finished and all(case.outcome.steps > SEARCH_STEPS for case in finished)
        return finished[0].args if is_slow and not self.why_inconclusive else None

    def change_of_signature(self, function: Operation, is_external: bool) -> FormerTensors | None:
        """Returns None if the new version cannot be called as this one was."""
        writable = self._writable_upstream if is_external else self._writable
        return former_tensors(self.type, function[func.FUNCTION_TYPE], writable)

    def rerun(
        self,
        function: Operation,
        former: FormerTensors,
        interpreter: Interpreter,
        find_errors: Callable[[], Errors],
        *,
        changes_rounding: bool,
    ) -> Rerun | Difference:
        """Runs a new version on all the cases. Unless rounding changes, floats keep every bit."""
        cases, why_skipped, differs_on_edges = [], None, False
        # A pass may move work between branches, so each run gets the steps of the longest.
        ample = max((_steps_as_scalars(case.outcome) for case in self.cases), default=0)
        steps = min(
            ample, max([DEFAULT_STEPS, *(steps_allowed_after(one.outcome) for one in self.cases)])
        )
        for case in [*self.cases, *self._cases_on_changed_rows(interpreter.table)]:
            expected = case.outcome
            externals = Externals.replaying(case)._replace(former_tensors=former)
            run = partial(interpreter.run, function, case.args, steps, 0, externals)
            actual = run(Recording([expected.trace.recording, interpreter.latest]))
            is_inexact = changes_rounding or _has_other_products(expected, actual)
            errors = find_errors() if is_inexact else None
            compare = partial(self._disagreement, case, function, interpreter.variables)
            is_excused, what = is_inexact and not case.ordinary, None
            if _is_endless(expected, actual, had_ample_steps=steps == ample):
                what = f"it took {expected.steps:,} steps, and now runs on without end"
            elif isinstance(actual.stop, CannotRun):
                why_skipped = f"once changed, {actual.stop.summary}"
                if isinstance(actual.stop, OutOfSteps):
                    break  # each further case might take as long
            elif _random_ops_became_calls(expected, actual):
                why_skipped = "once changed, it takes its random numbers from an external function"
            elif is_excused:
                what = compare(actual, None)
            else:
                what = compare(actual, errors)
                is_recorded = expected.trace.recording and not (expected.stop or actual.stop)
                if errors is not None and is_recorded and compare(actual, None):
                    in_step = self._resynchronize(case, actual, run, errors)
                    # If only the plain run is out of tolerance, rounding errors have added up.
                    if not (what and compare(in_step.outcome, errors)):
                        what = in_step.fault()
            if what and is_excused:
                differs_on_edges, what = True, self._float_free_difference(expected, actual)
            if what:
                return Difference(self.name, what + _circumstances(expected), function.origin, case)
            if _must_be_kept(actual):
                cases.append(case._replace(outcome=actual))
        return Rerun(cases, why_skipped, differs_on_edges)

    def _float_free_difference(self, expected: Outcome, actual: Outcome) -> str | None:
        """Compares the results that must keep every bit even on edge values, if both runs end."""
        for index in () if expected.stop or actual.stop else self._float_free:
            old, new = expected.results[index], actual.results[index]
            if what := first_difference(f"result {index}", old, new):
                return what
        return None

    def _resynchronize(
        self, case: Case, actual: Outcome, run: Callable[[Recording], Outcome], errors: Errors
    ) -> Resynchronization:
        old, new = case.outcome.trace.recording, actual.trace.recording
        assert old
        run_old = partial(self._run_copy, case)
        return Resynchronization(
            old, run_old, lambda adjust: run(Recording([old, new], adjust)), errors
        )

    def _cases_on_changed_rows(self, table: Weight | None) -> list[Case]:
        """If the table that token ids index has changed, returns a case that reads those rows."""
        case = next((one for one in self.cases if one.ordinary and not one.outcome.stop), None)
        if self._ids is None or not (case and self.copy):
            return []
        if not (rows := changed_rows(self.copy.table, table)).size:
            return []
        case = case._replace(args=with_ids(case.args, self._ids, rows))
        outcome = self._run_copy(case)
        return [] if outcome.stop else [case._replace(outcome=outcome)]

    def _run_copy(self, case: Case, adjust: Adjust = lambda value, array: array) -> Outcome:
        """Runs the version that gave the cases. Its tensors go by the values of the original."""
        assert self.copy
        module, originals = self.copy.module, self.copy.originals
        earlier = [case.outcome.trace.recording]
        recording = Recording(earlier, lambda x, array: adjust(originals.get(x, x), array))
        function, steps = functions_in(module)[self.name], steps_allowed_after(case.outcome)
        run = Interpreter(module, mode=self.mode).run
        outcome = run(function, case.args, steps, 0, Externals.replaying(case), recording)
        recording.values = {originals.get(x, x): array for x, array in recording.values.items()}
        return outcome

    def _disagreement(
        self,
        case: Case,
        function: Operation,
        variables: Variables,
        actual: Outcome,
        errors: Errors | None,
    ) -> str | None:
        expected = case.outcome
        if what := _ending_difference(expected, actual) or _call_difference(expected, actual):
            return what
        widest = max(errors.values(), default=0) if errors else 0
        printed = expected.trace.printed, actual.trace.printed
        if what := output_difference(*printed, None if errors is None else widest):
            return what
        outputs = chain(
            self._outputs(case, actual, function), _globals(expected, actual, variables)
        )
        for index, output in enumerate(outputs):
            tolerance = None
            if errors is not None:
                size = usual_size([output.expected])
                if index < len(expected.results):
                    size = max(size, self._size_of_result(index))
                error = max((errors.get(value, 0) for value in output.values), default=widest)
                tolerance = tolerance_for(size, error)
            if what := first_difference(output.label, output.expected, output.actual, tolerance):
                return what
        leak = new_leak(expected.heap, actual.heap) if expected.heap and actual.heap else None
        return _ownership_difference(expected, actual) or leak

    def _outputs(self, case: Case, actual: Outcome, function: Operation) -> Iterator[_Output]:
        """Yields the results, then the writable arguments, then what external calls see."""
        expected = case.outcome
        returned = returned_values(function)
        for index, pair in enumerate(zip(expected.results, actual.results, strict=True)):
            yield _Output(f"result {index}", *pair, [*self._returned[index], *returned[index]])
        for index, contents in expected.writable.items():
            values = self._parameters[index], function.body.args[index]
            # A pass may use a writable tensor as scratch space, if the function did not fill it.
            matters = index not in expected.scratch or first_difference(
                "", case.args[index], contents
            )
            if matters and index in actual.writable:
                label = f"writable argument {index}"
                yield _Output(label, contents, actual.writable[index], values)
        calls = zip(expected.trace.calls, actual.trace.calls, strict=False)
        for number, (old, new) in enumerate(calls, 1):
            for index, pair in enumerate(zip(old.args, new.args, strict=True)):
                label = f"argument {index} of external call {number}, to '@{old.symbol}',"
                yield _Output(label, *pair, [old.operands[index], new.operands[index]])
            for name in (name for name in old.found if name in new.found):
                label = f"{name}, as external call {number} finds it,"
                yield _Output(label, old.found[name], new.found[name], ())

    def _size_of_result(self, index: int) -> float:
        """Returns a result's typical magnitude over all cases, since on one a sum may cancel."""
        if index not in self._sizes:
            outcomes = [case.outcome for case in self.cases if case.ordinary]
            self._sizes[index] = usual_size(one.results[index] for one in outcomes if not one.stop)
        return self._sizes[index]


def _has_other_products(expected: Outcome, actual: Outcome) -> bool:
    """Whether some sums have moved between BLAS and the exact interpreter, or have been split.

    They then round differently here, though they need not in the program.
    """
    sums: Counter[int] = Counter()
    for sign, outcome in ((1, expected), (-1, actual)):
        for terms, count in outcome.trace.products:
            sums[terms] += sign * count
    return any(sums.values()) and not (expected.stop or actual.stop)


def _globals(expected: Outcome, actual: Outcome, variables: Variables) -> Iterator[_Output]:
    """Yields what each mutable global holds in the end. One that a run did not use is unchanged."""
    if expected.stop:
        return
    for name, used in {**actual.globals, **expected.globals}.items():
        if used.is_public or name in variables.by_name:
            old, new = (
                one.globals[name].end if name in one.globals else used.start
                for one in (expected, actual)
            )
            yield _Output(f"the global {name}", old, new, ())


def _ownership_difference(expected: Outcome, actual: Outcome) -> str | None:
    old, new = expected.ownership, actual.ownership
    changes = [f"it now {fact}" for fact in new if fact not in old]
    changes += [f"it no longer {fact}" for fact in old if fact not in new]
    return changes[0] if changes else None


def _circumstances(outcome: Outcome) -> str:
    """Says what was unusual about a run's memory, which its arguments alone do not show."""
    trace = outcome.trace
    facts = [f"{group} overlap" for group in dict.fromkeys(trace.overlapping)]
    if any(call.found for call in trace.calls):
        facts.append("external calls use memory that they are not passed")
    facts += [
        f"{name} holds other values"
        for name, start in trace.seeded_globals.items()
        if start is not None
    ]
    return f", when {' and '.join(facts)}" if facts else ""


def _has_no_input(case: Case) -> bool:
    trace = case.outcome.trace
    return _must_be_kept(case.outcome) and not (case.args or trace.is_seeded or trace.draws)


def _must_be_kept(outcome: Outcome) -> bool:
    """Whether a pass must keep this outcome. It may do as it likes with undefined behaviour."""
    return outcome.stop is None or isinstance(outcome.stop, FailedAssert)


def _steps_as_scalars(outcome: Outcome) -> int:
    """Returns enough steps for the same work, even if a pass turns each op into a scalar loop."""
    return steps_allowed_after(outcome._replace(steps=outcome.steps + outcome.trace.elements))


def _is_endless(expected: Outcome, actual: Outcome, *, had_ample_steps: bool) -> bool:
    """Whether the function now seems never to end.

    No run can prove that, but a correct pass adds nowhere near so many steps or nested calls.
    """
    if not isinstance(actual.stop, OutOfSteps):
        return False
    if isinstance(actual.stop, TooDeep):
        return expected.steps < MOST_NESTED_CALLS
    return had_ample_steps


def _random_ops_became_calls(expected: Outcome, actual: Outcome) -> bool:
    """Whether random ops have become calls, as `lower` makes them. The numbers then differ."""
    old, new = expected.trace, actual.trace
    return new.draws < old.draws and len(new.calls) > len(old.calls)


def _ending_difference(expected: Outcome, actual: Outcome) -> str | None:
    if not expected.stop:
        return f"it now stops with: {actual.stop.summary}" if actual.stop else None
    if isinstance(actual.stop, FailedAssert):
        return None
    return f"it no longer stops with: {expected.stop.summary}"


def _call_difference(expected: Outcome, actual: Outcome) -> str | None:
    """Describes the first difference between the external calls of two runs."""
    for number, (old, new) in enumerate(zip_longest(expected.trace.calls, actual.trace.calls), 1):
        if old and new:
            if old.symbol != new.symbol:
                return f"external call {number} is to '@{new.symbol}', not '@{old.symbol}'"
            if [arg.dtype for arg in old.args] != [arg.dtype for arg in new.args]:
                return f"external call {number}, to '@{old.symbol}', has arguments of other types"
        else:
            change = "no longer" if old else "now"
            return f"it {change} makes external call {number}, to '@{(old or new).symbol}'"
    return None
