"""Which elements a plain load or store names, in a form that can be compared.

Each index is written as a sum of unknown terms and a constant offset. So these three name the same
element, and the last one surely names another:

    affine.load %m[%i + 1]
    memref.load %m[%j]          where %j = affine.apply (d0 + 1)(%i)
    memref.load %m[%k]          where %k = arith.addi %i, %c1
    affine.load %m[%i + 2]
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pyir_opt.buffers.accesses import is_memref
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import INDEX, AffineExpr, Memo, Operation, Type, Value, integer_of, traits, wrap
from pyir_opt.ir.affine import Binary, Constant, Dim, Symbol
from pyir_opt.ir.interfaces import PLAIN_ACCESS
from pyir_opt.ir.keys import MAP
from pyir_opt.ir.layouts import has_identity_layout, strided_layout

_DEEPEST = 4
"""How many ops are followed back from an index. It keeps the time linear on a long chain."""

_ARITHMETIC = {
    "arith.addi": Dim(0) + Dim(1),
    "arith.subi": Dim(0) - Dim(1),
    "arith.muli": Dim(0) * Dim(1),
}


class Address(NamedTuple):
    """Two accesses with equal addresses move the same elements."""

    memref: Value
    terms: Hashable
    """All of each index but its offset."""
    offsets: tuple[int, ...]
    type: Type
    """That of the value that is moved."""
    is_exclusive: bool
    """It shares no element with an exclusive address that differs only in its offsets."""


def moved_value(access: Operation) -> Value:
    """What a plain access loads or stores."""
    return access.result if access.results else access.operands[0]


def address_of(op: Operation) -> Address | None:
    """Returns None unless the op is a plain load from a memref, or a plain store into one."""
    is_plain = PLAIN_ACCESS.by_definition[op.defn]
    if not (is_plain and is_plain(op)) or (op.parent and op.parent.defn.traits & traits.FIXED_BODY):
        return None
    if not is_memref(memref := op.operands[1 if op.defn.effects.written else 0]):
        return None
    indices = [_sum_of(index, _DEEPEST) for index in op[INDICES]]
    if MAP.name in op.defn.keys:
        dims, symbols = indices[: op[MAP].dims], indices[op[MAP].dims :]
        indices = [_evaluate(result, dims, symbols) for result in op[MAP].results]
    type = moved_value(op).type
    return Address(
        memref,
        tuple([index.terms for index in indices]),
        tuple([wrap(index.offset, INDEX) for index in indices]),
        type,
        type is memref.type.element and _HAS_DISTINCT_ELEMENTS[memref.type],
    )


def has_distinct_elements(type: Type) -> bool:
    """Whether different indices surely name different elements. A stride of 0 repeats them."""
    if has_identity_layout(type):
        return True
    if not (layout := strided_layout(type)) or None in layout.strides:
        return False
    axes = zip((abs(stride or 0) for stride in layout.strides), type.shape, strict=True)
    reach: float = 0  # How far apart two elements may be along the axes with smaller strides.
    for stride, extent in sorted((one for one in axes if one[1] != 1), key=lambda one: one[0]):
        if stride <= reach:
            return False
        reach += stride * ((extent or float("inf")) - 1)
    return True


_HAS_DISTINCT_ELEMENTS = Memo(has_distinct_elements)


class _Sum(NamedTuple):
    terms: frozenset[tuple[Hashable, int]] = frozenset()
    """Each unknown, with its factor."""
    offset: int = 0


def _unknown(key: Hashable) -> _Sum:
    return _Sum(frozenset([(key, 1)]))


def _sum_of(index: Value, depth: int) -> _Sum:
    if not (op := index.op):
        return _unknown(index)
    if (number := integer_of(index)) is not None:
        return _Sum(offset=number)
    is_applied = op.name == "affine.apply"
    if not (depth and (expr := op[MAP].results[0] if is_applied else _ARITHMETIC.get(op.name))):
        return _unknown(index)
    operands = [_sum_of(operand, depth - 1) for operand in op.operands]
    return _evaluate(expr, operands, operands[op[MAP].dims :] if is_applied else ())


def _evaluate(expr: AffineExpr, dims: Sequence[_Sum], symbols: Sequence[_Sum]) -> _Sum:
    if isinstance(expr, Dim | Symbol):
        return (dims if isinstance(expr, Dim) else symbols)[expr.position]
    if isinstance(expr, Constant):
        return _Sum(offset=expr.value)
    assert isinstance(expr, Binary)
    lhs, rhs = _evaluate(expr.lhs, dims, symbols), _evaluate(expr.rhs, dims, symbols)
    if expr.kind == "+":
        factors = dict(lhs.terms)
        for term, factor in rhs.terms:
            factors[term] = factors.get(term, 0) + factor
        return _Sum(frozenset(one for one in factors.items() if one[1]), lhs.offset + rhs.offset)
    if expr.kind == "*" and not (lhs.terms and rhs.terms):
        scaled, scale = (lhs, rhs.offset) if lhs.terms else (rhs, lhs.offset)
        terms = frozenset((term, factor * scale) for term, factor in scaled.terms if scale)
        return _Sum(terms, scaled.offset * scale)
    return _unknown((expr.kind, lhs, rhs))
