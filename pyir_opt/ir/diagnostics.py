"""Messages for the user, each tied to a place in the input."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pyir_opt.ir.source import NOWHERE, Origin

Severity = Literal["error", "warning", "remark", "note"]

_EXCERPT_WIDTH = 160
_LONGEST_MESSAGE = 1000


class Diagnostic(NamedTuple):
    severity: Severity
    message: str
    origin: Origin = NOWHERE
    notes: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        """`file:line:col: severity: message`, then the source line and a caret."""
        message = self.message
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[:_LONGEST_MESSAGE]}..."
        lines = [f"{self.severity}: {message}"]
        if source := self.origin.source:
            line, column = source.line_and_column(self.origin.offset)
            lines[0] = f"{source.name}:{line}:{column}: {lines[0]}"
            lines += _excerpt(source.text, self.origin.offset, column - 1)
        return "\n".join([*map(printable, lines), *map(str, self.notes)])


def _excerpt(text: str, offset: int, column: int) -> list[str]:
    before = min(column, _EXCERPT_WIDTH // 2)
    line_start = offset - column
    if "\n" in text[line_start : line_start + _EXCERPT_WIDTH + 1] or column < _EXCERPT_WIDTH // 2:
        before = column
    shown = text[offset - before : offset - before + _EXCERPT_WIDTH].partition("\n")[0]
    return [shown.rstrip("\r"), " " * before + "^"]


def printable(text: str) -> str:
    """Replaces each character that a terminal would obey, keeping the text's length."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c == "\t" else "?" for c in text)


def printable_lines(text: str) -> str:
    """Does what `printable` does, but keeps the line breaks."""
    return "\n".join(map(printable, text.split("\n")))


class IRError(Exception):
    """A fault in the user's input. Its text is the whole diagnostic."""

    def __init__(self, message: str, origin: Origin = NOWHERE, *notes: Diagnostic) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic("error", message, origin, notes)

    def __str__(self) -> str:
        return str(self.diagnostic)


def did_you_mean(word: str, known: list[str]) -> str:
    """A suggestion to append to a message, or nothing if no known word is close."""
    from difflib import get_close_matches

    close = get_close_matches(word[:100], known, n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def is_one_slip(a: str, b: str) -> bool:
    """Whether one letter was added, dropped or changed, or two neighbours were swapped."""
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    swapped = a[:2] == b[1::-1] and a[2:] == b[2:]
    return a[1:] == b or a == b[1:] or a[1:] == b[1:] or swapped
