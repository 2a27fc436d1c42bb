"""`--bisect`: finds the first rewrite after which the results differ or the IR is invalid.

The pipeline runs as under `--verify-semantics`. Once a pass is found at fault, a binary search
replays it from the input, each time stopping it after some number of rewrites.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from pyir_opt.debug.diff import Snapshot, spell_diff
from pyir_opt.debug.listing import Lister
from pyir_opt.debug.rewrites import RewriteLimit
from pyir_opt.debug.semantics import SemanticsChecker
from pyir_opt.ir import Diagnostic, IRError, Module, Origin
from pyir_opt.rewrite import PassCrash, Rewrite, Step, run_steps
from pyir_opt.runtime import DataFile, Difference, functions_overlapping
from pyir_opt.syntax import PrintOptions


class _Harm(NamedTuple):
    what: str
    leaves_valid_ir: bool


class Bisector(SemanticsChecker):
    """`read_input` gives a new copy of the module that the pipeline starts from."""

    def __init__(
        self,
        read_input: Callable[[], Module],
        options: PrintOptions,
        data: DataFile | None,
        entry: str,
        *,
        strict: bool,
    ) -> None:
        super().__init__(data, entry, strict=strict)
        self.read_input = read_input
        self.options = options
        self.rewrites: list[tuple[str, Origin]] = []
        """The name and the place of each rewrite that the current pass, the suspect, has made."""
        self.earlier_rewrites = 0

    def before_pass(self, step: Step, module: Module) -> None:
        super().before_pass(step, module)
        self.earlier_rewrites += len(self.rewrites)
        self.rewrites = []

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        self.rewrites.append((rewrite.name, rewrite.origin))

    def blame(self, step: Step, found: Difference) -> Exception:
        """Blames one rewrite. If the pass did its harm outside any rewrite, blames the pass."""
        return self._first_harmful_rewrite() or super().blame(step, found)

    def after_failure(self, step: Step, module: Module) -> None:
        super().after_failure(step, module)
        if error := self._first_harmful_rewrite():
            raise error

    def _first_harmful_rewrite(self) -> IRError | None:
        harm_after = cache(self._harm_after)
        counts = range(1, len(self.rewrites) + 1)
        harmless = bisect_left(counts, True, key=lambda count: harm_after(count) is not None)
        harm = harm_after(harmless + 1) if harmless < len(counts) else None
        return harm and self._accuse(harmless, harm)

    def _harm_after(self, count: int) -> _Harm | None:
        assert self.reference
        module, suspect = self._suspects_input(), self.begun[-1]
        rounded = functions_overlapping(module, suspect.rounding_targets(module))
        try:
            run_steps(module, [suspect], [RewriteLimit(count)])
        except PassCrash as crash:
            invalid = crash.__cause__
            reason = invalid.diagnostic.message if isinstance(invalid, IRError) else crash
            return _Harm(f"left invalid IR: {reason}", leaves_valid_ir=False)
        found = self.reference.difference(module, rounded, is_external=suspect.is_external)
        return found and _Harm(f"changed what {found.function} does: {found.what}", True)

    def _suspects_input(self) -> Module:
        """Runs the earlier passes again, since a clone may list users in another order."""
        module = self.read_input()
        run_steps(module, self.begun[:-1])
        return module

    def _accuse(self, harmless: int, harm: _Harm) -> IRError:
        (name, origin), suspect = self.rewrites[harmless], self.begun[-1]
        number = self.earlier_rewrites + harmless + 1
        error = IRError(
            f"rewrite {number}, '{name}' in the pass '{suspect.name}', {harm.what}",
            origin,
            Diagnostic("note", f"--rewrite-limit={number - 1} stops just before it"),
        )
        generic = self.options.generic or not harm.leaves_valid_ir
        lister = Lister(self.options._replace(generic=generic))
        module, replay = self._suspects_input(), _LastRewrite(harmless + 1, lister)
        with suppress(PassCrash):
            run_steps(module, [suspect], [replay])
        error.add_note(spell_diff(name, replay.before, Snapshot.of(module, lister)))
        return error


class _LastRewrite(RewriteLimit):
    """Lists the module before the last rewrite, in the same run, so that new values keep names."""

    def __init__(self, limit: int, lister: Lister) -> None:
        super().__init__(limit)
        self.lister = lister

    def before_pass(self, step: Step, module: Module) -> None:
        self.module = module
        self._remember_if_last()

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        super().after_rewrite(step, rewrite)
        self._remember_if_last()

    def _remember_if_last(self) -> None:
        if self.remaining == 1:
            self.before = Snapshot.of(self.module, self.lister)
