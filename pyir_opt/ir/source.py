"""Input text, and where in it an operation came from."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

from pyir_opt.ir.limits import MAX_NESTING
from pyir_opt.ir.locations import UNKNOWN_LOC, CallSiteLoc, FileLoc, FusedLoc, Location

MOST_FUSED_LOCATIONS = 16
"""Keeps a long chain of merges linear in time and in the size of the output."""
MOST_CALL_SITES = 16
"""The same for a long chain of inlined calls, of which the outermost are kept."""


class Source:
    """A file, or one chunk of a file that starts at `first_line`."""

    def __init__(self, text: str, name: str = "<string>", first_line: int = 1) -> None:
        self.text = text
        self.name = name
        self.first_line = first_line

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_and_column(self, offset: int) -> tuple[int, int]:
        """Returns the line and the column, which both count from 1."""
        index = bisect_right(self._line_starts, offset) - 1
        return self.first_line + index, offset - self._line_starts[index] + 1


class Origin:
    """A place in the input, for diagnostics, and the `loc(...)` that was written there.

    Making a `Location` for each op would slow the parser, so that waits until one is printed.
    """

    __slots__ = ("merged", "offset", "source", "written")

    def __init__(
        self,
        source: Source | None = None,
        offset: int = 0,
        written: Location | None = None,
        merged: tuple[Origin, ...] = (),
    ) -> None:
        self.source = source
        self.offset = offset
        self.written = written
        self.merged = merged

    def fused_with(self, others: Iterable[Origin]) -> Origin:
        """Returns the origin of an op that replaces several. Diagnostics still point here."""
        flat = dict.fromkeys(part for one in (self, *others) for part in one.merged or (one,))
        return Origin(self.source, self.offset, None, tuple(flat)[:MOST_FUSED_LOCATIONS])

    def called_from(self, call: Origin) -> Origin:
        """Returns the origin of an inlined copy. Diagnostics still point into the callee."""
        callee, caller = self.location(), call.location()
        if isinstance(caller, CallSiteLoc) and caller.depth > MOST_CALL_SITES:
            caller = caller.caller
        if caller is UNKNOWN_LOC or max(callee.depth, caller.depth) >= MAX_NESTING:
            return self
        return Origin(self.source, self.offset, CallSiteLoc(callee, caller))

    def location(self) -> Location:
        if self.merged:
            flat = dict.fromkeys(p for one in self.merged for p in _parts(one.location()))
            parts = tuple(flat)[:MOST_FUSED_LOCATIONS] or (UNKNOWN_LOC,)
            return FusedLoc(parts) if len(parts) > 1 else parts[0]
        if self.written is not None:
            return self.written
        if self.source is None:
            return UNKNOWN_LOC
        return FileLoc(self.source.name, *self.source.line_and_column(self.offset))


def _parts(location: Location) -> tuple[Location, ...]:
    if isinstance(location, FusedLoc) and location.metadata is None:
        return tuple(leaf for part in location.parts for leaf in _parts(part))
    return () if location is UNKNOWN_LOC else (location,)


NOWHERE = Origin()
