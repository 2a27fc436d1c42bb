"""Writes out the maps, the iterators and the body that a named linalg op only implies."""

from __future__ import annotations

from pyir_opt.dialects import is_loaded
from pyir_opt.ir import Operation
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def linalg_generalize_named_ops(root: Operation, rw: Rewriter) -> None:
    """Turn each named linalg op into the `linalg.generic` that it stands for."""
    if not is_loaded("linalg"):
        return
    from pyir_opt.dialects import linalg

    for op in root.walk():
        if op.defn is not linalg.generic and (view := linalg.structured(op)):
            name = op.name
            # The op keeps its operands, results and body, so every buffer stays where it was.
            rw.set_attrs(op, linalg.generalized_attrs(view), linalg.generic)
            rw.commit("generalize", op, f"wrote {name} as a linalg.generic")
