"""Computes an op whose operands are constants, by the meaning that the interpreter runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyir_opt.dialects.arith.family import GIVES_POISON
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.numeric import WORK, Array, Undefined, Unsupported, np, to_array, to_attr
from pyir_opt.ir import (
    Attribute,
    DenseAttr,
    Dialect,
    FloatAttr,
    IntAttr,
    OpDef,
    Operation,
    Type,
    constant_of,
    traits,
)
from pyir_opt.rewrite import Miss, Outcome, Rewriter, Rule, rule
from pyir_opt.transforms.canonical.constants import Scalar, can_be_constant

_NOT_COMPUTED = traits.CONSTANT | traits.UNSET | traits.TERMINATOR | traits.YIELDS

MOST_FOLDED_ELEMENTS = 1024
"""A larger constant would cost more to store and print than to compute."""
_MOST_AXES = 32
"""Some of NumPy's functions take no more."""
_MOST_TURNS = 1024
"""Of the loop in a meaning, such as the one over a window's elements."""


def foldable_in(dialect: Dialect) -> Callable[[OpDef], bool]:
    """Picks the ops of a dialect whose results follow from their operands alone."""

    def is_foldable(defn: OpDef) -> bool:
        computes = defn.effects.pure_on_tensors and not defn.traits & _NOT_COMPUTED
        return computes and defn.regions == () and defn.dialect_name == dialect.name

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
        attr = constant_of(value)
        if not (attr and isinstance(attr, IntAttr | FloatAttr | DenseAttr)):
            return None
        operands.append(attr)
    splats = [attr.splat if isinstance(attr, DenseAttr) else attr for attr in operands]
    if op.defn.traits & traits.ELEMENTWISE and None not in splats:
        return fold(op, [splat for splat in splats if splat], rw)
    # A constant that is written out in full may have any size, since its text has paid for it.
    unwritten = [
        attr.type
        for attr, splat in zip(operands, splats, strict=True)
        if splat or attr.type.count == 0
    ]
    return too_large([*unwritten, *op.result_types]) or fold(op, operands, rw)


def too_large(types: Sequence[Type]) -> Miss | None:
    """An extent of 0 counts as 1, since an op may still loop along the other axes."""
    for type in types:
        if math.prod(extent or 1 for extent in type.shape) > MOST_FOLDED_ELEMENTS:
            what = "elements" if type.count else "positions along its other axes"
            return Miss(f"not folded: it has more than {MOST_FOLDED_ELEMENTS} {what}")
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
    if any(type.rank > _MOST_AXES for type in (*(x.type for x in operands), *op.result_types)):
        return Miss(f"not folded: it has more than {_MOST_AXES} axes")
    try:
        arrays = list(map(to_array, operands))
        if _turns(op, arrays) > _MOST_TURNS:
            return Miss(f"not folded: it would take more than {_MOST_TURNS} steps")
        results = op.defn.meaning(op, *arrays)
        if (is_poison := GIVES_POISON.of(op)) and np.any(is_poison(op, *arrays)):
            return Miss("not folded: the result is poison")
        each = [results] if op.defn.has_one_result else results
        return list(map(to_attr, each, op.result_types))
    except Undefined as cause:
        return Miss(f"not folded: {cause}")
    except Unsupported as cause:
        return Miss(f"not folded: cannot compute {cause}")


def _turns(op: Operation, arrays: Sequence[Array]) -> int:
    work = WORK.of(op)
    return work(op, arrays)[0] if work else 1
