"""Questions that generic passes ask of ops from any dialect."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from pyir_opt.ir.attributes import DictAttr, FloatAttr, IntAttr
from pyir_opt.ir.elements import DenseAttr
from pyir_opt.ir.opdef import Interface, OpDef
from pyir_opt.ir.operation import Operation, Value
from pyir_opt.ir.spelling import Attribute
from pyir_opt.ir.traits import CONSTANT
from pyir_opt.ir.types import AnyTensorType, Type

IGNORED_OPERANDS: Interface[Callable[[Operation], Sequence[int]]] = Interface()
"""The positions of the destinations that the op provably overwrites in full without reading.

Any other tensor of the same extents could stand there and the results would be the same.
"""

ELEMENTWISE_ACCESS: Interface[Callable[[Operation, int], Sequence[int]]] = Interface()
"""For the result with a given number, the positions of the operands that it could overwrite.

It has their size, and the op is done with each of their elements by the time it writes that one.
"""

CHECKS_EXTENTS: Interface[Callable[[Operation], bool]] = Interface()
"""Whether a pure op checks, when it runs, something about extents that its types leave open.

Later code may rely on that check, so the op has the same effect as an assert.
"""

WRITABLE_ARGUMENTS: Interface[Callable[[Operation], Collection[int]]] = Interface()
"""The positions of a function's arguments that its caller lets it overwrite."""


class Global(NamedTuple):
    type: Type
    initial: Attribute | None
    """Its first elements, `UNIT` if it starts unset, or None if it is defined elsewhere."""
    is_mutable: bool


GLOBAL: Interface[Callable[[Operation], Global]] = Interface()
"""For an op that declares a global variable."""

Range = tuple[int, int]
"""The least and the greatest signed value of an integer."""
RANGE: Interface[Callable[[Operation, Callable[[Value], Range]], Range]] = Interface()
"""The range of an op's result, given a way to ask for the ranges of its operands."""
LARGEST_INDEX = (1 << 63) - 1

Bounds = tuple[int | None, int | None, int | None]
"""A counter's lower bound, upper bound and step, each with None where it is not a constant."""
CONSTANT_BOUNDS: Interface[Callable[[Operation], Sequence[Bounds]]] = Interface()
"""For a loop that counts its trips, and so always ends: what is known of each of its counters."""

PLAIN_ACCESS: Interface[Callable[[Operation], bool]] = Interface()
"""Whether an `INDEXED_ACCESS` moves a whole value as it is: with no mask, padding or permutation.

A plain load gives what a plain store of the same type has put at the same indices.
"""

Variant = tuple[OpDef, DictAttr]
VARIANTS: Interface[Callable[[Operation, int | None], Variant | None]] = Interface()
"""For an op that has an in-place variant, and for that variant: the definition and attributes with
which it overwrites the operand at a position, or None if it cannot. Position None is the plain op.
"""


def written_operands(op: Operation) -> Sequence[int]:
    """The position of each result's destination, or none if the results get new buffers."""
    written = op.defn.effects.written
    if written and op.results and isinstance(op.results[0].type, AnyTensorType):
        return written(op)
    return ()


def ignored_operands(op: Operation) -> Sequence[int]:
    answer = IGNORED_OPERANDS.by_definition[op.defn]
    return answer(op) if answer else ()


def elementwise_operands(op: Operation, result: Value) -> Sequence[int]:
    answer = ELEMENTWISE_ACCESS.of(op)
    return answer(op, result.index) if answer else ()


def constant_of(value: Value) -> Attribute | None:
    op = value.op
    is_known = op and op.defn.traits & CONSTANT and "value" in op.defn.keys
    return op.attrs.by_name["value"] if op and is_known else None


def integer_of(value: Value) -> int | None:
    """The value of an integer constant."""
    attr = constant_of(value)
    return attr.value if isinstance(attr, IntAttr) else None


def splat_of(value: Value) -> IntAttr | FloatAttr | None:
    """The number in a scalar constant, or the one that a constant tensor has everywhere."""
    attr = constant_of(value)
    if isinstance(attr, DenseAttr):
        return attr.splat
    return attr if attr and isinstance(attr, IntAttr | FloatAttr) else None
