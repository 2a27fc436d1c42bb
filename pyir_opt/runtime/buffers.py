"""Runs in-place ops, which really overwrite the arrays that they are given."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyir_opt.buffers.accesses import is_writable_argument
from pyir_opt.buffers.aliases import MEMORY, Aliases
from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.ir import AnyTensorType, Operation, written_operands
from pyir_opt.runtime.unset import Partial, marked, mask_of, plain, source_of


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
