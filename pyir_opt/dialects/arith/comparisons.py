"""Comparisons, and choosing by their results."""

from __future__ import annotations

from collections.abc import Sequence
from math import nan
from typing import Any

from pyir_opt.dialects.arith.casts import extsi, extui
from pyir_opt.dialects.arith.family import (
    BOOLS,
    FASTMATH,
    FLAG_FORMATS,
    FLOATS,
    INTEGERS,
    LHS,
    RESULT,
    apply,
    are_natural,
    each_number,
    elementwise,
    matching_pair,
    same_shape,
    truth_values,
)
from pyir_opt.dialects.arith.numbers import signed, unsigned
from pyir_opt.dialects.arith.ranges import signed_range, unsigned_range
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import I1, I64, DictAttr, Key, Operand, Operation, Type, TypeOf, Value, require
from pyir_opt.ir.extents import Extents, Size, Sizes, Symbols
from pyir_opt.ir.keys import numbered_enum
from pyir_opt.ir.traits import MAY_ALIAS
from pyir_opt.syntax import Draft, Form, Name, Printer

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = (
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
    "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
)  # fmt: skip

CMPI_PREDICATE = Key("predicate", numbered_enum(I64, INTEGER_PREDICATES))
CMPF_PREDICATE = Key("predicate", numbered_enum(I64, _FLOAT_PREDICATES))

_RELATIONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}


@elementwise(
    "cmpi",
    operands=matching_pair(INTEGERS),
    results=[RESULT.typed(truth_values(LHS))],
    attrs=[CMPI_PREDICATE],
    numbers=lambda op, e: compare_sizes(op, e, op[CMPI_PREDICATE]),
    format="$predicate `,` $lhs `,` $rhs attr-dict `:` type($lhs)",
)
def cmpi(op: Operation, x: Array, y: Array) -> Array:
    """Compares integers, as signed or as unsigned."""
    return compare_integers(op[CMPI_PREDICATE], x, y, op[LHS].type)


def compare_integers(predicate: str, x: Array, y: Array, type: Type) -> Array:
    view = unsigned if predicate[0] == "u" else signed
    return np.asarray(apply(_RELATIONS[predicate[-2:]], view(x, type), view(y, type)))


def compare_sizes(op: Operation, e: Symbols, predicate: str) -> Sizes | None:
    """Compares the op's two operands, where the shape analysis knows enough of them."""
    relation = predicate[-2:]

    def compare(e: Symbols, a: Size, b: Size) -> int | None:
        if predicate[0] == "u" and not are_natural(e, a, b):
            return None
        if relation in ("eq", "ne"):
            strictly = False if a == b else e.is_less(a, b) or e.is_less(b, a) or None
        else:
            strictly = e.is_less(a, b) if relation in ("lt", "ge") else e.is_less(b, a)
        # `eq`, `ge` and `le` are the negations of `ne`, `lt` and `gt`.
        return None if strictly is None else int(strictly == (relation in ("ne", "lt", "gt")))

    return None if op[LHS].type.element is I1 else each_number(op, e, compare)


# The orders of its operands under which each relation holds.
_HOLDS_FOR = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


_Bounds = tuple[float, float]


def settle(predicate: str, x: _Bounds, y: _Bounds) -> bool | None:
    """What a comparison gives on all numbers within these inclusive bounds, if it is one answer."""
    (x_low, x_high), (y_low, y_high) = x, y
    overlap = x_low <= y_high and y_low <= x_high
    orders = "<" * (x_low < y_high) + "=" * overlap + ">" * (x_high > y_low)
    answers = {order in _HOLDS_FOR[predicate[-2:]] for order in orders}
    return answers.pop() if len(answers) == 1 else None


def is_reflexive(predicate: str) -> bool:
    return "=" in _HOLDS_FOR[predicate[-2:]]


@folds(cmpi)
def decide_comparison(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """x < y -> true or false, if they are one value or their ranges settle it"""
    predicate = op[CMPI_PREDICATE]
    if x is y:
        return is_reflexive(predicate)
    range_of = unsigned_range if predicate[0] == "u" else signed_range
    return settle(predicate, range_of(x, known), range_of(y, known))


@folds(cmpi)
def _test_truth(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """c == true, c != false and ext(c) != 0 -> c"""
    # Only an `i1` has the result's type, so the caller drops any other answer.
    if op[CMPI_PREDICATE] == "ne" and known.equals(y, 0):
        extension = x.made_by(extsi, extui)
        return extension.operands[0] if extension else x
    return x if op[CMPI_PREDICATE] == "eq" and known.equals(y, 1) else None


@elementwise(
    "cmpf",
    operands=matching_pair(FLOATS),
    results=[RESULT.typed(truth_values(LHS))],
    attrs=[CMPF_PREDICATE, FASTMATH],
    format=f"$predicate `,` $lhs `,` $rhs {FLAG_FORMATS[FASTMATH]} attr-dict `:` type($lhs)",
)
def cmpf(op: Operation, x: Array, y: Array) -> Any:
    """Compares floats. On a NaN the `u` predicates hold, and the `o` ones do not."""
    predicate = op[CMPF_PREDICATE]
    relation = _RELATIONS.get(predicate[1:])
    on_numbers = apply(relation, x, y) if relation else predicate in ("ord", "true")
    return np.where((x != x) | (y != y), _holds_on_nan(predicate), on_numbers)


@folds(cmpf)
def _compare_with_nan(op: Operation, known: Known, x: Value, y: Value) -> Folded:
    """x < NaN -> false if the predicate is ordered, and true if it is not"""
    if not (known.equals(x, nan) or known.equals(y, nan)):
        return None
    return _holds_on_nan(op[CMPF_PREDICATE])


def _holds_on_nan(predicate: str) -> bool:
    return predicate[0] == "u" or predicate == "true"


CONDITION, TRUE_VALUE = Operand("condition", BOOLS), Operand("true_value")
_LIKE_TRUE_VALUE = TypeOf(
    TRUE_VALUE, "failed to verify that all of {true_value, false_value, result} have same type"
)
FALSE_VALUE = Operand("false_value", _LIKE_TRUE_VALUE)


class SelectForm(Form):
    """The condition's type is written only if it is not `i1`."""

    rule = 'values [dict] ":" type ["," type]'

    def read(
        self, op: Draft, values: list[Name], attrs: DictAttr | None, first: Type, last: Type | None
    ) -> None:
        require(len(values) == 3, "expected 3 operands")
        condition, type = (first, last) if last else (I1, first)
        op.use(values, [condition, type, type])
        op.add_attrs(attrs)
        op.types = [type]

    def write(self, op: Operation, p: Printer) -> str:
        shown = op.results if op[CONDITION].type is I1 else [op[CONDITION], op.result]
        return f" {p.values(op.operands)}{p.attrs(op)} : {p.types(shown)}"


def _check_select(op: Operation) -> None:
    condition, type = op[CONDITION].type, op.result.type
    require(
        condition is I1 or condition.shape == type.shape,
        "failed to verify that condition is signless i1 or has matching shape",
    )
    require(
        condition in (I1, type.with_element(I1)),
        "expected condition type to have the same shape as the result type, expected "
        f"'{type.with_element(I1)}', but got '{condition}'",
    )


@elementwise(
    "select",
    MAY_ALIAS,
    operands=[CONDITION, TRUE_VALUE, FALSE_VALUE],
    results=[RESULT.typed(_LIKE_TRUE_VALUE)],
    format=SelectForm(),
    check_types=[_check_select],
)
def select(op: Operation, condition: Array, x: Array, y: Array) -> Array:
    """The second operand where the first is true, and elsewhere the third."""
    return np.where(condition, x, y)


@folds(select)
def _decide_select(op: Operation, known: Known, condition: Value, x: Value, y: Value) -> Folded:
    """select(true, x, y) -> x, select(c, x, x) -> x, and select(c, true, false) -> c"""
    if truth := known.splat(condition):
        return x if truth.value else y
    if condition.type is x.type and known.equals(x, 1) and known.equals(y, 0):
        return condition
    return x if x is y else None


@folds(select)
def _select_either(op: Operation, known: Known, condition: Value, x: Value, y: Value) -> Folded:
    """select(x == y, x, y) -> y, on integers, and select(c, poison, y) -> y"""
    comparison = condition.made_by(cmpi)
    if comparison and set(comparison.operands) == {x, y}:
        return {"eq": y, "ne": x}.get(comparison[CMPI_PREDICATE])
    return y if known.is_poison(x) else x if known.is_poison(y) else None


def _selected(e: Extents, condition: Size, a: Size, b: Size) -> Size | None:
    return a if condition == 1 or a == b else b if condition == 0 else None


select.defines_numbers(lambda op, e: each_number(op, e, _selected))


@select.defines_shapes
def _selected_shape(op: Operation, e: Extents) -> Sequence[Sizes]:
    if op[CONDITION].type is not I1:
        return same_shape(op, e)
    # It picks one whole tensor, so the two may differ in shape.
    pairs = zip(e.shape(op[TRUE_VALUE]), e.shape(op[FALSE_VALUE]), strict=True)
    return [[_selected(e, e.number(op[CONDITION]), a, b) for a, b in pairs]]
