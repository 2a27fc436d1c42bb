"""Writing an `arith` or `math` op on tensors as a `linalg.generic`, so that fusion can work on it.

    %r = arith.addf %a, %b : tensor<?xf32>

    %r = linalg.generic ins(%a, %b) outs(tensor.empty) { arith.addf %x, %y : f32 }

This is done only beside an op that it could then fuse with. A lone op is one kernel already, and
both a reader and the folds of `canonicalize` make more of it as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from pyir_opt.analysis.shapes import Shapes
from pyir_opt.analysis.shapes.inference import holds_numbers
from pyir_opt.buffers.accesses import destination_of, is_tensor, reads_elements
from pyir_opt.buffers.legality import can_relocate
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.axes import is_dense_and_not_empty
from pyir_opt.dialects.builders import build_dim, build_empty
from pyir_opt.ir import AffineMap, Block, Operation, Region, ShapedType, Value, splat_of, traits
from pyir_opt.ir.builder import Builder
from pyir_opt.rewrite import Miss, Rewriter
from pyir_opt.transforms.elementwise.nest import Readers, before_reshapes

_SCALAR_DIALECTS = ("arith", "math")
_FURTHEST = 8
"""The most readers of an operand, or ops up a chain, that are looked at. It keeps time linear."""


def is_mapped(op: Operation) -> bool:
    """Whether it is a scalar op that is applied to each element of tensors."""
    is_scalar_op = op.defn.traits & traits.ELEMENTWISE and op.defn.dialect_name in _SCALAR_DIALECTS
    return bool(is_scalar_op and is_tensor(op.results[0]))


def generalize_mapped_ops(
    block: Block, rw: Rewriter, shapes: Shapes, has_loops: Callable[[Operation], object]
) -> None:
    """`has_loops` says which other ops of the block the caller is able to fuse."""
    candidates: dict[Operation, None] = {}
    for op in filter(is_mapped, block.ops):
        if miss := _why_not_generic(op, rw, shapes):
            rw.remark(op, f"not fused: {miss.reason}")
        elif not _computes_sizes(op, candidates):
            candidates[op] = None

    def is_partner(op: Operation) -> bool:
        return op in candidates or (op.block is block and bool(has_loops(op)))

    def gains(op: Operation) -> bool:
        return any(map(_is_splat, op.operands)) or any(map(is_partner, _neighbours(op)))

    for op in list(filter(gains, candidates)):
        if op.block:
            rw.replace(op, _build_generic(rw, op, _build_sizes(rw, op, shapes)))
            rw.commit("map-as-generic", op, "made a linalg.generic of it, to be fused")


def _why_not_generic(op: Operation, rw: Rewriter, shapes: Shapes) -> Miss | None:
    tensors = list(filter(is_tensor, (*op.operands, *op.results)))
    if not all(is_dense_and_not_empty(value.type) for value in tensors):
        return Miss("it has a tensor that is unranked or empty, or has an encoding")
    if any(isinstance(value.type.element, ShapedType) for value in tensors):
        return Miss("its elements are vectors")
    if op.defn.traits & traits.MAY_ALIAS:  # It is a select.
        condition, first, second = op.operands
        if not (is_tensor(condition) or shapes.same_extents(first, second, op)):
            return Miss("it picks one of two whole tensors, whose extents may differ")
        if not (verdict := can_relocate(rw.aliases, op.result)):
            return Miss(verdict.reason)
    return None


def _computes_sizes(op: Operation, candidates: dict[Operation, None]) -> bool:
    """Arithmetic on a few integers that come from no kernel is left to the shape analysis."""
    return all(
        holds_numbers(value.type) and value.op and not (value.op.regions or value.op in candidates)
        for value in filter(is_tensor, op.operands)
    )


def _is_splat(value: Value) -> bool:
    source = before_reshapes(value)
    return is_tensor(value) and bool(splat_of(source) or source.made_by(tensor.splat, linalg.fill))


def _neighbours(op: Operation) -> Iterator[Operation]:
    """Its consumers, its producers, and some of the other ops that read its operands."""
    for reader in Readers(op).ops:
        if reader.defn is tensor.extract_slice:
            yield from Readers(reader).ops
        elif reader.defn is tensor.extract and reader.parent:
            yield reader.parent
        else:
            yield reader
    for value in filter(is_tensor, op.operands):
        source = before_reshapes(value)
        if part := source.made_by(tensor.extract_slice):
            source = before_reshapes(part[tensor.SOURCE])
        view = linalg.structured(source.op) if source.op else None
        if source.op and not (view and view.reductions and len(view.inits) == 1):
            yield source.op  # No reader can take in a reduction.
        users = islice(value.users, _FURTHEST)
        yield from (user for user in users if user is not op and reads_elements(user, value))


def _build_sizes(rw: Rewriter, op: Operation, shapes: Shapes) -> list[Value]:
    """One size for each `?` in the op's results.

    They are asked of a tensor further up the chain, since one that is asked for its size must
    exist in full, and so cannot be a temporary of a group.
    """
    shape, like = op.results[0].type.shape, next(filter(is_tensor, op.operands))
    start = destination_of(like)
    if start and start.type.shape == shape and (empty := start.made_by(tensor.empty)):
        return empty[tensor.DYNAMIC_SIZES]
    for _ in range(_FURTHEST if None in shape else 0):
        maker = like.op
        if not (maker and maker.block is op.block and maker.defn.traits & traits.ELEMENTWISE):
            break
        alike = (x for x in maker.operands if x.type.shape == like.type.shape)
        if not (source := next((x for x in alike if shapes.same_extents(x, like, maker)), None)):
            break
        like, op = source, maker
    rw.before(op)
    return [build_dim(rw, like, axis) for axis, extent in enumerate(shape) if extent is None]


def _build_generic(rw: Rewriter, op: Operation, sizes: list[Value]) -> Operation:
    inputs = list(dict.fromkeys(filter(is_tensor, op.operands)))
    rw.before(op)
    inits = [build_empty(rw, result.type, sizes) for result in op.results]

    block = Block([value.type.element for value in inputs + inits])
    for arg in block.args:
        arg.name = "%in" if arg.index < len(inputs) else "%out"
    # The scalar condition of a select is used in the body as it is.
    elements = dict(zip(inputs, block.args, strict=False))
    operands = [elements.get(value, value) for value in op.operands]
    types = [result.type.element for result in op.results]
    scalar = Operation(op.defn, operands, types, op.attrs, [], (), op.origin)
    body = Builder(block, op.origin)
    body.insert(scalar)
    body.build(linalg.yield_, list(scalar.results))

    rank = op.results[0].type.rank
    maps = [AffineMap.identity(rank)] * len(block.args)
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * rank, len(inputs))
    return rw.build(linalg.generic, inputs, inits, attrs=attrs, regions=[Region(block)])
