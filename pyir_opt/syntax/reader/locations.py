"""Actions for locations."""

from __future__ import annotations

from pyir_opt.ir import (
    UNKNOWN_LOC,
    Attribute,
    CallSiteLoc,
    FileLoc,
    FusedLoc,
    Invalid,
    Location,
    NameLoc,
    require,
)
from pyir_opt.syntax.drafts import DeferredLocation
from pyir_opt.syntax.expansion import location_weight
from pyir_opt.syntax.literals import read_string
from pyir_opt.syntax.reader.base import BaseReader


class LocationReader(BaseReader):
    def unknown_location(self) -> Location:
        return UNKNOWN_LOC

    def name_location(self, name: str, child: Location | None) -> Location:
        return NameLoc(read_string(name), child or UNKNOWN_LOC)

    def file_location(self, file: str, line: int, *rest: int | None) -> Location:
        column, end_line, end_column = (*rest, None, None)[:3]
        in_range = all(0 <= (number or 0) < 1 << 32 for number in (line, *rest))
        require(in_range, "expected integer line and column numbers in FileLineColRange")
        end = None if end_column is None else (line if end_line is None else end_line, end_column)
        return FileLoc(read_string(file), line, column or 0, end)

    def callsite_location(self, callee: Location, caller: Location) -> Location:
        return CallSiteLoc(callee, caller)

    def fused_location(self, metadata: Attribute | None, parts: list[Location] | None) -> Location:
        return FusedLoc(tuple(parts or ()), metadata)

    def deferred_location(self, alias: str) -> DeferredLocation:
        return DeferredLocation(alias, self.start)

    def location_alias(self, alias: str) -> Location:
        value = self.resolve_alias(alias)
        if not isinstance(value, Location):
            raise Invalid(f"expected location, but found '{value or alias}'")
        self.expand(location_weight(value))
        return value
