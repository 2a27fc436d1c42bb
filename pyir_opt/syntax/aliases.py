"""The printer's options, and the text of attributes, with the aliases and resources they need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from pyir_opt.ir import (
    AffineMap,
    AffineSet,
    Attribute,
    DenseAttr,
    DialectAttr,
    DialectType,
    ElementsAttr,
    Location,
    Operation,
    Resource,
    ResourceAttr,
)

_PREFIXES: dict[type[Attribute], str] = {AffineMap: "#map", AffineSet: "#set"}
_LONGEST_REMEMBERED = 1 << 14

_LONG = 1 << 14
_MARK = "\ud800"
"""A placeholder is a number between two of these. No file decodes to this character."""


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


class _ShortTexts(dict[Attribute, str]):
    """A memo of short texts only. With long ones, each level of nesting would hold another copy."""

    def __init__(self, spell: Callable[[Attribute], str]) -> None:
        self.spell = spell

    def __missing__(self, attr: Attribute) -> str:
        text = self.spell(attr)
        if len(text) <= _LONGEST_REMEMBERED:
            self[attr] = text
        return text


class Aliases:
    """Prints each attribute once. With `local_scope`, it generates no aliases."""

    def __init__(self, options: PrintOptions, reserved: Collection[str] = ()) -> None:
        self.options = options
        self.inline = options.local_scope
        self.reserved = reserved
        """The printer must not generate these names; see `clash`."""
        self.show = _ShortTexts(self._spell).__getitem__
        self.show_location = _ShortTexts(self._spell_location).__getitem__
        self.generated: dict[str, str] = {}
        """The generated aliases, such as `#map`, each with the text that it stands for."""
        self.kept: dict[str, str] = {}
        """The user's aliases that other dialects' text mentions by name."""
        self.locations: dict[str, str] = {}
        self.resources: dict[str, Resource] = {}
        self._counts: dict[str, int] = {}

    def _spell(self, attr: Attribute) -> str:
        if isinstance(attr, DialectAttr | DialectType):
            for name, value in attr.aliases:
                if name not in self.kept:
                    self.kept[name] = self._unaliased(value)
        elif isinstance(attr, ResourceAttr):
            self.resources[attr.resource.key] = attr.resource
        elif isinstance(attr, ElementsAttr):
            return self.spell_elements(attr)
        text = attr.spell(self.show)
        prefix = None if self.inline else _PREFIXES.get(type(attr))
        return self._define(self.generated, prefix, text) if prefix else text

    def spell_elements(self, attr: ElementsAttr) -> str:
        most, most_decimals = self.options.most_elements, self.options.most_decimals
        is_splat = isinstance(attr, DenseAttr) and attr.is_splat
        if most is not None and (attr.type.count or 0) > most and not is_splat:
            return f"dense_resource<__elided__> : {self.show(attr.type)}"
        if most_decimals is not None and isinstance(attr, DenseAttr):
            return f"dense<{attr.literal(most_decimals)}> : {self.show(attr.type)}"
        return attr.spell(self.show)

    def placeholder_for(self, text: str) -> str:
        """Returns what to write in place of a text that may be long; see `PlaceholderAliases`."""
        return text

    def _unaliased(self, attr: Attribute) -> str:
        return attr.spell(self.show) if type(attr) in _PREFIXES else self.show(attr)

    def _spell_location(self, attr: Attribute) -> str:
        if self.inline or not isinstance(attr, Location):
            return self.show(attr)
        return self._define(self.locations, "#loc", attr.spell(self.show_location))

    def _define(self, table: dict[str, str], prefix: str, text: str) -> str:
        count = self._counts.get(prefix, 0)
        while (name := f"{prefix}{count or ''}") in self.reserved:
            count += 1
        self._counts[prefix] = count + 1
        table[name] = text
        return name

    def clash(self) -> bool:
        """Whether a generated alias has the same name as a different alias of the user's."""
        ours = self.generated | self.locations
        return any(ours.get(name, text) != text for name, text in self.kept.items())

    def before(self) -> list[str]:
        """Returns the definitions that go above the module."""
        maps_first = sorted(self.generated.items(), key=lambda item: item[0].startswith("#set"))
        return [f"{name} = {text}" for name, text in (dict(maps_first) | self.kept).items()]

    def after(self) -> list[str]:
        """Returns the definitions that go below the module."""
        return [
            f"{name} = {text}" for name, text in self.locations.items() if name not in self.kept
        ]

    def blobs(self) -> dict[str, str]:
        """The literals of the resources that go at the end of the file."""
        longest = self.options.longest_resource
        return {
            key: blob.literal
            for key, blob in self.resources.items()
            if blob.literal and (longest is None or len(blob.literal) <= longest)
        }


class PlaceholderAliases(Aliases):
    """Writes a short placeholder for each long text, such as a model's weights, until the end.

    An op's text is copied into that of each op around it, which would copy every weight several
    times. The text of a deeply nested region gets a placeholder for the same reason.
    """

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
