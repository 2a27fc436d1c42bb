"""Recognising constants, making them, and computing an op of constants by its own meaning."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyir_opt.dialects import arith
from pyir_opt.dialects.arith.constants import name_for
from pyir_opt.dialects.arith.family import GIVES_POISON
from pyir_opt.dialects.numeric import Undefined, Unsupported, np, to_array, to_attr
from pyir_opt.ir import (
    INDEX,
    Attribute,
    Block,
    DenseAttr,
    Dialect,
    FloatAttr,
    FloatType,
    IntAttr,
    OpDef,
    Operation,
    TensorType,
    Type,
    Value,
    VectorType,
    constant_of,
    number_attr,
    traits,
    wrap,
)
from pyir_opt.ir.constraints import is_signless
from pyir_opt.rewrite import Miss, Outcome, Rewriter, Rule, rule

MOST_FOLDED_ELEMENTS = 1024
"""A larger constant would cost more to store and print than to compute."""

Scalar = IntAttr | FloatAttr


def uniform(value: Value) -> Scalar | None:
    """The one number that a constant has everywhere."""
    if (attr := constant_of(value)) is None:
        return None
    if isinstance(attr, DenseAttr):
        return attr.splat
    return attr if isinstance(attr, IntAttr | FloatAttr) else None


def is_number(value: Value, number: float) -> bool:
    """Whether it is a constant with exactly this number everywhere. Integers wrap."""
    return (attr := uniform(value)) is not None and equals(attr, number)


def equals(attr: Scalar, number: float) -> bool:
    if isinstance(attr, IntAttr):
        return attr.value == wrap(int(number), attr.type)
    if math.isnan(number):
        return math.isnan(attr.value)
    return attr.value == number and attr is number_attr(number, attr.type)


def can_be_constant(type: Type) -> bool:
    if isinstance(type, TensorType):
        return type.static and type.encoding is None and type.element.bitwidth is not None
    return isinstance(type, VectorType | FloatType) or type is INDEX or is_signless(type)


def build_constant(rw: Rewriter, attr: Attribute) -> Value:
    value = rw.build(arith.constant, attrs=[arith.VALUE(attr)]).result
    value.name = f"%{name_for(attr)}"
    return value


def build_uniform(rw: Rewriter, number: int | Scalar, type: Type) -> Value | None:
    """A constant with one number everywhere, if the type can have one."""
    if not can_be_constant(type):
        return None
    scalar = number_attr(number, type.element) if isinstance(number, int) else number
    return build_constant(rw, scalar if type is scalar.type else DenseAttr.filled(type, scalar))


def foldable_in(dialect: Dialect) -> Callable[[OpDef], bool]:
    """Picks the ops of a dialect whose results follow from their operands alone."""

    def is_foldable(defn: OpDef) -> bool:
        computes = defn.traits & (traits.PURE | traits.CONSTANT | traits.UNSET) == traits.PURE
        return computes and defn.regions == 0 and defn.dialect_name == dialect.name

    return is_foldable


def folding(dialect: Dialect) -> Rule:
    """The rule that folds the ops of a dialect."""
    return rule(foldable_in(dialect))(fold_constants)


class _Folded(dict[tuple[object, ...], Sequence[Attribute] | Miss]):
    """The folds so far, since each layer of a model repeats those of the one before."""


def fold_constants(op: Operation, rw: Rewriter) -> Outcome:
    """f(constants) -> constant"""
    operands = []
    for value in op.operands:
        if not isinstance(attr := constant_of(value), IntAttr | FloatAttr | DenseAttr):
            return None
        operands.append(attr)
    splats = [attr.splat if isinstance(attr, DenseAttr) else attr for attr in operands]
    if op.defn.traits & traits.ELEMENTWISE and None not in splats:
        return fold(op, [splat for splat in splats if splat], rw)
    repeated = [attr.type for attr, splat in zip(operands, splats, strict=True) if splat]
    return too_large([*repeated, *op.result_types]) or fold(op, operands, rw)


def too_large(types: Sequence[Type]) -> Miss | None:
    if any((type.count or 0) > MOST_FOLDED_ELEMENTS for type in types):
        return Miss(f"not folded: it has more than {MOST_FOLDED_ELEMENTS} elements")
    return None


def fold(op: Operation, operands: Sequence[Scalar | DenseAttr], rw: Rewriter) -> Outcome:
    """The constants that the op gives on these operands."""
    if not all(map(can_be_constant, op.result_types)):
        return None
    folded, key = rw.shared(_Folded), (op.defn, op.attrs, *operands, *op.result_types)
    if key not in folded:
        folded[key] = _compute(op, operands)
    results = folded[key]
    return results if isinstance(results, Miss) else [build_constant(rw, one) for one in results]


def _compute(op: Operation, operands: Sequence[Scalar | DenseAttr]) -> Sequence[Attribute] | Miss:
    assert op.defn.meaning
    try:
        arrays = list(map(to_array, operands))
        results = op.defn.meaning(op, *arrays)
        if (is_poison := GIVES_POISON.of(op)) and np.any(is_poison(op, *arrays)):
            return Miss("not folded: the result is poison")
        each = [results] if len(op.defn.results) == 1 else results
        return list(map(to_attr, each, op.result_types))
    except Undefined as cause:
        return Miss(f"not folded: {cause}")
    except Unsupported as cause:
        return Miss(f"not folded: cannot compute {cause}")


class _Pools(dict[Block, dict[Attribute, Operation]]):
    """The constants at the start of each scope, in order, by their attributes."""


def _scope_of(op: Operation) -> Block:
    """The outermost block whose values the op is sure to see."""
    while (parent := op.parent) and not parent.defn.traits & (traits.ISOLATED | traits.UNKNOWN):
        op = parent
    assert op.block and op.block.region
    return op.block.region.blocks[0]


@rule(arith.constant)
def share_constant(op: Operation, rw: Rewriter) -> Outcome:
    """A constant goes to the start of its function, where one of each value is enough."""
    scope = _scope_of(op)
    pool = rw.shared(_Pools).setdefault(scope, {})
    if (first := pool.get(op.attrs)) and first.block is scope:
        return None if first is op else first
    while pool and next(reversed(pool.values())).block is not scope:
        pool.popitem()
    last = next(reversed(pool.values()), None)
    pool.pop(op.attrs, None)
    pool[op.attrs] = op
    if op.block is scope and op.previous is last:
        return None
    hoist(op, rw.after(last) if last else rw.at_start(scope))
    return op


def hoist(op: Operation, rw: Rewriter) -> None:
    """Move an op to the insertion point."""
    # Sibling regions reuse each other's numbers, so one that came out would clash with them all.
    for result in op.results if op.block is not rw.block else ():
        if result.name[1:].isdigit():
            result.name = ""
    rw.move(op)
