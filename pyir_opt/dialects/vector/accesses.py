"""Loads and stores as a machine has them: plain, masked, packed, or at a vector of offsets.

Unlike a transfer, each is undefined if an element that it moves is out of bounds.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.arith.numbers import signed
from pyir_opt.dialects.memref import ALIGNMENT
from pyir_opt.dialects.numeric import WORK, Array, Undefined, Unsupported
from pyir_opt.dialects.regions import check_result_types
from pyir_opt.dialects.shaped import CAST_FORMAT, INDICES
from pyir_opt.dialects.vector.addressing import (
    Base,
    across_rows,
    along_last_axes,
    is_row_major,
    read,
    write,
)
from pyir_opt.dialects.vector.base import (
    A_MASK,
    A_VECTOR,
    BASE,
    MASK,
    MASK_AXES,
    NEW_TENSOR,
    RESULT,
    SOURCE,
    VALUE,
    axes_of,
    check_indices,
    dialect,
    shape_of,
    vectors,
)
from pyir_opt.dialects.vector.transfers import A_BUFFER, transfer_read, transfer_write
from pyir_opt.ir import (
    I1,
    INDEX,
    Constraint,
    IntegerType,
    Key,
    Operand,
    Operation,
    Type,
    VectorType,
    require,
)
from pyir_opt.ir.constraints import A_MEMREF
from pyir_opt.ir.effects import PURE, MayBeUndefined, Reads, Writes
from pyir_opt.ir.interfaces import PLAIN_ACCESS
from pyir_opt.ir.keys import BOOL
from pyir_opt.ir.layouts import has_identity_layout, memory_space, strided_layout
from pyir_opt.ir.opdef import Declaration
from pyir_opt.ir.traits import INDEXED_ACCESS, VIEW

NONTEMPORAL = Key("nontemporal", BOOL, False)

PASS_THRU = Operand("pass_thru", A_VECTOR)
"""A load takes from this vector the elements that are masked off."""
OFFSET_VECTOR = Operand(
    "offsets",
    vectors(
        "vector of integer or index values",
        lambda type: type.rank and (type.element is INDEX or isinstance(type.element, IntegerType)),
    ),
)

_MEMREF = BASE.typed(A_MEMREF)
_READS, _WRITES = [Reads(BASE), MayBeUndefined()], [Writes(BASE), MayBeUndefined()]


def _moved(op: Operation) -> tuple[Type, str]:
    """The type of the vector that is loaded or stored, and mlir-opt's name for it."""
    if op.defn.effects.written:
        return op[VALUE].type, "valueToStore"
    return op.result.type, "result"


def _block(op: Operation, base: Base, starts: Sequence[Array]) -> list[Array]:
    return along_last_axes(op[BASE].type, base, starts, _moved(op)[0])


# ---- Without a mask


def _check_plain(op: Operation) -> None:
    base, (vector, name) = op[BASE].type, _moved(op)
    layout, is_single = strided_layout(base), all(axis == (1, False) for axis in axes_of(vector))
    is_dense = layout and layout.strides[-1:] in ((), (1,))
    require(is_dense or is_single, "most minor memref dim must have unit stride")
    if op.results:
        lower = "destination memref has lower rank than the result vector"
    else:
        lower = "source memref has lower rank than the vector to store"
    require(base.rank >= vector.rank, lower)
    if isinstance(base.element, VectorType):
        require(base.element is vector, f"base memref and {name} vector types should match")
    elements = "element types" if op.results else "element type"
    require(base.element.element is vector.element, f"base and {name} {elements} should match")
    check_indices(op)


@dialect.op(
    "load",
    INDEXED_ACCESS,
    operands=[_MEMREF, INDICES],
    results=[RESULT],
    attrs=[NONTEMPORAL, ALIGNMENT],
    effects=_READS,
    check_types=[_check_plain],
    format="$base `[` $indices `]` attr-dict `:` type($base) `,` type($result)",
)
def load(op: Operation, base: Base, *starts: Array) -> Array:
    """Reads a block that lies along the last axes of a memref."""
    return read(base, _block(op, base, starts))


@dialect.op(
    "store",
    INDEXED_ACCESS,
    operands=[VALUE, _MEMREF, INDICES],
    attrs=[NONTEMPORAL, ALIGNMENT],
    effects=_WRITES,
    check_types=[_check_plain],
    format="$value `,` $base `[` $indices `]` attr-dict `:` type($base) `,` type($value)",
)
def store(op: Operation, value: Array, base: Base, *starts: Array) -> list[Array]:
    """Writes a block that lies along the last axes of a memref."""
    return write(base, _block(op, base, starts), value)


PLAIN_ACCESS.on(load, store)(lambda op: True)


# ---- With a mask


def _check_masked(op: Operation) -> None:
    vector, name = _moved(op)
    same = op[BASE].type.element is vector.element
    require(same, f"base and {name} element type should match")
    check_indices(op)
    if OFFSET_VECTOR in op.defn.operands:
        fits = op[OFFSET_VECTOR].type.shape == vector.shape
        require(fits, f"expected {name} dim to match indices dim")
    # Of a packed access, MLIR compares only the first axis.
    axes = slice(1 if op.defn in (expandload, compressstore) else None)
    what = "shape" if op.defn in (maskedload, maskedstore) else "dim"
    fits = op[MASK].type.shape[axes] == vector.shape[axes]
    require(fits, f"expected {name} {what} to match mask {what}")
    if PASS_THRU in op.defn.operands:
        require(op[PASS_THRU].type is vector, "expected pass_thru of same type as result type")


def _masked_load(mask: Constraint) -> Declaration:
    return {
        "operands": [_MEMREF, INDICES, MASK.typed(mask), PASS_THRU],
        "results": [RESULT.typed(A_VECTOR)],
        "attrs": [ALIGNMENT],
        "effects": _READS,
        "check_types": [_check_masked],
        "format": "$base `[` $indices `]` `,` $mask `,` $pass_thru attr-dict `:` type($base) `,` "
        "type($mask) `,` type($pass_thru) `into` type($result)",
    }


def _masked_store(mask: Constraint) -> Declaration:
    return {
        "operands": [_MEMREF, INDICES, MASK.typed(mask), VALUE.typed(A_VECTOR)],
        "attrs": [ALIGNMENT],
        "effects": _WRITES,
        "check_types": [_check_masked],
        "format": "$base `[` $indices `]` `,` $mask `,` $value attr-dict `:` type($base) `,` "
        "type($mask) `,` type($value)",
    }


@dialect.op("maskedload", INDEXED_ACCESS, **_masked_load(A_MASK))
def maskedload(op: Operation, base: Base, *rest: Array) -> Array:
    """A `load` of the elements where the mask is on."""
    *starts, mask, pass_thru = rest
    return read(base, _block(op, base, starts), mask, pass_thru)


@dialect.op("maskedstore", INDEXED_ACCESS, **_masked_store(A_MASK))
def maskedstore(op: Operation, base: Base, *rest: Array) -> list[Array]:
    """A `store` of the elements where the mask is on."""
    *starts, mask, value = rest
    return write(base, _block(op, base, starts), value, mask)


_A_FIXED_MASK = vectors(
    f"fixed-length {A_MASK.description}",
    lambda type: type.element is I1 and type.rank and not type.scalable,
)


def _packed(op: Operation, base: Base, starts: Sequence[Array], mask: Array) -> list[Array]:
    """The indices at which the active elements lie, one right after another."""
    if mask.ndim > 1 or _moved(op)[0].rank > 1:
        raise Unsupported(f"'{op.name}' on several axes, which MLIR does not define")
    return _shifted(op, base, starts, mask.cumsum() - 1, mask)


@dialect.op("expandload", **_masked_load(_A_FIXED_MASK))
def expandload(op: Operation, base: Base, *rest: Array) -> Array:
    """Spreads consecutive elements of a memref over the places where the mask is on."""
    *starts, mask, pass_thru = rest
    return read(base, _packed(op, base, starts, mask), mask, pass_thru)


@dialect.op("compressstore", **_masked_store(_A_FIXED_MASK))
def compressstore(op: Operation, base: Base, *rest: Array) -> list[Array]:
    """Writes the elements where the mask is on to consecutive places of a memref."""
    *starts, mask, value = rest
    return write(base, _packed(op, base, starts, mask), value, mask)


# ---- At a vector of offsets


def _shifted(
    op: Operation, base: Base, starts: Sequence[Array], offsets: Array, mask: Array
) -> list[Array]:
    """The indices of the elements that lie these offsets further along the last axis."""
    if not starts:
        if (mask & (offsets != 0)).any():
            raise Undefined("an offset is out of bounds for a buffer of rank 0")
        return []
    return across_rows(op[BASE].type, base, [*starts[:-1], starts[-1] + offsets])


_AT_OFFSETS = "$base `[` $indices `]` `[` $offsets `]` `,` $mask"
_TYPES = "attr-dict `:` type($base) `,` type($offsets) `,` type($mask)"


@dialect.op(
    "gather",
    operands=[BASE.typed(A_BUFFER), INDICES, OFFSET_VECTOR, MASK, PASS_THRU],
    results=[RESULT.typed(A_VECTOR)],
    attrs=[ALIGNMENT],
    effects=_READS,
    check_types=[_check_masked],
    format=f"{_AT_OFFSETS} `,` $pass_thru {_TYPES} `,` type($pass_thru) `into` type($result)",
)
def gather(op: Operation, base: Base, *rest: Array) -> Array:
    """Reads the element at each offset from a start, where the mask is on."""
    starts, (offsets, mask, pass_thru, *outer) = rest[: base.ndim], rest[base.ndim :]
    offsets = signed(offsets, op[OFFSET_VECTOR].type)
    mask = mask & outer[0] if outer else mask
    return read(base, _shifted(op, base, starts, offsets, mask), mask, pass_thru)


MASK_AXES.on(gather)(lambda op: axes_of(op[OFFSET_VECTOR].type))


@dialect.op(
    "scatter",
    operands=[BASE.typed(A_BUFFER), INDICES, OFFSET_VECTOR, MASK, VALUE.typed(A_VECTOR)],
    results=[NEW_TENSOR],
    attrs=[ALIGNMENT],
    effects=_WRITES,
    check_types=[_check_masked],
    format=f"{_AT_OFFSETS} `,` $value {_TYPES} `,` type($value) (`->` type($result)^)?",
)
def scatter(op: Operation, base: Base, *rest: Array) -> list[Array]:
    """Writes an element at each offset from a start, where the mask is on. The last write wins."""
    *starts, offsets, mask, value = rest
    offsets = signed(offsets, op[OFFSET_VECTOR].type)
    return write(base, _shifted(op, base, starts, offsets, mask), value, mask)[: len(op.results)]


@scatter.checks_types
def _check_scatter(op: Operation) -> None:
    check_result_types(op, [BASE.position(op)] * len(op.results))


@WORK.on(load, store, maskedload, maskedstore, expandload, compressstore, gather, scatter)
@WORK.on(transfer_read, transfer_write)
def _elements_moved(op: Operation, arrays: Sequence[Array]) -> tuple[int, int]:
    return 1, _moved(op)[0].count or 0


# ---- Views

_A_STATIC_MEMREF = Constraint(
    "statically shaped memref of any type values",
    lambda type: A_MEMREF.accepts(type) and type.static,
)


@dialect.op(
    "type_cast",
    VIEW,
    operands=[SOURCE.typed(_A_STATIC_MEMREF)],
    results=[RESULT.typed(A_MEMREF)],
    effects=PURE,
    format=CAST_FORMAT,
)
def type_cast(op: Operation, memref: Base) -> Base:
    """Views a memref with some axes moved into its vector elements, or out of them."""
    return memref.retyped(op.result.type.element, shape_of(op.result.type))


@type_cast.checks_types
def _check_type_cast(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    require(is_row_major(source), "expects operand to be a memref with identity layout")
    require(has_identity_layout(result), "expects result to be a memref with identity layout")
    require(memory_space(source) is memory_space(result), "expects result in same memory space")
    require(
        source.element.element is result.element.element,
        f"expects result and operand with same underlying scalar type: '{result}'",
    )
    require(
        source.shape + source.element.shape == result.shape + result.element.shape,
        f"expects concatenated result and operand shapes to be equal: '{result}'",
    )
