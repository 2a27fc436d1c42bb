"""Turns a test's output into FileCheck patterns, which capture the names of values and aliases."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from pyir_opt.debug.bindings import Mention, mentions

SYMBOL = r'@(?:"[^"]*"|[\w.$-]+)'
FUNCTION = re.compile(rf"\s*func\.func (?:\w+ )?(?P<name>{SYMBOL})\s*\(")

_ALIAS_DEFINITION = re.compile(r"(#[\w.$-]+) = ")
_MNEMONIC = re.compile(r' = "?(?:\w+\.)*(\w+)')
CHUNK_MARKER = "// -----"
_ANY_NAME = "[^ ]+"
"""With `.+`, a capture would run on to a later argument of the same type."""
_WRAPPER = "module {"
_WIDEST_SIGNATURE = 90
_LIT_KEYWORD = r"(?:RUN|DEFINE|REQUIRES|UNSUPPORTED|XFAIL|ALLOW_RETRIES):|END\."
_OBEYED = rf"{_LIT_KEYWORD}|{CHUNK_MARKER}|expected-(?=error|warning|remark|note)"
"""Text that lit or pyir-opt would act on, if a CHECK line held it."""


class Section(NamedTuple):
    """The directives for one function, with those for the aliases above it."""

    function: str
    directives: list[tuple[str, str]]
    """A suffix such as `-NEXT`, and a pattern."""
    aliases: Sequence[tuple[str, str]] = ()
    """The directives for the aliases at the top of its chunk, which the first section also has."""
    header_index: int = 0
    """Where among `directives` the function starts."""

    def spell(self, prefix: str) -> list[str]:
        width = len(f"{prefix}-LABEL:")
        return [f"// {f'{prefix}{kind}:':{width}} {pattern}" for kind, pattern in self.directives]


def sections(output: str, path: str, scratch: str, full_lines: bool) -> list[Section]:
    """Returns the patterns for a test's output.

    They ignore what changes from run to run: the test's `path`, line numbers in the test, and the
    `scratch` folder that holds `%t`. With `full_lines`, each pattern matches a whole line.
    """
    name = re.escape(os.path.basename(path))
    files = rf"(?:{re.escape(path)}|{re.escape(scratch)}[^\s:\"']*)\"?(?::\d+)?"
    places = rf"{files}|(?:<stdin>|(?<![\w.-]){name})\"?:\d+|(?<=\(line )\d+"
    chunks = re.split(rf"(?m)^{CHUNK_MARKER}$", output)
    return [section for chunk in chunks for section in _Chunk(chunk, places, full_lines).sections()]


class _Chunk:
    def __init__(self, text: str, places: str, full_lines: bool) -> None:
        self.full_lines = full_lines
        self.lines = _without_wrapper(text.split("\n"))
        self.aliases = {found[1] for line in self.lines if (found := _ALIAS_DEFINITION.match(line))}
        self.special = re.compile(
            rf"(?P<place>{places})|(?P<brackets>[\[{{]{{2,}})|(?P<obeyed>{_OBEYED})|#[\w.$-]+"
        )
        self.variables: dict[Hashable, str] = {}
        self.uses_of_stem: Counter[str] = Counter()

    def sections(self) -> list[Section]:
        found = list(self._functions())
        top = found[0].directives if found else []
        aliases = list(takewhile(lambda directive: directive[1].startswith("#"), top))
        return [section._replace(aliases=aliases) for section in found]

    def _functions(self) -> Iterator[Section]:
        section, follows = Section("", []), False
        for line, names in zip(self.lines, mentions(self.lines), strict=True):
            if header := FUNCTION.match(line):
                if section.function:
                    yield section
                    section = Section("", [])
                self.uses_of_stem.clear()
                section = section._replace(
                    function=header["name"], header_index=len(section.directives)
                )
                section.directives.extend(self._signature(line, names, header.end()))
            elif line.strip():
                section.directives.append(("-NEXT" * follows, self._pattern(line, names)))
            follows = bool(line.strip())
        if section.directives:
            yield section

    def _signature(self, line: str, names: Sequence[Mention], end: int) -> list[tuple[str, str]]:
        """A CHECK-LABEL cannot capture, so the arguments follow it on CHECK-SAME lines."""
        if self.full_lines:
            return [("", self._pattern(line, names))]
        rows = [[name] for name in names] if names and len(line) > _WIDEST_SIGNATURE else [names]
        cuts = pairwise([end, *(row[0].start for row in rows[1:]), len(line)])
        rest = [self._pattern(line, row, *cut) for row, cut in zip(rows, cuts, strict=True)]
        return [("-LABEL", self._pattern(line, [], 0, end)), *(("-SAME", f"    {r}") for r in rest)]

    def _pattern(
        self, line: str, names: Sequence[Mention], start: int = 0, end: int | None = None
    ) -> str:
        op, pieces = _MNEMONIC.search(line), []
        for name in names:
            # `%3` changes whenever an op is added above it, so its variable is named after the op.
            hint = f"%{op[1]}" if op and name.binding.name[1].isdigit() else name.binding.name
            pieces.append(self._literal(line[start : name.start]))
            pieces.append(self._capture(name.binding, hint))
            start = name.end
        return "".join([*pieces, self._literal(line[start:end])]).rstrip()

    def _literal(self, text: str) -> str:
        return self.special.sub(self._replacement, text)

    def _replacement(self, found: re.Match[str]) -> str:
        text = found[0]
        if found["place"]:
            return "{{.*}}"
        if found["brackets"]:
            return "{{" + re.escape(text) + "}}"
        if found["obeyed"]:
            return text[:-1] + "{{[" + text[-1] + "]}}"
        return self._capture(text, text) if text in self.aliases else text

    def _capture(self, key: Hashable, name: str) -> str:
        if key in self.variables:
            return f"{name[0]}[[{self.variables[key]}]]"
        self.variables[key] = self._new_variable(name)
        return f"{name[0]}[[{self.variables[key]}:{_ANY_NAME}]]"

    def _new_variable(self, name: str) -> str:
        """Names a FileCheck variable. An alias gets a global one, which starts with `$`."""
        stem = re.sub(r"(_\d+)+$", "", re.sub(r"\W", "_", name[1:])).upper()
        stem = stem if stem[:1].isalpha() else f"V{stem}"
        stem = f"${stem}" if name[0] == "#" else stem
        self.uses_of_stem[stem] += 1
        return stem if self.uses_of_stem[stem] == 1 else f"{stem}_{self.uses_of_stem[stem]}"


def _without_wrapper(lines: list[str]) -> list[str]:
    """Blanks out a plain `module { }` around everything, since checking it tests nothing."""
    if _WRAPPER not in lines or "}" not in lines[lines.index(_WRAPPER) :]:
        return lines
    first = lines.index(_WRAPPER)
    last = lines.index("}", first)
    inner = [line.removeprefix("  ") for line in lines[first + 1 : last]]
    return [*lines[:first], "", *inner, "", *lines[last + 1 :]] if inner else lines
