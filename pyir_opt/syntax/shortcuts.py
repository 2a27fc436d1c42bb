"""Memos that let the parser skip text which it has read before.

Real files repeat a few types, dictionaries and whole statements thousands of times. A regex
guesses how far the phrase reaches, and that text is the key. A miss is read by the grammar, and
is remembered only if the phrase did end within the guess, so a memo never changes the language.
"""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from pyir_opt.ir.elements import ELIDED
from pyir_opt.syntax.reader.base import BaseReader


class Attempt(NamedTuple):
    """A phrase that the memo missed. It ends when `rule` is reduced at this stack height."""

    rule: str
    height: int
    shortcut: "Shortcut"
    key: Hashable
    start: int
    limit: int
    names_before: int

    def remember(self, value: Any, end: int) -> None:
        # The same text gives another attribute each time if it has an elided constant.
        if end <= self.limit and ELIDED not in self.shortcut.reader.source.text[self.start : end]:
            self.shortcut.store(self, value, end)


class Shortcut:
    """Remembers phrases whose value follows from their text alone."""

    def __init__(self, reader: BaseReader, rule: str, guess: str, *phrases: str) -> None:
        self.reader = reader
        self.rule = rule
        self.phrases = phrases
        """The phrases that a dialect's rules call, and that end where this rule does."""
        self.guess = re.compile(guess).match
        self.known: dict[Hashable, Any] = {}

    def recall(self, start: int, height: int, attempts: list[Attempt]) -> tuple[Any, int] | None:
        """Returns the phrase's value and its end. A miss adds to `attempts` and returns None."""
        if match := self.guess(self.reader.source.text, start):
            if (value := self.known.get(match[0])) is not None:
                return value, match.end()
            attempts.append(Attempt(self.rule, height, self, match[0], start, match.end(), 0))
        return None

    def store(self, attempt: Attempt, value: Any, end: int) -> None:
        if end == attempt.limit:
            self.known[attempt.key] = value


_LINE = r"[^\n]{0,1000}+"
# A line, or a short region, and enough of the next token to know that the op ends there.
_STATEMENT = (
    rf"({_LINE}(?:(?<=\{{)\n(?:(?![ \t]*\}}){_LINE}\n){{0,30}}{_LINE})?)"
    r"\n\s*(?:%|\}|\w+\.)"
)
_split_at_names = re.compile(r"%([0-9]+|[A-Za-z_$.-][A-Za-z0-9_$.-]*)").split


class StatementShortcut(Shortcut):
    """Reuses the draft of an earlier op that differs only in the letters of its values' names.

    A draft holds each name as a span of the source. Names of the same lengths are at the same
    distances, so the earlier draft serves again, moved along the text.
    """

    def __init__(self, reader: BaseReader) -> None:
        super().__init__(reader, "operation", _STATEMENT)

    def recall(self, start: int, height: int, attempts: list[Attempt]) -> tuple[Any, int] | None:
        reader = self.reader
        if not (match := self.guess(reader.source.text, start)):
            return None
        parts: list[Any] = _split_at_names(match[0])
        parts[1::2] = map(len, parts[1::2])
        key = tuple(parts)
        if known := self.known.get(key):
            draft, first_start, length = known
            reader.names_read += len(key) // 2
            return (draft, start - first_start), start + length
        attempts.append(
            Attempt(self.rule, height, self, key, start, match.end(1), reader.names_read)
        )
        return None

    def store(self, attempt: Attempt, value: Any, end: int) -> None:
        # A `%x` that was not read as a name is in a string, where its letters do matter.
        assert isinstance(attempt.key, tuple)
        if self.reader.names_read - attempt.names_before == len(attempt.key) // 2:
            self.known[attempt.key] = value[0], attempt.start, end - attempt.start


def shortcuts_for(reader: BaseReader) -> dict[str, Shortcut]:
    """Returns the memos by their first token. Each text needs its own, as its aliases differ."""
    statements = StatementShortcut(reader)
    return {
        "VALUE": statements,
        "OP_NAME": statements,
        "tensor": Shortcut(reader, "tensor_type", r"tensor<[^<>\n]{0,200}>", "type", "plain_type"),
        "{": Shortcut(reader, "dict", r"\{[^{}\n]{1,1000}\}", "dict", "attribute"),
    }
