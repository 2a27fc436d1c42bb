"""The ways in which IR can be printed."""

from collections.abc import Mapping
from typing import NamedTuple

from pyir_opt.ir import Operation


class PrintOptions(NamedTuple):
    generic: bool = False
    locations: bool = False
    local_scope: bool = False
    """Write maps and locations where they are used, without aliases."""
    renumber: bool = False
    """Give values and blocks the names that mlir-opt would. They keep them afterwards."""
    most_elements: int | None = None
    """A constant with more elements is elided, unless it is a splat."""
    most_decimals: int | None = None
    """A constant with more elements is written in hex; if this is negative, none is."""
    longest_resource: int | None = None
    """A resource with more characters is elided."""
    comments: Mapping[Operation, str] | None = None
    """Each comment is written after its op."""
