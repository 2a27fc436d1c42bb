"""From the graph level to the loop level. Each module here lowers one family of `nn` ops."""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.ir import Operation, Value
from pyir_opt.passes.lower import (
    creation,
    elementwise,
    movement,
    products,
    randomness,
    reductions,
    views,
    windows,
)
from pyir_opt.passes.lower.boundaries import copy_leaving_slices
from pyir_opt.passes.lower.expansions import copy_expansions
from pyir_opt.passes.lower.groups import lower_groups
from pyir_opt.passes.lower.site import Site
from pyir_opt.passes.lower.sizes import Reused, RuntimeExtents, symbols_of
from pyir_opt.rewrite import Rewriter, define_pass

_FAMILIES = (creation, elementwise, movement, products, randomness, reductions, views, windows)
LOWERINGS = {defn: lowering for family in _FAMILIES for defn, lowering in family.LOWERINGS.items()}


@define_pass()
def lower(root: Operation, rw: Rewriter) -> None:
    """Turn `nn` ops into linalg, tensor, arith and math ops, and each group into one loop nest."""
    shapes, reused, given = Shapes(root), Reused(rw), set(root.walk())
    # Asked before any edit, since the graph says more about sizes than its loops will.
    known = {op: symbols_of(op, shapes) for op in _inside_first(root) if op.defn.plain in LOWERINGS}
    for op, symbols in known.items():
        if op.block:
            rw.before(op)
            site = Site(op, RuntimeExtents(op, symbols, shapes, reused))
            built = LOWERINGS[op.defn.plain](op, site)
            values = [built] if isinstance(built, Value) else built
            rw.replace(op, list(map(site.cast, values, op.result_types)))
            rw.commit("lower-op", op, f"lowered {op.name}")
    lower_groups(root, rw)
    copy_expansions([op for op in root.walk() if op not in given], rw)
    copy_leaving_slices(root, rw, given)


def _inside_first(parent: Operation) -> Iterator[Operation]:
    """So the lowering of an op with regions finds them lowered already."""
    for op in parent.children:
        yield from _inside_first(op)
        yield op
