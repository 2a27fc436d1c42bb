"""Forgets where ops came from."""

from __future__ import annotations

from pyir_opt.ir import Operation, Origin
from pyir_opt.ir.locations import UNKNOWN_LOC
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def strip_debuginfo(root: Operation, rw: Rewriter) -> None:
    """Make the location of every op and block argument unknown."""
    for op in root.walk():
        located = [arg for block in op.blocks for arg in block.args if arg.location]
        if located or op.origin.written is not UNKNOWN_LOC:
            # Diagnostics still point into the input.
            op.origin = Origin(op.origin.source, op.origin.offset, UNKNOWN_LOC)
            for arg in located:
                arg.location = None
            rw.touch(op)
    if rw.edits:
        rw.commit("strip-locations", root)
