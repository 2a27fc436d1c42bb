"""The `ml_program` dialect: the globals in which a model keeps its weights and its state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array, Runner, np
from pyir_opt.ir import (
    UNIT,
    Dialect,
    DialectAttr,
    Invalid,
    Key,
    Operand,
    Operands,
    Operation,
    Result,
    SymbolTables,
    optional_key,
    require,
)
from pyir_opt.ir.effects import PURE, Reads, UsesGlobal, Writes
from pyir_opt.ir.interfaces import GLOBAL, Global
from pyir_opt.ir.keys import ANY_ATTR, ANY_TYPE, PRESENT, SYMBOL_NAME, SYMBOL_PATH
from pyir_opt.ir.symbols import SYM_VISIBILITY, check_symbol_parent, check_visibility
from pyir_opt.ir.traits import GRAPH, MAY_ALIAS
from pyir_opt.syntax import AttrDef, Printer, TypeDef
from pyir_opt.syntax.directives import Element, Reading, custom_directive

dialect = Dialect("ml_program", partial=True)

TOKEN = TypeDef(dialect, "token")()
"""It has no value, and only puts the ops of a graph in order."""
# MLIR ignores a type between brackets here, and some files have one.
AttrDef(dialect, "extern", [optional_key("type", ANY_TYPE)], "(`<` $type^ `>`)?")

GLOBAL_NAME = Key("sym_name", SYMBOL_NAME)
GLOBAL_TYPE = Key("type", ANY_TYPE)
IS_MUTABLE = Key("is_mutable", PRESENT, False)
INITIAL_VALUE = optional_key("value", ANY_ATTR)
NAME = Key("global", SYMBOL_PATH)

VALUE, RESULT = Operand("value"), Result("result")
CONSUMED, PRODUCED = Operands("consumed", TOKEN), Result("produced", TOKEN)


function = func.declare_function(dialect, "func", "A function whose ops run in order.")
return_ = func.declare_return(dialect, "return", function)
subgraph = func.declare_function(dialect, "subgraph", "A function whose ops form a graph.", GRAPH)
output = func.declare_return(dialect, "output", subgraph)


@custom_directive(dialect)
class Visibility(Element):
    """`public`, `private` or `nested`. Unlike that of a function, it is always written."""

    rule = "IDENTIFIER"

    def __init__(self, key: Key[str | None]) -> None:
        self.key = key

    def read(self, reading: Reading) -> None:
        word = next(reading.parts)
        require(
            word in ("public", "private", "nested"), "expected 'public', 'private', or 'nested'"
        )
        reading.op.set(self.key(word))

    def write(self, op: Operation, p: Printer) -> str:
        return op[self.key] or "public"


global_ = dialect.declare(
    "global",
    "Declares a global. One that is not mutable has a value, which may be `#ml_program.extern`.",
    attrs=[GLOBAL_NAME, SYM_VISIBILITY, GLOBAL_TYPE, IS_MUTABLE, INITIAL_VALUE],
    format=(
        "custom<Visibility>($sym_visibility) (`mutable` $is_mutable^)? $sym_name "
        "(`(` $value^ `)`)? `:` $type attr-dict"
    ),
    check_types=[check_visibility],
)
global_.checks_structure(check_symbol_parent)


@global_.checks_types
def _check_global(op: Operation) -> None:
    require(op[IS_MUTABLE] or op[INITIAL_VALUE], "immutable global must have an initial value")


@GLOBAL.on(global_)
def _describe_global(op: Operation) -> Global:
    initial = op[INITIAL_VALUE]
    is_external = isinstance(initial, DialectAttr)
    return Global(op[GLOBAL_TYPE], None if is_external else initial or UNIT, op[IS_MUTABLE])


def _named_after_global(op: Operation) -> list[str]:
    return [op[NAME].path[-1]]


_LOAD_FORMAT = "$global `:` type($result) attr-dict"


@dialect.op(
    "global_load",
    MAY_ALIAS,
    results=[RESULT],
    attrs=[NAME],
    effects=[UsesGlobal(NAME), Reads()],
    format=_LOAD_FORMAT,
    result_hint=_named_after_global,
)
def global_load(op: Operation, run: Runner) -> Any:
    """The value that a global has now."""
    return run.globals.get(op)


@dialect.op(
    "global_load_const",
    MAY_ALIAS,
    results=[RESULT],
    attrs=[NAME],
    effects=[UsesGlobal(NAME)],
    format=_LOAD_FORMAT,
    result_hint=_named_after_global,
)
def global_load_const(op: Operation, run: Runner) -> Any:
    """The value of a global that is not mutable."""
    return run.globals.get(op)


@dialect.op(
    "global_store",
    MAY_ALIAS,
    operands=[VALUE],
    attrs=[NAME],
    effects=[UsesGlobal(NAME), Writes()],
    format="$global `=` $value `:` type($value) attr-dict",
)
def global_store(op: Operation, run: Runner, value: Array) -> Sequence[Array]:
    """Gives a mutable global a new value."""
    run.globals.set(op, value)
    return ()


@custom_directive(dialect)
class TokenOrdering(Element):
    """`ordering(%a, %b -> !ml_program.token)`, with `()` if the op waits for no token."""

    rule = '"ordering" "(" consumed_tokens "->" type ")"'
    subrules = ("?consumed_tokens: values | no_tokens", 'no_tokens: "(" ")"')
    width = 2

    def __init__(self, consumed: Operands, produced: Result) -> None:
        self.named, self.typed = [consumed], [produced]

    def read(self, reading: Reading) -> None:
        reading.names[CONSUMED.name] = next(reading.parts)
        reading.types[PRODUCED.name] = [next(reading.parts)]

    def write(self, op: Operation, p: Printer) -> str:
        return f"ordering({p.values(op[CONSUMED]) or '()'} -> {p.show(TOKEN)})"


_ORDERING = "custom<TokenOrdering>($consumed, type($produced))"


def _token() -> Array:
    return np.array(True)


@dialect.op("token", results=[PRODUCED], effects=PURE, format="attr-dict")
def token(op: Operation) -> Array:
    """A token that waits for nothing."""
    return _token()


@dialect.op(
    "global_load_graph",
    MAY_ALIAS,
    operands=[CONSUMED],
    results=[RESULT, PRODUCED],
    attrs=[NAME],
    effects=[UsesGlobal(NAME), Reads()],
    format=f"$global {_ORDERING} `:` type($result) attr-dict",
    result_hint=lambda op: ["result", "produceToken"],
)
def global_load_graph(op: Operation, run: Runner, *tokens: Array) -> Sequence[Array]:
    """A `global_load` that comes after the ops whose tokens it takes."""
    return run.globals.get(op), _token()


@dialect.op(
    "global_store_graph",
    MAY_ALIAS,
    operands=[VALUE, CONSUMED],
    results=[PRODUCED],
    attrs=[NAME],
    effects=[UsesGlobal(NAME), Writes()],
    format=f"$global `=` $value {_ORDERING} `:` type($value) attr-dict",
)
def global_store_graph(op: Operation, run: Runner, value: Array, *tokens: Array) -> Array:
    """A `global_store` that comes after the ops whose tokens it takes."""
    run.globals.set(op, value)
    return _token()


def _declaration(op: Operation, symbols: SymbolTables) -> Operation:
    found = symbols.global_of(op)
    if found is None or found.defn is not global_:
        raise Invalid(f"undefined global: {op[NAME]}")
    return found


@global_load.checks_symbols
@global_load_const.checks_symbols
@global_load_graph.checks_symbols
def _check_load(op: Operation, symbols: SymbolTables) -> None:
    found, type = _declaration(op, symbols), op[RESULT].type
    may_change = op.defn is global_load_const and found[IS_MUTABLE]
    require(not may_change, f"cannot load as const from mutable global {op[NAME]}")
    wanted = found[GLOBAL_TYPE]
    require(type is wanted, f"cannot load from global typed '{wanted}' as '{type}'")


@global_store.checks_symbols
@global_store_graph.checks_symbols
def _check_store(op: Operation, symbols: SymbolTables) -> None:
    found, type = _declaration(op, symbols), op[VALUE].type
    require(found[IS_MUTABLE], f"cannot store to an immutable global {op[NAME]}")
    wanted = found[GLOBAL_TYPE]
    require(type is wanted, f"cannot store to a global typed '{wanted}' from '{type}'")
