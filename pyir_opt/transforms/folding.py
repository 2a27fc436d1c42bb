"""Applies the folds that ops declare (see `dialects.folds`), each as a rule of its own name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from pyir_opt.dialects import find_dialect
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.folds import (
    ACTUAL,
    FOLD_OF_CONSTANTS,
    Fold,
    Folded,
    Known,
    NotFolded,
    Number,
    can_be_constant,
    fold_constants,
    is_computable,
    is_poison,
)
from pyir_opt.ir import (
    Attribute,
    ComplexType,
    DenseAttr,
    OpDef,
    Operation,
    Type,
    Value,
    number_attr,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.rewrite import Miss, Outcome, Rewriter, Rule, rule
from pyir_opt.transforms.dead_ops import needed_check


def folds_of(defn: OpDef) -> list[Fold]:
    """The op's folds, in the order in which to try them. Computing comes last: it loads NumPy."""
    general = FOLD_OF_CONSTANTS.by_definition[defn] or fold_constants
    return [*defn.plain.folds, *([general] if is_computable(defn.plain) else [])]


def try_folds(op: Operation, known: Known) -> Iterator[list[Value | Attribute]]:
    """Yields what each fold that applies gives for the op's results."""
    for fold in folds_of(op.defn):
        try:
            results = results_of(op, fold(op, known, *op.operands))
        except NotFolded:
            continue
        if results is not None:
            yield results


def results_of(op: Operation, folded: Folded) -> list[Value | Attribute] | None:
    """Turns what a fold gave into a value or a constant of each result's type, if there is one."""
    if folded is None:
        return None
    each = folded if isinstance(folded, Sequence) else [folded]
    results: list[Value | Attribute] = []
    for one, type in zip(each, op.result_types, strict=True):
        if isinstance(one, Value):
            if one.type is not type:
                return None
            results.append(one)
        elif isinstance(one, Attribute) and _constant_op(op.defn, one, type):
            results.append(one)
        elif attr := constant_like(one, type):
            results.append(attr)
        else:
            return None
    return results


def constant_like(given: Attribute | float, type: Type) -> Attribute | None:
    """The constant of a type, if it can have one. A single number goes into every element."""
    if not can_be_constant(type):
        return None
    attr = given if isinstance(given, Attribute) else number_attr(given, type.element)
    if not isinstance(attr, Number) or attr.type is type:
        return attr
    return DenseAttr.filled(type, attr) if attr.type is type.element else None


def build_splat(builder: Builder, number: float, type: Type) -> Value | None:
    """Builds the constant that has the number in every element, if the type can have one."""
    attr = constant_like(number, type)
    return build_constant(builder, attr) if attr else None


def _constant_op(folded: OpDef, attr: Attribute, type: Type) -> OpDef | None:
    """The op that holds a constant which an op folded to, unless that is `arith.constant`."""
    name = folded.dialect_name
    if is_poison(attr):
        name = "ub"
    elif isinstance(type, ComplexType):
        name = "complex"
    dialect = find_dialect(name)
    return dialect.constant_op(attr, type) if dialect else None


def materialize(builder: Builder, folded: OpDef, attr: Attribute, type: Type) -> Value:
    """Builds a constant that `results_of` gave for an op of this kind."""
    if defn := _constant_op(folded, attr, type):
        return builder.build(defn, attrs=[("value", attr)], types=[type]).result
    return build_constant(builder, attr)


@cache
def _as_rule(fold: Fold) -> Rule:
    def apply(op: Operation, rw: Rewriter) -> Outcome:
        try:
            folded = fold(op, ACTUAL, *op.operands)
        except NotFolded as reason:
            return Miss(f"not folded: {reason}")
        if folded is None or (results := results_of(op, folded)) is None:
            return None
        if miss := needed_check(op, rw):
            return miss
        return [
            one if isinstance(one, Value) else materialize(rw, op.defn, one, type)
            for one, type in zip(results, op.result_types, strict=True)
        ]

    # Remarks, statistics and `disable-patterns` go by a rule's name and docstring.
    apply.__name__, apply.__doc__ = fold.__name__.lstrip("_"), fold.__doc__
    return rule(lambda defn: True)(apply)


def fold_rules(defn: OpDef) -> list[Rule]:
    """The folds of one kind of op, as rules."""
    return list(map(_as_rule, folds_of(defn)))
