"""Ops that give the same view of memory, with another type or with a promise about it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

from pyir_opt.dialects.folds import Folded, Known, folds, merge_casts
from pyir_opt.dialects.memref.base import RESULT, SOURCE, dialect, is_power_of_two
from pyir_opt.dialects.numeric import Undefined
from pyir_opt.dialects.shaped import CAST_FORMAT, like_source
from pyir_opt.ir import (
    I32,
    OPERANDS,
    RESULTS,
    Key,
    MemRefType,
    Operands,
    Operation,
    Results,
    StridedLayout,
    Type,
    TypeOf,
    Value,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_MEMREF, ANY_MEMREF
from pyir_opt.ir.effects import PURE, MayBeUndefined
from pyir_opt.ir.keys import confined, integer
from pyir_opt.ir.layouts import (
    as_layout,
    has_identity_layout,
    memory_space,
    row_major_strides,
    strided_layout,
)
from pyir_opt.ir.traits import MAY_ALIAS, VIEW
from pyir_opt.syntax import Printer
from pyir_opt.syntax.directives import Element, Reading, custom_directive

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

PROMISED_ALIGNMENT = Key(
    "alignment", confined(integer(I32), "whose value is positive", lambda n: n > 0)
)


def check_describes(type: Type, memref: MemRef) -> None:
    """For a meaning: what the type of a view says about its shape and layout must be true."""
    if not type.ranked:
        return
    pairs = zip(type.shape, memref.shape, strict=False)
    if type.rank != memref.ndim or any(stated not in (None, actual) for stated, actual in pairs):
        raise Undefined(f"a '{type}' cannot have the shape {list(memref.shape)}")
    if has_identity_layout(type):
        layout: StridedLayout | None = as_layout(row_major_strides(memref.shape), 0)
    else:
        layout = strided_layout(type)
    if not (layout and memref.size):
        return
    # No access depends on the stride of an axis that has one element.
    axes = zip(memref.shape, layout.strides, memref.strides, strict=True)
    stated = [(stride, actual) for extent, stride, actual in axes if extent > 1]
    if any(n not in (None, actual) for n, actual in [*stated, (layout.offset, memref.offset)]):
        raise Undefined(f"a '{type}' cannot be {as_layout(memref.strides, memref.offset)}")


@dialect.op(
    "cast",
    VIEW,
    operands=[SOURCE.typed(ANY_MEMREF)],
    results=[RESULT.typed(ANY_MEMREF)],
    effects=[MayBeUndefined()],
    shapes=like_source,
    format=CAST_FORMAT,
    result_hint="cast",
)
def cast(op: Operation, memref: MemRef) -> MemRef:
    """The same memref, under a type that says more or less about its shape and layout."""
    check_describes(op.result.type, memref)
    return memref


@dialect.op(
    "memory_space_cast",
    VIEW,
    operands=[SOURCE.typed(ANY_MEMREF)],
    results=[RESULT.typed(ANY_MEMREF)],
    effects=PURE,
    shapes=like_source,
    format=CAST_FORMAT,
    result_hint="memspacecast",
)
def memory_space_cast(op: Operation, memref: MemRef) -> MemRef:
    """The same memory, as it is addressed in another memory space."""
    return memref


folds(cast, memory_space_cast)(merge_casts)


def _may_describe_the_same(a: Type, b: Type) -> bool:
    if not (isinstance(a, MemRefType) and isinstance(b, MemRefType)):
        return a.ranked or b.ranked
    if not compatible_shapes(a, b) or a.layout is b.layout:
        return compatible_shapes(a, b)
    first, second = strided_layout(a), strided_layout(b)
    if not (first and second):
        return False
    pairs = zip((first.offset, *first.strides), (second.offset, *second.strides), strict=True)
    return all(m is None or n is None or m == n for m, n in pairs)


def _without_space(type: Type) -> tuple[object, ...]:
    return (type.shape, type.layout) if isinstance(type, MemRefType) else ()


@cast.checks_types
@memory_space_cast.checks_types
def _check_cast(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    if op.defn is cast:
        same_space = memory_space(source) is memory_space(result)
        fits = same_space and _may_describe_the_same(source, result)
    else:
        fits = _without_space(source) == _without_space(result)
    require(
        fits and source.element is result.element,
        f"operand type '{source}' and result type '{result}' are cast incompatible",
    )


@dialect.op(
    "assume_alignment",
    VIEW,
    operands=[SOURCE],
    results=[RESULT.typed(TypeOf(SOURCE))],
    attrs=[PROMISED_ALIGNMENT],
    effects=[MayBeUndefined()],
    shapes=like_source,
    format="$source `,` $alignment attr-dict `:` type($source)",
    result_hint="assume_align",
)
def assume_alignment(op: Operation, memref: MemRef) -> MemRef:
    """The same memref, with the promise that its base is aligned to that many bytes."""
    return memref


@folds(assume_alignment)
def _drop_known_alignment(op: Operation, known: Known, source: Value) -> Folded:
    """A promise of alignment that repeats the one before it, or a stronger one -> its source"""
    earlier = source.made_by(assume_alignment)
    return source if earlier and earlier[PROMISED_ALIGNMENT] >= op[PROMISED_ALIGNMENT] else None


@assume_alignment.checks_types
def _check_alignment(op: Operation) -> None:
    require(is_power_of_two(op[PROMISED_ALIGNMENT]), "alignment must be power of 2")


@custom_directive(dialect)
class SameTypes(Element):
    """One list of types, which is that of the operands and that of the results."""

    rule = "types"

    def __init__(self, operands: Operands, results: Results) -> None:
        self.typed = [operands, results]

    def read(self, reading: Reading) -> None:
        reading.types |= dict.fromkeys([group.name for group in self.typed], next(reading.parts))

    def write(self, op: Operation, p: Printer) -> str:
        return p.types(op.operands)


@dialect.op(
    "distinct_objects",
    MAY_ALIAS,
    operands=[OPERANDS.typed(A_MEMREF)],
    results=[RESULTS.typed(A_MEMREF)],
    effects=[MayBeUndefined()],
    shapes=lambda op, e: list(map(e.shape, op.operands)),
    infer=lambda op: op.operand_types,
    format="$operands attr-dict `:` custom<SameTypes>(type($operands), type($results))",
)
def distinct_objects(op: Operation, *memrefs: MemRef) -> Sequence[MemRef]:
    """The same memrefs, with the promise that no two of them overlap."""
    if any(a.overlaps(b) for a, b in combinations(memrefs, 2)):
        raise Undefined("two of its operands overlap")
    return memrefs


@distinct_objects.checks_types
def _check_distinct(op: Operation) -> None:
    require(op.operand_types == op.result_types, "operand types and result types must match")
    require(op.operands, "expected at least one operand")
