"""An `expand_shape` that makes two dynamic axes of one is replaced: upstream compiles none.

This comes last, since in a group's loop most of those axes have shrunk to 1.
"""

from __future__ import annotations

from collections.abc import Iterable

from pyir_opt.buffers.aliases import WRITABLE
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import build_empty, build_index
from pyir_opt.ir import I64, AffineMap, Block, Operation, Region, TensorType, Value
from pyir_opt.ir.builder import Builder
from pyir_opt.rewrite import Rewriter


def copy_expansions(ops: Iterable[Operation], rw: Rewriter) -> None:
    for op in ops:
        if op.defn is not tensor.expand_shape:
            continue
        if not tensor.is_ambiguous(op.result.type.shape, op[tensor.REASSOCIATION]):
            continue
        # A write through a view of an argument must still reach the caller.
        if not rw.aliases.origins(op.result) & WRITABLE:
            rw.replace(op, _copy(op, rw.before(op)))
            rw.commit("copy-expansion", op, "made a copy of a reshape with two dynamic extents")
        elif not (rw.aliases.is_slice(op.result) and any(rw.aliases.writes(op.result))):
            # Upstream would copy a slice for `tensor.reshape`, and a write would go to the copy.
            rw.replace(op, _view(op, rw.before(op)))
            rw.commit(
                "reshape-expansion", op, "made a tensor.reshape of one with two dynamic extents"
            )


def _view(op: Operation, rw: Rewriter) -> Operation:
    sizes = [n if isinstance(n, Value) else build_index(rw, n) for n in tensor.output_shape(op)]
    # Upstream's conversion to LLVM takes a shape of integers, but not one of indices.
    sizes = [rw.build(arith.index_cast, size, types=[I64]).result for size in sizes]
    shape = rw.build(tensor.from_elements, sizes, types=[TensorType((len(sizes),), I64)])
    return rw.build(tensor.reshape, op.operands[0], shape.result, types=op.result_types)


def _copy(op: Operation, rw: Rewriter) -> Operation:
    source, *dynamic = op.operands
    type, shape = op.result.type, tensor.output_shape(op)
    sizes = [n if isinstance(n, Value) else build_index(rw, n) for n in shape]
    block = Block([type.element])
    block.args[0].name = "%out"
    body, indices = Builder(block, op.origin), []
    for group in op[tensor.REASSOCIATION]:
        offset, *minor = [body.build(linalg.index, attrs=[linalg.DIM(i)]).result for i in group]
        for axis, position in zip(group[1:], minor, strict=True):
            offset = body.build(arith.muli, offset, sizes[axis]).result
            offset = body.build(arith.addi, offset, position).result
        indices.append(offset)
    body.build(linalg.yield_, body.build(tensor.extract, source, indices).results)
    empty = build_empty(rw, type, dynamic)
    attrs = linalg.generic_attrs([AffineMap.identity(type.rank)], [linalg.PARALLEL] * type.rank, 0)
    return rw.build(linalg.generic, [], [empty], attrs=attrs, regions=[Region(block)])
