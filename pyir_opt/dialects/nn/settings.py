"""The attributes of `nn` ops, and how the custom syntax spells their values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from pyir_opt.ir import F64, Attribute, FloatAttr, IntAttr, Key, Kind, number_attr
from pyir_opt.ir.keys import BOOL, INT64, INT64_LIST, string_enum

T = TypeVar("T")

DYNAMIC = -(1 << 63)
"""In a list of sizes: the next of the op's size operands."""
KEEP = DYNAMIC + 1
"""In a `shape`: the extent that the input has on this axis."""
INFERRED = -1
"""In the `shape` of a reshape: whatever keeps the number of elements."""
OPEN_END = (1 << 31) - 1
"""In `ends`, this or more is the end of the axis."""


class Notation(NamedTuple, Generic[T]):
    """A kind of attribute, and how to read one of its atoms. `read` may raise `ValueError`."""

    kind: Kind[T]
    expected: str
    read: Callable[[str], Any]
    is_list: bool = False


class Setting(Key[T]):
    """A default is filled in, so that two ops which mean the same have the same attributes."""

    def __init__(self, name: str, notation: Notation[Any], *default: T) -> None:
        stores_default = bool(default) and default[0] is not None
        super().__init__(name, notation.kind, *default, stores_default=stores_default)
        self.notation = notation


def _read_integer(atom: str) -> int:
    value = int(atom)
    if abs(value) >= -KEEP:
        raise ValueError(atom)
    return value


def _read_size(atom: str) -> int:
    return KEEP if atom == "keep" else _read_integer(atom)


def _read_number(atom: str) -> float:
    digits = atom.lstrip("-")
    return int(atom) if digits.isdigit() and 0 < int(digits) <= 1 << 63 else float(atom)


def _decode_number(attr: Attribute) -> float | None:
    return attr.value if isinstance(attr, FloatAttr | IntAttr) else None


def _encode_number(value: float) -> Attribute:
    """A double, unless the number is an integer that none holds."""
    fits = isinstance(value, float) or float(value) == value
    return number_attr(float(value), F64) if fits else IntAttr(int(value))


def one_of(cases: Sequence[str]) -> Notation[str]:
    return Notation(string_enum(cases), " or ".join(cases), lambda atom: cases[cases.index(atom)])


FLAG = Notation(BOOL, "true or false", lambda atom: bool(("false", "true").index(atom)))
INTEGER = Notation(INT64, "an integer", _read_integer)
INTEGERS = Notation(INT64_LIST, "a list of integers", _read_integer, is_list=True)
SIZES = Notation(INT64_LIST, "a list of integers and values", _read_size, is_list=True)
NUMBER = Notation(Kind("number", _decode_number, _encode_number), "a number", _read_number)

Integers = tuple[int, ...]

# The settings that ops in several files have. Any other stands beside its ops.
INTO = Setting[int]("into", INTEGER, 0)
VALUE = Setting[float]("value", NUMBER)
ALPHA = Setting[float]("alpha", NUMBER, 1.0)
SHAPE = Setting[Integers]("shape", SIZES)
AXIS = Setting[int]("axis", INTEGER)
AXES = Setting[Integers]("axes", INTEGERS, ())
