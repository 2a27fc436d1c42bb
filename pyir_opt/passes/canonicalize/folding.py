"""Computes an op whose operands are constants, by the meaning that the interpreter runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyir_opt.dialects.arith.family import GIVES_POISON
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.numeric import Undefined, Unsupported, np, to_array, to_attr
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
from pyir_opt.passes.canonicalize.constants import Scalar, can_be_constant
from pyir_opt.rewrite import Miss, Outcome, Rewriter, Rule, rule

_NOT_COMPUTED = traits.CONSTANT | traits.UNSET | traits.TERMINATOR | traits.YIELDS

MOST_FOLDED_ELEMENTS = 1024
"""A larger constant would cost more to store and print than to compute."""


def foldable_in(dialect: Dialect) -> Callable[[OpDef], bool]:
    """Picks the ops of a dialect whose results follow from their operands alone."""

    def is_foldable(defn: OpDef) -> bool:
        computes = defn.effects.pure_on_tensors and not defn.traits & _NOT_COMPUTED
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
        attr = constant_of(value)
        if not (attr and isinstance(attr, IntAttr | FloatAttr | DenseAttr)):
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
        each = [results] if op.defn.has_one_result else results
        return list(map(to_attr, each, op.result_types))
    except Undefined as cause:
        return Miss(f"not folded: {cause}")
    except Unsupported as cause:
        return Miss(f"not folded: cannot compute {cause}")
