"""Checks that a module still computes what it did, by running it before and after each pass.

Equal results only vouch for the code that ran. So a change counts as checked if every op that the
pass erased or edited had run before the pass, and every op that it edited or added has run after
it. Ops that no input can reach are exempt, and so is the erasure of a symbol that nothing needed.

A pass may *specialize* a private function: it replaces an argument by the constant that all calls
pass. The function then differs on other arguments, so it is checked through those calls.

A pass may turn the tensors of a signature into memrefs; see `signatures`. A caller can do more with
memrefs, such as overlap them, so the passes after that one are checked on new cases.
Another tool, whose step is *external*, may also change a signature in ways that cannot be followed.
The function is then not checked.

A *large* function is one whose products take too long to run exactly. It runs in the reproducible
mode of `blas`, on few cases. Only what a pass has changed runs again (see `recording`), and if
rounding changes, the tensors inside are compared too (`resynchronization`).

The changed ops are found by comparing snapshots of the IR, and not by asking the Rewriter. So the
check also holds for a pass that edits ops directly.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from pyir_opt.analysis.calls import arguments_of
from pyir_opt.analysis.symbols import SymbolUses
from pyir_opt.dialects import builtin, func, linalg
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Block, Memo, Operation, Origin, bare_or_quoted, constant_of, traits
from pyir_opt.ir.symbols import apparent_symbol_name, has_hidden_symbols, is_hidden
from pyir_opt.runtime.blas import Mode
from pyir_opt.runtime.compare import narrow_float_errors
from pyir_opt.runtime.coverage import Reach, ops_tested, unobserved_ops
from pyir_opt.runtime.embeddings import weights_in
from pyir_opt.runtime.expectations import Copy, Difference, Expectation, Rerun
from pyir_opt.runtime.inputs import EXTERNAL_SEEDS, MEMORY_SEEDS
from pyir_opt.runtime.interpreter import Interpreter, functions_in
from pyir_opt.runtime.outcome import Case, FailedAssert, with_line
from pyir_opt.runtime.structured import find_product

LARGE_WEIGHTS = 1 << 21
"""If a module's constants have this many elements, its functions are first run with BLAS."""
_OUTSIDE = "module"
"""Used as the function's name for ops that are outside all functions."""


class Unchecked(NamedTuple):
    """A change that may be wrong, though no difference was seen."""

    function: str
    reason: str
    origin: Origin
    changed_by: str


class Reference:
    """A record of what a module computes, against which later versions of it are compared.

    `inputs` maps the names of some functions to their arguments. The others get seeded arguments.
    """

    def __init__(self, module: Operation, inputs: dict[str, Sequence[Array]] | None = None) -> None:
        self._inputs = dict(inputs or {})
        self._first_changes: dict[str, str] = {}
        """The name of the first pass that changed each function."""
        self._untested: dict[str, Unchecked] = {}
        # Given inputs may be a reproducer's, whose fault shows with only one of the seeds.
        self._record(module, EXTERNAL_SEEDS)

    def _record(self, module: Operation, seeds: int) -> None:
        """Finds cases for each function, and runs them."""
        interpreters, has_products = _interpreters(module), any(map(_is_product, module.walk()))
        has_many_weights = sum(one.type.count or 0 for one in weights_in(module)) >= LARGE_WEIGHTS

        def expect(name: str, function: Operation) -> Expectation:
            """Runs the function exactly, unless that is too slow. The weights hint at which."""

            @cache
            def in_mode(mode: Mode) -> Expectation:
                args = self._inputs.get(name)
                return Expectation(name, function, interpreters[mode], args, seeds)

            is_large = (has_many_weights and not in_mode(Mode.REPRODUCIBLE).is_small) or (
                has_products and in_mode(Mode.EXACT).ran_out_of_steps
            )
            return in_mode(Mode.REPRODUCIBLE if is_large else Mode.EXACT)

        self._functions = {name: expect(name, op) for name, op in functions_in(module).items()}
        self._version = _Version(module, self._functions)
        self._keep_copy(module, self._functions)
        self._trust_callers(module)

    def _keep_copy(self, module: Operation, names: Iterable[str]) -> None:
        copy = cache(lambda: Copy(module))
        for expected in map(self._functions.__getitem__, names):
            expected.copy = copy() if expected.needs_copy else None

    def _trust_callers(self, module: Operation) -> None:
        """Counts a function as tested if a caller with informative results has run it."""
        informative = [one for one in self._functions.values() if not one.why_inconclusive]
        outcomes = [case.outcome for one in informative for case in one.cases]
        entered = {block for one in outcomes if not one.stop for block in one.trace.blocks}
        for name, function in functions_in(module).items():
            if function.body in entered:
                self._functions[name].why_inconclusive = None

    @property
    def checked(self) -> list[str]:
        not_checked = self.not_checked
        return [name for name in self._functions if name not in not_checked]

    @property
    def not_checked(self) -> dict[str, str]:
        """Maps each function whose runs prove little or nothing to the reason."""
        reasons = {name: one.reason for name, one in self._untested.items()}
        for name, one in self._functions.items():
            if one.why_inconclusive:
                reasons[name] = one.why_inconclusive
        return reasons

    @property
    def unchecked_changes(self) -> list[Unchecked]:
        """Returns the functions that are not checked and that a pass has changed."""
        found = dict(self._untested)
        for name, one in self._functions.items():
            if (reason := one.why_inconclusive) and name in self._first_changes:
                found[name] = Unchecked(name, reason, one.origin, self._first_changes[name])
        return list(found.values())

    def add_case(self, name: str, case: Case) -> None:
        """Holds later versions of a function to one more run."""
        if name in self._functions and isinstance(case.outcome.stop, FailedAssert | None):
            self._functions[name].cases.append(case)

    def start_afresh(self, name: str, module: Operation) -> None:
        """Accepts a function as it is in this module, since something else has vouched for it."""
        function, args = functions_in(module)[name], self._inputs.get(name)
        mode = self._functions[name].mode if name in self._functions else Mode.EXACT
        interpreter = Interpreter(module, mode=mode)
        self._functions[name] = Expectation(name, function, interpreter, args, seeds=1)
        self._keep_copy(module, [name])

    def is_out_of_date(self, module: Operation) -> bool:
        """Whether the module has been edited since the last call of `follow`."""
        return _snapshot(module) != self._version.snapshot

    def difference(
        self, module: Operation, rounded: Collection[str] = (), *, is_external: bool = False
    ) -> Difference | None:
        """Returns the first way in which the module computes something else, if there is one.

        `rounded` names the functions in which rounding may have changed.
        """
        found = self._rerun(module, self._with_callers(rounded), is_external)
        return found if isinstance(found, Difference) else None

    def follow(
        self,
        module: Operation,
        rounded: Collection[str] = (),
        by: str = "",
        *,
        is_external: bool = False,
    ) -> Difference | None:
        """Like `difference`, after the pass `by`. A module that agrees becomes the reference."""
        inexact = self._with_callers(rounded)
        reruns = self._rerun(module, inexact, is_external)
        if isinstance(reruns, Difference):
            return reruns
        if all(isinstance(one, Rerun) and not one.differs_on_edges for one in reruns.values()):
            inexact = set()  # The runs on edge values kept every bit, so they vouch for their ops.
        functions, unknown = functions_in(module), _unknown_symbols(module)
        for name, expected in self._functions.items():
            rerun = reruns.get(name)
            if name in unknown:
                reason = f"it has become an op that cannot be run, '{unknown[name].name}'"
                self._untested.setdefault(name, Unchecked(name, reason, expected.origin, by))
            elif expected.public and rerun is None:
                reason = "its type has changed, other than from tensors to memrefs"
                self._untested.setdefault(name, Unchecked(name, reason, expected.origin, by))
            if not isinstance(rerun, Rerun):  # it was private, so from now on only callers matter
                expected.cases, expected.why_inconclusive = [], None
                self._inputs.pop(name, None)
                continue
            expected.adopt(functions[name], rerun.cases)
            if why_skipped := rerun.why_skipped:
                self._untested.setdefault(name, Unchecked(name, why_skipped, expected.origin, by))
        before, self._version = self._version, _Version(module, self._functions)
        self._keep_copy(module, self._functions)
        for name, found in reruns.items():
            if isinstance(found, Difference) and (doubt := self._doubt_about_calls(name, before)):
                reason = f"it now differs when run alone, and {doubt}"
                self._untested.setdefault(name, Unchecked(name, reason, found.origin, by))
        old, new = before.snapshot, self._version.snapshot
        listed = {op for name in self._functions if name in unknown for op in unknown[name].walk()}
        for op in (op for op in old | new if old.get(op) != new.get(op) and op not in listed):
            if op in before.unneeded and op not in new:
                continue
            is_edited = op in old and op in new and old[op].computation != new[op].computation
            for version in (before, self._version):
                if op in version.places:
                    self._note_change(op, version, is_edited, inexact, by)
        if any(
            functions[name][func.FUNCTION_TYPE] is not expected.type
            for name, expected in self._functions.items()
            if name in reruns or (expected.public and name in functions)
        ):
            self._untested = {change.function: change for change in self.unchecked_changes}
            self._first_changes = {}
            for name, expected in self._functions.items():
                if (args := expected.arguments_of_long_run()) is not None:
                    self._inputs.setdefault(name, args)
            self._record(module, MEMORY_SEEDS)
        return None

    def _with_callers(self, names: Collection[str]) -> set[str]:
        """Adds the functions whose runs have entered one of these."""
        bodies = {body for name, body in self._version.bodies.items() if name in names}
        return {*names, *(name for name, one in self._functions.items() if one.entered(bodies))}

    def _rerun(
        self, module: Operation, inexact: set[str], is_external: bool
    ) -> dict[str, Rerun | Difference] | Difference:
        """Returns each function's new runs, or the difference that shows the pass to be wrong.

        A difference in a private function shows no such thing if the pass may have specialized it.
        """
        interpreters, functions = _interpreters(module), functions_in(module)
        errors = cache(lambda: self._version.errors | narrow_float_errors(module))
        specialized = self._with_callers(
            {name for name, op in functions.items() if self._version.arguments_dropped(name, op)}
        )
        reruns, unknown = {}, _unknown_symbols(module)
        for name, expected in self._functions.items():
            function = functions.get(name)
            if function and (former := expected.change_of_signature(function, is_external)):
                interpreter = interpreters[expected.mode]
                rerun = expected.rerun(
                    function, former, interpreter, errors, changes_rounding=name in inexact
                )
                if isinstance(rerun, Difference) and (expected.public or name not in specialized):
                    return rerun
                reruns[name] = rerun
            elif expected.public and name not in unknown and not (function and is_external):
                what = "its type has changed" if function else "it is gone"
                return Difference(name, what, expected.origin)
        return reruns

    def _doubt_about_calls(self, name: str, before: _Version) -> str | None:
        """Why the runs of its callers do not vouch for a function that may be specialized."""
        version = self._version
        function = version.bodies[name].parent
        assert function
        calls = [op for op in version.users.get(function, ()) if op in version.places]
        dropped = before.arguments_dropped(name, function)
        if not (calls and dropped):
            return "that is not from constants that its calls pass"
        for call in calls:
            what = with_line(f"'{call.name}'", call.origin)
            caller = self._functions.get(version.places[call][0])
            if not call.defn.effects.call:
                return f"{what} may pass it any arguments"
            if call not in version.tested or (caller and caller.why_inconclusive):
                return f"no run that could show a fault reaches {what}"
        for position in dropped:
            passed = {constant_of(arguments_of(call)[position]) for call in calls}
            if len(passed) > 1 or None in passed:
                return f"its calls do not pass one constant as argument {position}"
        return None

    def _note_change(
        self, op: Operation, version: _Version, is_edited: bool, inexact: set[str], by: str
    ) -> None:
        """Marks the op's function as not checked, unless the runs of this version vouch for it."""
        if is_edited and op in version.tested:
            op = version.unobserved.get(op, op)
        name, block = version.places[op]
        self._first_changes.setdefault(name, by)
        tested = version.tested_without_edges if name in inexact else version.tested
        if name in self._untested or op in tested:
            return
        what = with_line(f"'{op.name}'", op.origin)
        stop = self._functions[name].stops.get(block) if block and name in self._functions else None
        if name == _OUTSIDE:
            reason = f"{what} is in no function that can be run"
        elif op in version.tested:
            reason = f"rounding changes, and {what} runs only on edge values, such as NaN"
        elif stop:
            reason = f"no run through {what} finished: {stop.summary}"
        else:
            reason = f"no input that was tried reaches {what}"
        self._untested[name] = Unchecked(name, reason, op.origin, by)


class _Version:
    """What must be remembered of a module, since the next pass edits it in place."""

    def __init__(self, module: Operation, expectations: Mapping[str, Expectation]) -> None:
        self.snapshot = _snapshot(module)
        self.errors = narrow_float_errors(module)
        cases = [case for one in expectations.values() for case in one.cases]
        self.tested = ops_tested(case.outcome for case in cases)
        self.tested_without_edges = ops_tested(case.outcome for case in cases if case.ordinary)
        """The ops that ran on inputs without edge values, for which a tolerance makes sense."""
        self.places: dict[Operation, tuple[str, Block | None]] = {
            op: (_OUTSIDE, op.block) for op in _outside_functions(module)
        }
        """The function and the block of each op that an input may reach."""
        self.bodies: dict[str, Block] = {}
        self.unobserved: dict[Operation, Operation] = {}
        """The ops that ran but feed only ops that did not, each with one of those."""
        for name, function in functions_in(module).items():
            self.bodies[name] = function.body
            possible = Reach(function, self.tested).possible_ops
            if name in expectations and expectations[name].is_exhaustive:
                possible = [op for op in possible if op in self.tested]
            self.places.update((op, (name, op.block)) for op in possible)
            self.unobserved |= unobserved_ops(possible, self.tested)
        uses = SymbolUses(module) if has_hidden_symbols(module) else None
        self.users = uses.users if uses else {}
        """The ops that name each symbol."""
        for symbol, users in self.users.items():
            is_unreached = all(op.defn.effects.global_ and op not in self.places for op in users)
            if users and is_unreached and is_hidden(symbol, module):
                self.places.pop(symbol, None)  # Such as the global of a constant in dead code.
        self.unneeded = {op for symbol in (uses.unused() if uses else ()) for op in symbol.walk()}
        """The ops of the private symbols that no public one leads to."""
        self._used_arguments = {
            name: [arg.index for arg in function.body.args if arg.users]
            for name, function in functions_in(module).items()
            if is_hidden(function, module) and function not in self.unneeded
        }

    def arguments_dropped(self, name: str, later: Operation) -> list[int]:
        """The positions of the arguments that a private function used, and later does not."""
        unused = {arg.index for arg in later.body.args if not arg.users}
        return [position for position in self._used_arguments.get(name, ()) if position in unused]


def _unknown_symbols(parent: Operation, prefix: str = "") -> dict[str, Operation]:
    """Returns the unknown ops that may be functions, such as `llvm.func`, by their full names."""
    found: dict[str, Operation] = {}
    for index, op in enumerate(parent.children):
        name = f"{prefix}@{bare_or_quoted(apparent_symbol_name(op) or str(index))}"
        if op.defn.traits & traits.UNKNOWN and op.blocks:
            found[name] = op
        if not func.is_function(op):
            found |= _unknown_symbols(op, f"{name}::")
    return found


def _interpreters(module: Operation) -> Mapping[Mode, Interpreter]:
    return Memo(lambda mode: Interpreter(module, mode=mode))


def _is_product(op: Operation) -> bool:
    view = linalg.structured(op)
    return bool(find_product(view)) if view else op.name in ("nn.matmul", "nn.conv2d")


def _outside_functions(parent: Operation) -> Iterator[Operation]:
    for op in parent.children:
        if not func.is_function(op):
            if op.defn is not builtin.module:
                yield op
            yield from _outside_functions(op)


class _State(NamedTuple):
    """All that decides what an op does, apart from the ops inside it. Names do not count."""

    position: tuple[Block | None, Operation | None]
    computation: tuple[object, ...]


def _snapshot(module: Operation) -> dict[Operation, _State]:
    return {op: _state(op) for op in module.walk()}


def _state(op: Operation) -> _State:
    is_ordered = op.parent and not op.parent.defn.traits & traits.SYMBOL_TABLE
    values = [(value, value.type) for value in (*op.operands, *op.results)]
    blocks = [[(one, *one.args, *one.arg_types) for one in region.blocks] for region in op.regions]
    position = op.block, op.previous if is_ordered else None
    return _State(position, (op.defn, op.attrs, op.successors, values, blocks))


def functions_overlapping(module: Operation, ops: Iterable[Operation]) -> set[str]:
    """Returns the names of the functions that lie in one of the ops, or contain one."""
    inside = {inner for op in ops for inner in op.walk()}
    return {name for name, op in functions_in(module).items() if not inside.isdisjoint(op.walk())}
