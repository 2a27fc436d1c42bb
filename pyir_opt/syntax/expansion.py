"""Refuses a small text that stands for a huge program.

Twenty aliases that each name the one before twice make a million items, and `1` takes two
megabytes as an `i16777215`. The reader counts such phrases before it builds anything from them.
The linker then counts whole ops, since a statement that was read before skips the reader, and the
generic form repeats a value's type at each use.
"""

from pyir_opt.ir import Location, Source
from pyir_opt.ir.limits import EXPANSION_ALLOWANCE, LOCATION_DISCOUNT, MAX_EXPANSION


def expansion_limit(source: Source) -> int:
    """Returns the limit on the program's size with everything written out in full."""
    return MAX_EXPANSION * len(source.text) + EXPANSION_ALLOWANCE


def location_weight(location: Location) -> int:
    return location.weight // LOCATION_DISCOUNT


TOO_LARGE = (
    f"with its aliases and constants written out in full, the input is more than {MAX_EXPANSION} "
    "times as long as its text"
)
