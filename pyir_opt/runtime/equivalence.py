"""Do two modules compute the same? The first is run once, and any number are held against it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import FloatType, Operation, Origin
from pyir_opt.ir.symbols import SYM_VISIBILITY
from pyir_opt.runtime.cases import Case, Search, is_telling, room_after, why_not_telling
from pyir_opt.runtime.compare import Tolerance, first_difference, is_float, widened
from pyir_opt.runtime.functions import functions_in
from pyir_opt.runtime.interpreter import Interpreter
from pyir_opt.runtime.outcome import CannotRun, FailedAssert, Outcome, UndefinedBehaviour


class Difference(NamedTuple):
    function: str
    """With its `@`."""
    what: str
    origin: Origin
    case: Case | None = None
    """The inputs that show it, and the reference's outcome on them."""


class Reference:
    """What a module computed when this was made. The module may change afterwards.

    `inputs` has arguments for some functions, by name; the others get seeded ones.
    """

    def __init__(self, module: Operation, inputs: dict[str, Sequence[Array]] | None = None) -> None:
        interpreter = Interpreter(module)
        self._functions = {
            name: _Expected(name, function, interpreter, (inputs or {}).get(name))
            for name, function in functions_in(module).items()
        }

    @property
    def checked(self) -> list[str]:
        return [name for name, expected in self._functions.items() if not expected.excuse]

    @property
    def not_checked(self) -> dict[str, str]:
        """The functions of which agreement says little or nothing, each with the reason."""
        return {name: one.excuse for name, one in self._functions.items() if one.excuse}

    def difference(self, module: Operation, *, exact: bool = True) -> Difference | None:
        """The first way in which the module computes something else. None if there is none."""
        return next(self._differences(module, exact, adopt=False), None)

    def follow(self, module: Operation, *, exact: bool = True) -> Difference | None:
        """The same, for the next module of a pipeline: what it rounds anew is expected from now."""
        return next(self._differences(module, exact, adopt=True), None)

    def _differences(self, module: Operation, exact: bool, adopt: bool) -> Iterator[Difference]:
        interpreter, functions = Interpreter(module), functions_in(module)
        for name, expected in self._functions.items():
            function = functions.get(name)
            if function and function[func.FUNCTION_TYPE] is expected.type:
                yield from expected.differences(function, interpreter, exact, adopt)
            elif expected.public:
                what = "its type has changed" if function else "it is gone"
                yield Difference(name, what, expected.origin)


def difference(before: Operation, after: Operation, *, exact: bool = True) -> Difference | None:
    return Reference(before).difference(after, exact=exact)


class _Expected:
    """The cases of one function that any other version of it must match."""

    def __init__(
        self, name: str, function: Operation, interpreter: Interpreter, args: Sequence[Array] | None
    ) -> None:
        self.name = name
        self.type = function[func.FUNCTION_TYPE]
        self.public = function[SYM_VISIBILITY] != "private"
        self.origin = function.origin
        self.tolerance = _tolerance_in(function)
        if args is None:
            search = Search(interpreter, function)
            search.widen(search.best())
            tried = list(search.tried.values())
        else:
            finite = all(np.isfinite(widened(arg)).all() for arg in args if is_float(arg))
            tried = [Case(args, interpreter.run(function, args), finite)]
        self.cases = [case for case in tried if _binds(case.outcome)]
        self.excuse = None if is_telling(tried, alone=args is not None) else why_not_telling(tried)

    def differences(
        self, function: Operation, interpreter: Interpreter, exact: bool, adopt: bool
    ) -> Iterator[Difference]:
        tolerance = None if exact else max(self.tolerance, _tolerance_in(function))
        remaining, limit = [], None
        for case in self.cases:
            comparable = exact or case.ordinary
            if not (comparable or adopt):
                continue
            outcome = interpreter.run(function, case.args, room_after(case.outcome))
            if isinstance(outcome.stop, CannotRun):
                limit = outcome.stop
                continue
            if comparable and (what := _disagreement(case, outcome, function, tolerance)):
                yield Difference(self.name, what, function.origin, case)
            if exact or _binds(outcome):
                remaining.append(case if exact else case._replace(outcome=outcome))
        if adopt:
            self.cases = remaining
        if limit:  # even if other cases agree: the change may have made a loop endless
            self.excuse = self.excuse or f"once changed, {limit.summary}"
        elif not (exact or any(case.ordinary for case in self.cases)):
            self.excuse = self.excuse or "rounding changes, and its inputs are not finite"


def _binds(outcome: Outcome) -> bool:
    """Whether a pass must keep this outcome. It may do as it likes with undefined behaviour."""
    return outcome.stop is None or isinstance(outcome.stop, FailedAssert)


def _disagreement(
    case: Case, actual: Outcome, function: Operation, tolerance: Tolerance | None
) -> str | None:
    expected = case.outcome
    if expected.stop:
        if isinstance(actual.stop, FailedAssert) or _may_be_overtaken(actual, function):
            return None
        return f"it no longer stops with: {expected.stop.summary}"
    if actual.stop:
        return f"it now stops with: {actual.stop.summary}"
    pairs = zip(expected.results, actual.results, strict=True)
    compared = [(f"result {index}", *pair) for index, pair in enumerate(pairs)]
    for index, contents in expected.writable.items():
        was_written = first_difference("", case.args[index], contents)
        if was_written and index in actual.writable:
            compared.append((f"writable argument {index}", contents, actual.writable[index]))
    for label, wanted, found in compared:
        if what := first_difference(label, wanted, found, _scaled(tolerance, wanted)):
            return what
    return None


def _may_be_overtaken(actual: Outcome, function: Operation) -> bool:
    """An assert may move, so undefined behaviour that came after it may now come first."""
    undefined = isinstance(actual.stop, UndefinedBehaviour)
    return undefined and any(_may_stop(op) for op in function.walk())


def _tolerance_in(function: Operation) -> Tolerance:
    """That of `pyir-run --check`, unless the function has floats too coarse to meet it."""
    values = (value for op in function.walk() for value in (*op.operands, *op.results))
    elements = {value.type.element for value in values}
    narrow = [e for e in elements if isinstance(e, FloatType) and e.bitwidth <= 16]
    least = 8 * max((2.0**-element.format.fraction_bits for element in narrow), default=0)
    return Tolerance(*(max(least, usual) for usual in Tolerance()))


def _scaled(tolerance: Tolerance | None, expected: Array) -> Tolerance | None:
    """Where large terms cancel, the error is in proportion to them, not to the small sum."""
    if tolerance is None or not is_float(expected):
        return tolerance
    sizes = np.abs(widened(expected))
    sizes = sizes[np.isfinite(sizes)]
    typical = float(np.median(sizes)) if sizes.size else 0
    return tolerance._replace(atol=tolerance.atol * max(1, typical))


def _may_stop(op: Operation) -> bool:
    """Whether it is an assert or a call."""
    effects = op.defn.effects
    return bool(effects.call) or (effects.may_fail and not effects.on_any_memory)
