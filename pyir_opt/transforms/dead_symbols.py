"""Erases the private symbols that nothing names, or nothing but other such symbols."""

from __future__ import annotations

from collections.abc import Callable

from pyir_opt.analysis.symbols import SymbolUses
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter


def erase_unused_symbols(
    root: Operation, rw: Rewriter, may_go: Callable[[Operation], bool]
) -> None:
    """The symbols that `may_go` refuses stay, and so do those that they name."""
    if unused := SymbolUses(root).unused(may_go):
        # They may name each other, so the module is valid again only when all have gone.
        for symbol in unused:
            if symbol.block:
                rw.erase(symbol)
                rw.remark(symbol, "erased, since nothing that stays names it")
        rw.commit("erase-unused-symbols", unused[0])
