"""The builtin attributes, apart from elements, locations and affine maps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from pyir_opt.ir.spelling import Attribute, Parameterized, Show, bare_or_quoted, quote
from pyir_opt.ir.types import F64, I1, I64, FloatType, IntegerType, Type

if TYPE_CHECKING:
    from pyir_opt.ir.elements import Resource


class UnitAttr(Attribute):
    def spell(self, show: Show) -> str:
        return "unit"


def wrap(value: int, type: Type) -> int:
    """Truncates a value to the type's width. It is signed, unless the type is `i1` or unsigned."""
    width = type.bitwidth or 0
    unsigned = type is I1 or (isinstance(type, IntegerType) and type.signedness == "u")
    if value.bit_length() < width and (value >= 0 or not unsigned):
        return value  # The mask of a very wide type would take megabytes.
    value &= (1 << width) - 1
    negative = not unsigned and width and value >> (width - 1)
    return value - (1 << width) if negative else value


class IntAttr(Attribute):
    """An integer, an index or a truth value. `value` must be in the range that `wrap` gives."""

    value: int
    type: Type = I64

    @property
    def literal(self) -> str:
        return ("false", "true")[self.value] if self.type is I1 else spell_integer(self.value)

    def spell(self, show: Show) -> str:
        return self.literal if self.type is I1 else f"{self.literal} : {show(self.type)}"


def spell_integer(value: int) -> str:
    # Python refuses to write a very long number in decimal.
    return str(value) if value.bit_length() < 10_000 else hex(value)


class FloatAttr(Attribute):
    """Kept as bits, so that -0.0 differs from 0.0 and a NaN equals itself."""

    bits: int
    type: FloatType

    @cached_property
    def value(self) -> float:
        return self.type.format.decode(self.bits)

    @property
    def literal(self) -> str:
        return self.type.format.spell(self.bits)

    def spell(self, show: Show) -> str:
        return f"{self.literal} : {show(self.type)}"


def number_attr(value: float, type: Type) -> IntAttr | FloatAttr:
    """The constant of a scalar type that is nearest to a value. Integers wrap."""
    if isinstance(type, FloatType):
        return FloatAttr(type.format.encode(value), type)
    return IntAttr(wrap(int(value), type), type)


class StringAttr(Attribute):
    value: str
    type: Type | None = None

    def spell(self, show: Show) -> str:
        return quote(self.value) + ("" if self.type is None else f" : {show(self.type)}")


class SymbolRefAttr(Attribute):
    path: tuple[str, ...]

    def spell(self, show: Show) -> str:
        return "::".join(f"@{bare_or_quoted(name)}" for name in self.path)


class ArrayAttr(Attribute):
    items: tuple[Attribute, ...]

    def spell(self, show: Show) -> str:
        return f"[{', '.join(_without_default_type(item, show) for item in self.items)}]"


def _without_default_type(item: Attribute, show: Show) -> str:
    if isinstance(item, IntAttr) and item.type is I64:
        return item.literal
    if isinstance(item, FloatAttr) and item.type is F64 and "x" not in item.literal:
        return item.literal
    return show(item)


class DenseArrayAttr(Attribute):
    """`array<i64: 1, 2>`. The values of a float array are bit patterns."""

    element: Type
    values: tuple[int, ...]

    def spell(self, show: Show) -> str:
        literals = ", ".join(scalar_attr(value, self.element).literal for value in self.values)
        return f"array<{show(self.element)}{': ' if literals else ''}{literals}>"


def scalar_attr(bits: int, type: Type) -> IntAttr | FloatAttr:
    """The constant of a scalar type that has these bits."""
    return FloatAttr(bits, type) if isinstance(type, FloatType) else IntAttr(wrap(bits, type), type)


NamedAttr = tuple[str, Attribute]


class _ReadOnlyEntries(dict[str, Attribute]):
    """Ops with equal attributes share these. Unlike a `MappingProxyType`, it can say so."""

    __slots__ = ()

    def _refuse(self, *args: object, **entries: object) -> NoReturn:
        raise TypeError(
            "attrs.by_name is read-only, since ops with equal attributes share it; "
            "use rw.set_attr(op, name, attribute) or rw.remove_attr(op, name)"
        )

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class DictAttr(Attribute):
    """Made by `DictAttr.of`, which sorts the entries."""

    entries: tuple[NamedAttr, ...]

    @staticmethod
    def of(entries: Mapping[str, Attribute] | Iterable[NamedAttr]) -> DictAttr:
        """If two entries have the same name, the later one wins."""
        return DictAttr(tuple(sorted(dict(entries).items())))

    @cached_property
    def by_name(self) -> Mapping[str, Attribute]:
        return _ReadOnlyEntries(self.entries)

    def updated(self, *entries: NamedAttr) -> DictAttr:
        return DictAttr.of((*self.entries, *entries))

    def without(self, *names: str) -> DictAttr:
        return DictAttr(tuple(entry for entry in self.entries if entry[0] not in names))

    def spell(self, show: Show) -> str:
        entries = (
            bare_or_quoted(name) + ("" if value is UNIT else f" = {show(value)}")
            for name, value in self.entries
        )
        return f"{{{', '.join(entries)}}}"


class DialectAttr(Attribute, Parameterized):
    """`#dialect.name<...>`, kept as its text, with the aliases and blobs that it mentions."""

    text: str
    aliases: tuple[tuple[str, Attribute], ...] = ()
    type: Type | None = None
    blobs: tuple[Resource, ...] = ()

    def _finish(self) -> None:
        # Its aliases are never written out.
        self.expanded_size = len(self.text) + (self.type.expanded_size if self.type else 0)

    def with_type(self, type: Type | None) -> DialectAttr:
        """Returns the declared attribute with `: type` after it."""
        typed = DialectAttr(self.text, self.aliases, type)
        typed.definition, typed.parameters = self.definition, self.parameters
        return typed

    def spell(self, show: Show) -> str:
        return self.text + ("" if self.type is None else f" : {show(self.type)}")


class DistinctAttr(Attribute):
    """`distinct[0]<...>`: equal only to those with the same number."""

    number: int
    value: Attribute

    def spell(self, show: Show) -> str:
        return f"distinct[{self.number}]<{'' if self.value is UNIT else show(self.value)}>"


UNIT = UnitAttr()
FALSE, TRUE = IntAttr(0, I1), IntAttr(1, I1)
NO_ATTRS = DictAttr(())
