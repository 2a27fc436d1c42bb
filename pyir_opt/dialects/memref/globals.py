"""Memory that has a name, and that lives as long as the program."""

from __future__ import annotations

from typing import Any

from pyir_opt.dialects.memref.base import ALIGNMENT, RESULT, dialect
from pyir_opt.dialects.numeric import Runner
from pyir_opt.ir import (
    UNIT,
    Constraint,
    ElementsAttr,
    Invalid,
    Key,
    MemRefType,
    Operation,
    SymbolTables,
    TensorType,
    optional_key,
    require,
)
from pyir_opt.ir.constraints import A_MEMREF
from pyir_opt.ir.effects import UsesGlobal
from pyir_opt.ir.interfaces import GLOBAL, Global
from pyir_opt.ir.keys import ANY_ATTR, PRESENT, SYMBOL, SYMBOL_NAME, instance_of
from pyir_opt.ir.symbols import SYM_VISIBILITY, check_symbol_parent, check_visibility
from pyir_opt.syntax import Printer
from pyir_opt.syntax.directives import Element, Reading, custom_directive

GLOBAL_NAME = Key("sym_name", SYMBOL_NAME)
GLOBAL_TYPE = Key("type", instance_of(MemRefType, "memref type attribute", "type"))
INITIAL_VALUE = optional_key("initial_value", ANY_ATTR)
IS_CONSTANT = Key("constant", PRESENT, False)
NAME = Key("name", SYMBOL)

_A_STATIC_MEMREF = Constraint(
    "statically shaped memref of any type values",
    lambda type: A_MEMREF.accepts(type) and type.static,
)


@custom_directive(dialect)
class TypeAndInitialValue(Element):
    """`memref<2xi32> = dense<[1, 2]>`, `memref<2xi32> = uninitialized`, or only the type."""

    rule = 'type ["=" global_initial_value]'
    subrules = ('?global_initial_value: untyped_elements | "uninitialized" -> unit_attr',)
    width = 2

    def __init__(self, *keys: Key[Any]) -> None:
        self.keys = keys

    def read(self, reading: Reading) -> None:
        type, initial = next(reading.parts), next(reading.parts)
        is_static = _A_STATIC_MEMREF.accepts(type)
        require(is_static, f"type should be static shaped memref, but got '{type}'")
        reading.op.set(GLOBAL_TYPE(type))
        if initial is not None:
            value = UNIT if initial is UNIT else initial(TensorType(type.shape, type.element))
            reading.op.set(INITIAL_VALUE(value))

    def write(self, op: Operation, p: Printer) -> str:
        type, initial = p.show(op[GLOBAL_TYPE]), op[INITIAL_VALUE]
        if isinstance(initial, ElementsAttr):
            return f"{type} = {p.untyped(initial)}"
        return type if initial is None else f"{type} = uninitialized"


global_ = dialect.declare(
    "global",
    "Declares a global. Without an initial value, it is defined elsewhere.",
    attrs=[GLOBAL_NAME, SYM_VISIBILITY, GLOBAL_TYPE, INITIAL_VALUE, IS_CONSTANT, ALIGNMENT],
    format=(
        "($sym_visibility^)? (`constant` $constant^)? $sym_name "
        "`:` custom<TypeAndInitialValue>($type, $initial_value) attr-dict"
    ),
    check_types=[check_visibility],
)
global_.checks_structure(check_symbol_parent)
GLOBAL.on(global_)(lambda op: Global(op[GLOBAL_TYPE], op[INITIAL_VALUE], not op[IS_CONSTANT]))


@global_.checks_types
def _check_global(op: Operation) -> None:
    type, initial = op[GLOBAL_TYPE], op[INITIAL_VALUE]
    require(type.static, f"type should be static shaped memref, but got '{type}'")
    if initial is None or initial is UNIT:
        return
    if not isinstance(initial, ElementsAttr):
        raise Invalid(f"initial value should be a unit or elements attribute, but got {initial}")
    wanted, found = TensorType(type.shape, type.element), initial.type
    fits = (found.shape, found.element) == (wanted.shape, wanted.element)
    require(fits, f"initial value expected to be of type '{wanted}', but was of type '{found}'")


@dialect.op(
    "get_global",
    results=[RESULT.typed(_A_STATIC_MEMREF)],
    attrs=[NAME],
    effects=[UsesGlobal(NAME)],
    format="$name `:` type($result) attr-dict",
)
def get_global(op: Operation, run: Runner) -> Any:
    """The memory of a global. Every use of one name gives the same memory."""
    return run.globals.get(op)


@get_global.checks_symbols
def _check_name(op: Operation, symbols: SymbolTables) -> None:
    found, type = symbols.lookup(op[NAME], op), op.result.type
    if found is None or found.defn is not global_:
        raise Invalid(f"'{op[NAME]}' does not reference a valid global memref")
    require(
        found[GLOBAL_TYPE] is type,
        f"result type '{type}' does not match type '{found[GLOBAL_TYPE]}' of the global memref "
        f"@{op[NAME]}",
    )
