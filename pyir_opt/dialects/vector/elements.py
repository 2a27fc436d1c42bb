"""Ops that take parts out of a vector, put parts into one, or make one of scalars."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.mixed import STATIC_PART, merge
from pyir_opt.dialects.numeric import LEAVES_UNSET, Array, Undefined, np
from pyir_opt.dialects.shaped import CAST_FORMAT
from pyir_opt.dialects.vector.base import (
    A_FIXED_VECTOR,
    A_VECTOR,
    DEST,
    RESULT,
    SOURCE,
    VALUE,
    Axis,
    axes_of,
    dialect,
    same_element,
    shape_of,
    vector_of,
    vector_or_scalar,
    vectors,
)
from pyir_opt.ir import (
    INDEX,
    Derived,
    Invalid,
    Key,
    Operands,
    Operation,
    Results,
    Type,
    TypeOf,
    VectorType,
    require,
)
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import INT64, INT64_LIST

POISON_INDEX = -1
"""As a position or in a shuffle's mask, it says that any value will do there."""

DYNAMIC_POSITION = Operands("dynamic_position", INDEX)
STATIC_POSITION = Key("static_position", STATIC_PART)

_POSITION = "custom<DynamicIndexList>($dynamic_position, $static_position)"
_INTO = "attr-dict `:` type($value) `into` type($dest)"
_FROM = "attr-dict `:` type($result) `from` type($source)"

_LIKE_DEST = RESULT.typed(
    TypeOf(DEST, "failed to verify that all of {dest, result} have same type")
)


# ---- By position. One that is out of bounds gives poison, so these ops may be speculated.


def _position(op: Operation, whole: Array, dynamic: Sequence[Array]) -> tuple[int, ...] | None:
    """Returns None if the position is outside the vector."""
    position = tuple(merge(op[STATIC_POSITION], map(int, dynamic)))
    inside = all(0 <= i < extent for i, extent in zip(position, whole.shape, strict=False))
    return position if inside else None


def _check_position(op: Operation, whole: Type, vector: str, allowed: str = "") -> None:
    position = op[STATIC_POSITION]
    require(
        position.count(None) == len(op[DYNAMIC_POSITION]),
        "mismatch between dynamic and static positions",
    )
    require(
        len(position) <= whole.rank,
        f"expected position attribute of rank no greater than {vector} rank",
    )
    for number, (index, extent) in enumerate(zip(position, shape_of(whole), strict=False), 1):
        require(
            index is None or POISON_INDEX <= index < extent,
            f"expected position attribute #{number} to be a non-negative integer smaller than "
            f"the corresponding {vector} dimension{allowed}",
        )


def _is_0d(type: Type) -> bool:
    return isinstance(type, VectorType) and not type.rank


def _part_type(op: Operation, whole: Type) -> Type:
    """The type of what lies at the op's position."""
    return vector_or_scalar(axes_of(whole)[len(op[STATIC_POSITION]) :], whole.element)


@dialect.op(
    "extract",
    operands=[SOURCE, DYNAMIC_POSITION],
    results=[RESULT.typed(ANY)],
    attrs=[STATIC_POSITION],
    effects=PURE,
    check_types=[same_element(SOURCE, "operand")],
    infer=lambda op: [_part_type(op, op[SOURCE].type)],
    format=f"$source `` {_POSITION} {_FROM}",
)
def extract(op: Operation, x: Array, *dynamic: Array) -> Array:
    """The element or the smaller vector at a position along the leading axes."""
    position, shape = _position(op, x, dynamic), shape_of(op.result.type)
    return np.zeros(shape, x.dtype) if position is None else np.reshape(x[position], shape)


LEAVES_UNSET.on(extract)(lambda op, x, *dynamic: _position(op, x, dynamic) is None)


@extract.checks_types
def _check_extract(op: Operation) -> None:
    result, inferred = op.result.type, _part_type(op, op[SOURCE].type)
    require(not _is_0d(result), "expected a scalar instead of a 0-d vector as the result type")
    _check_position(op, op[SOURCE].type, "vector", " or poison (-1)")
    # A vector of one element may stand for that element, and the other way round.
    single = {result.element, VectorType((1,), result.element)}
    require(
        result is inferred or {result, inferred} == single,
        f"inferred type(s) '{inferred}' are incompatible with return type(s) of operation "
        f"'{result}'",
    )


@dialect.op(
    "insert",
    operands=[VALUE.typed(ANY), DEST, DYNAMIC_POSITION],
    results=[_LIKE_DEST],
    attrs=[STATIC_POSITION],
    effects=PURE,
    check_types=[same_element(VALUE, "source operand")],
    format=f"$value `,` $dest {_POSITION} {_INTO}",
)
def insert(op: Operation, part: Array, dest: Array, *dynamic: Array) -> Array:
    """The vector with the element or the smaller vector at a position replaced."""
    if op[VALUE].type is not _part_type(op, op[DEST].type):  # MLIR verifies only the rank.
        raise Undefined(f"a '{op[VALUE].type}' does not fit there")
    updated = dest.copy()
    if (position := _position(op, dest, dynamic)) is not None:
        updated[position] = part
    return updated


LEAVES_UNSET.on(insert)(lambda op, part, dest, *dynamic: _position(op, dest, dynamic) is None)


@insert.checks_types
def _check_insert(op: Operation) -> None:
    part, dest = op[VALUE].type, op[DEST].type
    require(not _is_0d(part), "expected a scalar instead of a 0-d vector as the source operand")
    _check_position(op, dest, "dest vector")
    rank = part.rank if isinstance(part, VectorType) else 0
    ranks = "rank + source rank to match" if rank else "rank to match the"
    fits = len(op[STATIC_POSITION]) + rank == dest.rank
    require(fits, f"expected position attribute {ranks} dest vector rank")


# ---- Slices. Despite their names, every stride is 1.

OFFSETS, SIZES, STRIDES = (Key(name, INT64_LIST) for name in ("offsets", "sizes", "strides"))


def _box(offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(offsets, sizes, strict=True))


def _check_confined(what: str, numbers: Sequence[int], whole: Type, least: int) -> None:
    """Each number is an index along its axis or, if `least` is 1, a count of elements."""
    for axis, (number, extent) in enumerate(zip(numbers, shape_of(whole), strict=False)):
        require(
            least <= number < least + extent,
            f"expected {what} dimension {axis} to be confined to [{least}, {least + extent})",
        )


def _check_box(op: Operation, sizes: Sequence[int], name: str, whole: Type) -> None:
    _check_confined("offsets", op[OFFSETS], whole, 0)
    require(set(op[STRIDES]) <= {1}, "expected strides to be confined to [1, 2)")
    ends = [part.stop for part in _box(op[OFFSETS], sizes)]
    _check_confined(f"sum(offsets, {name})", ends, whole, 1)


def _check_scalable_axes(part: Type, whole: Type) -> None:
    """A slice has all of each scalable axis."""
    pairs = zip(axes_of(part), axes_of(whole)[whole.rank - part.rank :], strict=True)
    for i, (own, outer) in enumerate(pairs):
        require(
            own.scalable == outer.scalable, f"mismatching scalable flags (at source vector idx={i})"
        )
        require(
            own == outer or not own.scalable,
            f"expected size at idx={i} to match the corresponding base size from the input vector "
            f"({own.extent} vs {outer.extent})",
        )


def _sliced_type(op: Operation) -> Type:
    axes = axes_of(op[SOURCE].type)
    cut = [Axis(size, axis.scalable) for size, axis in zip(op[SIZES], axes, strict=False)]
    return vector_of(cut + axes[len(cut) :], op[SOURCE].type.element)


@dialect.op(
    "extract_strided_slice",
    operands=[SOURCE.typed(A_VECTOR)],
    results=[RESULT.typed(A_VECTOR)],
    attrs=[OFFSETS, SIZES, STRIDES],
    effects=PURE,
    check_types=[same_element(SOURCE, "operand")],
    infer=lambda op: [_sliced_type(op)],
    format=CAST_FORMAT,
)
def extract_strided_slice(op: Operation, x: Array) -> Array:
    """A range along each of the leading axes."""
    return x[_box(op[OFFSETS], op[SIZES])]


@extract_strided_slice.checks_types
def _check_extract_slice(op: Operation) -> None:
    source, sizes = op[SOURCE].type, op[SIZES]
    require(
        len(op[OFFSETS]) == len(sizes) == len(op[STRIDES]),
        "expected offsets, sizes and strides attributes of same size",
    )
    require(
        len(sizes) <= source.rank, "expected offsets attribute of rank no greater than vector rank"
    )
    _check_confined("sizes", sizes, source, 1)
    _check_box(op, sizes, "sizes", source)
    require(op.result.type is _sliced_type(op), f"expected result type to be '{_sliced_type(op)}'")
    _check_scalable_axes(op.result.type, source)


def _inserted_sizes(op: Operation) -> list[int]:
    part = op[VALUE].type
    return [1] * (op[DEST].type.rank - part.rank) + list(shape_of(part))


@dialect.op(
    "insert_strided_slice",
    operands=[VALUE.typed(A_VECTOR), DEST.typed(A_VECTOR)],
    results=[_LIKE_DEST],
    attrs=[OFFSETS, STRIDES],
    effects=PURE,
    check_types=[same_element(VALUE, "operand #0")],
    format=f"$value `,` $dest {_INTO}",
)
def insert_strided_slice(op: Operation, part: Array, dest: Array) -> Array:
    """The vector with a smaller one laid over it, along its trailing axes."""
    updated = dest.copy()
    updated[_box(op[OFFSETS], _inserted_sizes(op))] = part
    return updated


@insert_strided_slice.checks_types
def _check_insert_slice(op: Operation) -> None:
    part, dest = op.operand_types
    require(
        len(op[OFFSETS]) == dest.rank, "expected offsets of same size as destination vector rank"
    )
    require(len(op[STRIDES]) == part.rank, "expected strides of same size as source vector rank")
    require(part.rank <= dest.rank, "expected source rank to be no greater than destination rank")
    _check_box(op, _inserted_sizes(op), "source vector shape", dest)
    _check_scalable_axes(part, dest)


# ---- Scalars


def _each_element(vector: Type) -> list[Type]:
    axes_of(vector)
    if (vector.count or 0) > _MOST_LISTED:
        raise Invalid(f"cannot list more than {_MOST_LISTED:,} elements")
    return [vector.element] * (vector.count or 0)


_MOST_LISTED = 1 << 20
_ONE_EACH = "failed to verify that there is one of {} for each element of the vector, of its type"


@dialect.op(
    "from_elements",
    operands=[Operands("elements", Derived(RESULT, _each_element, _ONE_EACH))],
    results=[RESULT.typed(A_FIXED_VECTOR)],
    effects=PURE,
    format="$elements attr-dict `:` type($result)",
)
def from_elements(op: Operation, *elements: Array) -> Array:
    """A vector of scalars, in row-major order."""
    return np.stack(elements).reshape(shape_of(op.result.type))


@dialect.op(
    "to_elements",
    operands=[SOURCE],
    results=[Results("elements", Derived(SOURCE, _each_element, _ONE_EACH))],
    effects=PURE,
    format="$source attr-dict `:` type($source)",
)
def to_elements(op: Operation, x: Array) -> list[Array]:
    """Each element, in row-major order."""
    return list(map(np.asarray, x.flat))


_A_ROW_OF_INDICES = vectors(
    "vector of index values of ranks 1", lambda type: type.rank == 1 and type.element is INDEX
)


@dialect.op(
    "step",
    results=[RESULT.typed(_A_ROW_OF_INDICES)],
    effects=PURE,
    format="attr-dict `:` type($result)",
)
def step(op: Operation) -> Array:
    """The indices 0, 1, 2 and so on."""
    return np.arange(op.result.type.count or 0, dtype=np.int64)


# ---- Scalable vectors

POS = Key("pos", INT64)

_A_ROW = vectors("vector of ranks 1", lambda type: type.rank == 1)
_A_SCALABLE_ROW = vectors(
    "scalable vector of ranks 1", lambda type: type.rank == 1 and type.scalable
)

vscale = dialect.declare(
    "vscale",
    "The factor by which the machine multiplies each scalable extent.",
    results=[RESULT.typed(INDEX)],
    effects=PURE,
    format="attr-dict",
    result_hint="vscale",
)
scalable_extract = dialect.declare(
    "scalable.extract",
    "A part of a scalable vector.",
    operands=[SOURCE.typed(_A_SCALABLE_ROW)],
    results=[RESULT.typed(_A_ROW)],
    attrs=[POS],
    effects=PURE,
    format=f"$source `[` $pos `]` {_FROM}",
)
scalable_insert = dialect.declare(
    "scalable.insert",
    "A scalable vector with a part replaced.",
    operands=[VALUE.typed(_A_ROW), DEST.typed(_A_SCALABLE_ROW)],
    results=[_LIKE_DEST],
    attrs=[POS],
    effects=PURE,
    format=f"$value `,` $dest `[` $pos `]` {_INTO}",
)


@scalable_extract.checks_types
@scalable_insert.checks_types
def _check_scalable_part(op: Operation) -> None:
    first, result = op.operand_types[0], op.result.type
    if op.defn is scalable_insert:
        part, role, pair = first, "source", "valueToStore, dest"
    else:
        part, role, pair = result, "result", "source, result"
    require(
        first.element is result.element,
        f"failed to verify that all of {{{pair}}} have same element type",
    )
    require(
        op[POS] % (1 << 64) % shape_of(part)[0] == 0,
        f"failed to verify that position is a multiple of the {role} length.",
    )
