"""The folds of `vector` ops: splats, poison, and ops that undo each other.

They stand together because each holds for many ops. What looks further than an op's operands is a
rule, in `passes/canonicalize/vector`.
"""

from __future__ import annotations

from pyir_opt.dialects.arith.numbers import width_of
from pyir_opt.dialects.folds import FOLD_OF_CONSTANTS, Folded, Known, folds, merge_casts, poison
from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.vector.base import SOURCE, shape_of
from pyir_opt.dialects.vector.elements import (
    DYNAMIC_POSITION,
    POISON_INDEX,
    STATIC_POSITION,
    extract,
    extract_strided_slice,
    from_elements,
    insert,
    insert_strided_slice,
    step,
    to_elements,
)
from pyir_opt.dialects.vector.layouts import (
    SHUFFLE_MASK,
    bitcast,
    broadcast,
    deinterleave,
    interleave,
    shape_cast,
    shuffle,
    transpose,
)
from pyir_opt.dialects.vector.masks import MASK_DIM_SIZES, constant_mask, create_mask
from pyir_opt.ir import DenseAttr, FloatAttr, Operation, Value, VectorType
from pyir_opt.ir.elements import storage_size

_MOVES = (extract, extract_strided_slice, broadcast, transpose, shape_cast, shuffle, interleave)


def repeated_scalar(value: Value) -> Value | None:
    """The scalar that a value is, or that it is a broadcast of."""
    source = op[SOURCE] if (op := value.made_by(broadcast)) else value
    return None if isinstance(source.type, VectorType) else source


folds(broadcast, shape_cast, bitcast, extract_strided_slice)(merge_casts)


@folds(extract, insert)
def _use_poison_position(op: Operation, known: Known, *operands: Value) -> Folded:
    """x[-1] -> poison"""
    position = merge(op[STATIC_POSITION], map(known.integer, op[DYNAMIC_POSITION]))
    return poison() if POISON_INDEX in position else None


@folds(*_MOVES, insert, insert_strided_slice)
def _move_splat(op: Operation, known: Known, *operands: Value) -> Folded:
    """move(splat) -> splat, and move(poison) -> poison"""
    indices = op[DYNAMIC_POSITION] if op.defn in (extract, insert) else []
    first, *others = (
        poison() if known.is_poison(value) else known.splat(value)
        for value in operands[: len(operands) - len(indices)]
    )
    return first if all(other is first for other in others) else None


@folds(bitcast)
def _bitcast_splat(op: Operation, known: Known, x: Value) -> Folded:
    """bitcast(splat) -> splat, if each new element is made of whole old ones"""
    if known.is_poison(x):
        return poison()
    old, new = width_of(x.type), width_of(op.result.type)
    if not (splat := known.splat(x)) or not old or new % old:
        return None
    bits = splat.bits if isinstance(splat, FloatAttr) else splat.value % (1 << old)
    return DenseAttr.from_bits(op.result.type, [sum(bits << at for at in range(0, new, old))])


@folds(shuffle)
def _shuffle_with_poison(op: Operation, known: Known, *operands: Value) -> Folded:
    """shuffle(constants) -> constant, in which the first element stands in for poison"""
    attrs = [known.constant(value) for value in operands if not known.is_poison(value)]
    constants = [attr for attr in attrs if isinstance(attr, DenseAttr)]
    if op.result.type.rank > 1 or not constants or len(constants) < len(attrs):
        return None
    size, border = storage_size(op.result.type.element), operands[0].type.count or 0
    elements = []
    for index in op[SHUFFLE_MASK]:
        attr = known.constant(operands[index >= border])
        at = index - border if index >= border else index
        if index == POISON_INDEX or not isinstance(attr, DenseAttr):
            attr, at = constants[0], 0
        elements.append(attr.data if attr.is_splat else attr.data[at * size : (at + 1) * size])
    return DenseAttr.of(op.result.type, b"".join(elements))


@folds(to_elements)
def _list_known_elements(op: Operation, known: Known, x: Value) -> Folded:
    """to_elements(from_elements(a, b)) -> a, b"""
    inner = x.made_by(from_elements)
    return inner.operands if inner else None


@folds(interleave)
def _undo_deinterleave(op: Operation, known: Known, even: Value, odd: Value) -> Folded:
    """interleave(deinterleave(x)) -> x"""
    inner = even.made_by(deinterleave)
    return inner[SOURCE] if inner and inner.results == (even, odd) else None


@folds(deinterleave)
def _undo_interleave(op: Operation, known: Known, x: Value) -> Folded:
    """deinterleave(interleave(a, b)) -> a, b"""
    inner = x.made_by(interleave)
    return inner.operands if inner else None


@FOLD_OF_CONSTANTS.on(create_mask, constant_mask, step)
def _fold_uniform_mask(op: Operation, known: Known, *sizes: Value) -> Folded:
    """A mask that is all on or all off -> constant"""
    # Any other mask stays an op, as does `step`: a machine has instructions for them.
    if op.defn is not constant_mask:
        return None
    numbers, shape = op[MASK_DIM_SIZES], shape_of(op.result.type) or (1,)
    return 0 if 0 in numbers else 1 if numbers == shape else None
