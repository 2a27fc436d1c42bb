"""Has Lark build the LALR tables. That takes seconds, so `tables` caches the result."""

from __future__ import annotations

import marshal
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from lark import Lark
from lark.grammar import Rule as LarkRule
from lark.lexer import PatternStr
from lark.parsers.lalr_analysis import Shift

from pyir_opt.syntax.tables import LITERAL, Rule, State, Tables


def load_lark(grammar: str, **options: Any) -> Lark:
    """Stock Lark's parser for the grammar."""
    return Lark(grammar, parser="lalr", maybe_placeholders=True, **options)


def build_tables(grammar: str) -> Tables:
    lark = load_lark(grammar)
    table = lark.parser.parser.parser.parse_table
    literals = {
        t.name: t.pattern.value for t in lark.terminals if isinstance(t.pattern, PatternStr)
    }
    rule_numbers = {rule: number for number, rule in enumerate(lark.rules)}
    rule_names = {str(rule.origin.name) for rule in lark.rules}
    # A value is the commonest token, and no other starts as it does, so it is tried first.
    by_priority = sorted(lark.terminals, key=lambda t: (t.name != "VALUE", -t.priority, t.name))
    regexes = {str(t.name): t.pattern.to_regexp() for t in by_priority if t.name not in literals}
    regexes[LITERAL] = _any_token(regexes, lark.ignore_tokens, literals.values())

    def convert(row: dict[str, tuple[Any, Any]]) -> State:
        gotos = {str(name): target for name, (_, target) in row.items() if name in rule_names}
        actions = {
            str(name): target if kind is Shift else ~rule_numbers[target]
            for name, (kind, target) in sorted(row.items())
            if name not in rule_names
        }
        # As in yacc, the commonest reduction needs no entries: it is what any other token does.
        reductions = Counter(action for action in actions.values() if action < 0)
        default = reductions.most_common(1)[0][0] if reductions else None
        chosen = {name: action for name, action in actions.items() if action != default}
        looks_ahead = chosen or default is None
        patterns = tuple(name for name in regexes if name in actions) if looks_ahead else None
        by_text = {literals[name]: action for name, action in chosen.items() if name in literals}
        by_kind = {name: action for name, action in chosen.items() if name not in literals}
        return patterns, by_text, by_kind, default, gotos

    states = [marshal.dumps(convert(table.states[number])) for number in range(len(table.states))]
    rules = [_convert_rule(rule) for rule in lark.rules]
    return table.start_states["start"], table.end_states["start"], states, rules, regexes


def _any_token(regexes: dict[str, str], ignored: Iterable[str], literals: Iterable[str]) -> str:
    """Returns a regex that skips spaces and comments, and captures the next word or punctuation."""
    skipped = "|".join(regexes[name] for name in ignored)
    marks = sorted(text for text in literals if len(text) > 1 and not text.isidentifier())
    return f"(?:{skipped})*+({'|'.join([regexes['IDENTIFIER'], *map(re.escape, marks), '.?'])})"


def _convert_rule(rule: LarkRule) -> Rule:
    """Works out which symbols become the action's arguments, as Lark does for a tree's children."""
    options, symbols = rule.options, iter(enumerate(rule.expansion))
    picks: list[int] = []
    spliced: list[int] = []
    for absent in options.empty_indices or [False] * len(rule.expansion):
        if absent:
            picks.append(-1)
            continue
        index, symbol = next(symbols)
        if not symbol.is_term and symbol.name.startswith("_"):
            spliced.insert(0, len(picks))
        if options.keep_all_tokens or not getattr(symbol, "filter_out", False):
            picks.append(index)
    name = str(rule.origin.name)
    action = str(rule.alias or options.template_source or name)
    transparent = bool(options.expand1 and not rule.alias and len(picks) == 1 and not spliced)
    return name, len(rule.expansion), tuple(picks), tuple(spliced), None if transparent else action
