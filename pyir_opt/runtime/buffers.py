"""Runs in-place ops and memref ops, which really overwrite the arrays that they are given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pyir_opt.buffers.accesses import is_writable_argument
from pyir_opt.buffers.aliases import MEMORY, Aliases
from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported, check_shape, dtype_of
from pyir_opt.dialects.tensor import check_in_bounds
from pyir_opt.ir import (
    INDEX,
    AnyMemRefType,
    AnyTensorType,
    MemRefType,
    Operation,
    TensorType,
    written_operands,
)
from pyir_opt.runtime.unset import Partial, marked, mask_of, plain, source_of

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame


class Arguments:
    """Protects the caller's arrays. A run gets read-only views, or copies of the writable ones."""

    def __init__(self, function: Operation, given: Sequence[Array]) -> None:
        self.arrays: list[Array] = []
        self.writable: dict[int, Array] = {}
        """The buffers whose final contents the caller can rely on, by position."""
        for value, array in zip(function.body.args, given, strict=True):
            if isinstance(value.type, AnyMemRefType):
                array = self.writable[value.index] = new_memory(array, function, is_set=True)
            elif is_writable_argument(value):
                array = self.writable[value.index] = np.array(array, order="C")
            else:
                array = np.asarray(array, order="C").view()
                array.flags.writeable = False
            self.arrays.append(array)
        self._position_of = {id(_owner(array)): index for index, array in self.writable.items()}

    def used_as_outs(self, destination: Array) -> None:
        """Stops tracking this argument, since a bufferizer may or may not write it in place."""
        index = self._position_of.get(id(_owner(destination)))
        if index in self.writable and destination.size:
            del self.writable[index]


def _owner(view: object) -> object:
    """Returns the array that owns the view's memory."""
    while (base := getattr(view, "base", None)) is not None:
        view = base
    return view


def passed_to(callee: Operation, args: Sequence[Array]) -> list[Array]:
    """Copies the tensors that the callee may overwrite, since the caller may still read them."""
    return [
        own_buffer(arg) if isinstance(to.type, AnyTensorType) and is_writable_argument(to) else arg
        for to, arg in zip(callee.body.args, args, strict=True)
    ]


def own_buffer(result: Array) -> Array:
    """Copies a result that should be a new tensor, since NumPy may have returned a view."""
    copy = np.array(result, order="C")
    return marked(copy, result.mask, result.source) if type(result) is Partial else copy


def overwrite(op: Operation, args: Sequence[Array], results: Sequence[Array]) -> list[Array]:
    """Puts the results of an in-place op into the buffers of its destinations."""
    written = []
    for position, result in zip(written_operands(op), results, strict=True):
        buffer = plain(args[position])
        if not buffer.flags.writeable:
            if not Aliases().origins(op.operands[position]) & MEMORY:
                raise Undefined("it overwrites a tensor that belongs to the caller")
            buffer = buffer.copy()  # As with `outs`, only a bufferizer may reuse a memref's memory.
        if buffer.size != result.size or buffer.dtype != result.dtype:
            raise Undefined("the result does not fit the buffer that it overwrites")
        buffer[...] = plain(result).reshape(buffer.shape)
        buffer = buffer.reshape(result.shape)
        written.append(marked(buffer, mask_of(result), source_of([result]) or op))
    return written


def new_memory(contents: Array, source: Operation, *, is_set: bool) -> Array:
    """A memref is always `Partial`, with a mask of its own that stores update."""
    memory = np.array(contents, order="C").view(Partial)
    memory.mask, memory.source = np.full(contents.shape, not is_set), source
    return memory


def _allocate(frame: Frame, op: Operation, sizes: Sequence[Array]) -> list[Array]:
    (type,) = op.result_types if len(op.results) == 1 else (None,)
    if not isinstance(type, MemRefType) or type.layout or len(sizes) != type.shape.count(None):
        raise Unsupported(f"this form of '{op.name}'")
    shape = merge(type.shape, map(int, sizes))
    check_shape(shape, type)
    contents = np.zeros(shape, dtype_of(type))
    frame.run.budget.spend(1, contents.size)
    return [new_memory(contents, op, is_set=False)]


def _address(
    op: Operation, position: int, args: Sequence[Array]
) -> tuple[Partial, tuple[int, ...]]:
    """Returns the memref and the indices. It checks them, since the verifier knows no memref op."""
    types = op.operand_types[position:]
    element = op.result_types + op.operand_types[:position]
    if not (types and isinstance(types[0], MemRefType) and element == (types[0].element,)):
        raise Unsupported(f"this form of '{op.name}'")
    memory, *indices = args[position:]
    if types[1:] != (INDEX,) * memory.ndim or type(memory) is not Partial:
        raise Unsupported(f"this form of '{op.name}'")
    check_in_bounds(indices, memory.shape)
    return memory, tuple(map(int, indices))


def _load(frame: Frame, op: Operation, args: Sequence[Array]) -> list[Array]:
    memory, at = _address(op, 0, args)
    return [marked(np.array(plain(memory)[at]), np.array(memory.mask[at]), memory.source)]


def _store(frame: Frame, op: Operation, args: Sequence[Array]) -> list[Array]:
    memory, at = _address(op, 1, args)
    plain(memory)[at], memory.mask[at] = plain(args[0]), mask_of(args[0])
    return []


def _to_tensor(frame: Frame, op: Operation, args: Sequence[Array]) -> list[Array]:
    """The tensor is a view, as it is in compiled code, so it sees the stores that follow."""
    types = [type(one) for one in (*op.operand_types, *op.result_types)]
    if types != [MemRefType, TensorType] or type(memory := args[0]) is not Partial:
        raise Unsupported(f"this form of '{op.name}'")
    given, wanted = op.operands[0].type, op.result.type
    if (given.shape, given.element) != (wanted.shape, wanted.element):
        raise Unsupported(f"this form of '{op.name}'")
    view = plain(memory).view()
    view.flags.writeable = False  # The memory is not the tensor's own, for an in-place op to take.
    return [marked(view, memory.mask, memory.source)]


TO_TENSOR = "bufferization.to_tensor"
MEMREF_OPS = {
    TO_TENSOR: _to_tensor,
    "memref.alloc": _allocate,
    "memref.alloca": _allocate,
    "memref.load": _load,
    "memref.store": _store,
}
"""These are looked up by name, since they are unknown ops to everything but the interpreter."""
