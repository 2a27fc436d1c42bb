"""Turns the parser's state at a syntax error into a message that a user understands."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyir_opt.ir import IRError
from pyir_opt.syntax.reader.base import BaseReader
from pyir_opt.syntax.tables import State

# A message names the first of these rules that may start there, instead of its many first tokens.
_PHRASES = {
    "operation": "operation name in quotes, or a known op",
    "attribute": "attribute value",
    "literal": "attribute value",
    "type": "non-function type",
    "signature": "function type",
    "plain_type": "non-function type",
    "plain_location": "location instance",
    "element": "element literal of primitive type",
    "factor": "affine expression",
    "entry": "attribute name",
    "balanced": "a closing bracket",
}
_TOKENS = {
    "VALUE": "SSA operand",
    "BLOCK": "block name",
    "SYMBOL": "valid '@'-identifier for symbol name",
    "IDENTIFIER": "bare identifier",
    "STRING": "string",
    "INT": "integer value",
    "NUMBER": "number",
    "EXTENT": "dimension",
    "HASH_NAME": "attribute alias",
    "BANG_NAME": "type alias",
}
_PLACES = {
    **{word: f"{word} type" for word in ("complex", "memref", "tensor", "tuple", "vector")},
    **{word: f"{word} location" for word in ("callsite", "fused")},
    "affine_map": "affine map",
    "affine_set": "integer set",
}
_OPERATORS = ("+", "-", "*", "mod", "floordiv", "ceildiv")
_CLOSERS = (")", "]", "}", ">")
# The parser sees only the first character of a token that its state does not expect.
_WHOLE_TOKEN = re.compile(r'"[^"\n]*"|[%^#!@]?[\w$.]+')
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def syntax_error(
    reader: BaseReader, state: State, token: str, start: int, previous: int, stack: Sequence[object]
) -> IRError:
    """Reports the unexpected `token` at `start`. The token before it ended at `previous`."""
    text, rules = reader.source.text, _rules_at(state)
    if _NOT_TEXT.match(token):
        return reader.error("the input is not UTF-8 text", start)
    if whole := _WHOLE_TOKEN.match(text, start):
        token = whole[0]
    if token == '"':
        return reader.error("expected '\"' to end this string literal", start)
    found = f"'{token[:40]}'" if token else "the end of the input"
    # What is missing from the end of a line is reported there, not at the next line's start.
    # Nothing is missing if the next op may start here.
    expected = _expected(state)
    may_start_op = expected.startswith(_PHRASES["operation"])
    line_ended = previous > 0 and "\n" in text[previous:start] and not may_start_op
    message = f"expected {expected}{_place(stack)}, found {found}"
    if "factor" in rules:
        message = _missing_operand(str(stack[-1]), token) + message
    return reader.error(message, previous if line_ended else start)


def _rules_at(state: State) -> set[str]:
    """Returns the rules that may start here. A template, such as `list{...}`, has its bare name."""
    return {name.partition("{")[0] for name in state[-1]}


def _place(stack: Sequence[object]) -> str:
    """Names the innermost unfinished construct, by its keyword on the parser's stack."""
    tokens = [value for value in stack if isinstance(value, str)]
    if len(tokens) == 1 and tokens[0] is stack[-1] and tokens[0][0] in "#!":
        return f" in {'attribute' if tokens[0][0] == '#' else 'type'} alias definition"
    return next((f" in {_PLACES[token]}" for token in tokens[::-1] if token in _PLACES), "")


def _missing_operand(before: str, token: str) -> str:
    """Says what an affine expression lacks."""
    if before in _OPERATORS:
        return "missing right operand of binary operator: "
    if token in _OPERATORS:
        return "missing left operand of binary operator: "
    return "no expression inside parentheses: " if (before, token) == ("(", ")") else ""


def _rank(mark: str) -> tuple[bool, str]:
    """An opening bracket mostly starts something optional, so it is named last."""
    return mark in "([{<", mark


def _expected(state: State) -> str:
    _, by_text, by_kind, _, _ = state
    rules = _rules_at(state)
    closers = [f"'{mark}'" for mark in _CLOSERS if mark in by_text]
    if phrase := next((words for rule, words in _PHRASES.items() if rule in rules), None):
        options = [phrase, *closers]
    elif "OP_NAME" in by_kind or ("BLOCK" in by_kind and "}" in by_text):
        options = [_PHRASES["operation"], *closers]
    else:
        others = [f"'{mark}'" for mark in sorted(by_text, key=_rank) if mark not in _CLOSERS]
        options = [
            *(words for kind, words in _TOKENS.items() if kind in by_kind),
            *closers,
            *others,
        ]
    return " or ".join(options or [_PHRASES["operation"]])
