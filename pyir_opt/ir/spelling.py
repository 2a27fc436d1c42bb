"""What every attribute shares: it is interned, and it can spell itself as MLIR text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pyir_opt.ir.interned import Interned

if TYPE_CHECKING:
    from pyir_opt.ir.attributes import DictAttr
    from pyir_opt.ir.keys import Key
    from pyir_opt.syntax.definitions import Definition

T = TypeVar("T")

Show = Callable[["Attribute"], str]
"""Gives the text of a nested attribute. The printer's version may answer with an alias."""


class Attribute(Interned):
    """A compile-time constant. Types are attributes too."""

    def spell(self, show: Show) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.spell(repr)


class Parameterized:
    """What a dialect's type or attribute has besides its text, if the dialect has declared it."""

    definition: Definition[Any] | None = None
    parameters: DictAttr

    def __getitem__(self, key: Key[T]) -> T:
        return key.values[self.parameters]


_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]")
_BARE_NAME = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)


def quote(text: str) -> str:
    """A string literal, with every byte outside printable ASCII escaped."""
    return f'"{_NEEDS_ESCAPE.sub(_escape, text)}"'


def _escape(match: re.Match[str]) -> str:
    if match[0] == "\\":
        return "\\\\"
    return "".join(f"\\{byte:02X}" for byte in match[0].encode(errors="surrogateescape"))


def bare_or_quoted(name: str) -> str:
    """A dictionary key or a symbol's name, in quotes only if it needs them."""
    return name if _BARE_NAME.fullmatch(name) else quote(name)
