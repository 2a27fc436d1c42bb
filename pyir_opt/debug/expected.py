"""`--verify-diagnostics`: compares diagnostics with the `expected-error {{...}}` in comments."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pyir_opt.ir import Diagnostic, Invalid, Origin, Source, require

_DIRECTIVE = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d{1,9}|above|below|unknown) *)?\{\{(?P<text>.*)\}\}[ \t\r]*$",
    re.MULTILINE,
)
_BRACKETS = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|[^\]])*+\]")
"""A bracket expression, or an escaped character, which does not start one."""
_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


class _Expected(NamedTuple):
    severity: str
    text: str
    pattern: re.Pattern[str]
    origin: Origin


class Expectations:
    """A diagnostic that no comment expects is a mismatch, unless its severity is `tolerated`."""

    def __init__(self, source: Source, tolerated: Collection[str] = ()) -> None:
        self.source = source
        self.tolerated = tolerated
        self.by_line: dict[int | None, list[_Expected]] = defaultdict(list)
        self.unmet: dict[_Expected, None] = {}
        self.faults: list[Diagnostic] = []
        directives = {
            self._line(match.start()): match for match in _DIRECTIVE.finditer(source.text)
        }
        every_line = range(source.first_line, self._line(len(source.text)) + 1)
        other_lines = [line for line in every_line if line not in directives]
        for line, match in directives.items():
            origin = Origin(source, match.start())
            try:
                expected = _Expected(match["severity"], match["text"], _pattern(match), origin)
            except (Invalid, re.error) as fault:
                self.faults.append(Diagnostic("error", f"invalid regex: {fault}", origin))
            else:
                self.by_line[_target(line, match["where"], other_lines)].append(expected)
                self.unmet[expected] = None

    def _line(self, offset: int) -> int:
        return self.source.line_and_column(offset)[0]

    def check(self, diagnostic: Diagnostic) -> None:
        severity, message, origin, notes = diagnostic
        line = self._line(origin.offset) if origin.source is self.source else None
        met = [
            expected
            for expected in self.by_line.get(line, ())
            if expected.severity == severity and expected.pattern.search(message)
        ]
        if met:
            # Two equal comments want two diagnostics, but one comment allows any number.
            self.unmet.pop(next((one for one in met if one in self.unmet), met[0]), None)
        elif severity not in self.tolerated:
            self.faults.append(Diagnostic("error", f"unexpected {severity}: {message}", origin))
        for note in notes:
            if note.origin.source:  # No comment could expect a note that has no place.
                self.check(note)

    def mismatches(self) -> list[Diagnostic]:
        return self.faults + [
            Diagnostic("error", f'expected {severity} "{text}" was not produced', origin)
            for severity, text, _, origin in self.unmet
        ]


def lines_referred_to(source: Source) -> list[str]:
    """Returns the text of each line on which a comment expects a diagnostic."""
    lines = dict(enumerate(source.text.split("\n"), source.first_line))
    return [lines.get(number, "") for number in Expectations(source).by_line if number]


def _target(line: int, where: str | None, other_lines: list[int]) -> int | None:
    """Returns the line that a directive refers to. `@above` and `@below` skip other directives."""
    if where == "above":
        index = bisect_left(other_lines, line)
        return other_lines[index - 1] if index else line
    if where == "below":
        index = bisect_right(other_lines, line)
        return other_lines[index] if index < len(other_lines) else line
    return None if where == "unknown" else line + int(where or 0)


def _pattern(directive: re.Match[str]) -> re.Pattern[str]:
    text = directive["text"]
    return re.compile("".join(_regex_parts(text)) if directive["regex"] else re.escape(text))


def _regex_parts(text: str) -> Iterator[str]:
    """Only what is inside an inner `{{ }}` is a regex."""
    while text:
        plain, opened, text = text.partition("{{")
        regex, closed, text = text.partition("}}")
        require(closed or not opened, "found start of regex with no end '}}'")
        yield f"{re.escape(plain)}(?:{_BRACKETS.sub(_python_brackets, regex)})"


def _python_brackets(found: re.Match[str]) -> str:
    """Spells out the POSIX classes in a bracket expression, since Python's `re` has none."""

    def members(name: re.Match[str]) -> str:
        require(name[1] in _POSIX_CLASSES, f"invalid character class '{name[0]}'")
        return _POSIX_CLASSES[name[1]]

    return re.sub(r"\[:(\w+):\]", members, found[0])
