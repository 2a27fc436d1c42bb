"""The `func` dialect: functions, returns, calls, and functions as values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from pyir_opt.dialects.numeric import Array, Runner, np
from pyir_opt.ir import (
    FALSE,
    NO_ATTRS,
    OPERANDS,
    RESULTS,
    TRUE,
    Attribute,
    Constraint,
    Derived,
    Diagnostic,
    Dialect,
    DictAttr,
    FunctionType,
    Invalid,
    Key,
    OpDef,
    Operand,
    Operands,
    Operation,
    Result,
    SymbolTables,
    Type,
    bare_or_quoted,
    op_error,
    optional_key,
    require,
)
from pyir_opt.ir.effects import PURE, Calls
from pyir_opt.ir.interfaces import WRITABLE_ARGUMENTS
from pyir_opt.ir.keys import DICTIONARY, PRESENT, SYMBOL, array_of, instance_of
from pyir_opt.ir.symbols import SYM_NAME, SYM_VISIBILITY, check_symbol_parent, check_visibility
from pyir_opt.ir.traits import ISOLATED, TERMINATOR
from pyir_opt.syntax import RETURN_LIKE, Argument, Draft, Form, Printer, RegionDraft

dialect = Dialect("func")

_DICTIONARIES = array_of(DICTIONARY, "Array of dictionary attributes")
_WRITABLE = "bufferization.writable"
FUNCTION_TYPE = Key("function_type", instance_of(FunctionType, "type attribute of function type"))
ARG_ATTRS = optional_key("arg_attrs", _DICTIONARIES)
RES_ATTRS = optional_key("res_attrs", _DICTIONARIES)
NO_INLINE = Key("no_inline", PRESENT, False)


def argument_attrs(function: Operation) -> Sequence[DictAttr]:
    """One dictionary for each argument."""
    return function[ARG_ATTRS] or [NO_ATTRS] * len(function[FUNCTION_TYPE].inputs)


@cache
def _positions_marked(attrs: DictAttr, writable: Attribute) -> Collection[int]:
    """The positions, in order. They are quick to search, since each weight may be one."""
    each = enumerate(ARG_ATTRS.values[attrs] or ())
    return {i: None for i, one in each if one.by_name.get(_WRITABLE) is writable}


def is_declared_read_only(function: Operation, position: int) -> bool:
    return position in _positions_marked(function.attrs, FALSE)


class FuncForm(Form):
    rule = "[visibility] SYMBOL parameters [function_results] [keyword_dict] [region]"
    subrules = (
        '!?visibility: "public" | "private" | "nested"',
        'parameters: "(" (parameter ("," parameter)*)? ")"',
        'parameter: [VALUE ":"] type [dict] [trailing_location]',
        'function_results: "->" "(" (function_result ("," function_result)*)? ")" | "->" '
        "bare_result",
        "function_result: type [dict]",
        "bare_result: plain_type",
    )

    def read(
        self,
        op: Draft,
        visibility: str | None,
        name: str,
        parameters: list[list[Any]],
        results: list[list[Any]] | None,
        attrs: DictAttr | None,
        body: RegionDraft | None,
    ) -> None:
        results = results or []
        named = [Argument(name, type, at) for name, type, _, at in parameters if name]
        if named and len(named) < len(parameters):
            first_named = parameters[0][0]
            raise Invalid(f"expected {'' if first_named else 'type instead of '}SSA identifier")
        require(body is None or body or named, "expected non-empty function body")
        for key in (SYM_NAME, SYM_VISIBILITY, FUNCTION_TYPE):
            inferred = f"'{key.name}' is an inferred attribute and should not be specified"
            require(attrs is None or key.name not in attrs.by_name, inferred)
        inputs, outputs = tuple(one[1] for one in parameters), tuple(one[0] for one in results)
        op.add_attrs(attrs)
        op.set(SYM_NAME(name), FUNCTION_TYPE(FunctionType(inputs, outputs)))
        if visibility:
            op.set(SYM_VISIBILITY(visibility))
        _set_each(op, ARG_ATTRS, [one[2] for one in parameters])
        _set_each(op, RES_ATTRS, [one[1] if len(one) > 1 else None for one in results])
        op.add_region(body, named)

    def write(self, op: Operation, p: Printer) -> str:
        type, region = op[FUNCTION_TYPE], op.regions[0]
        visibility = f" {op[SYM_VISIBILITY]}" if op[SYM_VISIBILITY] else ""
        if region.blocks:
            pairs = zip(op.body.args, argument_attrs(op), strict=True)
            parameters = ", ".join([p.argument(arg, _suffix(attrs, p)) for arg, attrs in pairs])
        else:
            parameters = _annotated(type.inputs, argument_attrs(op), p)
        results = p.result_types(type.outputs)
        if (result_attrs := op[RES_ATTRS]) and any(attrs.entries for attrs in result_attrs):
            results = f" -> ({_annotated(type.outputs, result_attrs, p)})"
        written = (SYM_NAME, SYM_VISIBILITY, FUNCTION_TYPE, ARG_ATTRS, RES_ATTRS)
        attrs = p.attrs(op, *written, keyword="attributes")
        body = f" {p.region(region, arguments=False)}" if region.blocks else ""
        return f"{visibility} @{bare_or_quoted(op[SYM_NAME])}({parameters}){results}{attrs}{body}"


def _set_each(op: Draft, key: Key[Any], each: list[DictAttr | None]) -> None:
    if any(attrs and attrs.entries for attrs in each):
        op.set(key(tuple(attrs or NO_ATTRS for attrs in each)))


def _suffix(attrs: DictAttr, p: Printer) -> str:
    return f" {p.show(attrs)}" if attrs.entries else ""


def _annotated(types: Sequence[Type], each: Sequence[DictAttr], p: Printer) -> str:
    pairs = zip(types, each, strict=True)
    return ", ".join(p.show(type) + _suffix(attrs, p) for type, attrs in pairs)


def check_annotations(op: Operation) -> None:
    type = op[FUNCTION_TYPE]
    for role, each, types in (
        ("argument", op[ARG_ATTRS], type.inputs),
        ("result", op[RES_ATTRS], type.outputs),
    ):
        require(
            each is None or len(each) == len(types),
            f"expects {role} attribute array to have the same number of elements as the number "
            f"of function {role}s, got {len(each or ())}, but expected {len(types)}",
        )
        prefixed = all("." in name for attrs in each or () for name in attrs.by_name)
        require(prefixed, f"{role}s may only have dialect attributes")


def _check_function(op: Operation) -> None:
    check_symbol_parent(op)
    if op.regions[0].blocks:
        check_entry_arguments(op)
    else:
        public = op[SYM_VISIBILITY] in (None, "public")
        require(not public, "symbol declaration cannot have public visibility")


def check_entry_arguments(op: Operation) -> None:
    inputs, args = op[FUNCTION_TYPE].inputs, op.body.args
    count = f"entry block must have {len(inputs)} arguments to match function signature"
    require(len(args) == len(inputs), count)
    for arg, type in zip(args, inputs, strict=True):
        if arg.type is not type:
            raise Invalid(
                f"type of entry block argument #{arg.index}('{arg.type}') must match the type of "
                f"the corresponding argument in function signature('{type}')"
            )


def _check_return(op: Operation) -> None:
    assert op.parent
    name, outputs = op.parent[SYM_NAME], op.parent[FUNCTION_TYPE].outputs
    require(
        len(op.operands) == len(outputs),
        f"has {len(op.operands)} operands, but enclosing function (@{name}) returns {len(outputs)}",
    )
    for index, (found, wanted) in enumerate(zip(op.operand_types, outputs, strict=True)):
        if found is not wanted:
            raise Invalid(
                f"type of return operand {index} ('{found}') doesn't match function result type "
                f"('{wanted}') in function @{name}"
            )


def declare_function(
    dialect: Dialect, mnemonic: str, summary: str, traits: int = 0, *attrs: Key[Any]
) -> OpDef:
    """Adds to a dialect an op with the syntax and the checks of `func.func`."""
    defn = dialect.declare(
        mnemonic,
        summary,
        ISOLATED | traits,
        attrs=[SYM_NAME, SYM_VISIBILITY, FUNCTION_TYPE, ARG_ATTRS, RES_ATTRS, *attrs],
        regions=["body"],
        format=FuncForm(),
        check_types=[check_visibility, check_annotations],
    )
    defn.checks_structure(_check_function)
    return defn


def declare_return(dialect: Dialect, mnemonic: str, function: OpDef) -> OpDef:
    defn = dialect.declare(
        mnemonic,
        "Leaves the function with its results.",
        TERMINATOR,
        operands=[OPERANDS],
        parents=[function.name],
        format=RETURN_LIKE,
    )
    defn.checks_structure(_check_return)
    return defn


def is_function(op: Operation) -> bool:
    """Whether it is a `func.func`, or another op that `declare_function` has made."""
    return _check_function in op.defn.structure_checks


def is_return(op: Operation) -> bool:
    return _check_return in op.defn.structure_checks


func = declare_function(
    dialect, "func", "A named function; without a body, a declaration.", 0, NO_INLINE
)
return_ = declare_return(dialect, "return", func)

WRITABLE_ARGUMENTS.on(func)(lambda function: _positions_marked(function.attrs, TRUE))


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
