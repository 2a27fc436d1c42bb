"""Lowers `nn` ops to `linalg` on tensors, in three steps.

1. Each op is lowered on its own. `sizes` builds its run-time checks, and the module of its family
   builds its results with the helpers in `site`.
2. `groups` turns each `nn.group` into one loop nest, with the help of `rows`.
3. `upstream` rewrites what upstream MLIR would fail to compile.
"""

from __future__ import annotations

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.dialects.builders import build_cast
from pyir_opt.ir import Operation, Value
from pyir_opt.passes.lower import (
    elementwise,
    movement,
    products,
    randomness,
    reductions,
    views,
    windows,
)
from pyir_opt.passes.lower.groups import lower_groups
from pyir_opt.passes.lower.site import Site
from pyir_opt.passes.lower.sizes import RuntimeExtents, known_sizes
from pyir_opt.passes.lower.upstream import work_around_upstream
from pyir_opt.rewrite import Rewriter, define_pass

_FAMILIES = (elementwise, movement, products, randomness, reductions, views, windows)
LOWERINGS = {defn: lowering for family in _FAMILIES for defn, lowering in family.LOWERINGS.items()}


@define_pass()
def lower(root: Operation, rw: Rewriter) -> None:
    """Turn `nn` ops into linalg, tensor, arith and math ops, and each group into one loop nest."""
    original = set(root.walk())
    _lower_ops(root, rw)
    lower_groups(root, rw)
    work_around_upstream(root, rw, original)


def _lower_ops(root: Operation, rw: Rewriter) -> None:
    shapes = Shapes(root)
    # The analysis is asked before any edit, since `nn` ops say more about sizes than loops do.
    known = {op: known_sizes(op, shapes) for op in root.walk() if op.defn.plain in LOWERINGS}
    for op, sizes in known.items():
        if not op.block:
            continue  # Its last user has gone, and so has the op.
        built = LOWERINGS[op.defn.plain](op, Site(RuntimeExtents(op, rw, sizes, shapes)))
        pairs = zip([built] if isinstance(built, Value) else built, op.result_types, strict=True)
        rw.replace(op, [build_cast(rw, value, type) for value, type in pairs])
        rw.commit("lower-op", op, f"lowered {op.name}")
