"""Lines up two listings in O(n log n), where difflib takes quadratic time on repetitive IR.

This is patience diff: lines whose key occurs once on each side are anchors, and the gaps between
anchors are lined up in the same way. A line's key is the name that it defines, if it has one, so
an op that was edited is still paired with its old line.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

_WORD = re.compile(r"[%#^@]?[\w.$-]+|\s+|.")
_MOST_ROUNDS = 16
"""A bound on the depth of recursion. One level anchors functions, the next their ops, and so on."""
_MOST_EDITS, _MOST_REPLACED = 3, 0.45
"""A line with more edits, or a greater share of its text replaced, is easier to read twice."""
_MOST_MATCHED = 100
"""Matching words takes quadratic time, so more of them count as one edit."""
_DEFINITION = re.compile(r"\s*%[^\[=]*")
"""The names at the start of a line, up to the `=` or to a formula's indices."""


class Row(NamedTuple):
    """A line before and after. One that was added has no `old`, and one removed no `new`."""

    old: str | None
    new: str | None

    @property
    def changed(self) -> bool:
        return self.old != self.new


def align(old: Sequence[str], new: Sequence[str]) -> list[Row]:
    return list(_align(old, new, _MOST_ROUNDS))


def _align(old: Sequence[str], new: Sequence[str], rounds: int) -> Iterator[Row]:
    anchors = _anchors(old, new) if rounds and old and new and old != new else []
    if not anchors:
        yield from _align_ends(old, new)
        return
    old_start = new_start = 0
    for old_index, new_index in anchors:
        if old_start < old_index or new_start < new_index:
            yield from _align(old[old_start:old_index], new[new_start:new_index], rounds - 1)
        yield Row(old[old_index], new[new_index])
        old_start, new_start = old_index + 1, new_index + 1
    yield from _align(old[old_start:], new[new_start:], rounds - 1)


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Returns the old and the new position of each line that can serve as an anchor."""
    in_new = _unique_keys(new)
    shared = [(index, in_new[key]) for key, index in _unique_keys(old).items() if key in in_new]
    return longest_increasing(shared)


def _unique_keys(lines: Sequence[str]) -> dict[str, int]:
    keys = [defined_names(line) or line for line in lines]
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def defined_names(line: str) -> str:
    start = _DEFINITION.match(line)
    return start[0].rstrip() if start else ""


def longest_increasing(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the longest subsequence of the pairs whose second items increase."""
    tops: list[int] = []
    heights = []
    for _, position in pairs:
        height = bisect_left(tops, position)
        tops[height : height + 1] = [position]
        heights.append(height)
    chosen: list[tuple[int, int]] = []
    for pair, height in zip(reversed(pairs), reversed(heights), strict=True):
        if height == len(tops) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]


def _align_ends(old: Sequence[str], new: Sequence[str]) -> Iterator[Row]:
    """Pairs lines from both ends while their first words agree. The rest count as replaced."""
    if len(old) == len(new):
        yield from map(Row, old, new)
        return
    first_words = ([line.lstrip().partition(" ")[0] for line in side] for side in (old, new))
    head, tail = equal_ends(*first_words)
    old_end, new_end = len(old) - tail, len(new) - tail
    yield from map(Row, old[:head], new[:head])
    yield from (Row(line, None) for line in old[head:old_end])
    yield from (Row(None, line) for line in new[head:new_end])
    yield from map(Row, old[old_end:], new[new_end:])


def equal_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """Returns the lengths of the common prefix and of the common suffix, which do not overlap."""
    shortest, head, tail = min(len(old), len(new)), 0, 0
    while head < shortest and old[head] == new[head]:
        head += 1
    while head + tail < shortest and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    return head, tail


Piece = tuple[str, bool]
"""Part of a line, and whether it differs from the line on the other side."""


def changed_words(line: str, other: str) -> list[Piece]:
    """Splits a line into runs of words that differ from the other line, and runs that do not."""
    words, others = _WORD.findall(line), _WORD.findall(other)
    if len(words) == len(others):
        marks = [word != counterpart for word, counterpart in zip(words, others, strict=True)]
    else:
        head, tail = equal_ends(words, others)
        unclaimed = Counter(others[head : len(others) - tail])
        marks = [False] * len(words)
        for index in range(head, len(words) - tail):
            marks[index] = unclaimed[words[index]] <= 0
            unclaimed[words[index]] -= 1
    for index in range(1, len(words) - 1):
        if words[index].isspace():
            marks[index] = marks[index - 1] and marks[index + 1]
    runs = groupby(range(len(words)), marks.__getitem__)
    return [("".join([words[index] for index in run]), mark) for mark, run in runs]


def small_edits(old: str, new: str) -> list[tuple[str, str]]:
    """Cuts two lines into pairs of parts, each equal or replaced. Unlike lines give none."""
    parts: list[tuple[str, str]] = []
    for _, group in groupby(_paired_words(old, new), lambda pair: pair[0] == pair[1]):
        before, after = map("".join, zip(*group, strict=True))
        if len(parts) > 1 and before != after and parts[-1][0].isspace():  # It is all one edit.
            (earlier, later), (space, _) = parts[-2:]
            parts[-2:] = [(earlier + space + before, later + space + after)]
        else:
            parts.append((before, after))
    edits = [(before, after) for before, after in parts if before != after]
    share = sum(len(before) for before, _ in edits) / max(len(old.strip()), 1)
    is_small = len(edits) <= _MOST_EDITS and share < _MOST_REPLACED
    return parts if is_small and all(_is_balanced(text) for edit in edits for text in edit) else []


def _is_balanced(text: str) -> bool:
    """An edit that holds half a pair of brackets is hard to read."""
    return text.count("(") == text.count(")") and text.count("[") == text.count("]")


def _paired_words(old: str, new: str) -> Iterator[tuple[str, str]]:
    olds, news = _WORD.findall(old), _WORD.findall(new)
    if len(olds) == len(news):
        yield from zip(olds, news, strict=True)
        return
    head, tail = equal_ends(olds, news)
    ends = olds[:head], olds[len(olds) - tail :]
    olds, news = olds[head : len(olds) - tail], news[head : len(news) - tail]
    yield from zip(ends[0], ends[0], strict=True)
    if len(olds) + len(news) > _MOST_MATCHED:
        yield "".join(olds), "".join(news)
    else:
        for _, a, a_end, b, b_end in SequenceMatcher(None, olds, news).get_opcodes():
            yield "".join(olds[a:a_end]), "".join(news[b:b_end])
    yield from zip(ends[1], ends[1], strict=True)
