"""`pyir-reduce`'s test of a candidate: whether the pipeline still fails as on the original."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyir_opt.debug.external import ToolFailure
from pyir_opt.debug.semantics import SemanticsChecker, tally
from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import IRError, Module, Type
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import PassCrash, Step, run_steps
from pyir_opt.rewrite.passes import EXTERNAL
from pyir_opt.runtime import DataFile, Difference, Interpreter, functions_in
from pyir_opt.runtime.datafile import named_arguments
from pyir_opt.runtime.inputs import Externals
from pyir_opt.runtime.outcome import Case
from pyir_opt.runtime.unset import plain

if TYPE_CHECKING:
    from pyir_opt.debug.proofs.prover import Prover

_MISCOMPILES = "miscompiles"

_Trace = dict[tuple[str, Type], Array]
"""The contents of values, by name and type."""


class Fault(NamedTuple):
    pass_name: str
    verb: str
    command: str = ""
    """That of an external step, since all of those have one name."""
    symptom: str = ""

    @staticmethod
    def of(step: Step, verb: str) -> Fault:
        return Fault(step.name, verb, step.options["command"] if step.is_external else "")

    def __str__(self) -> str:
        who = f"command '{self.command}'" if self.command else f"pass '{self.pass_name}'"
        return printable(f"the {who} {self.verb}")


class FaultTest:
    """Tests candidates for a fault. Raises `IRError` if the original does not show one.

    A wrong result may need rare inputs. So each argument of a candidate gets the contents that the
    value of the same name had when the original went wrong. That also saves a search for inputs.
    With `new_prover`, a proof may find those inputs. It is tried on the candidates only if it found
    a fault that no run shows.
    """

    def __init__(
        self,
        original: str,
        read: Callable[[str], Module],
        steps: Sequence[Step],
        data: DataFile | None,
        entry: str,
        new_prover: Callable[[], Prover] | None = None,
    ) -> None:
        self.read, self.new_prover = read, new_prover
        checker = self._checker(data, entry)
        fault = _first_fault(read(original), steps, checker)
        if fault is None:
            error = IRError("there is nothing to reduce: no pass crashes, or changes a result")
            error.add_note(tally([checker]))
            raise error
        self.fault = fault
        self.steps = checker.begun
        if fault.command and not self.is_miscompile:
            self._refuse_if_always_failing()
        self.entry = checker.found.function if checker.found else entry
        self.values: _Trace = {}
        if checker.found and checker.found.case:
            self.values = _trace(read(original), self.entry, checker.found.case)
            self.new_prover = None

    def _checker(self, data: DataFile | None, entry: str) -> _RecordingChecker:
        checker = _RecordingChecker(data, entry, strict=False)
        checker.prover = self.new_prover() if self.new_prover else None
        return checker

    def _refuse_if_always_failing(self) -> None:
        """A command with a wrong flag fails on any input, and the user needs to see its stderr."""
        try:
            run_steps(self.read(""), self.steps[-1:])
        except ToolFailure as failure:
            if (failure.verb, failure.symptom) == (self.fault.verb, self.fault.symptom):
                failure.add_note("note: it does so on an empty module too, so nothing is reduced")
                raise

    @property
    def is_miscompile(self) -> bool:
        return self.fault.verb == _MISCOMPILES

    def __call__(self, text: str) -> bool:
        return self.shows(text, self.steps, self.inputs_for(text))

    def shows(self, text: str, steps: Sequence[Step], data: DataFile | None) -> bool:
        """Whether these steps have the fault, on these inputs or else on seeded ones."""
        checker = self._checker(data, self.entry) if self.is_miscompile else None
        try:
            return _first_fault(self.read(text), steps, checker) == self.fault
        except IRError:  # a pass refuses the candidate, or the inputs do not fit it
            return False

    def inputs_for(self, text: str) -> DataFile | None:
        args = self.arguments_for(text)
        return DataFile("<trace>", named_arguments(args)) if args else None

    def arguments_for(self, text: str) -> list[Array] | None:
        """Returns a candidate's inputs, or None if the original has no value for one of them."""
        function = functions_in(self.read(text)).get(self.entry) if self.values else None
        keys = [(arg.name, arg.type) for arg in function.body.args] if function else []
        if not keys or not all(key in self.values for key in keys):
            return None
        return [self.values[key] for key in keys]

    def needed_steps(self, text: str) -> list[Step]:
        steps, data = list(self.steps), self.inputs_for(text)
        for index in reversed(range(len(steps) - 1)):
            if self.shows(text, fewer := steps[:index] + steps[index + 1 :], data):
                steps = fewer
        return steps


class _Miscompiled(Exception):
    pass


class _RecordingChecker(SemanticsChecker):
    """A checker that records the difference, and saves no reproducer."""

    found: Difference | None = None

    def blame(self, step: Step, found: Difference) -> Exception:
        self.found = found
        return _Miscompiled(step)


def _first_fault(
    module: Module, steps: Sequence[Step], checker: _RecordingChecker | None
) -> Fault | None:
    try:
        run_steps(module, steps, [checker] if checker else [])
    except _Miscompiled as wrong:
        return Fault.of(wrong.args[0], _MISCOMPILES)
    except ToolFailure as failure:
        return Fault(EXTERNAL, failure.verb, failure.command, failure.symptom)
    except PassCrash as crash:
        if isinstance(crash.__cause__, IRError):
            return Fault.of(crash.step, "leaves invalid IR")
        return Fault.of(crash.step, f"raises {type(crash.__cause__).__name__}")
    return None


def _trace(module: Module, entry: str, case: Case) -> _Trace:
    """Records the contents of the arguments and, if the run ends, of all top-level values."""
    function, args = functions_in(module)[entry], case.args
    values = dict(zip(function.body.args, args, strict=True))
    if function.body.terminator.defn is func.return_:
        results = [result for op in function.body.ops for result in op.results]
        function.body.terminator.set_operands(results)
        outcome = Interpreter(module).run(function, args, externals=Externals.replaying(case))
        values.update(zip(results, map(plain, outcome.results), strict=False))
    return {(value.name, value.type): array for value, array in values.items()}
