"""The last step of `lower`: rewrites valid IR that upstream MLIR 22 rejects or miscompiles.

It rewrites only what `lower` has built. It comes after the lowering of groups, since slicing their
members removes most of the dynamic extents that upstream stumbles on.
"""

from __future__ import annotations

from collections.abc import Container

from pyir_opt.buffers.aliases import WRITABLE, Aliases
from pyir_opt.buffers.legality import can_replace
from pyir_opt.dialects import arith, func, linalg, tensor
from pyir_opt.dialects.builders import build_dim, build_dims, build_empty, build_index, build_slice
from pyir_opt.dialects.scalars import Scalar
from pyir_opt.ir import I64, Operation, TensorType, Value
from pyir_opt.passes.lower.site import NestBuilder
from pyir_opt.rewrite import Rewriter


def work_around_upstream(root: Operation, rw: Rewriter, original: Container[Operation]) -> None:
    """`original` has the ops that were there before `lower`."""
    for op in root.walk():
        if op.defn in _WORKAROUNDS and op.block and op not in original:
            _WORKAROUNDS[op.defn](op, rw.before(op))
    _copy_passed_slices(root, rw, original)


def _replace_expansion(op: Operation, rw: Rewriter) -> None:
    """`--expand-strided-metadata` crashes on an expansion of one axis into two dynamic ones:

        tensor.expand_shape %x [[0, 1]] output_shape [%b, %s] : tensor<?xf32> into tensor<?x?xf32>

    It becomes a copy, or a `tensor.reshape` if a write through it must reach the caller.
    """
    source, type, groups = op[tensor.SOURCE], op.result.type, op[tensor.REASSOCIATION]
    if not tensor.is_ambiguous(type.shape, groups):
        return
    shape = tensor.output_shape(op)
    if not rw.aliases.origins(op.result) & WRITABLE:
        nests = NestBuilder(rw)

        def element() -> Scalar:
            return nests.read(source, [nests.offset(group, shape) for group in groups])

        rw.replace(op, [nests.map(element, [], build_empty(rw, type, op[tensor.DYNAMIC_SIZES]))])
        rw.commit("copy-expansion", op, "made a copy of a reshape with two dynamic extents")
    # Upstream copies a slice before a `tensor.reshape`. That would lose a write, so the op stays.
    elif not (rw.aliases.is_slice(op.result) and any(rw.aliases.writes(op.result))):
        sizes = [n if isinstance(n, Value) else build_index(rw, n) for n in shape]
        # The conversion to LLVM takes a shape of integers, but not one of indices.
        sizes = [rw.build(arith.index_cast, size, types=[I64]).result for size in sizes]
        packed = rw.build(tensor.from_elements, sizes, types=[TensorType((len(sizes),), I64)])
        rw.replace(op, rw.build(tensor.reshape, source, packed.result, types=[type]))
        rw.commit("reshape-expansion", op, "made a tensor.reshape of one with two dynamic extents")


def _drop_scalar_transpose(op: Operation, rw: Rewriter) -> None:
    """The verifier crashes on an empty permutation:

        linalg.transpose ins(%x : tensor<f32>) outs(%e : tensor<f32>) permutation = []

    It becomes its input, or a copy of that.
    """
    if not op[linalg.PERMUTATION]:
        source, _ = op.operands
        can_share = can_replace(rw.aliases, op.result, source)
        rw.replace(op, [source if can_share else _copy(source, rw)])
        rw.commit("drop-scalar-transpose", op, "removed a transpose of a single element")


def _drop_empty_pieces(op: Operation, rw: Rewriter) -> None:
    """Bufferization fails on an empty piece, whose subview at offset 3 it finds out of bounds:

        tensor.concat dim(0) %x, %none : (tensor<3xf32>, tensor<0xf32>) -> tensor<3xf32>

    Such pieces are left out. The result has elements, so some piece remains.
    """
    pieces = [piece for piece in op.operands if 0 not in piece.type.shape]
    if pieces != op.operands:
        rw.set_operands(op, pieces)
        rw.commit("drop-empty-pieces", op, "removed the empty pieces of a concatenation")


def _fill_empty_pad(op: Operation, rw: Rewriter) -> None:
    """Bufferization fails in the same way on the subview for an empty source:

        tensor.pad %none low[2] high[0] {...} : tensor<0xf32> to tensor<2xf32>

    The result is all border, so it becomes a fill.
    """
    source = op[tensor.SOURCE]
    if 0 not in source.type.shape:
        return
    sizes = []
    for axis, (low, high) in enumerate(zip(*tensor.padding(op), strict=True)):
        if op.result.type.shape[axis] is None:
            assert isinstance(low, int) and isinstance(high, int)
            terms = build_dim(rw, source, axis), build_index(rw, low + high)
            sizes.append(rw.build(arith.addi, *terms).result)
    empty = build_empty(rw, op.result.type, sizes)
    rw.replace(op, rw.build(linalg.fill, op.body.terminator.operands, [empty]))
    rw.commit("fill-empty-pad", op, "made a fill of a pad with nothing inside")


def _crop_to_window(op: Operation, rw: Rewriter) -> None:
    """`--linalg-fold-unit-extent-dims` fails on a window that has one place and leaves pixels over.

    With the loop over its places gone, the window's own loop must span the whole axis.
    """
    view = linalg.structured(op)
    assert view
    image, read = view.inputs[0], view.maps[0]
    shape, ends = list(image.type.shape), read.evaluate([(n or 1) - 1 for n in view.extents])
    for axis, index in enumerate(read.results):
        places = [view.extents[loop] for loop in index.dims if loop not in view.reductions]
        if places == [1] and shape[axis] and all(view.extents[loop] for loop in index.dims):
            shape[axis] = ends[axis] + 1
    if tuple(shape) != image.type.shape:
        sizes = [build_dim(rw, image, axis) if n is None else n for axis, n in enumerate(shape)]
        box = [0] * len(shape), sizes, [1] * len(shape)
        type = TensorType(tuple(shape), image.type.element)
        rw.set_operand(op, 0, build_slice(rw, tensor.extract_slice, [image], box, type).result)
        rw.commit("crop-image", op, "cropped its image to the one window that is read")


_WINDOWS = """
    conv_2d_nchw_fchw conv_2d_ngchw_gfchw depthwise_conv_2d_nchw_chw
    pooling_nchw_max pooling_nchw_sum
"""
_WORKAROUNDS = {
    **{linalg.dialect.ops[name]: _crop_to_window for name in _WINDOWS.split()},
    tensor.expand_shape: _replace_expansion,
    linalg.transpose: _drop_scalar_transpose,
    tensor.concat: _drop_empty_pieces,
    tensor.pad: _fill_empty_pad,
}


def _copy_passed_slices(root: Operation, rw: Rewriter, original: Container[Operation]) -> None:
    """A slice with dynamic strides that is returned or passed to a call is read as contiguous:

        %s = tensor.extract_slice %x[0, 0] [%m, %n] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
        return %s

    Bufferization casts `memref<?x?xf32, strided<[?, 1]>>` to `memref<?x?xf32>` there. It makes the
    copy that is needed only if the types show that the strides differ.
    """
    contiguous: set[Value] = set()
    for op in root.walk():
        for index, value in enumerate(op.operands if op.defn in (func.return_, func.call) else ()):
            has_dynamic_strides = None in value.type.shape[1:]
            if has_dynamic_strides and _may_be_slice(rw.aliases, value, original, contiguous):
                rw.set_operand(op, index, _copy(value, rw.before(op)))
                rw.commit("copy-slice", op, "copied a slice with dynamic strides")


def _may_be_slice(
    aliases: Aliases, value: Value, original: Container[Operation], contiguous: set[Value]
) -> bool:
    """`contiguous` collects the values that cannot be one, so that each is searched only once."""
    reached, pending = {value}, [value]
    while pending:
        value = pending.pop()
        if value.made_by(tensor.extract_slice) and value.op not in original:
            return True
        for source in aliases.sources[value]:
            if source not in reached and source not in contiguous:
                reached.add(source)
                pending.append(source)
    contiguous.update(reached)
    return False


def _copy(value: Value, rw: Rewriter) -> Value:
    empty = build_empty(rw, value.type, build_dims(rw, value))
    return rw.build(linalg.copy, [value], [empty]).result
