"""The form on memrefs of each op that does not pass control on.

A conversion gets an op whose tensor operands have been replaced by their buffers already. It builds
before the op, and returns a value for each result. It may write to any destination, since `copies`
has seen to those that were still needed.
"""

from __future__ import annotations

from pyir_opt.analysis.bufferization.ties import is_elementwise
from pyir_opt.dialects import linalg
from pyir_opt.ir import Operation
from pyir_opt.passes.one_shot_bufferize.ops import accesses, border, creation, views
from pyir_opt.passes.one_shot_bufferize.ops.table import BY_NAME, Conversion

__all__ = ["Conversion", "accesses", "border", "conversion_of", "creation", "views"]


def conversion_of(op: Operation) -> Conversion | None:
    if linalg.INDEXING.of(op):
        return accesses.write_to_destinations
    if is_elementwise(op) and op.defn.dialect_name in ("arith", "math", "complex"):
        return creation.elementwise
    return BY_NAME.get(op.name)
