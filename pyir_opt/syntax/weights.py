"""Keeps a model's weights out of its text until the rest is written.

An op's text is copied into that of each op around it, which would copy every weight several times.
"""

from __future__ import annotations

from collections.abc import Collection

from pyir_opt.ir import ElementsAttr
from pyir_opt.syntax.aliases import Aliases
from pyir_opt.syntax.options import PrintOptions

_LONG = 1 << 14
_MARK = "\ud800"
"""Stands on both sides of a weight's number. No file decodes to this character."""


class WeightsAside(Aliases):
    """Writes a short stand-in for each long literal."""

    def __init__(self, options: PrintOptions, reserved: Collection[str] = ()) -> None:
        super().__init__(options, reserved)
        self._weights: list[str] = []

    def spell_elements(self, attr: ElementsAttr) -> str:
        return self._set_aside(super().spell_elements(attr))

    def blobs(self) -> dict[str, str]:
        return {key: self._set_aside(literal) for key, literal in super().blobs().items()}

    def put_back(self, text: str) -> str:
        """Replaces the stand-ins. The text is complete: nothing may be spelt after this."""
        pieces = text.split(_MARK) if self._weights else [text]
        pieces[1::2] = [self._weights[int(number)] for number in pieces[1::2]]
        self._weights.clear()
        return "".join(pieces)

    def _set_aside(self, literal: str) -> str:
        if len(literal) < _LONG or _MARK in literal:
            return literal
        self._weights.append(literal)
        return f"{_MARK}{len(self._weights) - 1}{_MARK}"
