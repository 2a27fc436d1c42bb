"""Ops at the border between tensors and memory: those of `bufferization` and `ml_program`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyir_opt.dialects import bufferization, memref, tensor
from pyir_opt.dialects.mixed import merge
from pyir_opt.ir import Operation, Type, Value
from pyir_opt.ir.layouts import memory_space, strided_layout
from pyir_opt.passes.one_shot_bufferize.memory import contiguous_type
from pyir_opt.passes.one_shot_bufferize.ops.table import converts

if TYPE_CHECKING:
    from pyir_opt.passes.one_shot_bufferize.functions import FunctionConverter as Converter


@converts("bufferization.alloc_tensor")
def _alloc_tensor(c: Converter, op: Operation) -> Sequence[Value]:
    type, space = op.result.type, op[bufferization.MEMORY_SPACE]
    if copied := op[bufferization.COPIED]:
        return [c.memory.duplicate(copied, space or memory_space(copied.type))]
    return [c.memory.allocate(type, merge(type.shape, op[tensor.DYNAMIC_SIZES]), space)]


@converts("bufferization.dealloc_tensor")
def _dealloc_tensor(c: Converter, op: Operation) -> Sequence[Value]:
    """Any other buffer may be a view, or not the function's own."""
    if op.operands[0].made_by(memref.alloc):
        c.rw.build(memref.dealloc, op.operands[0])
    return ()


@converts("bufferization.to_tensor")
def _to_tensor(c: Converter, op: Operation) -> Sequence[Value]:
    (buffer,) = op.operands
    is_sliceable = strided_layout(buffer.type) or not buffer.type.ranked
    return [buffer if is_sliceable else c.memory.contiguous(buffer, op)]


@converts("bufferization.to_buffer")
def _to_buffer(c: Converter, op: Operation) -> Sequence[Value]:
    return [c.memory.fit(op.operands[0], op.result.type, op)]


@converts("bufferization.materialize_in_destination")
def _materialize(c: Converter, op: Operation) -> Sequence[Value]:
    c.memory.copy(*op.operands)
    return op.operands[1:][: len(op.results)]


def _global_memory(c: Converter, op: Operation, type: Type) -> Value:
    assert op.defn.effects.global_
    name = memref.NAME(op[op.defn.effects.global_].path[-1])
    return c.rw.build(memref.get_global, types=[contiguous_type(type)], attrs=[name]).result


@converts("ml_program.global_load", "ml_program.global_load_const")
def _global_load(c: Converter, op: Operation) -> Sequence[Value]:
    buffer = _global_memory(c, op, op.result.type)
    if c.placement.needs.is_borrowed(op.result):
        return [buffer]
    c.rw.remark(op, f"copies {op.result!r}: its global may change while it is needed")
    return [c.memory.duplicate(buffer)]


@converts("ml_program.global_store")
def _global_store(c: Converter, op: Operation) -> Sequence[Value]:
    (value,) = op.operands
    c.memory.copy(value, _global_memory(c, op, value.type))
    return ()
