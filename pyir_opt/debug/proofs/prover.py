"""Tries to prove each function after each pass, and keeps the score.

The runs of `--verify-semantics` go on as usual, and a counterexample becomes one more input for
them. So a pass is accused of a difference that the user can see in a run. The one exception is new
poison for which the interpreter makes up a number, as after a shift by the whole width.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from pyir_opt.analysis.symbols import SymbolUses
from pyir_opt.debug.proofs.counterexamples import spell_arguments
from pyir_opt.debug.proofs.refinement import Verdict, prove
from pyir_opt.debug.proofs.solver import Solver
from pyir_opt.debug.semantics import SemanticsChecker
from pyir_opt.dialects import func
from pyir_opt.ir import Block, DictAttr, FloatType, Memo, Module, Operation, Value, traits
from pyir_opt.ir.diagnostics import printable
from pyir_opt.ir.search import reachable
from pyir_opt.ir.symbols import SYM_VISIBILITY
from pyir_opt.runtime import Difference, Interpreter, Reference, functions_in
from pyir_opt.runtime.outcome import Case

_MOST_SHOWN = 32


class Prover:
    """The proofs of one module's functions."""

    def __init__(self) -> None:
        self.solver = Solver()
        self.doubts: dict[str, str] = {}
        """For each function that is not proved, the first reason."""
        self.changed: set[str] = set()
        self.erased: set[str] = set()
        self.left: set[str] = set()
        """The functions that the last pass has left in the module."""

    def follow(
        self, before: Module, after: Module, reference: Reference, rounded: Collection[str], by: str
    ) -> Difference | None:
        """Proves what it can of the pass `by`, and prepares the reference for that pass's runs.

        Returns a place where the pass has added poison, in case the runs do not show it.
        """
        old, new, interpreter = _Version(before), _Version(after), Interpreter(before)
        new_poison = None
        self.left = set(new.functions)
        self.erased = (self.erased | old.functions.keys()) - self.left
        for name, source in old.functions.items():
            target = new.functions.get(name)
            if target is None and not _is_private(source):
                self.doubts.setdefault(name, f"after '{by}', it is no longer a function")
            if target is None or old.fingerprint(source) == new.fingerprint(target):
                continue
            self.changed.add(name)
            verdict = self._verdict(source, target)
            may_round = verdict.may_be_rounding and any(map(_has_floats, old.needed_by(source)))
            excuse = verdict.is_refuted and _excuse(source, may_round=may_round and name in rounded)
            if verdict.doubt:
                self.doubts.setdefault(name, f"after '{by}', {verdict.doubt}{excuse or ''}")
            if verdict.has_made_up_numbers:
                reference.start_afresh(name, after)
            if (args := verdict.counterexample) is not None:
                # The solver's floats are extreme ones, on which no tolerance makes sense.
                case = Case(args, interpreter.run(source, args), ordinary=not may_round)
                reference.add_case(name, case)
                if verdict.adds_poison and not (excuse or case.outcome.stop or new_poison):
                    what = f"{verdict.doubt}, though pyir-run makes up a number for it"
                    new_poison = Difference(name, what, target.origin)
        return new_poison

    def _verdict(self, source: Operation, target: Operation) -> Verdict:
        if _surroundings(source) != _surroundings(target):
            return Verdict("the attributes of its module have changed")
        if any("dlti.dl_spec" in attrs.by_name for attrs in _surroundings(source)):
            return Verdict("its module's data layout is not modelled")
        return prove(source, target, self.solver)

    def explain(self, found: Difference) -> list[str]:
        """The notes on a difference. Where the arguments are few, they are worth a look."""
        args = found.case.args if found.case else ()
        is_short = 0 < sum(arg.size for arg in args) <= _MOST_SHOWN
        return [f"counterexample: {spell_arguments(args)}"] if is_short else []

    def vouches_for(self, name: str) -> bool:
        """Whether no change to the function needs a run. One that is gone lives on in callers."""
        if name in self.erased:
            return not self.doubts
        return name in self.left and name not in self.doubts

    def statuses(self, reference: Reference) -> Iterator[tuple[str, str, str | None]]:
        """Yields each function, what is known of it, and why. An erased one is left out."""
        not_checked = reference.not_checked
        for name in dict.fromkeys([*reference.checked, *not_checked]):
            if name in self.erased and (name not in not_checked or self.vouches_for(name)):
                continue
            if name in self.changed and self.vouches_for(name):
                yield name, "proved", None
            elif name in not_checked:
                yield name, "not checked", not_checked[name]
            elif name in self.doubts:
                yield name, "tested", self.doubts[name]
            else:
                yield name, "proved", "no pass changed it"


def _excuse(function: Operation, *, may_round: bool) -> str | None:
    """Why a counterexample need not show the pass to be wrong."""
    if may_round:
        return ", but the pass may change rounding"
    if _is_private(function):
        return ", but it is private, and its callers may never pass that"
    return None


def _is_private(function: Operation) -> bool:
    return function[SYM_VISIBILITY] in ("private", "nested")


def tally(checkers: Sequence[SemanticsChecker]) -> str:
    """Gives a line to each function, and then counts them."""
    statuses = [
        status
        for one in checkers
        if one.prover and one.reference and not one.failed
        for status in one.prover.statuses(one.reference)
    ]
    lines = [printable(": ".join(filter(None, status))) for status in statuses]
    found, total = [status for _, status, _ in statuses], len(statuses)
    counts = [f"proved {found.count('proved')} of {total} function{'s' * (total != 1)}"]
    counts += [f"{found.count(one)} {one}" for one in ("tested", "not checked") if one in found]
    return "\n".join([*lines, f"verify-semantics: {', '.join(counts)}"])


class _Version:
    """Tells which functions a pass has left alone, together with all that they depend on."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.functions = functions_in(module)
        self._uses = SymbolUses(module)
        self._structures = Memo(_structure)
        self._named = Memo(self._symbols_named_in)

    def _symbols_named_in(self, symbol: Operation) -> list[Operation]:
        ops = symbol.walk()
        if any(map(_may_reach_anything, ops)):
            return [self.module]
        return [named for op in ops for named in self._uses.named_by(op)]

    def needed_by(self, function: Operation) -> list[Operation]:
        return list(reachable([function], self._named.__getitem__))

    def fingerprint(self, function: Operation) -> Hashable:
        return _surroundings(function), *(self._structures[op] for op in self.needed_by(function))


def _may_reach_anything(op: Operation) -> bool:
    effects = op.defn.effects
    is_indirect = effects.call and not effects.call.callee
    is_declaration = func.is_function(op) and not op.blocks
    return bool(op.defn.traits & traits.UNKNOWN or effects.global_ or is_indirect or is_declaration)


def _surroundings(op: Operation) -> tuple[DictAttr, ...]:
    return (op.parent.attrs, *_surroundings(op.parent)) if op.parent else ()


def _structure(root: Operation) -> Hashable:
    """Equal for ops that differ only in the names of their values and blocks."""
    numbers: dict[Value | Block, int] = {}

    def numbered(items: Iterable[Value | Block]) -> tuple[int, ...]:
        return tuple(numbers.setdefault(item, len(numbers)) for item in items)

    def parts(op: Operation) -> Iterator[Hashable]:
        yield op.name, op.attrs, op.result_types, tuple(len(one.blocks) for one in op.regions)
        yield numbered(op.operands), numbered(op.results), numbered(op.successors)
        for block in op.blocks:
            yield numbered([block, *block.args]), block.arg_types, len(block.ops)

    return tuple(part for op in root.walk() for part in parts(op))


def _has_floats(root: Operation) -> bool:
    values = (value for op in root.walk() for value in (*op.operands, *op.results))
    return any(isinstance(value.type.element, FloatType) for value in values)
