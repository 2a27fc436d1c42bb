"""Immutable objects that exist once for each value, so that `is` compares them in O(1)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, Self, dataclass_transform

from pyir_opt.ir.errors import require
from pyir_opt.ir.limits import MAX_NESTING


class _Measured:
    """These attributes are in a base class so that they do not count as fields."""

    depth: int
    """Levels of nesting."""
    expanded_size: int
    """Roughly the length of its text, with every shared part written out."""


@dataclass_transform(eq_default=False)
class Interned(_Measured):
    """Subclasses declare fields as a dataclass does, and are built from positional arguments.

    A real dataclass takes a millisecond to declare, which start-up cannot spare.
    """

    _fields: ClassVar[tuple[str, ...]] = ()
    _instances: ClassVar[dict[tuple[Any, ...], Any]]

    def __init_subclass__(cls) -> None:
        own = [name for name, hint in cls.__annotations__.items() if "ClassVar" not in hint]
        cls._fields = (*cls._fields, *own)
        cls._instances = {}

    def __new__(cls, *values: Any) -> Self:
        found: Self | None = cls._instances.get(values)
        if found is None:
            defaults = [getattr(cls, name) for name in cls._fields[len(values) :]]
            found = cls(*values, *defaults) if defaults else cls._create(values)
            cls._instances[values] = found
        return found

    @classmethod
    def _create(cls, values: tuple[Any, ...]) -> Self:
        self = object.__new__(cls)
        vars(self).update(zip(cls._fields, values, strict=True))
        self.depth = self.expanded_size = 1
        for part in _flatten(values):
            if isinstance(part, Interned):
                self.depth = max(self.depth, part.depth + 1)
                self.expanded_size += part.expanded_size
            elif isinstance(part, int):
                self.expanded_size += 1 + part.bit_length() // 4
            else:
                self.expanded_size += len(part) if isinstance(part, str | bytes) else 1
        require(self.depth <= MAX_NESTING, f"nested more than {MAX_NESTING} levels deep")
        self._finish()
        return self

    def nested(self) -> Iterator[Interned]:
        """The interned objects in its fields, such as the items of an array attribute."""
        values = tuple(getattr(self, name) for name in self._fields)
        return (part for part in _flatten(values) if isinstance(part, Interned))

    def _finish(self) -> None:
        """Runs once on each new instance. A subclass may verify it or derive attributes here."""


def _flatten(values: tuple[Any, ...]) -> Iterator[object]:
    for value in values:
        if isinstance(value, tuple):
            yield from _flatten(value)
        else:
            yield value
