"""Ops that have the same form on memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyir_opt.dialects import arith, memref, tensor
from pyir_opt.ir import OpDef, Operation, Type, Value, integer_of, traits
from pyir_opt.passes.one_shot_bufferize.ops.table import converts

if TYPE_CHECKING:
    from pyir_opt.passes.one_shot_bufferize.functions import FunctionConverter as Converter


def _rebuild(
    c: Converter, op: Operation, types: Sequence[Type], defn: OpDef | None = None
) -> Operation:
    """Builds the op again with other results. The new op takes over the regions."""
    if op.block and op.parent and op.parent.defn.traits & traits.FIXED_BODY:
        c.rw.at_start(op.block)  # It must stay under its `vector.mask`.
    regions, op.regions = op.regions, ()
    new = Operation(defn or op.defn, op.operands, types, op.attrs, regions, origin=op.origin)
    return c.rw.insert(new)


@converts("vector.transfer_write", "linalg.softmax")
def write_to_destinations(c: Converter, op: Operation) -> Sequence[Value]:
    assert op.defn.effects.written
    destinations = [op.operands[position] for position in op.defn.effects.written(op)]
    _rebuild(c, op, ())
    return destinations


@converts("vector.transfer_read")
def _read_from_buffer(c: Converter, op: Operation) -> Sequence[Value]:
    return _rebuild(c, op, op.result_types).results


@converts("vector.gather", "vector.scatter")
def _access_at_offsets(c: Converter, op: Operation) -> Sequence[Value]:
    """An offset counts elements in row-major order, which only contiguous memory follows."""
    c.rw.set_operand(op, 0, c.memory.contiguous(op.operands[0], op))
    return (write_to_destinations if op.defn.effects.written else _read_from_buffer)(c, op)


@converts("tensor.dim")
def _dim(c: Converter, op: Operation) -> Sequence[Value]:
    """An empty tensor that is only asked for its extents must not cost an allocation."""
    buffer, axis = op.operands[0], integer_of(op.operands[1])
    if buffer.made_by(memref.alloc) and axis is not None and axis in range(buffer.type.rank):
        return [c.memory.index(c.memory.extent(buffer, axis))]
    return _rebuild(c, op, op.result_types, memref.dim).results


@converts("tensor.rank", "tensor.extract")
def _query(c: Converter, op: Operation) -> Sequence[Value]:
    defn = memref.rank if op.defn is tensor.rank else memref.load
    return _rebuild(c, op, op.result_types, defn).results


@converts("tensor.insert")
def _insert(c: Converter, op: Operation) -> Sequence[Value]:
    _rebuild(c, op, (), memref.store)
    return [op[tensor.DEST]]


@converts("arith.select")
def _select(c: Converter, op: Operation) -> Sequence[Value]:
    condition, *buffers = op.operands
    type = c.common_type(op.result, buffers)
    buffers = [c.memory.fit(buffer, type, op) for buffer in buffers]
    return c.rw.build(arith.select, condition, *buffers, types=[type]).results
