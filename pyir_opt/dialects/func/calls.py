"""Calls, and functions as values."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.func.functions import (
    ARG_ATTRS,
    FUNCTION_TYPE,
    NO_INLINE,
    RES_ATTRS,
    dialect,
    func,
)
from pyir_opt.dialects.numeric import Array, Runner, np
from pyir_opt.ir import (
    Constraint,
    Diagnostic,
    DictAttr,
    FunctionType,
    Invalid,
    Key,
    Operation,
    SymbolTables,
    Type,
    bare_or_quoted,
    op_error,
    require,
)
from pyir_opt.ir.constraints import ANY
from pyir_opt.ir.effects import PURE, Calls
from pyir_opt.ir.groups import Operands
from pyir_opt.ir.keys import SYMBOL
from pyir_opt.syntax import Draft, Form, Name, Printer

CALLEE = Key("callee", SYMBOL)
FUNCTION = Key("value", SYMBOL)
ARGUMENTS = Operands("operands", ANY)

A_FUNCTION = Constraint("function type", lambda type: isinstance(type, FunctionType))


class CallForm(Form):
    terminal = "CALL"

    def read(
        self, op: Draft, callee: str, args: list[Name], attrs: DictAttr | None, type: FunctionType
    ) -> None:
        op.use(args, type.inputs)
        op.add_attrs(attrs)
        op.set(CALLEE(callee))
        op.types = type.outputs

    def write(self, op: Operation, p: Printer) -> str:
        callee, args = bare_or_quoted(op[CALLEE]), p.values(op.operands)
        return f" @{callee}({args}){p.attrs(op, CALLEE)} : {p.signature(op)}"


@dialect.op(
    "call",
    effects=[Calls(ARGUMENTS, CALLEE)],
    operands=[ARGUMENTS],
    results=[ANY.many],
    attrs=[CALLEE, ARG_ATTRS, RES_ATTRS, NO_INLINE],
    form=CallForm(),
)
def call(op: Operation, run: Runner, *args: Array) -> list[Array]:
    """Calls a function by name."""
    return run.call(op, op[CALLEE], args)


@call.checks_symbols
def _check_callee(op: Operation, symbols: SymbolTables) -> None:
    callee = symbols.lookup(op[CALLEE], op)
    if callee is None or callee.defn is not func:
        raise Invalid(f"'{op[CALLEE]}' does not reference a valid function")
    type = callee[FUNCTION_TYPE]
    require(len(op.operands) == len(type.inputs), "incorrect number of operands for callee")
    for index, (given, wanted) in enumerate(zip(op.operand_types, type.inputs, strict=True)):
        if given is not wanted:
            clash = f"expected operand type '{wanted}', but provided '{given}'"
            raise Invalid(f"operand type mismatch: {clash} for operand number {index}")
    require(len(op.results) == len(type.outputs), "incorrect number of results for callee")
    for result, wanted in zip(op.results, type.outputs, strict=True):
        if result.type is not wanted:
            notes = [
                Diagnostic("note", f"{whose} result types: {_quoted(types)}", op.origin)
                for whose, types in (("op", op.result_types), ("function", type.outputs))
            ]
            raise op_error(op, f"result type mismatch at index {result.index}", *notes)


def _quoted(types: Sequence[Type]) -> str:
    return ", ".join(f"'{type}'" for type in types)


class CallIndirectForm(Form):
    terminal = "CALL_INDIRECT"

    def read(
        self, op: Draft, callee: Name, args: list[Name], attrs: DictAttr | None, type: FunctionType
    ) -> None:
        op.use([callee], type)
        op.use(args, type.inputs)
        op.add_attrs(attrs)
        op.types = type.outputs

    def write(self, op: Operation, p: Printer) -> str:
        callee, *args = op.operands
        return f" {callee.name}({p.values(args)}){p.attrs(op)} : {p.show(callee.type)}"


@dialect.op(
    "call_indirect",
    effects=[Calls(ARGUMENTS)],
    operands=[A_FUNCTION, ARGUMENTS],
    results=[ANY.many],
    attrs=[ARG_ATTRS, RES_ATTRS],
    form=CallIndirectForm(),
)
def call_indirect(op: Operation, run: Runner, callee: Array, *args: Array) -> list[Array]:
    """Calls a function that is a value."""
    return run.call(op, str(callee), args)


@call_indirect.checks_types
def _check_signature(op: Operation) -> None:
    callee, *inputs = op.operand_types
    matches = callee is FunctionType(tuple(inputs), op.result_types)
    require(matches, "failed to verify that callee type matches the argument and result types")


class FunctionConstantForm(Form):
    terminal = "FUNC_CONSTANT"

    def read(self, op: Draft, attrs: DictAttr | None, function: str, type: Type) -> None:
        op.add_attrs(attrs)
        op.set(FUNCTION(function))
        op.types = [type]

    def write(self, op: Operation, p: Printer) -> str:
        return f"{p.attrs(op, FUNCTION)} @{bare_or_quoted(op[FUNCTION])} : {p.types(op.results)}"


@dialect.op(
    "constant",
    effects=PURE,
    results=[ANY],
    attrs=[FUNCTION],
    form=FunctionConstantForm(),
    result_hint="f",
)
def constant(op: Operation) -> Array:
    """A function as a value."""
    return np.array(op[FUNCTION])


@constant.checks_symbols
def _check_reference(op: Operation, symbols: SymbolTables) -> None:
    function = symbols.lookup(op[FUNCTION], op)
    if function is None or function.defn is not func:
        raise Invalid(f"reference to undefined function '{op[FUNCTION]}'")
    require(function[FUNCTION_TYPE] is op.result.type, "reference to function with mismatched type")
