"""The generated grammar is current, and Lark settles no conflict that we have not looked at."""

import logging
import re
from pathlib import Path

import lark
import pyir_opt_grammar
from pyir_opt_grammar.generate import dialect_grammars
from stock_grammar import load_lark

from pyir_opt.dialects import MODELLED, find_dialect
from pyir_opt.syntax.formats import forms
from pyir_opt.syntax.tables import Tables, committed_rules

# Lark shifts in silence. Each pair is the next token, and the rule that could have ended before it.
CONFLICTS = {
    # A type after an attribute belongs to it, as in `1 : i32`.
    ("COLON", "literal"),
    # An op has no end marker, so a value after these is an operand, and not the next op's result.
    ("VALUE", "affine.yield"),  # and `func.return` and the other ops of its rule
    ("VALUE", "scf.condition"),
    ("VALUE", "transform.print"),
    ("VALUE", "transform.yield"),
    # An alias after `to` is the cast's type, and not the start of the alias's definition.
    ("BANG_NAME", "builtin.unrealized_conversion_cast"),
}


def test_generated_files_are_current():
    files = Path(pyir_opt_grammar.__path__[0]).glob("*.lark")
    saved = {path.name: path.read_text("utf-8") for path in files if path.name != "core.lark"}
    assert saved == dialect_grammars(), "run `python grammar/generate.py`"


def test_only_the_known_conflicts_are_settled_by_shifting(caplog):
    first_op = {}
    for name in MODELLED:
        for defn in find_dialect(name).ops.values():
            if form := forms[defn]:
                first_op.setdefault(form.entry, defn.name)
    with caplog.at_level(logging.WARNING, lark.logger.name):
        load_lark(debug=True)
    found = re.findall(r"terminal (\w+): .*\n \* <(\w+) : (\w+)", "\n".join(caplog.messages))
    assert {(token, first_op.get(symbol, rule)) for token, rule, symbol in found} == CONFLICTS


def test_no_dialects_own_tables_have_a_conflict():
    conflicts = {name: Tables(committed_rules(name)).conflicts for name in MODELLED}
    assert {name: tokens for name, tokens in conflicts.items() if tokens} == {}
