"""What the readers of a product's result would make of a slice: a copy, or one bias for all."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.buffers.accesses import accumulators, has_scalar_body, is_opaque
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import can_relocate
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Operation, Value, traits
from pyir_opt.passes.merge_products.groups import FURTHEST, Product, is_product
from pyir_opt.transforms.constant_values import Constant, NotComputed, is_reshape, move_axes
from pyir_opt.transforms.layers import readers_of


def _reads(value: Value) -> Iterator[tuple[Operation, Value]]:
    """Yields the readers of the value and of its reshapes, each with what it reads."""
    pending = [(value, 0)]
    for view, depth in pending:
        for reader in readers_of(view):
            yield reader, view
            if is_reshape(reader) and depth < FURTHEST:
                pending.append((reader.result, depth + 1))


def find_copier(value: Value, column: int) -> Operation | None:
    """Returns a reader for which a bufferizer would copy the value, if it were a slice.

    The other slices lie in the gaps between its rows. A kernel reads it all the same, and a reshape
    is still a view unless it joins two rows. But a return, a call, a loop and a `tensor.reshape`
    want a buffer without gaps, and an op that accumulates wants one that no other slice is in.
    """
    row = math.prod(extent or 1 for extent in value.type.shape[column:])
    for reader, view in _reads(value):
        if is_reshape(reader):
            rows = accumulate((n or 1 for n in reversed(reader.result.type.shape)), mul, initial=1)
            copies = reader.defn is tensor.reshape or row not in rows
        else:
            has_flow = reader.defn.traits & (traits.TERMINATOR | traits.REPEATS)
            passes_on = is_opaque(reader) or bool(has_flow and not has_scalar_body(reader))
            copies = passes_on or any(reader.operands[i] is view for i in accumulators(reader))
        if copies:
            return reader
    return None


class Bias(NamedTuple):
    total: Value
    """The product plus its bias."""
    array: Array
    """A compact array over the result, which varies along the column axis at most."""


def read_bias(product: Product, aliases: Aliases, shapes: Shapes) -> Bias | None:
    """Finds an addition of a constant that is a kernel of its own, since only products read it.

    Any other addition is better left to fuse with the elementwise work that follows it.
    """
    result, readers = product.result, readers_of(product.result)
    if len(readers) != 1 or readers[0].result_types != (result.type,):
        return None
    (op,), rank = readers, result.type.rank
    if op.block is not result.block or shapes.may_fail(op) or not can_relocate(aliases, op.result):
        return None
    if not all(is_reshape(reader) or is_product(reader) for reader, _ in _reads(op.result)):
        return None
    addend = _addend(op, result)
    if not (addend and (bias := Constant.of(addend, shapes))):
        return None
    try:
        array = move_axes(bias.read(), range(rank), rank)
    except NotComputed:
        return None
    fits = array.size == array.shape[product.column] and not find_copier(op.result, product.column)
    return Bias(op.result, array) if fits else None


def _addend(op: Operation, value: Value) -> Value | None:
    """What the op adds to each element of the value, if that is all that it does."""
    if view := linalg.structured(op):
        position, (*work, end) = op.operands.index(value), view.body.ops
        in_order = view.maps[position].is_identity and view.maps[-1].is_identity
        if not in_order or len(work) != 1 or end.operands != list(work[0].results):
            return None
        op, value = work[0], view.body.args[position]
    if op.defn.plain.name not in ("arith.addf", "nn.add") or op.operands.count(value) != 1:
        return None
    return op.operands[1 - op.operands.index(value)]
