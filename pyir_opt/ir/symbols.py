"""Ops that are referred to by name, as in `@main`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from pyir_opt.ir.attributes import DictAttr, StringAttr
from pyir_opt.ir.diagnostics import Diagnostic, IRError
from pyir_opt.ir.errors import require
from pyir_opt.ir.keys import STRING, Key, optional_key
from pyir_opt.ir.memo import Memo
from pyir_opt.ir.opdef import PROPERTIES
from pyir_opt.ir.operation import Operation
from pyir_opt.ir.traits import SYMBOL_TABLE, UNKNOWN

SYM_NAME = Key("sym_name", STRING)
SYM_VISIBILITY = optional_key("sym_visibility", STRING)


def symbol_name(op: Operation) -> str | None:
    name = op.attrs.by_name.get(SYM_NAME.name)
    return name.value if isinstance(name, StringAttr) else None


def apparent_symbol_name(op: Operation) -> str | None:
    """Like `symbol_name`, but also looks among the properties of an unknown op."""
    properties = op.attrs.by_name.get(PROPERTIES)
    name = properties.by_name.get(SYM_NAME.name) if isinstance(properties, DictAttr) else None
    return name.value if isinstance(name, StringAttr) else symbol_name(op)


def symbols_in(table: Operation) -> dict[str, Operation]:
    """The named ops directly inside `table`."""
    symbols: dict[str, Operation] = {}
    for op in table.children:
        if (name := symbol_name(op)) is None:
            continue
        first = symbols.setdefault(name, op)
        if first is not op and table.defn.traits & SYMBOL_TABLE:
            note = Diagnostic("note", "see existing symbol definition here", first.origin)
            raise IRError(f"redefinition of symbol named '{name}'", op.origin, note)
    return symbols


def is_hidden(op: Operation, root: Operation) -> bool:
    """Whether the op is a symbol inside `root` that nothing outside `root` may name.

    An unknown op is never hidden, and neither is a symbol in one.
    """
    visibility = op.attrs.by_name.get(SYM_VISIBILITY.name)
    if not isinstance(visibility, StringAttr) or op is root or op.defn.traits & UNKNOWN:
        return False
    is_symbol = symbol_name(op) is not None and op.parent and op.parent.defn.traits & SYMBOL_TABLE
    hidden = ("private",) if root.parent else ("private", "nested")
    return bool(is_symbol) and visibility.value in hidden


def has_hidden_symbols(root: Operation) -> bool:
    """Looks only at the ops directly in `root`, and in the tables among them."""
    tables = [root]
    for table in tables:
        if any(is_hidden(op, root) for op in table.children):
            return True
        tables += [op for op in table.children if op.defn.traits & (SYMBOL_TABLE | UNKNOWN)]
    return False


class SymbolTables:
    """Looks symbols up, reading each table once. Make a new one after symbols change."""

    def __init__(self) -> None:
        self.tables = Memo(symbols_in)

    def lookup(self, name: str, user: Operation) -> Operation | None:
        """Searches the nearest symbol table around `user`, and any unknown op on the way there."""
        scope = user.parent
        while scope:
            traits = scope.defn.traits
            if traits & (SYMBOL_TABLE | UNKNOWN):
                found = self.tables[scope].get(name)
                if found or traits & SYMBOL_TABLE:
                    return found
            scope = scope.parent
        return None

    def global_of(self, user: Operation) -> Operation | None:
        """The op that declares the global which the op uses. It may be in an outer table."""
        assert user.defn.effects.global_
        symbol = user[user.defn.effects.global_]
        scope = user.parent
        while scope:
            found: Operation | None = scope
            for name in [symbol] if isinstance(symbol, str) else symbol.path:
                is_table = found and found.defn.traits & (SYMBOL_TABLE | UNKNOWN)
                found = self.tables[found].get(name) if found and is_table else None
            if found:
                return found
            scope = scope.parent
        return None


class CallSites:
    """The calls among some ops, less those of functions that have no body.

    These are the edges of the call graph. `analysis.calls` adds what follows from them.
    """

    def __init__(self, ops: Iterable[Operation]) -> None:
        self.symbols = SymbolTables()
        self.callees: dict[Operation, Operation] = {}
        """The function that each direct call runs."""
        self.callers: dict[Operation, list[Operation]] = defaultdict(list)
        """The direct calls of each function."""
        self.indirect: dict[Hashable, list[Operation]] = defaultdict(list)
        """By their result types, since any function that returns those may be the callee."""
        for op in ops:
            if not (call := op.defn.effects.call):
                continue
            if not call.callee:
                self.indirect[op.result_types].append(op)
            elif (callee := self.symbols.lookup(op[call.callee], op)) and callee.blocks:
                self.callees[op] = callee
                self.callers[callee].append(op)


def check_symbol_parent(op: Operation) -> None:
    in_table = op.parent is None or op.parent.defn.traits & (SYMBOL_TABLE | UNKNOWN)
    require(in_table, "symbol's parent must have the SymbolTable trait")


def check_visibility(op: Operation) -> None:
    visibility, allowed = op[SYM_VISIBILITY], '["public", "private", "nested"]'
    known = visibility in (None, "public", "private", "nested")
    require(known, f'visibility expected to be one of {allowed}, but got "{visibility}"')
