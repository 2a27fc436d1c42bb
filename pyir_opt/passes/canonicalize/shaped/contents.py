"""Views of a tensor that was just made, and reads of an element whose value is at hand."""

from __future__ import annotations

from pyir_opt.dialects import arith, tensor
from pyir_opt.dialects.builders import build_cast, build_empty
from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.tensor import DEST, INDICES, SOURCE, has_plain_layout
from pyir_opt.ir import INDEX, NO_EFFECT, Operation, Value, effect_of, traits
from pyir_opt.passes.canonicalize.shaped.retyping import knows_all_of
from pyir_opt.rewrite import Outcome, Rewriter, rule

_LARGEST_BODY = 64
"""The most ops that are copied for one element, so that a chain of bodies takes linear time."""


@rule(*tensor.RESHAPES, tensor.extract_slice, tensor.cast)
def reshape_empty(op: Operation, rw: Rewriter) -> Outcome:
    """A view of an empty tensor that nothing else uses -> an empty tensor"""
    source, type = op[SOURCE], op.result.type
    if source.made_by(tensor.empty) and len(source.users) == 1 and has_plain_layout(type):
        return build_empty(rw, type)
    return None


@rule(tensor.cast)
def refine_empty(op: Operation, rw: Rewriter) -> Outcome:
    """cast(empty(n)) -> empty(), if the cast makes that extent static"""
    source, type = op[SOURCE], op.result.type
    if not ((empty := source.made_by(tensor.empty)) and knows_all_of(type, source.type)):
        return None
    sizes = zip(merge(source.type.shape, empty.operands), type.shape, strict=True)
    return build_empty(
        rw, type, [size for size, n in sizes if isinstance(size, Value) and n is None]
    )


@rule(*tensor.RESHAPES)
def reshape_scalars(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(splat(x)) -> splat(x), and likewise for from_elements"""
    maker, type = op[SOURCE].made_by(tensor.splat, tensor.from_elements), op.result.type
    if not (maker and maker.result.type.static and has_plain_layout(type)):
        return None
    return rw.build(maker.defn, maker.operands, types=[type])


@rule(tensor.concat)
def cast_lone_piece(op: Operation, rw: Rewriter) -> Outcome:
    """concat(x) -> cast(x)"""
    return build_cast(rw, op.operands[0], op.result.type) if len(op.operands) == 1 else None


@rule(tensor.insert_slice)
def skip_overwritten_slice(op: Operation, rw: Rewriter) -> Outcome:
    """(x with y at s) with z at s -> x with z at s"""
    inner = op[DEST].made_by(tensor.insert_slice)
    if not inner or len(inner.result.users) > 1 or op[SOURCE] is inner.result:
        return None
    # Both write to the same buffer. If that is no temporary, the first write may be seen.
    if tensor.slice_bounds(inner) != tensor.slice_bounds(op) or rw.aliases.updates_argument(inner):
        return None
    rw.set_operand(op, DEST.position(op), inner[DEST])
    return op


@rule(tensor.extract)
def extract_before_index_cast(op: Operation, rw: Rewriter) -> Outcome:
    """index_cast(x)[i] -> index_cast(x[i])"""
    if not (cast := op[SOURCE].made_by(arith.index_cast)):
        return None
    element = rw.build(tensor.extract, cast.operands[0], op[INDICES]).result
    return rw.build(arith.index_cast, element, types=op.result_types)


@rule(tensor.extract)
def extract_from_generator(op: Operation, rw: Rewriter) -> Outcome:
    """generate(f)[i] -> f(i), if nothing else uses the tensor"""
    generate = op[SOURCE].made_by(tensor.generate)
    if not generate or len(generate.result.users) > 1 or effect_of(generate) != NO_EFFECT:
        return None
    inside = generate.walk()
    is_costly = any(inner.defn.traits & traits.COSTLY for inner in inside)
    if len(inside) > _LARGEST_BODY or (is_costly and op.block is not generate.block):
        return None  # In another block it might run more often than it did.
    mapping = dict(zip(generate.body.args, op[INDICES], strict=True))
    *steps, end = generate.body.ops
    for step in steps:
        rw.insert(step.clone(mapping))
    return mapping.get(end.operands[0], end.operands[0])


@rule(tensor.dim)
def read_extent_of_reshape(op: Operation, rw: Rewriter) -> Outcome:
    """dim(reshape(x, shape), i) -> shape[i]"""
    if not (reshape := op[SOURCE].made_by(tensor.reshape)):
        return None
    extent = rw.build(tensor.extract, reshape[tensor.SHAPE], [op[tensor.AXIS]]).result
    return extent if extent.type is INDEX else rw.build(arith.index_cast, extent, types=[INDEX])


RULES = [
    reshape_empty,
    refine_empty,
    reshape_scalars,
    cast_lone_piece,
    skip_overwritten_slice,
    extract_before_index_cast,
    extract_from_generator,
    read_extent_of_reshape,
]
