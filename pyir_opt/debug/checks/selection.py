"""`--function`: replaces the directives of some functions, and leaves all the others alone.

A directive belongs to the function that was named last, by a directive such as a CHECK-LABEL or by
the function's own first line. The directives for aliases belong to their whole chunk, and are
replaced if a chosen function uses an alias.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from pyir_opt.debug.checks.layout import (
    Output,
    Placed,
    chunk_numbers,
    directive_pattern,
    edited,
    lines_of,
    positions,
    prefixes_of,
)
from pyir_opt.debug.checks.patterns import CHUNK_MARKER, FUNCTION, SYMBOL, Section
from pyir_opt.ir import IRError, Origin, Source

_NAMES_FUNCTION = re.compile(rf"(?:-LABEL:[^@]*|\bfunc (?:\w+ )?)(?P<name>{SYMBOL})")
_CHECKS_ALIAS = re.compile(r"[^:]*:\s*#\S.*? = ")
_ALIASES = "#"
"""Stands for a function's name, as the owner of the directives for aliases."""

_Owner = tuple[int, str]
"""The number of a chunk, and the name of a function in it."""


def with_checks_of(source: Source, outputs: Sequence[Output], functions: Collection[str]) -> str:
    """Returns the test with new directives for these functions, whose names start with `@`."""
    lines = lines_of(source.text)
    chunks = chunk_numbers(lines)
    owned = _directives_by_owner(lines, chunks, directive_pattern(*prefixes_of(outputs)))
    replaced = {owner for owner in owned if owner[1] in functions}
    placed: list[Placed] = [defaultdict(list) for _ in outputs]
    for output, above in zip(outputs, placed, strict=True):
        aliases: dict[int, Section] = {}
        for position, section in positions(lines, output.sections):
            if section.function in functions:
                chunk = chunks[position]
                own = section.directives[section.header_index :]
                old = owned.get((chunk, section.function))
                above[old[0] if old else position].append(Section(section.function, own))
                if any("[[$" in pattern for _, pattern in own):
                    aliases[chunk] = Section(_ALIASES, list(section.aliases))
        for chunk, section in aliases.items():
            replaced.add((chunk, _ALIASES))
            starts = [*above, *(indices[0] for indices in owned.values())]
            above[min(start for start in starts if chunks[start] == chunk)].insert(0, section)
    stale = {index for owner in replaced for index in owned.get(owner, ())}
    text = edited(source.text, stale, outputs, placed)
    for chunk, name in sorted(replaced):
        if name == _ALIASES:
            others = [owned[one] for one in owned if one[0] == chunk and one not in replaced]
            kept = "\n".join(lines[index] for indices in others for index in indices)
            _refuse_to_redefine(
                [lines[i] for i in owned.get((chunk, name), ())], kept, text, source
            )
    return text


def _directives_by_owner(
    lines: Sequence[str], chunks: Sequence[int], directive: re.Pattern[str]
) -> dict[_Owner, list[int]]:
    owned: dict[_Owner, list[int]] = {}
    function = ""
    for index, line in enumerate(lines):
        is_directive = directive.match(line)
        if named := _NAMES_FUNCTION.search(line) if is_directive else FUNCTION.match(line):
            function = named["name"]
        elif line.strip() == CHUNK_MARKER:
            function = ""
        if is_directive:
            owner = _ALIASES if _CHECKS_ALIAS.match(line) else function
            owned.setdefault((chunks[index], owner), []).append(index)
    return owned


def _refuse_to_redefine(old_aliases: list[str], kept: str, new_text: str, source: Source) -> None:
    """The directives that are `kept` must still mean the aliases that they did."""
    for line in old_aliases:
        variables = re.findall(r"\[\[(\$?\w+):", line)
        if line.strip() not in new_text and any(f"[[{name}]]" in kept for name in variables):
            raise IRError(
                "this line would change, and other functions' checks use it; update them too, "
                "or print no aliases with --mlir-print-local-scope",
                Origin(source, source.text.index(line)),
            )
