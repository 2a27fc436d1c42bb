"""Writes a test's CHECK lines from what its RUN lines print.

The command runs each of `run_lines`, and `sections` turns the output into FileCheck patterns.
`with_checks` then puts each section above the function that it checks.

A note at the top of a test marks its checks as generated, as in LLVM's tests. That alone would not
protect a line that is added or edited later, so the note also has a checksum for each prefix.
"""

from __future__ import annotations

import os
import re
import shlex
import zlib
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from pyir_opt.debug.bindings import Mention, mentions
from pyir_opt.ir import IRError, Origin, Source

# ---- RUN lines

_RUN = re.compile(r"^[ \t]*//[ \t]*(RUN:(?:.*\\\s*\n[ \t]*//[ \t]*RUN:)*.*)", re.MULTILINE)
_CONTINUATION = re.compile(r"\\\s*\n.*?RUN:")
_FILECHECK = re.compile(r"\|\s*(?:\S*/)?filecheck(?:-\d+)?\s([^|]*)$", re.IGNORECASE)
_PREFIXES = re.compile(r"-check-prefix(?:es)?[= ]['\"]?([\w,-]+)")


class RunLine(NamedTuple):
    command: str
    """The shell command, without the FileCheck that ends it."""
    prefixes: list[str]
    """The check prefixes. There are none if the line does not end in FileCheck."""
    origin: Origin


def run_lines(source: Source, scratch: str) -> Iterator[RunLine]:
    """Yields the commands, after lit's substitutions. `%t` and `%T` are in the folder `scratch`."""
    path = os.path.abspath(source.name)
    folder = os.path.dirname(path)
    paths = {"s": path, "S": folder, "p": folder, "t": os.path.join(scratch, "t"), "T": scratch}
    words = {letter: shlex.quote(path) for letter, path in paths.items()} | {"%": "%"}
    for match in _RUN.finditer(source.text):
        command, prefixes = _CONTINUATION.sub(" ", match[1]).removeprefix("RUN:").strip(), []
        if check := _FILECHECK.search(command):
            command = command[: check.start()]
            prefixes = ",".join(_PREFIXES.findall(check[1]) or ["CHECK"]).split(",")
        command = re.sub(r"%([sSptT%])", lambda found: words[found[1]], command)
        yield RunLine(command, prefixes, Origin(source, match.start(1)))


# ---- Patterns. They capture the names of values and aliases, and do not spell them out.

_FUNCTION = re.compile(r'\s*func\.func (?:\w+ )?(?P<name>@(?:"[^"]*"|[\w.$-]+))\s*\(')

_ALIAS_DEFINITION = re.compile(r"(#[\w.$-]+) = ")
_MNEMONIC = re.compile(r' = "?(?:\w+\.)*(\w+)')
_CHUNK_MARKER = "// -----"
_ANY_NAME = "[^ ]+"
"""With `.+`, a capture would run on to a later argument of the same type."""
_WRAPPER = "module {"
_WIDEST_SIGNATURE = 90


class Section(NamedTuple):
    """The directives for one function, with those for the aliases above it."""

    function: str
    directives: list[tuple[str, str]]
    """A suffix such as `-NEXT`, and a pattern."""

    def spell(self, prefix: str) -> list[str]:
        width = len(f"{prefix}-LABEL:")
        return [f"// {f'{prefix}{kind}:':{width}} {pattern}" for kind, pattern in self.directives]


def sections(output: str, path: str) -> list[Section]:
    """Returns the patterns for a test's output. They ignore its `path`, and line numbers in it."""
    chunks = re.split(rf"(?m)^{_CHUNK_MARKER}$", output)
    return [section for chunk in chunks for section in _Chunk(chunk, path).sections()]


class _Chunk:
    def __init__(self, text: str, path: str) -> None:
        self.lines = _without_wrapper(text.split("\n"))
        self.aliases = {found[1] for line in self.lines if (found := _ALIAS_DEFINITION.match(line))}
        self.special = re.compile(
            rf"(?P<place>{re.escape(path)}\"?(?::\d+)?)|(?P<brackets>[\[{{]{{2,}})|#[\w.$-]+"
        )
        self.variables: dict[Hashable, str] = {}
        self.uses_of_stem: Counter[str] = Counter()

    def sections(self) -> Iterator[Section]:
        section, follows = Section("", []), False
        for line, names in zip(self.lines, mentions(self.lines), strict=True):
            if header := _FUNCTION.match(line):
                if section.function:
                    yield section
                    section = Section("", [])
                self.uses_of_stem.clear()
                section = Section(header["name"], section.directives)
                section.directives.extend(self._signature(line, names, header.end()))
            elif line.strip():
                section.directives.append(("-NEXT" * follows, self._pattern(line, names)))
            follows = bool(line.strip())
        if section.directives:
            yield section

    def _signature(self, line: str, names: Sequence[Mention], end: int) -> list[tuple[str, str]]:
        """A CHECK-LABEL cannot capture, so the arguments follow it on CHECK-SAME lines."""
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


# ---- Editing the test

_NOTE = "// NOTE: Assertions have been autogenerated by pyir-checks"
_NOTE_LINE = re.compile(rf"^{_NOTE}(.*)\n", re.MULTILINE)
_SUFFIX = r"(?:-(?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+))?(?:\{\w+\})?"


def with_checks(text: str, checks: Mapping[str, Sequence[Section]], stale: Sequence[str]) -> str:
    """Returns the test without the directives of the `stale` prefixes, and with the new ones."""
    directive = _directive_pattern(*stale)
    kept = [line for line in text.removesuffix("\n").split("\n") if not directive.match(line)]
    above: list[list[str]] = [[] for _ in range(len(kept) + 1)]
    for prefix, wanted in checks.items():
        for position, section in zip(_positions(kept, wanted), wanted, strict=True):
            above[position] += section.spell(prefix)
    ending = "\r" * text.partition("\n")[0].endswith("\r")
    lines = []
    for line, comments in zip(kept, above, strict=False):
        indent = line.removesuffix(line.lstrip())
        lines += [*(indent + comment + ending for comment in comments), line]
    return "\n".join([*lines, *(comment + ending for comment in above[-1]), ""])


def _positions(lines: Sequence[str], wanted: Sequence[Section]) -> list[int]:
    """Returns the line above which each section goes: its function's, if that keeps their order."""
    places: dict[str, list[int]] = {}
    for index, line in reversed(list(enumerate(lines))):
        if header := _FUNCTION.match(line):
            places.setdefault(header["name"], []).append(index)
    positions: list[int] = []
    for section in wanted:
        left = places.get(section.function, [])
        while left and positions and left[-1] < positions[-1]:
            left.pop()
        positions.append(left.pop() if left else positions[-1] if positions else len(lines))
    return positions


def _directive_pattern(*prefixes: str) -> re.Pattern[str]:
    """Matches a line that holds only a directive. Its group is that line without its margins."""
    names = "|".join(map(re.escape, prefixes))
    return re.compile(rf"^[ \t]*(//[ \t]*(?:{names}){_SUFFIX}:(?:.*\S)?)", re.MULTILINE)


def with_note(text: str, prefixes: Sequence[str]) -> str:
    """Returns the test with a note which says that the lines of these prefixes are generated."""
    ending = "\r" * text.partition("\n")[0].endswith("\r")
    checksums = " ".join(_checksum(text, prefix) for prefix in prefixes)
    return f"{_NOTE} ({checksums}){ending}\n{_NOTE_LINE.sub('', text)}"


def refuse_to_lose_checks(old: Source, new: str, prefixes: Sequence[str]) -> None:
    """Raises `IRError` if the new text drops a CHECK line that a person may have written."""
    noted = re.findall(r"[\w-]+=\w+", " ".join(_NOTE_LINE.findall(old.text)))
    for prefix in prefixes:
        if _checksum(old.text, prefix) in noted:
            continue
        directive = _directive_pattern(prefix)
        kept = set(directive.findall(new))
        for line in directive.finditer(old.text):
            if line[1] not in kept:
                raise IRError(
                    f"the {prefix} lines were written or edited by hand, and this one would be "
                    "lost; --force replaces them all",
                    Origin(old, line.start(1)),
                )


def _checksum(text: str, prefix: str) -> str:
    lines = "\n".join(_directive_pattern(prefix).findall(text))
    return f"{prefix}={zlib.crc32(lines.encode(errors='surrogateescape')):08x}"
