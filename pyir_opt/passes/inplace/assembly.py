"""A pad or a concat always allocates. Written as insertions, it can use a dead buffer."""

from __future__ import annotations

from itertools import accumulate

from pyir_opt.analysis.destinations import Destinations
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.mixed import Mixed, merge, split
from pyir_opt.ir import FloatType, IntegerType, Operation, Value, traits
from pyir_opt.passes.inplace.spares import Spares
from pyir_opt.rewrite import Rewriter

ASSEMBLERS = (tensor.pad, tensor.concat)


def assemble_in_spare(rw: Rewriter, spares: Spares, op: Operation) -> None:
    """pad(x) -> x inserted into a fill, and concat(x, y) -> x and y inserted side by side"""
    result, is_pad = op.result, op.defn is tensor.pad
    parts = op.operands[:1] if is_pad else op.operands
    sizes = [_sizes(part, spares.live.destinations) for part in parts]
    offsets = _pad_offsets(op) if is_pad else _concat_offsets(op)
    if not (offsets and all(sizes) and (spare := spares.find(result, op))):
        return
    whole = spares.take(spare, op, result)
    if is_pad:
        border = op.body.terminator.operands[0]
        if border.op and border.block is op.body:
            border = rw.insert(border.op.clone()).result
        whole = rw.build(linalg.fill, [border], [whole]).result
    for part, offset, size in zip(parts, offsets, sizes, strict=True):
        bounds: list[Mixed] = [offset, size, [1] * len(size)]
        static, dynamic = zip(*(split(mixed) for mixed in bounds), strict=True)
        attrs = [key(numbers) for key, numbers in zip(tensor.SLICE_KEYS, static, strict=True)]
        insertion = rw.build(tensor.insert_slice, part, whole, *dynamic, attrs=attrs)
        whole = insertion.result
    rw.set_results(insertion, [result])  # liveness knows that value
    rw.erase(op)
    rw.commit("assemble-in-spare", op, f"builds {result!r} in the dead buffer of {spare!r}")


def _sizes(part: Value, destinations: Destinations) -> Mixed:
    """Empty unless each is a number above 0, or a value that the program has at hand."""
    first = destinations.shape_root(part).op
    given = first.operands if first and first.block and first.defn.traits & traits.UNSET else []
    known = len(given) == part.type.shape.count(None) and 0 not in part.type.shape
    return merge(part.type.shape, given) if known else []


def _pad_offsets(pad: Operation) -> list[Mixed]:
    """Empty unless a fill can make the border."""
    *steps, end = pad.body.ops
    border = end.operands[0]
    uniform = all(op.defn.traits & traits.CONSTANT for op in steps) and border not in pad.body.args
    fillable = isinstance(border.type, FloatType | IntegerType)
    return tensor.padding(pad)[:1] if uniform and fillable and not pad[tensor.NOFOLD] else []


def _concat_offsets(concat: Operation) -> list[Mixed]:
    """Empty unless they are all numbers."""
    axis, rank = concat[tensor.DIM], concat.result.type.rank
    extents = [part.type.shape[axis] for part in concat.operands]
    if None in extents:
        return []
    starts = accumulate((extent or 0 for extent in extents[:-1]), initial=0)
    return [[start if one == axis else 0 for one in range(rank)] for start in starts]
