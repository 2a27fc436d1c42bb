"""Writes the elements of a small `dense_resource` constant in the op itself.

torch-mlir makes a blob of every parameter, down to the shortest bias. Many rewrites of other
tools understand only `dense` elements, and some fail on a blob.
"""

from __future__ import annotations

from typing import Annotated

from pyir_opt.dialects import arith
from pyir_opt.dialects.numeric import to_attr
from pyir_opt.ir import Operation, ResourceAttr
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.weights import read_weight, size_in_bytes


@define_pass()
def inline_blobs(
    root: Operation,
    rw: Rewriter,
    *,
    limit: Annotated[int, "A blob of more bytes stays one."] = 256,
) -> None:
    """Turn small `dense_resource` constants into `dense` ones."""
    for op in root.walk():
        if op.defn is arith.constant and isinstance(op[arith.VALUE], ResourceAttr):
            type = op.result.type
            if size_in_bytes(type) <= limit and (array := read_weight(op.result)) is not None:
                rw.set_attr(op, arith.VALUE.name, to_attr(array, type))
                rw.commit("inline-blobs", op)
