"""Masks take in their constant sizes, and an op loses a mask that is all on or all off.

`create_mask` and `constant_mask` make a corner: element [i, j] is on if i < a and j < b. A block
of a corner is again a corner, whose sizes count from where the block starts.
"""

from __future__ import annotations

import operator

from pyir_opt.dialects import arith, vector
from pyir_opt.dialects.builders import build_constant, build_index
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.dialects.memref import ALIGNMENT
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.dialects.vector import BASE, MASK, OWN_MASK, PASS_THRU, SOURCE, UNIT, VALUE, Axis
from pyir_opt.ir import (
    I1,
    SEGMENTS,
    DenseAttr,
    FloatType,
    IntAttr,
    MemRefType,
    Operation,
    Type,
    Value,
    constant_of,
    integer_of,
    number_attr,
)
from pyir_opt.ir.layouts import strided_layout
from pyir_opt.ir.types import is_scalable
from pyir_opt.passes.canonicalize.vector.moves import MOVES
from pyir_opt.passes.canonicalize.vector.windows import Window, axes_in, window_of
from pyir_opt.rewrite import Miss, Outcome, Rewriter, rule

# ---- Corners


_Size = int | Value | None
"""How much of an axis is on. None is all of it, which no number can say of a scalable axis."""


def _sizes_of(corner: Operation) -> list[_Size]:
    axes = axes_in(corner.result.type) or [UNIT]
    if corner.defn is vector.constant_mask:
        pairs = zip(corner[vector.MASK_DIM_SIZES], axes, strict=True)
        return [None if size == axis.extent else size for size, axis in pairs]
    return list(map(_known_size, corner.operands, axes))


def _known_size(size: Value, axis: Axis) -> _Size:
    if (number := integer_of(size)) is not None:
        return _clamped(number, axis)
    if product := size.made_by(arith.muli):
        for scale, factor in product.operands, product.operands[::-1]:
            # A huge factor could make the product wrap around.
            if scale.made_by(vector.vscale) and axis.extent <= (integer_of(factor) or 0) < 2**31:
                return None
    return size


def _clamped(size: int, axis: Axis) -> int | None:
    return None if size >= axis.extent and not axis.scalable else max(size, 0)


def _build_uniform(rw: Rewriter, is_on: bool, type: Type) -> Value:
    bit = number_attr(is_on, I1)
    return build_constant(rw, bit if type is I1 else DenseAttr.filled(type, bit))


def _build_constant_corner(rw: Rewriter, sizes: list[_Size], type: Type) -> Value | None:
    if 0 in sizes or all(size is None for size in sizes):
        return _build_uniform(rw, 0 not in sizes, type)
    numbers = []
    for size, axis in zip(sizes, axes_in(type) or [UNIT], strict=True):
        if isinstance(size, Value) or (size and axis.scalable):
            return None
        numbers.append(size or axis.extent)
    attrs = [vector.MASK_DIM_SIZES(tuple(numbers))]
    return rw.build(vector.constant_mask, attrs=attrs, types=[type]).result


@rule(vector.create_mask)
def inline_mask_sizes(op: Operation, rw: Rewriter) -> Outcome:
    """create_mask(constants) -> constant_mask, or a constant that is all on or all off"""
    return _build_constant_corner(rw, _sizes_of(op), op.result.type)


def _sizes_from(window: Window, corner: Operation) -> list[_Size] | None:
    """What remains of each size of the corner, from where the window starts."""
    left: list[_Size] = []
    for size, start, span in zip(_sizes_of(corner), window.starts, window.spans, strict=True):
        if isinstance(size, int) and isinstance(start, int):
            left.append(_clamped(size - start, span))
        elif size is None or start == 0:
            left.append(size)
        else:
            return None  # To subtract from a size that is not known could wrap around.
    return left


@rule(*MOVES)
def move_corner(op: Operation, rw: Rewriter) -> Outcome:
    """move(create_mask(sizes)) -> create_mask(other sizes), and likewise for constant_mask"""
    corner, type = op[SOURCE].made_by(vector.create_mask, vector.constant_mask), op.result.type
    window = window_of(op) if corner and corner.result.type.rank else None
    if not (corner and window and (left := _sizes_from(window, corner))):
        return None
    if 0 in left:
        return _build_uniform(rw, False, type)
    # An axis that the block drops may still turn it all off. An axis of extent 1 can say so too.
    dropped = [axis for axis, size in enumerate(left) if size and axis not in window.along]
    along = [
        dropped.pop(0) if dropped and axis is None and span == UNIT else axis
        for axis, span in zip(window.along, window.axes, strict=True)
    ]
    if dropped:
        return None
    sizes = [None if axis is None else left[axis] for axis in along]
    if constant := _build_constant_corner(rw, sizes, type):
        return constant
    if corner.defn is vector.constant_mask or window.repeats:
        return None

    def operand(size: _Size, axis: int | None) -> Value:
        if isinstance(size, int):
            return build_index(rw, size)
        return build_index(rw, 1) if axis is None else corner.operands[axis]

    return rw.build(vector.create_mask, list(map(operand, sizes, along)), types=[type])


@rule(arith.cmpi)
def compare_steps(op: Operation, rw: Rewriter) -> Outcome:
    """step < n -> all on or all off, if the first step and the last agree"""
    steps, bound = op.operands
    limit = ACTUAL.splat(bound) if steps.made_by(vector.step) else None
    if not isinstance(limit, IntAttr) or limit.value < 0 or is_scalable(steps.type):
        return None
    last, predicate = (steps.type.count or 0) - 1, op[arith.CMPI_PREDICATE]
    compare = getattr(operator, predicate[-2:])
    # The answer can only change at the limit.
    answers = {compare(step, limit.value) for step in (0, min(limit.value, last), last)}
    return _build_uniform(rw, answers.pop(), op.result.type) if len(answers) == 1 else None


# ---- Ops under a mask

_LOADS = (vector.maskedload, vector.expandload, vector.gather)
_STORES = (vector.maskedstore, vector.compressstore, vector.scatter)


@rule(vector.mask)
def unwrap_mask(op: Operation, rw: Rewriter) -> Outcome:
    """mask(all on) { op } -> op, and a mask around no op -> what it yields"""
    inner, passthru = vector.masked_op(op), op[vector.PASSTHRU]
    if inner and not ACTUAL.equals(op[MASK], 1):
        return None
    if inner and _mask_orders_sum(inner):
        return Miss("without a mask, the contraction would add its accumulator last")
    if passthru and not inner:
        if not vector.selects_yielded(op):
            return None
        return rw.build(arith.select, op[MASK], op.body.terminator.operands[0], passthru)
    rw.replace(op, rw.inline_body(op.body))
    return op


def _mask_orders_sum(op: Operation) -> bool:
    is_of_floats = op.defn is vector.contract and isinstance(op.result.type.element, FloatType)
    return is_of_floats and vector.adds_accumulator_last(op)


@rule(vector.transfer_read, vector.transfer_write)
def drop_full_mask(op: Operation, rw: Rewriter) -> Outcome:
    """A transfer whose mask is all on -> one without a mask"""
    if not ((mask := op[OWN_MASK]) and ACTUAL.equals(mask, 1)):
        return None
    rw.set_operands(op, op.operands[:-1])
    rw.set_attrs(op, op.attrs.updated(SEGMENTS((*op[SEGMENTS][:-1], 0))))
    return op


@rule(*_LOADS, *_STORES)
def skip_masked_access(op: Operation, rw: Rewriter) -> Outcome:
    """A load whose mask is all off -> its pass-through, and such a store -> nothing"""
    if not ACTUAL.equals(op[MASK], 0):
        return None
    return op[PASS_THRU] if op.defn in _LOADS else [op[BASE]] * len(op.results)


@rule(vector.maskedload, vector.expandload, vector.maskedstore, vector.compressstore)
def unmask_access(op: Operation, rw: Rewriter) -> Outcome:
    """A masked load or store whose mask is all on -> a plain one"""
    if not (ACTUAL.equals(op[MASK], 1) and _is_row_of_memory(op)):
        return None
    attrs = [] if (alignment := op[ALIGNMENT]) is None else [ALIGNMENT(alignment)]
    if op.defn in _LOADS:
        return rw.build(vector.load, op[BASE], op[INDICES], attrs=attrs, types=op.result_types)
    return rw.build(vector.store, op[VALUE], op[BASE], op[INDICES], attrs=attrs)


@rule(vector.gather, vector.scatter)
def access_in_a_row(op: Operation, rw: Rewriter) -> Outcome:
    """A gather or a scatter at the offsets 0, 1, 2, ... -> a masked load or store"""
    if not (_is_row_of_memory(op) and _counts_up(op[vector.OFFSET_VECTOR])):
        return None
    defn = vector.maskedload if op.defn is vector.gather else vector.maskedstore
    # The alignment is dropped. It holds for the lanes that are on, and the first may be off.
    return rw.build(defn, op[BASE], op[INDICES], op[MASK], op.operands[-1], types=op.result_types)


def _is_row_of_memory(op: Operation) -> bool:
    """Whether the access is of a vector that a plain load or store could move."""
    base, moved = op[BASE].type, op.operands[-1].type
    layout = strided_layout(base) if isinstance(base, MemRefType) else None
    most_axes = base.rank if op.defn in (vector.maskedload, vector.maskedstore) else 1
    return bool(layout and layout.strides[-1:] == (1,)) and moved.rank <= most_axes


def _counts_up(offsets: Value) -> bool:
    attr = constant_of(offsets)
    if not isinstance(attr, DenseAttr) or attr.is_splat:
        return bool(offsets.made_by(vector.step))
    if attr.type.element is I1:
        return False  # Offsets are signed, so `true` is -1.
    return all(offset == i for i, offset in enumerate(attr.integers()))


RULES = [
    inline_mask_sizes,
    move_corner,
    compare_steps,
    unwrap_mask,
    drop_full_mask,
    skip_masked_access,
    unmask_access,
    access_in_a_row,
]
