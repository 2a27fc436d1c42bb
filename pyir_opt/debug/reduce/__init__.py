"""Shrinks a program while it stays interesting, by delta debugging.

Each edit in `edits` is tried at all of its sites at once, then at half of them, and so on down to
one. A candidate counts only if it is valid IR and smaller than the best so far.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pyir_opt.debug.reduce.edits import EDITS, Edit
from pyir_opt.ir import IRError, Module, Operation
from pyir_opt.rewrite import PassCrash, Rewriter, Step, define_pass, run_steps
from pyir_opt.syntax import print_ir


class Reducer:
    """Keeps the program as text, so that what is tested is exactly what the user will get."""

    def __init__(
        self, module: Module, read: Callable[[str], Module], is_interesting: Callable[[str], bool]
    ) -> None:
        self.text = print_ir(module)
        """The smallest interesting program so far."""
        self.ops = count_ops(module)
        self.read = read
        self.is_interesting = is_interesting

    def shrink(self) -> Iterator[None]:
        """Yields after each success, and ends when no edit helps."""
        before = None
        while before != self.text:
            before = self.text
            for edit in EDITS:
                yield from self._sweep(edit)

    def _sweep(self, edit: Edit[Any]) -> Iterator[None]:
        """Tries an edit from the last site backwards, since an op's users must go first."""
        width = end = sites = self._count_sites(edit)
        while width:
            start = max(end - width, 0)
            if self._try(edit, slice(start, end)):
                sites = self._count_sites(edit)
                yield
            end = min(start, sites)
            if end == 0:
                width, end = min(width, sites) // 2, sites

    def _count_sites(self, edit: Edit[Any]) -> int:
        return len(edit.sites(self.read(self.text)))

    def _try(self, edit: Edit[Any], chosen: slice) -> bool:
        @define_pass()
        def apply(root: Operation, rw: Rewriter) -> None:
            edit.apply(edit.sites(root)[chosen], rw)

        module = self.read(self.text)
        try:
            run_steps(module, [Step(apply, {})])
        except PassCrash as crash:
            if isinstance(crash.__cause__, IRError):
                return False  # the verifier has refused it
            raise
        text, ops = print_ir(module), count_ops(module)
        if (ops, len(text)) >= (self.ops, len(self.text)) or not self.is_interesting(text):
            return False
        self.text, self.ops = text, ops
        return True


def count_ops(module: Module) -> int:
    return len(module.walk()) - 1
