"""A dialect's Lark rules, which come from its declarations, and the tables that read them."""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.ir import Dialect, OpDef
from pyir_opt.syntax.drafts import Form
from pyir_opt.syntax.formats import forms
from pyir_opt.syntax.tables import Tables, committed_rules

_tables: dict[Dialect, Tables] = {}


def tables_for(dialect: Dialect, entry: str) -> Tables:
    """Returns the tables that can start at `entry`: an op's terminal, or the body of a type.

    A built-in dialect's rules are read from its file, which is faster than reading all its format
    lines. A plugin's are generated, and again if it has declared more since.
    """
    if dialect not in _tables and (rules := committed_rules(dialect.name)):
        _tables[dialect] = Tables(rules)
    if dialect not in _tables or entry not in _tables[dialect].entries:
        from pyir_opt.syntax.conflicts import checked_tables

        _tables[dialect] = checked_tables(dialect)
    return _tables[dialect]


def custom_forms(dialect: Dialect) -> list[tuple[OpDef, Form]]:
    """Returns the syntax of the dialect's ops, and then that of its types and attributes."""
    ops = [(defn, form) for defn in dialect.ops.values() if (form := forms[defn])]
    declared = dialect.definitions.values()
    return ops + [(one.defn, one.form) for one in declared if one.form.rule]


def dialect_rules(dialect: Dialect) -> str:
    """Returns the rules that the dialect adds to `core.lark`. Ops with equal syntax share one."""
    users: dict[str, tuple[Form, list[str]]] = {}
    for defn, form in custom_forms(dialect):
        users.setdefault(form.entry, (form, []))[1].append(defn.name)
    return "\n".join(_lines(users)) + "\n"


def _lines(users: dict[str, tuple[Form, list[str]]]) -> Iterator[str]:
    from textwrap import wrap

    written: set[str] = set()
    for form, names in users.values():
        yield ""
        listed = ", ".join(sorted(names))
        yield from wrap(listed, 100, initial_indent="// ", subsequent_indent="// ")
        for definition in form.definitions():
            if definition not in written:
                written.add(definition)
                yield definition
