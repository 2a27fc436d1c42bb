"""Giving a destination to pads and concats.

These ops have none, so a bufferizer always allocates for them. Written as `tensor.insert_slice`s
into a larger tensor, they can use a dead buffer, or have their operand computed in its place.
"""

from __future__ import annotations

from itertools import accumulate

from pyir_opt.buffers.accesses import writer_of
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_empty
from pyir_opt.dialects.mixed import Mixed, merge, split
from pyir_opt.ir import FloatType, IntegerType, OpDef, Operation, Value, defined_before, traits
from pyir_opt.passes.inplace.free_list import FreeList
from pyir_opt.passes.inplace.upstream import meets_another
from pyir_opt.rewrite import Rewriter

ASSEMBLERS = (tensor.pad, tensor.concat)


def assemble_in_free_buffer(rw: Rewriter, free_list: FreeList, op: Operation) -> None:
    """pad(x) -> x inserted into a fill, and concat(x, y) -> x and y inserted side by side"""
    result, is_pad = op.result, op.defn is tensor.pad
    parts = op.operands[:1] if is_pad else op.operands
    sizes = [_sizes(part, free_list.live.aliases) for part in parts]
    offsets = _pad_offsets(op) if is_pad else _concat_offsets(op)
    if not (offsets and all(sizes) and (dead := free_list.find(result, op))):
        return
    if meets_another(free_list.live, result):
        return
    whole = free_list.take(dead, op, result)
    if is_pad:
        whole = _fill_with_border(rw, op, whole)
    for part, offset, size in zip(parts, offsets, sizes, strict=True):
        insertion = _build_slicing(rw, tensor.insert_slice, [part, whole], offset, size)
        whole = insertion.result
    rw.set_results(insertion, [result])  # The liveness analysis knows this value already.
    rw.erase(op)
    rw.commit("assemble-in-free-buffer", op, f"builds {result!r} in the dead buffer of {dead!r}")


def produce_inside_pads(rw: Rewriter, function: Operation) -> None:
    """pad(f(x)) -> f(x) written into the middle of a fill, so that nothing is copied"""
    aliases = rw.aliases
    for pad in [op for op in function.walk() if op.defn is tensor.pad]:
        part, offsets = pad.operands[0], _pad_offsets(pad)
        producer, border = part.op, pad.body.terminator.operands[0]
        if not (producer and offsets and linalg.structured(producer) and len(part.users) == 1):
            continue
        _, position = writer_of(part)
        plain = part.type.rank and part.type.count and len(pad.operands) == 1
        in_time = border.block is pad.body or defined_before(border, producer)
        if not (plain and in_time and producer.block is pad.block):
            continue
        if position in aliases.open_destinations(producer):
            empty = build_empty(rw.before(producer), pad.result.type)
            whole = _fill_with_border(rw, pad, empty)
            bounds: tuple[Mixed, Mixed] = offsets[0], _sizes(part, aliases)
            middle = _build_slicing(rw, tensor.extract_slice, [whole], *bounds)
            rw.set_operand(producer, position, middle.result)
            rw.replace(
                pad, _build_slicing(rw.before(pad), tensor.insert_slice, [part, whole], *bounds)
            )
            rw.commit("produce-inside-pad", pad, f"{part!r} is now written where the pad needs it")


def _fill_with_border(rw: Rewriter, pad: Operation, whole: Value) -> Value:
    border = pad.body.terminator.operands[0]
    if border.op and border.block is pad.body:
        border = rw.insert(border.op.clone()).result
    return rw.build(linalg.fill, [border], [whole]).result


def _build_slicing(
    rw: Rewriter, defn: OpDef, tensors: list[Value], offsets: Mixed, sizes: Mixed
) -> Operation:
    bounds: list[Mixed] = [offsets, sizes, [1] * len(sizes)]
    static, dynamic = zip(*(split(mixed) for mixed in bounds), strict=True)
    attrs = [key(numbers) for key, numbers in zip(tensor.SLICE_KEYS, static, strict=True)]
    return rw.build(defn, *tensors, *dynamic, attrs=attrs)


def _sizes(part: Value, aliases: Aliases) -> Mixed:
    """The part's extents, if each is a number above 0 or a value at hand. Otherwise none."""
    first = None if part.type.static else aliases.shape_root(part).op
    given = first.operands if first and first.block and first.defn.traits & traits.UNSET else []
    known = len(given) == part.type.shape.count(None) and 0 not in part.type.shape
    return merge(part.type.shape, given) if known else []


def _pad_offsets(pad: Operation) -> list[Mixed]:
    """Where the operand goes, if a fill can make the border. Otherwise the list is empty."""
    *steps, end = pad.body.ops
    border = end.operands[0]
    uniform = all(op.defn.traits & traits.CONSTANT for op in steps) and border not in pad.body.args
    grows = all((amount or 0) >= 0 for amount in pad[tensor.LOW] + pad[tensor.HIGH])
    fillable = grows and isinstance(border.type, FloatType | IntegerType)
    return tensor.padding(pad)[:1] if uniform and fillable and not pad[tensor.NOFOLD] else []


def _concat_offsets(concat: Operation) -> list[Mixed]:
    """Where each operand goes, if all that is static. Otherwise the list is empty."""
    axis, rank = concat[tensor.DIM], concat.result.type.rank
    extents = [part.type.shape[axis] for part in concat.operands]
    if None in extents:
        return []
    starts = accumulate((extent or 0 for extent in extents[:-1]), initial=0)
    return [[start if one == axis else 0 for one in range(rank)] for start in starts]
