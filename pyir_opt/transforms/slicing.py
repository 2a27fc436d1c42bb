"""Builds a linalg op again on slices of its operands, for one trip of the loops around it.

A slice keeps its rank, and starts where the trip does. So the op keeps its indexing maps, and only
its types change:

    %y = linalg.exp ins(%x : tensor<4x8xf32>) ...

    %s = tensor.extract_slice %x[%i, 0] [1, 8] [1, 1]
    %y = linalg.exp ins(%s : tensor<1x8xf32>) ...

Nothing here knows the kind of loop. `tile` cuts one op into tiles in `scf.for` loops, and `lower`
cuts the members of a group into rows in an `scf.forall`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyir_opt.buffers.accesses import is_memref
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import build_slice, op_for
from pyir_opt.dialects.mixed import Mixed
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.ir.builder import Builder


class Box(NamedTuple):
    """Where a slice lies in a tensor or a memref. Its elements are adjacent on every axis."""

    offsets: Mixed
    sizes: Mixed

    @property
    def bounds(self) -> list[Mixed]:
        """The offsets, the sizes and the strides."""
        return [self.offsets, self.sizes, [1] * len(self.sizes)]

    def extract(self, builder: Builder, whole: Value) -> Value:
        defn = op_for(whole.type, "subview" if is_memref(whole) else "extract_slice")
        return build_slice(builder, defn, [whole], self.bounds).result

    def insert(self, builder: Builder, part: Value, whole: Value) -> Value:
        tensors = [part, whole]
        return build_slice(builder, tensor.insert_slice, tensors, self.bounds, whole.type).result


def on_slices(op: Operation, operands: Sequence[Value], starts: Mapping[int, Value]) -> Operation:
    """Returns a detached copy of the op that takes these operands.

    `starts` has the position at which the slices start, for each loop that is cut. A `linalg.index`
    now counts from there, so that position is added to it. A named op's body is fixed, so one
    that has such an index becomes a `linalg.generic`.
    """
    copy = op.clone()
    copy.set_operands(operands)
    inits = operands[len(operands) - len(copy.results) :]
    for result, init in zip(copy.results, inits, strict=True):
        result.type = init.type
    for index in copy.body.ops if copy.regions else ():
        if index.defn is linalg.index and (start := starts.get(index[linalg.DIM])):
            if copy.defn.traits & traits.FIXED_BODY and (view := linalg.structured(copy)):
                copy.defn, copy.attrs = linalg.generic, linalg.generalized_attrs(view)
            users = list(index.result.users)
            shifted = Builder().after(index).build(arith.addi, start, index.result).result
            for user in users:
                user.replace_operand(index.result, shifted)
    return copy
