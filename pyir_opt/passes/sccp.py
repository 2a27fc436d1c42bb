"""Sparse conditional constant propagation. The work is in `transforms.propagation`."""

from typing import Annotated

from pyir_opt.ir import Operation
from pyir_opt.ir.flow import runs_for_each_element
from pyir_opt.rewrite import Rewriter, define_pass


@define_pass()
def sccp(
    root: Operation,
    rw: Rewriter,
    *,
    straight_line: Annotated[bool, "Also run if there is no branch, loop or call."] = True,
    specialize: Annotated[bool, "Give a private function the constants that it is passed."] = True,
) -> None:
    """Propagate constants through branches, loops and private calls."""
    if straight_line or _has_control_flow(root):
        from pyir_opt.transforms.propagation import propagate_constants

        propagate_constants(root, rw, specialize=specialize)


def _has_control_flow(holder: Operation) -> bool:
    """Whether values pass between blocks or functions. Scalar bodies are not searched."""
    for op in holder.children:
        if op.defn.flow is runs_for_each_element:
            continue
        if op.defn.flow or op.defn.effects.call or (op.regions and _has_control_flow(op)):
            return True
    return False
