"""Erases the functions and globals that nothing needs."""

from typing import Annotated

from pyir_opt.ir import Operation
from pyir_opt.ir.symbols import has_hidden_symbols
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def symbol_dce(
    root: Operation,
    rw: Rewriter,
    *,
    keep_bodies: Annotated[bool, "Erase only globals and declarations."] = False,
) -> None:
    """Erase the private symbols that nothing names."""
    if has_hidden_symbols(root):
        from pyir_opt.transforms.dead_symbols import erase_unused_symbols

        erase_unused_symbols(root, rw, lambda symbol: not (keep_bodies and symbol.blocks))
