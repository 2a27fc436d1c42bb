"""Which ops name each symbol, and which symbols nothing needs.

An op names a symbol by an `@name` anywhere in its attributes or in its values' types. That includes
the text of an attribute from a dialect that we do not know, and the `{sym_name = "name"}` by which
a transform script finds a function. Dialects differ in where they look a name up, so a name counts
for every symbol that has it, in any table around the op.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from pyir_opt.ir import DialectType, Memo, Operation, SymbolTables, traits
from pyir_opt.ir.attributes import DialectAttr, DictAttr, StringAttr, SymbolRefAttr
from pyir_opt.ir.interned import Interned
from pyir_opt.ir.search import reachable
from pyir_opt.ir.symbols import SYM_NAME, is_hidden
from pyir_opt.syntax.literals import read_string

_Path = tuple[str, ...]
"""The names in `@outer::@inner`."""

_NAME = r'@("(?:[^"\\]|\\["\\nt]|\\[0-9a-fA-F]{2})*"|[\w$.]+)'
_PATH = f"(?<!::)(?=({_NAME}(?:::{_NAME})*))"
"""It consumes nothing, so that the `@` at the end of a string hides no name that follows."""


class SymbolUses:
    """The uses of the symbols under `root`, as they are when this is made."""

    def __init__(self, root: Operation) -> None:
        self.root = root
        self.users: dict[Operation, list[Operation]] = defaultdict(list)
        """For each symbol, the ops that name it."""
        self._tables = SymbolTables()
        self._paths: Memo[Interned, list[_Path]] = Memo(self._find_paths)
        self._needs: dict[Operation, list[Operation]] = defaultdict(list)
        """For the root and each hidden symbol, the symbols that the ops in it name."""
        self._hidden: list[Operation] = []
        self._record(root, root)

    def _record(self, op: Operation, owner: Operation) -> None:
        for symbol in self.named_by(op):
            self.users[symbol].append(op)
            self._needs[owner].append(symbol)
        for child in op.children if op.regions else ():
            if is_hidden(child, self.root) and not child.is_used:
                self._hidden.append(child)
                self._record(child, child)
            else:
                self._record(child, owner)

    def unused(self, may_go: Callable[[Operation], bool] = lambda _: True) -> list[Operation]:
        """The hidden symbols that may go and that only others of them name, outer ones first."""
        kept = [self.root, *(symbol for symbol in self._hidden if not may_go(symbol))]
        needed = set(reachable(kept, self._needs.__getitem__))
        return [symbol for symbol in self._hidden if symbol not in needed]

    def named_by(self, op: Operation) -> list[Operation]:
        """The symbols that the op itself names. `@outer::@inner` names both."""
        paths = self._paths[op.attrs]
        args = [arg for block in op.blocks for arg in block.args] if op.regions else ()
        for value in (*op.results, *args):
            if in_type := self._paths[value.type]:
                paths = paths + in_type
        if (key := op.defn.effects.global_) and not paths:
            paths = [(op[key],)]  # Some dialects keep the name as a string.
        return [symbol for path in paths for symbol in self._resolve(path, op)] if paths else []

    def _resolve(self, path: _Path, user: Operation) -> Iterator[Operation]:
        scope: Operation | None = user
        while scope:
            found = scope
            for name in path:
                if not (symbol := self._symbols_in(found).get(name)):
                    break
                yield (found := symbol)
            scope = scope.parent

    def _symbols_in(self, op: Operation) -> dict[str, Operation]:
        may_be_table = op.defn.traits & (traits.SYMBOL_TABLE | traits.UNKNOWN)
        return self._tables.tables[op] if may_be_table else {}

    def _find_paths(self, attr: Interned) -> list[_Path]:
        if isinstance(attr, SymbolRefAttr):
            return [tuple(attr.path)]
        paths = [path for part in attr.nested() for path in self._paths[part]]
        for part in attr.nested():
            name = part.by_name.get(SYM_NAME.name) if isinstance(part, DictAttr) else None
            if isinstance(name, StringAttr):
                paths.append((name.value,))
        if isinstance(attr, DialectAttr | DialectType) and "@" in attr.text:
            for match in re.finditer(_PATH, attr.text):
                paths.append(tuple(map(_unquoted, re.findall(_NAME, match[1]))))
        return list(dict.fromkeys(paths))


def _unquoted(name: str) -> str:
    return read_string(name) if name.startswith('"') else name
