"""Refuses a plugin's syntax if it is ambiguous, and says where in its format lines."""

from __future__ import annotations

from contextlib import suppress

from pyir_opt.ir import Dialect, IRError
from pyir_opt.syntax.drafts import Form
from pyir_opt.syntax.formats import Format
from pyir_opt.syntax.lines import FormatError
from pyir_opt.syntax.rules import custom_forms, dialect_rules
from pyir_opt.syntax.sequences import Elements
from pyir_opt.syntax.tables import BadGrammar, Tables, core_text

_TOKENS = {
    "VALUE": "a %value",
    "BLOCK": "a ^block",
    "SYMBOL": "a @symbol",
    "STRING": "a string",
    "INT": "an integer",
    "NUMBER": "a number",
    "IDENTIFIER": "a word",
}


def checked_tables(dialect: Dialect) -> Tables:
    """Returns the tables for a dialect's declarations. Raises `IRError` if there can be none."""
    with suppress(BadGrammar):
        tables = Tables(dialect_rules(dialect))
        if not tables.conflicts:
            return tables
    for defn, form in custom_forms(dialect):
        if fault := _fault_in(form):
            where = _first_fault(form) if isinstance(form, Format) else None
            raise FormatError(defn, where or f"has a rule that cannot be used: {fault}")
    raise IRError(f"the formats of the dialect '{dialect.name}' define one rule in two ways")


def _fault_in(form: Form) -> str | None:
    """Builds the tables for one form alone, and says what is wrong with them."""
    from pyir_opt.syntax.grammar import build_tables

    try:
        *_, conflicts = build_tables(core_text(), "\n".join(dict.fromkeys(form.definitions())))
    except BadGrammar as fault:
        complaint = str(fault).splitlines()[0]
        is_ambiguity = complaint.startswith(("Reduce/Reduce", "Rules defined twice"))
        return "the same text could belong to either" if is_ambiguity else complaint
    if not conflicts:
        return None
    return f"{_TOKENS.get(conflicts[0], conflicts[0])} could belong to either"


def _first_fault(line: Format) -> str | None:
    """Finds the element at which the line stops having a parser."""
    members, before = line.elements.members, "the name"
    for count, member in enumerate(members, 1):
        if not member.rule:
            continue
        so_far, form = Elements(members[:count]), Form()
        form.rule, form.subrules = so_far.rule, so_far.subrules
        if fault := _fault_in(form):
            if fault.endswith("either"):
                return f"is ambiguous where {member.written} follows {before}: {fault}"
            return f"has {member.written}, whose rule cannot be used: {fault}"
        before = member.written
    return None
