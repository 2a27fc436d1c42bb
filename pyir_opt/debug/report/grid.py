"""Puts the lines of successive listings on rows, so that an op stays on its row.

Two lines share a row only if they belong to the same op. An op that moves past others gets a new
row, and the page shows it as moved.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from pyir_opt.debug.alignment import longest_increasing
from pyir_opt.debug.lines import Line
from pyir_opt.debug.report.lineage import Lineage, Place
from pyir_opt.ir import Value


class _Entry(NamedTuple):
    """A line of a listing, with numbers in place of everything that a pass may edit."""

    line: int
    op: int
    parent: int | None
    is_first: bool
    """Whether it is the first line of its op. The module has none, as aliases come before it."""


_Key = Callable[[_Entry], Hashable | None]
_KEYS: Sequence[_Key] = (
    lambda entry: (entry.op, entry.parent) if entry.is_first else None,
    lambda entry: entry.op if entry.is_first else (entry.op, entry.line),
    lambda entry: (entry.op, entry.is_first),
)
"""What two lines must have in common to be paired, from the most telling to the least.

Ops that stay in their parents go first. Otherwise a long body that was fused into a short one would
keep its rows, and the op that took it in would seem to have moved.
"""


class Grid:
    def __init__(self) -> None:
        self.texts: dict[tuple[str, ...], int] = defaultdict(count().__next__)
        """Numbers the distinct texts. Each is cut so that its odd parts are names of values."""
        self.lines: dict[tuple[int, ...], int] = defaultdict(count().__next__)
        """Numbers the distinct lines. Each is a text, an op, and a value for each name."""
        self.rows: list[dict[int, int]] = []
        """Each row maps the listings that have a line on it to that line's position."""
        self.listings: list[list[_Entry]] = []
        self.positions: list[dict[int, int]] = []
        """Where each op is in each listing. One with no line counts as part of the line above."""

    def add(self, lines: Iterable[Line], lineage: Lineage) -> None:
        """Adds the listing of the module as it is now."""
        numbers, ops = lineage.numbers, lineage.after.ops
        entries: list[_Entry] = []
        starts: dict[int, int] = {}
        for line in lines:
            op, parent = numbers[line.op], line.op.parent
            values = [numbers[value] for value in line.values]
            number = self.lines[self.texts[_cut_at_names(line)], op, *values]
            is_first = parent is not None and op not in starts
            starts.setdefault(op, len(entries))
            entries.append(_Entry(number, op, numbers[parent] if parent else None, is_first))
        position = 0
        for number in map(numbers.__getitem__, ops):
            position = starts.setdefault(number, position)
        self.positions.append(starts)
        self._add_to_rows(entries)

    def _add_to_rows(self, entries: list[_Entry]) -> None:
        """New lines get new rows, below those of the lines that they replace."""
        listing = len(self.listings)
        previous = self.listings[-1] if self.listings else []
        partners = dict(_pairs(previous, entries, range(len(previous)), range(len(entries)), _KEYS))
        rows, placed = [], 0
        for row in self.rows:
            if (partner := partners.get(row.get(listing - 1, -1))) is not None:
                rows += [{listing: position} for position in range(placed, partner)]
                row[listing], placed = partner, partner + 1
            rows.append(row)
        self.rows = rows + [{listing: position} for position in range(placed, len(entries))]
        self.listings.append(entries)

    def as_data(self, places: Iterable[Iterable[Place]]) -> dict[str, Any]:
        """`places` has those of each stage's notes. The page gets them as rows."""
        listings: list[list[int]] = [[-1] * len(self.rows) for _ in self.listings]
        rows: list[list[int]] = [[] for _ in self.listings]
        for index, row in enumerate(self.rows):
            for listing, position in row.items():
                listings[listing][index] = self.listings[listing][position].line
                rows[listing].append(index)
        return {
            "texts": list(self.texts),
            "lines": list(self.lines),
            "listings": listings,
            "noteRows": [
                [rows[listing][self.positions[listing][op]] for listing, op in stage]
                for stage in places
            ],
        }


def _cut_at_names(line: Line) -> tuple[str, ...]:
    parts = [""]
    for piece in line.pieces:
        if isinstance(piece, Value):
            parts += [piece.name, ""]
        else:
            parts[-1] += piece
    return tuple(parts)


def _pairs(
    old: Sequence[_Entry], new: Sequence[_Entry], olds: range, news: range, keys: Sequence[_Key]
) -> Iterator[tuple[int, int]]:
    """Pairs as many of these positions as it can by the first key, and then those in the gaps."""
    if not (olds and news and keys):
        return
    in_new = _positions_by_key(new, news, keys[0])
    in_old = _positions_by_key(old, olds, keys[0])
    anchors = longest_increasing([(at, in_new[key]) for key, at in in_old.items() if key in in_new])
    old_start, new_start = olds.start, news.start
    for old_end, new_end in anchors:
        yield from _pairs(old, new, range(old_start, old_end), range(new_start, new_end), keys[1:])
        yield old_end, new_end
        old_start, new_start = old_end + 1, new_end + 1
    yield from _pairs(old, new, range(old_start, olds.stop), range(new_start, news.stop), keys[1:])


def _positions_by_key(entries: Sequence[_Entry], span: range, key: _Key) -> dict[Hashable, int]:
    """Lines with equal keys are told apart by their order."""
    seen: Counter[Hashable] = Counter()
    positions: dict[Hashable, int] = {}
    for position in span:
        if (found := key(entries[position])) is not None:
            positions[found, seen[found]] = position
            seen[found] += 1
    return positions
