"""Keeps a model's weights out of its text until the rest is written.

An op's text is copied into that of each op around it, which would copy every weight several times.
The text of a deeply nested region is kept out in the same way.
"""

from __future__ import annotations

from collections.abc import Collection

from pyir_opt.ir import ElementsAttr
from pyir_opt.syntax.aliases import Aliases
from pyir_opt.syntax.options import PrintOptions

_LONG = 1 << 14
_MARK = "\ud800"
"""A placeholder is a number between two of these. No file decodes to this character."""


class PlaceholderAliases(Aliases):
    """Writes a short placeholder for each long text."""

    def __init__(self, options: PrintOptions, reserved: Collection[str] = ()) -> None:
        super().__init__(options, reserved)
        self._texts: list[str] = []

    def spell_elements(self, attr: ElementsAttr) -> str:
        return self.placeholder_for(super().spell_elements(attr))

    def blobs(self) -> dict[str, str]:
        return {key: self.placeholder_for(literal) for key, literal in super().blobs().items()}

    def fill_in(self, text: str) -> str:
        """Replaces the placeholders. Nothing may be printed after this."""
        if not self._texts:
            return text
        pieces: list[str] = []
        self._expand(text, pieces)
        self._texts.clear()
        return "".join(pieces)

    def _expand(self, text: str, pieces: list[str]) -> None:
        for position, piece in enumerate(text.split(_MARK)):
            if position % 2:
                self._expand(self._texts[int(piece)], pieces)
            else:
                pieces.append(piece)

    def placeholder_for(self, text: str) -> str:
        if len(text) < _LONG:
            return text
        self._texts.append(text)
        return f"{_MARK}{len(self._texts) - 1}{_MARK}"
