"""Locations, as written in `loc(...)`."""

from __future__ import annotations

from pyir_opt.ir.spelling import Attribute, Show, quote


class Location(Attribute):
    def spell(self, show: Show) -> str:
        return f"loc({self.body(show)})"

    def body(self, show: Show) -> str:
        """The text between the parentheses."""
        raise NotImplementedError


def _nested(location: Location, show: Show) -> str:
    text = show(location)
    return text if text.startswith("#") else text[len("loc(") : -1]


class UnknownLoc(Location):
    def body(self, show: Show) -> str:
        return "unknown"


class FileLoc(Location):
    file: str
    line: int
    column: int = 0
    end: tuple[int, int] | None = None
    """The last line and column of a range."""

    def body(self, show: Show) -> str:
        start = f"{quote(self.file)}:{self.line}:{self.column}"
        if self.end is None:
            return start
        line, column = self.end
        return f"{start} to {'' if line == self.line else line}:{column}"


class NameLoc(Location):
    name: str
    child: Location

    def body(self, show: Show) -> str:
        child = "" if self.child is UNKNOWN_LOC else f"({_nested(self.child, show)})"
        return quote(self.name) + child


class CallSiteLoc(Location):
    callee: Location
    caller: Location

    def body(self, show: Show) -> str:
        return f"callsite({_nested(self.callee, show)} at {_nested(self.caller, show)})"


class FusedLoc(Location):
    parts: tuple[Location, ...]
    metadata: Attribute | None = None

    def body(self, show: Show) -> str:
        metadata = "" if self.metadata is None else f"<{show(self.metadata)}>"
        return f"fused{metadata}[{', '.join(_nested(part, show) for part in self.parts)}]"


UNKNOWN_LOC = UnknownLoc()
