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
        try:
            if clash := _clash_in(form):
                where = _first_clash(form) if isinstance(form, Format) else f": {clash}"
                raise FormatError(defn, f"is ambiguous{where} could belong to either")
        except BadGrammar as fault:
            raise FormatError(defn, f"has a rule that Lark refuses: {fault}") from None
    raise IRError(f"the formats of the dialect '{dialect.name}' have rules that conflict")


def _clash_in(form: Form) -> str | None:
    """Builds the tables for one form alone, and names the text that they could read in two ways."""
    from pyir_opt.syntax.grammar import build_tables

    try:
        *_, conflicts = build_tables(core_text(), "\n".join(dict.fromkeys(form.definitions())))
    except BadGrammar as fault:
        if str(fault).startswith(("Reduce/Reduce", "Rules defined twice")):
            return "the same text"
        raise
    return _TOKENS.get(conflicts[0], conflicts[0]) if conflicts else None


def _first_clash(line: Format) -> str:
    """Adds the line's elements one by one, to find the one that makes it ambiguous."""
    members = [member for member in line.elements.members if member.rule]
    for count, member in enumerate(members, 1):
        so_far, form = Elements(members[:count]), Form()
        form.rule, form.subrules = so_far.rule, so_far.subrules
        if clash := _clash_in(form):
            before = f" follows {members[count - 2].written}" if count > 1 else " is read"
            return f" where {member.written}{before}: {clash}"
    raise AssertionError("the whole line was found to be ambiguous")
