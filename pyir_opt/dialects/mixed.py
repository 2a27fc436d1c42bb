"""Lists such as `[0, %i, 4]`, which mix numbers with values.

An op keeps the numbers in an attribute, with None in the place of each value, and the values in
a group of its operands. A type's shape and its dynamic extents are a list of the same kind.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from pyir_opt.ir import Attribute, Key, Kind, Operands, Operation, Shape, Value, require
from pyir_opt.ir.keys import INT64_ARRAY
from pyir_opt.syntax import Name, Printer
from pyir_opt.syntax.directives import CUSTOM_DIRECTIVES, Element, Reading

T = TypeVar("T")

Mixed = list[int | Value]
MixedNames = list[int | Name]
"""What the `mixed_indices` rule reads."""

_DYNAMIC = -(1 << 63)


def _decode(attr: Attribute) -> Shape | None:
    numbers = INT64_ARRAY.decode(attr)
    return None if numbers is None else tuple(None if n == _DYNAMIC else n for n in numbers)


def _encode(static: Shape) -> Attribute:
    return INT64_ARRAY.encode(tuple(_DYNAMIC if n is None else n for n in static))


STATIC_PART: Kind[Shape] = Kind(INT64_ARRAY.description, _decode, _encode)


def merge(static: Shape, dynamic: Iterable[T]) -> list[int | T]:
    """Fills each None from `dynamic`. It takes no more, so one iterator can serve several lists."""
    rest = iter(dynamic)
    return [next(rest) if n is None else n for n in static]


def split(mixed: Sequence[int | T]) -> tuple[Shape, list[T]]:
    """The inverse of `merge`."""
    static = tuple(item if isinstance(item, int) else None for item in mixed)
    return static, [item for item in mixed if not isinstance(item, int)]


def mixed_lists(
    op: Operation, keys: Sequence[Key[Shape]], dynamic: Iterable[T]
) -> list[list[int | T]]:
    """The lists of these keys, whose values follow one another in `dynamic`."""
    rest = iter(dynamic)
    return [merge(op[key], rest) for key in keys]


def spell_mixed(items: Mixed) -> str:
    """`0, %i, 4`"""
    return ", ".join([str(item) if isinstance(item, int) else item.name for item in items])


class DynamicIndexList(Element):
    """`custom<DynamicIndexList>($offsets, $static_offsets)` in a format line."""

    rule = "mixed_indices"

    def __init__(self, dynamic: Operands, static: Key[Shape]) -> None:
        self.dynamic, self.static = dynamic, static

    def read(self, reading: Reading) -> None:
        static, reading.names[self.dynamic.name] = split(next(reading.parts))
        reading.op.set(self.static(static))

    def write(self, op: Operation, p: Printer) -> str:
        return f"[{spell_mixed(merge(op[self.static], op[self.dynamic]))}]"


CUSTOM_DIRECTIVES["DynamicIndexList"] = DynamicIndexList


def check_mixed(what: str, static: Shape, dynamic: Sequence[Value], length: int) -> None:
    require(len(static) == length, f"expected {length} {what} values, got {len(static)}")
    wanted = static.count(None)
    require(len(dynamic) == wanted, f"expected {wanted} dynamic {what} values")
