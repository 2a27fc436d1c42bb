"""Comparisons, and choosing by their results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.dialects.arith.family import (
    BOOLS,
    FLOATS,
    INTEGERS,
    apply,
    check_truth_values,
    elementwise,
    truth_values,
)
from pyir_opt.dialects.arith.flags import FASTMATH
from pyir_opt.dialects.arith.forms import Flagged, WrittenFlags
from pyir_opt.dialects.arith.numbers import signed, unsigned
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import I1, I64, DictAttr, Key, Operation, Type, require
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.keys import numbered_enum
from pyir_opt.ir.traits import MAY_ALIAS
from pyir_opt.syntax import Draft, Form, Name, Printer

_INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = (
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
    "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
)  # fmt: skip

CMPI_PREDICATE = Key("predicate", numbered_enum(I64, _INTEGER_PREDICATES))
CMPF_PREDICATE = Key("predicate", numbered_enum(I64, _FLOAT_PREDICATES))

_RELATIONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}


class CompareForm(Flagged):
    terminal = "COMPARE"

    def __init__(self, predicate: Key[str], flags: Key[Any] | None = None) -> None:
        super().__init__(flags)
        self.predicate = predicate

    def read(
        self,
        op: Draft,
        predicate: str,
        values: list[Name],
        flags: WrittenFlags | None,
        attrs: DictAttr | None,
        type: Type,
    ) -> None:
        op.use(values, type)
        self.read_attrs(op, flags, attrs)
        op.set(self.predicate(predicate))
        op.types = [type.with_element(I1)]

    def write(self, op: Operation, p: Printer) -> str:
        attrs, type = self.write_attrs(op, p, self.predicate), p.show(op.operands[0].type)
        return f" {op[self.predicate]}, {p.values(op.operands)}{attrs} : {type}"


@elementwise(
    "cmpi",
    operands=[INTEGERS, INTEGERS],
    results=[BOOLS],
    attrs=[CMPI_PREDICATE],
    form=CompareForm(CMPI_PREDICATE),
    check_types=[check_truth_values],
    infer=truth_values,
)
def cmpi(op: Operation, x: Array, y: Array) -> Any:
    """Compares integers, as signed or as unsigned."""
    predicate, type = op[CMPI_PREDICATE], op.operands[0].type
    view = unsigned if predicate[0] == "u" else signed
    return apply(_RELATIONS[predicate[-2:]], view(x, type), view(y, type))


@elementwise(
    "cmpf",
    operands=[FLOATS, FLOATS],
    results=[BOOLS],
    attrs=[CMPF_PREDICATE, FASTMATH],
    form=CompareForm(CMPF_PREDICATE, FASTMATH),
    check_types=[check_truth_values],
    infer=truth_values,
)
def cmpf(op: Operation, x: Array, y: Array) -> Any:
    """Compares floats. On a NaN the `u` predicates hold, and the `o` ones do not."""
    predicate = op[CMPF_PREDICATE]
    relation = _RELATIONS.get(predicate[1:])
    on_numbers = apply(relation, x, y) if relation else predicate in ("ord", "true")
    return np.where((x != x) | (y != y), predicate[0] == "u" or predicate == "true", on_numbers)


class SelectForm(Form):
    terminal = "SELECT"

    def read(
        self, op: Draft, values: list[Name], attrs: DictAttr | None, first: Type, last: Type | None
    ) -> None:
        require(len(values) == 3, "expected 3 operands")
        condition, type = (first, last) if last else (I1, first)
        op.use(values, [condition, type, type])
        op.add_attrs(attrs)
        op.types = [type]

    def write(self, op: Operation, p: Printer) -> str:
        shown = op.results if op.operands[0].type is I1 else op.operands[:2]
        return f" {p.values(op.operands)}{p.attrs(op)} : {p.types(shown)}"


def _check_select(op: Operation) -> None:
    condition, type = op.operands[0].type, op.result.type
    require(
        op.operand_types[1:] == (type, type),
        "failed to verify that all of {true_value, false_value, result} have same type",
    )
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
    operands=[BOOLS, ANY, ANY],
    results=[ANY],
    form=SelectForm(),
    check_types=[_check_select],
)
def select(op: Operation, condition: Array, x: Array, y: Array) -> Array:
    """The second operand where the first is true, and elsewhere the third."""
    return np.where(condition, x, y)


@select.infers
def _like_choices(op: Operation) -> Sequence[Type]:
    return [op.operands[1].type]
