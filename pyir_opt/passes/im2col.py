"""Turns a channels-last convolution into a copy of its windows and one matrix product."""

from __future__ import annotations

from math import prod
from typing import Annotated

from pyir_opt.buffers.legality import ALLOWED, Verdict, can_relocate
from pyir_opt.ir import Operation
from pyir_opt.ir.elements import storage_size
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.convolutions import Convolution, build_product, convolution_of
from pyir_opt.transforms.products import ops_in_order
from pyir_opt.transforms.transposes import Transposer, is_identity, permuted


@define_pass(on="func.func")
def im2col(
    func: Operation,
    rw: Rewriter,
    *,
    max_mib: Annotated[int, "The most MiB that the windows of one convolution may take."] = 32,
) -> None:
    """Write channels-last convolutions as matrix products over gathered windows."""
    transposer = Transposer(rw)
    for op in ops_in_order(func):
        if not (conv := convolution_of(op)):
            continue
        verdict = _suits(conv, max_mib) and can_relocate(rw.aliases, op.result)
        if not verdict:
            rw.remark(op, f"stays a convolution: {verdict.reason}")
            continue
        transposer.before(op)
        rw.replace(op, [build_product(conv, transposer)])
        rw.commit("im2col", op, "became a matrix product")


def _suits(conv: Convolution, max_mib: int) -> Verdict:
    if not is_identity(conv.result_order):
        return Verdict("its channels come first, so run channels-last before this pass")
    extents = permuted(conv.view.extents, conv.rows + conv.groups + conv.terms)
    count = prod(extent for extent in extents if extent is not None)
    size = count * storage_size(conv.view.inputs[0].type.element)
    if size > max_mib << 20 and conv.windows_overlap:
        return Verdict(f"its windows would take more than {max_mib} MiB")
    return ALLOWED
