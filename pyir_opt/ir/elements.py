"""Constant tensors. Their data stays bytes until someone asks for an element."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from io import BytesIO
from itertools import accumulate
from operator import mul

from pyir_opt.ir.attributes import FloatAttr, IntAttr, scalar_attr, wrap
from pyir_opt.ir.spelling import Attribute, Show, bare_or_quoted, quote
from pyir_opt.ir.types import ComplexType, FloatType, Type, is_bit

_MOST_DECIMAL_ELEMENTS = 100
"""Longer constants print as one hex string, as they do in mlir-opt."""


def storage_size(element: Type) -> int:
    """The bytes that one element takes."""
    if isinstance(element, ComplexType):
        return 2 * storage_size(element.part)
    return max(1, -(-(element.bitwidth or 0) // 8))


class ElementsAttr(Attribute):
    type: Type


class DenseAttr(ElementsAttr):
    """Numbers in row-major order, little-endian. A splat holds just one. Made by `of`."""

    data: bytes

    def _finish(self) -> None:
        if len(self.data) > storage_size(self.type.element):
            # In decimal each row has its brackets, and axes of extent 1 can add any number.
            self.expanded_size += 2 * sum(accumulate((n or 0 for n in self.type.shape[:-1]), mul))

    @staticmethod
    def of(type: Type, data: bytes) -> DenseAttr:
        size = storage_size(type.element)
        # Every element equals the one before it exactly when the data equals itself, shifted.
        repeats = data.startswith(memoryview(data)[size:])
        return DenseAttr(type, data[:size] if repeats else data)

    @staticmethod
    def from_bits(type: Type, numbers: Iterable[int]) -> DenseAttr:
        """Makes a constant from integers, or the bits of floats. A complex element takes two."""
        part = _part(type.element)
        size, mask = storage_size(part), (1 << (part.bitwidth or 0)) - 1
        return DenseAttr.of(type, b"".join((n & mask).to_bytes(size, "little") for n in numbers))

    @staticmethod
    def filled(type: Type, scalar: IntAttr | FloatAttr) -> DenseAttr:
        bits = scalar.bits if isinstance(scalar, FloatAttr) else scalar.value
        return DenseAttr.from_bits(type, [bits])

    @property
    def is_splat(self) -> bool:
        return len(self.data) == storage_size(self.type.element)

    @property
    def splat(self) -> IntAttr | FloatAttr | None:
        """The value of every element, if this is a splat and not complex."""
        return self.element(0) if self.is_splat else None

    def element(self, position: int) -> IntAttr | FloatAttr | None:
        """The value at a position in row-major order, unless it is complex."""
        if isinstance(self.type.element, ComplexType):
            return None
        return scalar_attr(self._stored()[0 if self.is_splat else position], self.type.element)

    def integers(self) -> tuple[int, ...]:
        """Every element of a small integer constant."""
        values = tuple(wrap(bits, self.type.element) for bits in self._stored())
        return values * (self.type.count or 0) if self.is_splat else values

    def _stored(self) -> list[int]:
        """Hex data may have bits set above an element's width, and those mean nothing."""
        part = _part(self.type.element)
        size, mask = storage_size(part), (1 << (part.bitwidth or 0)) - 1
        starts = range(0, len(self.data), size)
        return [int.from_bytes(self.data[i : i + size], "little") & mask for i in starts]

    def literal(self, most_decimals: int = _MOST_DECIMAL_ELEMENTS) -> str:
        """Returns the elements as text: in hex if there are over `most_decimals` (-1 for never)."""
        element = self.type.element
        long = most_decimals >= 0 and len(self.data) > max(most_decimals, 1) * storage_size(element)
        # MLIR packs the bits of a hex constant of one-bit integers in some versions only.
        if long and not is_bit(_part(element)):
            return f'"0x{self.data.hex().upper()}"'
        items = [_spell_number(bits, _part(element)) for bits in self._stored()]
        if isinstance(element, ComplexType):
            items = [f"({re},{im})" for re, im in zip(items[::2], items[1::2], strict=True)]
        return _nest(items, self.type)

    def spell(self, show: Show) -> str:
        return f"dense<{self.literal()}> : {show(self.type)}"


def _part(element: Type) -> Type:
    return element.part if isinstance(element, ComplexType) else element


def _spell_number(bits: int, type: Type) -> str:
    return (
        type.format.spell(bits) if isinstance(type, FloatType) else scalar_attr(bits, type).literal
    )


def _nest(items: Sequence[str], type: Type) -> str:
    if len(items) <= 1:
        return "".join(items)
    for extent in reversed(type.shape):
        step = extent or 1
        items = [f"[{', '.join(items[i : i + step])}]" for i in range(0, len(items), step)]
    return items[0]


class DenseStringsAttr(ElementsAttr):
    """Strings, for an element type that is not a number. A splat holds just one."""

    strings: tuple[str, ...]

    def literal(self) -> str:
        return _nest([quote(string) for string in self.strings], self.type)

    def spell(self, show: Show) -> str:
        return f"dense<{self.literal()}> : {show(self.type)}"


class SparseAttr(ElementsAttr):
    """Zero everywhere but at `indices`, which has one row for each of the `values`."""

    indices: DenseAttr
    values: DenseAttr | DenseStringsAttr

    def spell(self, show: Show) -> str:
        if not self.indices.type.shape[0]:
            return f"sparse<> : {show(self.type)}"
        indices = self.indices.literal(most_decimals=-1)
        if self.indices.is_splat and self.indices.type.shape[0] != 1:
            indices = _nest([indices] * (self.indices.type.count or 0), self.indices.type)
        return f"sparse<{indices}, {self.values.literal()}> : {show(self.type)}"


class Resource:
    """A named blob. It stays as it came, as a file's text or a pass's bytes, until it is needed."""

    _PREFIX = len('"0x') + 8
    """The text starts with four bytes that give the alignment of the data."""

    def __init__(self, key: str, content: str | bytes | None = None) -> None:
        self.key = key
        self.content = content
        """`"0x..."` with its quotes, or the data itself, or None if the file left the blob out."""

    @property
    def size(self) -> int | None:
        """The length of the data, which is not decoded for this."""
        if isinstance(self.content, str):
            return (len(self.content) - self._PREFIX) // 2
        return None if self.content is None else len(self.content)

    def data(self) -> bytes | None:
        if not isinstance(text := self.content, str):
            return text
        # To slice off all the digits at once would take as long as to decode them.
        data, end, piece = BytesIO(), len(text) - 1, 1 << 16
        for start in range(self._PREFIX, end, piece):
            data.write(bytes.fromhex(text[start : min(start + piece, end)]))
        return data.getvalue()

    def literal(self) -> str | None:
        if isinstance(self.content, bytes):
            return f'"0x40000000{self.content.hex().upper()}"'  # 64 bytes suit any element.
        return self.content


ELIDED = "__elided__"
"""The key that a printer writes in place of any constant that it leaves out."""


class ResourceAttr(ElementsAttr):
    resource: Resource
    occurrence: int = 0
    """Tells elided constants apart: they share one key, but each stands for data of its own."""

    def spell(self, show: Show, key: str = "") -> str:
        return f"dense_resource<{bare_or_quoted(key or self.resource.key)}> : {show(self.type)}"
