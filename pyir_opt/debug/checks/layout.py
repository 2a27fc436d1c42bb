"""Puts each section above the function that it checks, under a prefix that its RUN line reads.

RUN lines may share a prefix. As in LLVM's tests, a function is checked under a shared prefix if all
the lines that read that prefix print the same for it. Otherwise each line needs one of its own.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from pyir_opt.debug.checks.patterns import CHUNK_MARKER, FUNCTION, SYMBOL, Section
from pyir_opt.ir import IRError, Origin

_SUFFIX = r"(?:-(?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+))?(?:\{\w+\})?"
_EXPECTS_BELOW = re.compile(r"\s*//.*expected-[\w-]+ *@(?:\+|below)")
_ANYTHING = Section("", [("", "{{.*}}")])


class Output(NamedTuple):
    """What reaches one FileCheck command."""

    sections: list[Section]
    prefixes: list[str]
    needs_every_prefix: bool
    """Whether the command fails if one of its prefixes has no line."""
    origin: Origin


Placed = dict[int, list[Section]]
"""The sections of one output, by the index of the line above which they go."""


def directive_pattern(*prefixes: str) -> re.Pattern[str]:
    """Matches a line that holds only a directive. Its group is that line without its margins."""
    names = "|".join(map(re.escape, prefixes))
    return re.compile(rf"^[ \t]*(//[ \t]*(?:{names}){_SUFFIX}:(?:.*\S)?)", re.MULTILINE)


def has_directive(text: str, prefix: str) -> bool:
    """Whether FileCheck would find a directive, which may also follow an op on its line."""
    return bool(re.search(rf"(?<![\w-]){re.escape(prefix)}{_SUFFIX}:", text))


def prefixes_of(outputs: Sequence[Output]) -> list[str]:
    return list(dict.fromkeys(prefix for output in outputs for prefix in output.prefixes))


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def chunk_numbers(lines: Sequence[str]) -> list[int]:
    """Returns the number of each line's chunk, and one more for the end of the text."""
    return list(accumulate(int(line.strip() == CHUNK_MARKER) for line in [*lines, ""]))


def with_checks(text: str, outputs: Sequence[Output]) -> str:
    """Returns the test with new directives in place of all those of the outputs' prefixes."""
    lines, directive = lines_of(text), directive_pattern(*prefixes_of(outputs))
    placed: list[Placed] = [defaultdict(list) for _ in outputs]
    for output, above in zip(outputs, placed, strict=True):
        found = list(positions(lines, output.sections))
        for position, section in _with_removed_functions(lines, found):
            above[position].append(section)
    stale = {index for index, line in enumerate(lines) if directive.match(line)}
    return edited(text, stale, outputs, placed)


def positions(lines: Sequence[str], sections: Sequence[Section]) -> Iterator[tuple[int, Section]]:
    """Yields the line above which each section goes: its function's, if that keeps their order."""
    headers: dict[str, list[int]] = defaultdict(list)
    for index, line in reversed(list(enumerate(lines))):
        if header := FUNCTION.match(line):
            # A comment such as `expected-error @+1` must stay next to the line that it means.
            while index and _EXPECTS_BELOW.match(lines[index - 1]):
                index -= 1
            headers[header["name"]].append(index)
    position = None
    for section in sections:
        left = headers[section.function]
        while left and position is not None and left[-1] < position:
            left.pop()
        if left:
            position = left.pop()
        elif position is None:
            position = len(lines)
        yield position, section


def _with_removed_functions(
    lines: Sequence[str], found: list[tuple[int, Section]]
) -> Iterator[tuple[int, Section]]:
    """Adds a CHECK-NOT for each function that is not printed, if another in its chunk is.

    Without it, the test of a pass that removes functions would also pass if the pass did nothing.
    """
    chunks = chunk_numbers(lines)
    patterns = " ".join(pattern for _, section in found for _, pattern in section.directives)
    printed = {*re.findall(SYMBOL, patterns), *(section.function for _, section in found)}
    removed: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for index, line in enumerate(lines):
        if (header := FUNCTION.match(line)) and header["name"] not in printed:
            removed[chunks[index]].append((index, header[0].strip()))
    last = {chunks[position]: section for position, section in found if section.function}
    for position, section in found:
        if section.function:
            left = removed[chunks[position]]
            before = [("-NOT", header) for index, header in left if index < position]
            del left[: len(before)]
            after = [("-NOT", header) for _, header in left if section is last[chunks[position]]]
            start, old = section.header_index, section.directives
            section = section._replace(directives=[*old[:start], *before, *old[start:], *after])
        yield position, section


def edited(
    text: str, stale: Collection[int], outputs: Sequence[Output], placed: list[Placed]
) -> str:
    """Returns the test without the `stale` lines, and with the sections of each output."""
    lines, ranked = lines_of(text), _ranked_prefixes(text, outputs)
    ending = "\r" * lines[0].endswith("\r")
    result: list[str] = []
    for index, line in enumerate([*lines, ""]):
        if any(index in above for above in placed):
            indent = line.removesuffix(line.lstrip(" \t"))
            wanted = [above.get(index, []) for above in placed]
            result += [indent + comment + ending for comment in _spelt(wanted, outputs, ranked)]
        if index < len(lines) and index not in stale:
            result.append(line)
    for prefix in prefixes_of([output for output in outputs if output.needs_every_prefix]):
        if not any(map(directive_pattern(prefix).match, result)):
            result += [comment + ending for comment in _ANYTHING.spell(prefix)]
    return "\n".join([*result, ""])


def _ranked_prefixes(text: str, outputs: Sequence[Output]) -> list[str]:
    """Returns the prefixes, the best first. Of two that are as good, the later one wins."""

    def merit(prefix: str) -> tuple[bool, bool, int]:
        readers = [output for output in outputs if prefix in output.prefixes]
        is_the_only_choice = any(len(output.prefixes) == 1 for output in readers)
        # A test keeps the prefixes that it uses, so that an update changes as little as it can.
        is_in_use = set(directive_pattern(prefix).findall(text)) - set(_ANYTHING.spell(prefix))
        return is_the_only_choice, bool(is_in_use), len(readers)

    return sorted(prefixes_of(outputs), key=merit)[::-1]


def _spelt(wanted: list[list[Section]], outputs: Sequence[Output], ranked: list[str]) -> list[str]:
    """Returns the directives for one place, where each output has its `wanted` sections."""
    directives = [[section.directives for section in sections] for sections in wanted]
    chosen: dict[int, str] = {}
    for prefix in ranked:
        readers = [index for index, output in enumerate(outputs) if prefix in output.prefixes]
        if all(one not in chosen and directives[one] == directives[readers[0]] for one in readers):
            chosen |= dict.fromkeys(readers, prefix)
    clashing = [index for index in range(len(outputs)) if index not in chosen]
    if any(wanted[index] for index in clashing):
        raise _clash([outputs[index] for index in clashing])
    by_prefix = {prefix: wanted[index] for index, prefix in sorted(chosen.items())}
    return [
        line for prefix, group in by_prefix.items() for one in group for line in one.spell(prefix)
    ]


def _clash(outputs: Sequence[Output]) -> IRError:
    *earlier, last = outputs
    other = "an earlier line" if earlier else "another line"
    return IRError(
        f"{other} with the prefix {last.prefixes[-1]} prints something else; "
        "give this one a --check-prefix of its own",
        last.origin,
    )
