"""Ops that repeat, reorder or reinterpret the elements of whole vectors."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.arith.numbers import unsigned, width_of, wrapped
from pyir_opt.dialects.numeric import LEAVES_UNSET, Array, check_size, dtype_of, np
from pyir_opt.dialects.shaped import CAST_FORMAT
from pyir_opt.dialects.vector.base import (
    A_FIXED_VECTOR,
    A_VECTOR,
    ANY_VECTOR,
    LHS,
    RESULT,
    RHS,
    SOURCE,
    Axis,
    axes_of,
    dialect,
    same_element,
    shape_of,
    vector_of,
)
from pyir_opt.dialects.vector.elements import POISON_INDEX
from pyir_opt.ir import (
    Derived,
    DictAttr,
    FloatType,
    Key,
    Operation,
    Result,
    Type,
    TypeOf,
    VectorType,
    require,
)
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import INT64_ARRAY
from pyir_opt.ir.traits import TAKES_LANES
from pyir_opt.syntax import Draft, Form, Name, Printer

PERMUTATION = Key("permutation", INT64_ARRAY)
SHUFFLE_MASK = Key("mask", INT64_ARRAY)


@dialect.op(
    "broadcast",
    TAKES_LANES,
    operands=[SOURCE.typed(ANY)],
    results=[RESULT],
    effects=PURE,
    check_types=[same_element(SOURCE, "source operand")],
    format=CAST_FORMAT,
)
def broadcast(op: Operation, x: Array) -> Array:
    """Repeats a scalar or a vector along new leading axes, and along its axes of extent 1."""
    source, shape = op[SOURCE].type, shape_of(op.result.type)
    lanes = x.shape[: x.ndim - source.rank]
    aligned = x.reshape(lanes + (1,) * (len(shape) - source.rank) + shape_of(source))
    return np.broadcast_to(aligned, lanes + shape)


@broadcast.checks_types
def _check_broadcast(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    if source is result.element:
        return
    require(isinstance(source, VectorType), "source type is not a vector")
    require(source.rank <= result.rank, "source rank higher than destination rank")
    trailing = axes_of(result)[result.rank - source.rank :]
    for old, new in zip(axes_of(source), trailing, strict=True):
        require(old in (new, Axis(1)), f"dimension mismatch ({old} vs. {new})")


@dialect.op(
    "transpose",
    operands=[SOURCE],
    results=[RESULT],
    attrs=[PERMUTATION],
    effects=PURE,
    check_types=[same_element(SOURCE, "operand")],
    format="$source `,` $permutation attr-dict `:` type($source) `to` type($result)",
)
def transpose(op: Operation, x: Array) -> Array:
    """Reorders the axes: axis `i` of the result is axis `permutation[i]` of the source."""
    return x.transpose(op[PERMUTATION])


@transpose.checks_types
def _check_transpose(op: Operation) -> None:
    source, result, order = shape_of(op[SOURCE].type), shape_of(op.result.type), op[PERMUTATION]
    require(len(source) == len(result), f"vector result rank mismatch: {len(result)}")
    require(len(order) == len(result), f"transposition length mismatch: {len(order)}")
    seen = set()
    for extent, axis in zip(result, order, strict=True):
        require(0 <= axis < len(source), f"transposition index out of range: {axis}")
        require(axis not in seen, f"duplicate position index: {axis}")
        require(extent == source[axis], f"dimension size mismatch at: {axis}")
        seen.add(axis)


# ---- Two vectors


def _shuffled_type(first: Type, mask: Sequence[int]) -> Type:
    require(mask, "invalid mask length")
    return vector_of([Axis(len(mask)), *axes_of(first)[1:]], first.element)


class ShuffleForm(Form):
    """The type of the result is not written. It follows from an operand and the mask together."""

    rule = 'VALUE "," VALUE integers [dict] ":" type "," type'

    def read(
        self,
        op: Draft,
        lhs: Name,
        rhs: Name,
        mask: list[int],
        attrs: DictAttr | None,
        lhs_type: Type,
        rhs_type: Type,
    ) -> None:
        op.use([lhs], lhs_type)
        op.use([rhs], rhs_type)
        op.add_attrs(attrs)
        op.set(SHUFFLE_MASK(tuple(mask)))
        op.types = [_shuffled_type(lhs_type, mask)]

    def write(self, op: Operation, p: Printer) -> str:
        mask, attrs = list(op[SHUFFLE_MASK]), p.attrs(op, SHUFFLE_MASK)
        return f" {p.values(op.operands)} {mask}{attrs} : {p.types(op.operands)}"


@dialect.op(
    "shuffle",
    operands=[LHS.typed(A_FIXED_VECTOR), RHS.typed(A_FIXED_VECTOR)],
    results=[RESULT.typed(A_VECTOR)],
    attrs=[SHUFFLE_MASK],
    effects=PURE,
    check_types=[same_element(LHS, "first operand v1"), same_element(RHS, "second operand v2")],
    infer=lambda op: [_shuffled_type(op[LHS].type, op[SHUFFLE_MASK])],
    format=ShuffleForm(),
)
def shuffle(op: Operation, x: Array, y: Array) -> Array:
    """Joins two vectors along their first axis, and picks the positions that the mask lists."""
    return np.concatenate(np.atleast_1d(x, y))[list(op[SHUFFLE_MASK])]


@LEAVES_UNSET.on(shuffle)
def _poisoned_rows(op: Operation, x: Array, y: Array) -> Array:
    rows: Array = np.array(op[SHUFFLE_MASK]) == POISON_INDEX
    return np.reshape(rows, (-1, *[1] * (op.result.type.rank - 1)))


@shuffle.checks_types
def _check_shuffle(op: Operation) -> None:
    (lhs, rhs), result, mask = op.operand_types, op.result.type, op[SHUFFLE_MASK]
    require(lhs.rank == rhs.rank and result.rank == max(1, lhs.rank), "rank mismatch")
    require(lhs.shape[1:] == rhs.shape[1:] == result.shape[1:], "dimension mismatch")
    require(result is _shuffled_type(lhs, mask), "mask length mismatch")
    rows = shape_of(lhs)[0] + shape_of(rhs)[0] if lhs.rank else 2
    for number, index in enumerate(mask, 1):
        require(POISON_INDEX <= index < rows, f"mask index #{number} out of range")


def _doubled(type: Type) -> Type:
    *leading, last = axes_of(type) or [Axis(1)]
    return vector_of([*leading, Axis(2 * last.extent, last.scalable)], type.element)


def _halved(type: Type) -> Type:
    *leading, last = axes_of(type) or [Axis(1)]
    even = "the trailing dimension of the source vector has an even number of elements"
    require(last.extent % 2 == 0, f"failed to verify that {even}")
    return vector_of([*leading, Axis(last.extent // 2, last.scalable)], type.element)


_DOUBLE = "failed to verify that type of 'result' is double the width of the inputs"
_HALF = (
    "failed to verify that the trailing dimension of the results is half the width of source "
    "trailing dimension"
)


@dialect.op(
    "interleave",
    operands=[LHS.typed(ANY_VECTOR), RHS.typed(TypeOf(LHS.typed(ANY_VECTOR)))],
    results=[RESULT.typed(Derived(LHS, _doubled, _DOUBLE, A_VECTOR))],
    effects=PURE,
    format="$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)",
)
def interleave(op: Operation, x: Array, y: Array) -> Array:
    """Takes elements from two vectors in turn, along the last axis."""
    return np.stack([x, y], -1).reshape(shape_of(op.result.type))


@dialect.op(
    "deinterleave",
    operands=[SOURCE.typed(A_VECTOR)],
    results=[Result(name, Derived(SOURCE, _halved, _HALF, A_VECTOR)) for name in ("even", "odd")],
    effects=PURE,
    format="$source attr-dict `:` type($source) `->` type($even)",
    result_hint=lambda _: ("res1", "res2"),
)
def deinterleave(op: Operation, x: Array) -> tuple[Array, Array]:
    """The elements at the even positions of the last axis, and those at the odd ones."""
    return x[..., ::2], x[..., 1::2]


# ---- Casts


@dialect.op("shape_cast", operands=[SOURCE], results=[RESULT], effects=PURE, format=CAST_FORMAT)
def shape_cast(op: Operation, x: Array) -> Array:
    """The same elements in row-major order, in another shape."""
    return x.reshape(shape_of(op.result.type))


@shape_cast.checks_types
def _check_shape_cast(op: Operation) -> None:
    source, result = types = op[SOURCE].type, op.result.type
    require(source.element is result.element, "has different source and result element types")
    scalable = [sum(axis.scalable for axis in axes_of(type)) for type in types]
    for what, (old, new) in ("elements", (source.count, result.count)), ("scalable dims", scalable):
        require(old == new, f"has different number of {what} at source ({old}) and result ({new})")


@dialect.op("bitcast", operands=[SOURCE], results=[RESULT], effects=PURE, format=CAST_FORMAT)
def bitcast(op: Operation, x: Array) -> Array:
    """The bits of each row as elements of another type. The first element has the lowest bits."""
    source, result = op[SOURCE].type, op.result.type
    dtype = dtype_of(result)
    check_size([x.size, width_of(source)])
    if isinstance(source.element, FloatType):
        x = x.view(f"u{x.itemsize}")
    bits = unsigned(x, source)[..., None] >> np.arange(width_of(source), dtype=np.uint64) & 1
    regrouped = bits.reshape(*shape_of(result), width_of(result))
    words = (regrouped << np.arange(width_of(result), dtype=np.uint64)).sum(-1)
    if isinstance(result.element, FloatType):
        return np.asarray(words).astype(f"u{dtype.itemsize}").view(dtype)
    return wrapped(words, result)


def row_bits(type: Type) -> int:
    """The bits in a scalar, or along the last axis of a vector."""
    return width_of(type) * (shape_of(type) or [1])[-1]


@bitcast.checks_types
def _check_bitcast(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    same_rank = "failed to verify that all of {source, result} have same rank"
    require(source.rank == result.rank, same_rank)
    for axis in range(source.rank - 1):
        require(source.shape[axis] == result.shape[axis], f"dimension size mismatch at: {axis}")
    what = "minor 1-D vectors" if source.rank else "0-D vector element types"
    require(
        row_bits(source) == row_bits(result), f"source/result bitwidth of the {what} must be equal"
    )
