"""The flags that an arithmetic op may carry. Each reads as false when no flag is set."""

from __future__ import annotations

from typing import Any

from pyir_opt.ir import Attribute, DialectAttr, Invalid, Key, Kind
from pyir_opt.ir.keys import PRESENT

Flags = tuple[str, ...]


def _flag_set(name: str, cases: Flags, separator: str, **groups: Flags) -> Kind[Flags]:
    """`#name<a,b>`, where a word may also stand for a group of flags."""
    words = {"none": ()} | {case: (case,) for case in cases} | groups
    group_names = {flags: word for word, flags in words.items()}

    def expand(written: Flags) -> Flags:
        return tuple(case for case in cases if any(case in words[word] for word in written))

    def decode(attr: Attribute) -> Flags | None:
        if not (isinstance(attr, DialectAttr) and attr.text.startswith(f"#{name}<")):
            return None
        written = tuple(word.strip() for word in attr.text[len(name) + 2 : -1].split(","))
        return expand(written) if all(word in words for word in written) else None

    def encode(written: Flags) -> Attribute:
        if any(word not in words for word in written):
            raise Invalid(f"expected #{name} to be one of: {', '.join(words)}")
        flags = expand(written)
        return DialectAttr(f"#{name}<{group_names.get(flags) or separator.join(flags)}>")

    return Kind(f"#{name} flags", decode, encode, "flags")


_FAST = ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn")
_FASTMATH_FLAGS = _flag_set("arith.fastmath", _FAST, ",", fast=_FAST)

FASTMATH = Key("fastmath", _FASTMATH_FLAGS, (), filled=True)
CAST_FASTMATH = Key("fastmath", _FASTMATH_FLAGS, ())
"""On a cast, MLIR does not fill the attribute in."""
OVERFLOW = Key("overflowFlags", _flag_set("arith.overflow", ("nsw", "nuw"), ", "), (), filled=True)
EXACT = Key("isExact", PRESENT, False)

FLAG_FORMATS: dict[Key[Any] | None, str] = {
    FASTMATH: "(`fastmath` `` $fastmath^)?",
    CAST_FASTMATH: "(`fastmath` `` $fastmath^)?",
    OVERFLOW: "(`overflow` `` $overflowFlags^)?",
    EXACT: "(`exact` $isExact^)?",
    None: "",
}
"""How a format line writes each kind of flags."""
