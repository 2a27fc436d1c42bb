"""Calls, and functions as values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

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
    RESULTS,
    Constraint,
    Derived,
    Diagnostic,
    FunctionType,
    Invalid,
    Key,
    Operand,
    Operands,
    Operation,
    Result,
    SymbolTables,
    Type,
    op_error,
    require,
)
from pyir_opt.ir.effects import PURE, Calls
from pyir_opt.ir.keys import SYMBOL

CALLEE = Key("callee", SYMBOL)
FUNCTION = Key("value", SYMBOL)
ARGUMENTS = Operands("arguments")

A_FUNCTION = Constraint("function type", lambda type: isinstance(type, FunctionType))
CALLEE_VALUE = Operand("callee", A_FUNCTION)


@dialect.op(
    "call",
    operands=[ARGUMENTS],
    results=[RESULTS],
    attrs=[CALLEE, ARG_ATTRS, RES_ATTRS, NO_INLINE],
    effects=[Calls(ARGUMENTS, CALLEE)],
    format="$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, results)",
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


def _from_callee(part: Callable[[FunctionType], Sequence[Type]]) -> Derived:
    def derive(type: Type) -> Sequence[Type]:
        if not isinstance(type, FunctionType):
            raise Invalid(f"expected function type, but got '{type}'")
        return part(type)

    mismatch = "failed to verify that callee type matches the argument and result types"
    return Derived(CALLEE_VALUE, derive, mismatch)


@dialect.op(
    "call_indirect",
    operands=[CALLEE_VALUE, ARGUMENTS.typed(_from_callee(lambda type: type.inputs))],
    results=[RESULTS.typed(_from_callee(lambda type: type.outputs))],
    attrs=[ARG_ATTRS, RES_ATTRS],
    effects=[Calls(ARGUMENTS)],
    format="$callee `(` $arguments `)` attr-dict `:` type($callee)",
)
def call_indirect(op: Operation, run: Runner, callee: Array, *args: Array) -> list[Array]:
    """Calls a function that is a value."""
    return run.call(op, str(callee), args)


@dialect.op(
    "constant",
    results=[Result("result")],
    attrs=[FUNCTION],
    effects=PURE,
    format="attr-dict $value `:` type($result)",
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
