"""Has Lark build the LALR tables of `core.lark`, or those of one dialect's rules.

A dialect's tables leave out the large phrases of the core, such as `type` and `region`. To Lark
each is a single made-up token. In the finished tables, every token that can start the phrase has
the action "read this phrase with the core's tables". MLIR's own parser makes the same choice on
the same one token, so this costs no syntax, and a dialect's tables take a moment to build.
"""

from __future__ import annotations

import marshal
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from lark.common import ParserConf
from lark.exceptions import GrammarError
from lark.grammar import NonTerminal
from lark.grammar import Rule as LarkRule
from lark.lexer import PatternStr, TerminalDef
from lark.load_grammar import load_grammar
from lark.parsers.grammar_analysis import calculate_sets
from lark.parsers.lalr_analysis import LALR_Analyzer, Shift

from pyir_opt.syntax.tables import (
    LITERAL,
    Action,
    BadGrammar,
    Rule,
    SavedTables,
    State,
    definitions_in,
)

PHRASES = (
    "type", "plain_type", "signature", "attribute", "literal", "dict", "affine_map", "affine_set",
    "region",
)  # fmt: skip
"""The rules of the core that a dialect's tables call. They have their own copy of any other."""

_PHRASE_TOKENS = {f"PHRASE_{phrase.upper()}": phrase for phrase in PHRASES}
_NO_MORE = "$END"


class _Grammar:
    """A grammar as Lark compiles it. A token is named by its kind, or by its text in quotes."""

    def __init__(self, text: str, starts: Sequence[str]) -> None:
        self.starts = list(starts)
        parsed, _ = load_grammar(text, "<grammar>", [], False)
        terminals, self.rules, self.ignored = parsed.compile(self.starts, set())
        self.token_names = {str(one.name): _token_name(one) for one in terminals}
        self.terminals: dict[str, TerminalDef] = {_token_name(one): one for one in terminals}

    def token(self, lark_name: str) -> str:
        return self.token_names.get(lark_name, str(lark_name))


def _token_name(terminal: TerminalDef) -> str:
    is_literal = isinstance(terminal.pattern, PatternStr)
    return f"'{terminal.pattern.value}'" if is_literal else str(terminal.name)


@cache
def _core(text: str) -> tuple[_Grammar, dict[str, list[str]]]:
    """Returns the core grammar, and the tokens that can start each of its phrases."""
    core = _Grammar(text, ["start", *PHRASES])
    first, _, _ = calculate_sets(core.rules)
    return core, {
        phrase: sorted(core.token(symbol.name) for symbol in first[NonTerminal(phrase)])
        for phrase in PHRASES
    }


def _dialect(core_text: str, rules: str) -> _Grammar:
    """Returns a dialect's rules, with the parts of the core that they use."""
    available = {}
    for definition in definitions_in(core_text):
        if name := re.match(r"[!?]*(\w+)", definition):
            available[name[1]] = definition
    for token, phrase in _PHRASE_TOKENS.items():
        available[phrase] = f"%declare {token}\n{phrase}: {token}"
    needed = [rules, available.pop("custom_op")]
    for text in needed:  # The list grows as it is read.
        words = re.findall(r"\w+", re.sub(r'//.*|"\w+"', "", text))
        needed += [available.pop(word) for word in words if word in available]
    starts = re.findall(r"(?m)^(custom_op|body_[0-9a-f]{8}):", "\n".join(needed))
    return _Grammar("\n".join(reversed(needed)), starts)


def build_tables(core_text: str, rules: str | None) -> SavedTables:
    """Builds a dialect's tables from its `rules`, or else the core's. May raise `BadGrammar`."""
    core, first_tokens = _core(core_text)
    try:
        grammar = core if rules is None else _dialect(core_text, rules)
        analyzer = LALR_Analyzer(ParserConf(grammar.rules, {}, grammar.starts))
        analyzer.compute_lalr()
    except GrammarError as fault:
        raise BadGrammar(str(fault)) from None
    table: Any = analyzer.parse_table
    rule_numbers = {rule: number for number, rule in enumerate(grammar.rules)}
    rule_names = {str(rule.origin.name) for rule in grammar.rules}
    regexes = _regexes(core.terminals | grammar.terminals, core.ignored)
    # Where a token could be shifted or could end a rule, Lark shifts.
    conflicts = {
        _PHRASE_TOKENS.get(symbol.name) or grammar.token(symbol.name)
        for state in analyzer.lr0_itemsets
        for symbol in state.lookaheads
        if symbol in state.transitions
    }

    def actions_of(row: dict[str, tuple[Any, Any]]) -> dict[str, Action]:
        actions: dict[str, Action] = {
            grammar.token(name): target if kind is Shift else ~rule_numbers[target]
            for name, (kind, target) in sorted(row.items())
            if name not in rule_names
        }
        for made_up, phrase in _PHRASE_TOKENS.items():
            if made_up in actions:
                action = actions.pop(made_up)
                action = action if _is_reduction(action) else phrase
                for token in first_tokens[phrase]:
                    if actions.setdefault(token, action) != action:
                        conflicts.add(token)
        return actions

    ends = {table.end_states[start] for start in grammar.starts if start != "start"}
    states = []
    for number in range(len(table.states)):
        row = table.states[number]
        gotos = {str(name): target for name, (_, target) in row.items() if name in rule_names}
        state = _convert_state(actions_of(row), gotos, regexes, number in ends)
        states.append(marshal.dumps(state))
    entries = {name: (table.start_states[name], table.end_states[name]) for name in grammar.starts}
    return entries, states, list(map(_convert_rule, grammar.rules)), regexes, sorted(conflicts)


def _is_reduction(action: Action) -> bool:
    return isinstance(action, int) and action < 0


def _convert_state(
    actions: dict[str, Action], gotos: dict[str, int], regexes: dict[str, str], ends_phrase: bool
) -> State:
    # As in yacc, one reduction needs no entries: it is what any other token does. If the phrase
    # may end here, it is that one, since these tables do not know what may follow.
    reductions = Counter(filter(_is_reduction, actions.values()))
    default = actions.get(_NO_MORE, reductions.most_common(1)[0][0] if reductions else None)
    chosen = {token: action for token, action in actions.items() if action != default}
    looks_ahead = chosen or (default is None and not ends_phrase)
    patterns = tuple(kind for kind in regexes if kind in actions) if looks_ahead else None
    by_text = {token[1:-1]: action for token, action in chosen.items() if token[0] == "'"}
    by_kind = {token: action for token, action in chosen.items() if token[0] != "'"}
    return patterns, by_text, by_kind, default, gotos


def _regexes(terminals: dict[str, TerminalDef], ignored: Sequence[str]) -> dict[str, str]:
    """Returns the regex of each kind of token, in the order in which to try them."""
    kinds = [name for name in terminals if name[0] != "'"]
    # A value is the commonest token, and no other starts as it does, so it is tried first.
    kinds.sort(key=lambda kind: (kind != "VALUE", -terminals[kind].priority, kind))
    regexes = {kind: terminals[kind].pattern.to_regexp() for kind in kinds}
    # Any other token is the next word or punctuation, after spaces and comments.
    skipped = "|".join(regexes[name] for name in ignored)
    literals = [name[1:-1] for name in terminals if name[0] == "'"]
    marks = sorted(text for text in literals if len(text) > 1 and not text[0].isidentifier())
    choices = "|".join([regexes["IDENTIFIER"], *map(re.escape, marks), ".?"])
    return regexes | {LITERAL: f"(?:{skipped})*+({choices})"}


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
