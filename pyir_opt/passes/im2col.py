"""Turns a channels-last convolution into a copy of its windows and one matrix product."""

from __future__ import annotations

from math import inf, prod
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
    strips_above: Annotated[int, "Copy rows of windows, if whole ones take more KiB."] = 8 << 10,
    limit: Annotated[int, "Leave a convolution whose copy would take more KiB."] = 64 << 10,
    max_growth: Annotated[int, "Copy an image of unknown size at most this many times."] = 32,
) -> None:
    """Write channels-last convolutions as matrix products over gathered windows."""
    transposer = Transposer(rw)
    for op in ops_in_order(func):
        if not (conv := convolution_of(op)):
            continue
        is_large = _size_of_copy(conv, in_strips=False) > strips_above << 10
        in_strips = is_large and conv.strip_count > 0
        verdict = _suits(conv, in_strips, limit, max_growth) and can_relocate(rw.aliases, op.result)
        if not verdict:
            rw.remark(op, f"stays a convolution: {verdict.reason}")
            continue
        transposer.before(op)
        rw.replace(op, [build_product(conv, transposer, in_strips=in_strips)])
        products = "a product for each row of its window" if in_strips else "a product"
        rw.commit("im2col", op, f"became {products}")


def _suits(conv: Convolution, in_strips: bool, limit: int, max_growth: int) -> Verdict:
    if not is_identity(conv.result_order):
        return Verdict("its channels come first, so run channels-last before this pass")
    if not conv.windows_overlap:
        return ALLOWED
    if _size_of_copy(conv, in_strips) > limit << 10:
        return Verdict(f"the copy of its windows would take more than {limit} KiB")
    # The limit says nothing of an image whose size is unknown, so bound the copy by the image.
    is_unknown = None in permuted(conv.view.extents, conv.rows[1:] + conv.groups + conv.terms)
    if is_unknown and _growth(conv) > max_growth:
        return Verdict(f"its windows may take over {max_growth} times an image of unknown size")
    return ALLOWED


def _growth(conv: Convolution) -> float:
    """How many times as large as a big image the copy of its windows is."""
    sides = permuted(conv.view.extents, conv.window)
    return prod(inf if side is None else side for side in sides) / prod(conv.strides)


def _size_of_copy(conv: Convolution, in_strips: bool) -> int:
    """In bytes, with 1 for each unknown extent."""
    extents = list(conv.view.extents)
    if in_strips:
        extents[conv.rows[1]], extents[conv.window[0]] = conv.strip_count, 1
    copied = permuted(extents, conv.rows + conv.groups + conv.terms)
    count = prod(extent for extent in copied if extent is not None)
    return count * storage_size(conv.view.inputs[0].type.element)
