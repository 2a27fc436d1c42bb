"""Asks the solver whether a target refines a source.

It does if, on all arguments on which the source has no undefined behaviour:

- the target has none either,
- it fails an assert exactly when the source does, and
- each of its results is the source's, wherever that is not poison. All NaNs count as equal.

Arguments may be poison too, since a caller may pass that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import z3

from pyir_opt.debug.proofs.counterexamples import (
    arguments,
    has_poison,
    holds,
    is_small,
    spell_arguments,
)
from pyir_opt.debug.proofs.execution import Execution, Path
from pyir_opt.debug.proofs.scalars import Encoder, Orders, is_scalar_op, latitude
from pyir_opt.debug.proofs.solver import Solver
from pyir_opt.debug.proofs.summaries import Summaries, Summary
from pyir_opt.debug.proofs.tensors import Program
from pyir_opt.debug.proofs.terms import (
    FALSE,
    TRUE,
    NotModelled,
    Scalar,
    Tensor,
    Term,
    all_of,
    any_index,
    any_of,
    describe,
    differ,
    is_within,
    symbol,
)
from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Operation, SymbolTables
from pyir_opt.ir.search import reachable


class Verdict(NamedTuple):
    doubt: str | None = None
    """Why the target is not proved to refine the source, unless it is."""
    counterexample: Sequence[Array] | None = None
    """Arguments on which the two may differ. Only a run can tell whether they really do."""
    is_refuted: bool = False
    """Whether the encoding, with nothing uninterpreted in it, says that they do."""
    adds_poison: bool = False
    """Whether a result of the target is poison there."""
    may_be_rounding: bool = True
    """Whether the difference might come from floats that are rounded in another way."""
    has_made_up_numbers: bool = False
    """Whether the interpreter gives the source a number for some poison. Runs may then differ."""


def prove(source: Operation, target: Operation, solver: Solver) -> Verdict:
    """Compares two versions of a function, each of which is in a module with what it calls."""
    try:
        return _Query(source, target, solver).verdict()
    except NotModelled as reason:
        return Verdict(str(reason))
    except RecursionError:
        return Verdict("its ops on tensors form too long a chain")


class _Run(NamedTuple):
    program: Program
    execution: Execution
    results: Sequence[Term]


class _Fault(NamedTuple):
    """One way in which the target may fail to refine the source."""

    what: str
    condition: z3.BoolRef
    is_poison: bool = False
    is_float: bool = False


class _Query:
    def __init__(self, source: Operation, target: Operation, solver: Solver) -> None:
        if source[func.FUNCTION_TYPE] is not target[func.FUNCTION_TYPE]:
            raise NotModelled("its type has changed")
        self.function, self.solver, self.types = source, solver, source.body.arg_types
        self.args = [symbol(f"arg{i}", type) for i, type in enumerate(self.types)]
        self.summaries = Summaries()
        free = {kind for op in _ops_run_by(target) if is_scalar_op(op) and (kind := latitude(op))}
        orders: Orders = {}
        self.source = self._run(source, Program(Encoder(free, orders), self.summaries.record))
        self.target = self._run(target, Program(Encoder(free, orders), self.summaries.pair))
        self.encoders = self.source.program.encoder, self.target.program.encoder
        self.faults = list(self._faults())

    def _run(self, function: Operation, program: Program) -> _Run:
        execution = Execution(program)
        end = execution.function(function, Path(TRUE, {}, self.args))
        return _Run(program, execution, end.passed)

    def verdict(self) -> Verdict:
        if (model := self._find(self.faults)) is None:
            return Verdict(has_made_up_numbers=self.encoders[0].has_made_up_numbers)
        can_run = [z3.Not(is_nan) for encoder in self.encoders for is_nan in encoder.shown_nans]
        can_run += map(is_small, self.args, self.types)
        # A wrong number is easier to follow than poison, and poison in an argument is the hardest.
        numbers = [z3.Not(has_poison(arg)) for arg in self.args]
        wrong = [one for one in self.faults if not one.is_poison]
        for faults, wishes in ((wrong, numbers), (self.faults, numbers), (self.faults, [])):
            with suppress(NotModelled):  # One kind may be too hard to find, and the next easy.
                if (better := self._find(faults, *can_run, *wishes)) is not None:
                    return self._refutation(better, arguments(better, self.args, self.function))
        return self._refutation(model, None)

    def _find(self, faults: Sequence[_Fault], *conditions: z3.BoolRef) -> z3.ModelRef | None:
        is_defined = z3.Not(any_of(self.source.execution.undefined))
        is_wrong = any_of(one.condition for one in faults)
        return self.solver.solve(all_of([is_defined, is_wrong, *conditions]))

    def _faults(self) -> Iterator[_Fault]:
        old, new = self.source, self.target
        failed = any_of(old.execution.failed)
        yield _Fault("an assert differs", failed != any_of(new.execution.failed))
        # A function that never returns has no results, and differs from one that does as above.
        for number, pair in enumerate(zip(old.results, new.results, strict=False)):
            yield from _differences(f"result {number}", z3.Not(failed), *pair)
        for summaries in self.summaries.pairs:
            yield from self._faults_of_summary(*summaries)
        yield _Fault("it has undefined behaviour", any_of(new.execution.undefined))

    def _faults_of_summary(self, old: Summary, new: Summary) -> Iterator[_Fault]:
        name, by_bits = describe(new.op), any(encoder.shown_nans for encoder in self.encoders)
        if new.op.regions or not new.op.defn.effects.speculatable:
            yield _Fault(f"{name} runs", all_of([new.reached, z3.Not(old.reached)]))
        for pair in zip(old.operands, new.operands, strict=True):
            yield from _differences(f"an operand of {name}", new.reached, *pair, by_bits=by_bits)
        runs = all_of([new.reached, old.body.runs, z3.Not(old.body.undefined)])
        yield _Fault(f"{name} has undefined behaviour", all_of([runs, new.body.undefined]))
        for pair in zip(old.body.yielded, new.body.yielded, strict=True):
            yield from _differences(f"what {name} yields", runs, *pair, by_bits=by_bits)

    def _refutation(self, model: z3.ModelRef, args: Sequence[Array] | None) -> Verdict:
        """Words the doubt that remains unless a run on the arguments shows a difference."""
        if unknowns := [name for encoder in self.encoders for name in encoder.unknowns]:
            return Verdict(f"the proof fails, perhaps since {unknowns[0]} is uninterpreted", args)
        found = [one for one in self.faults if holds(model, one.condition)]
        what = found[0].what if found else "it differs"
        if args is None:
            return Verdict(f"{what} on arguments that no run can be given")
        doubt = f"{what} on {spell_arguments(args) or 'every run'}"
        old, new = (encoder.floats.keys() for encoder in self.encoders)
        return Verdict(
            doubt,
            args,
            is_refuted=True,
            adds_poison=any(one.is_poison for one in found),
            may_be_rounding=old != new or all(one.is_float for one in found),
        )


def _ops_run_by(function: Operation) -> Iterator[Operation]:
    symbols = SymbolTables()

    def callees(caller: Operation) -> list[Operation]:
        calls = (op for op in caller.walk() if op.defn is func.call)
        return [callee for op in calls if (callee := symbols.lookup(op[func.CALLEE], op))]

    return (op for one in reachable([function], callees) for op in one.walk())


def _differences(
    label: str, matters: z3.BoolRef, old: Term, new: Term, *, by_bits: bool = False
) -> Iterator[_Fault]:
    """The ways in which a term may fail to refine another. With `by_bits`, NaNs are not equal."""
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        resized = all_of([matters, differ(old.shape, new.shape)])
        yield _Fault(f"{label} has another shape", resized)
        index = any_index(len(old.shape))
        matters = all_of([matters, is_within(index, old.shape)])
        old, new = old.at(index), new.at(index)
    assert isinstance(old, Scalar) and isinstance(new, Scalar)
    matters = all_of([matters, z3.Not(old.poison)])
    x, y = (old.bits, new.bits) if old.number is None or by_bits else (old.number, new.number)
    # On the solver's floats, this equality tells the zeros apart and takes NaN for itself.
    differs = FALSE if x.eq(y) else all_of([matters, z3.Not(x == y)])
    yield _Fault(f"{label} differs", differs, is_float=old.number is not None)
    yield _Fault(f"{label} has become poison", all_of([matters, new.poison]), is_poison=True)
