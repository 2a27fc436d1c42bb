"""Forgets where ops came from."""

from __future__ import annotations

from pyir_opt.ir import Operation
from pyir_opt.ir.locations import UNKNOWN_LOC
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def strip_debuginfo(root: Operation, rw: Rewriter) -> None:
    """Make the location of every op and block argument unknown."""
    for op in root.walk():
        if op.origin.written is not UNKNOWN_LOC:
            rw.set_location(op, UNKNOWN_LOC)
        for block in op.blocks:
            for arg in block.args:
                if arg.location not in (None, UNKNOWN_LOC):
                    rw.set_location(arg, UNKNOWN_LOC)
    if rw.edits:
        rw.commit("strip-locations", root)
