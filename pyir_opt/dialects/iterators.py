"""The indexing maps and the iterators of an op that is a loop nest, such as `linalg.generic`.

The custom form of such an op starts with a dictionary, in which each iterator is a string.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.ir import ArrayAttr, Attribute, Dialect, DictAttr, Invalid, Key, Memo, StringAttr
from pyir_opt.ir.keys import AFFINE_MAP, array_of
from pyir_opt.syntax import enum_attribute

MAP_LIST = array_of(AFFINE_MAP, "AffineMap array attribute")

_ITERATORS = ("parallel", "reduction")


class LeadingDictionary:
    """Converts that dictionary. It holds the iterators, as a dialect's enum, and `others`."""

    def __init__(self, dialect: Dialect, others: Sequence[Key[Any]]) -> None:
        self._iterator = enum_attribute(dialect, "iterator_type", _ITERATORS)
        self.iterator_types = Key(
            "iterator_types", array_of(self._iterator, "Iterator type should be an enum.")
        )
        self.keys = (self.iterator_types, *others)
        self.as_stored = Memo(self._with_enums)
        self.as_written = Memo(self._with_strings)

    def _with_enums(self, attrs: Attribute) -> DictAttr:
        if not isinstance(attrs, DictAttr):
            raise Invalid("invalid kind of attribute specified")
        written = attrs.by_name.get(self.iterator_types.name)
        if not isinstance(written, ArrayAttr):
            raise Invalid("expected 'iterator_types' array attribute")
        kinds = []
        for item in written.items:
            kind = item.value if isinstance(item, StringAttr) else self._iterator.decode(item)
            if kind not in _ITERATORS:
                raise Invalid(f"unexpected iterator_type ({kind or item})")
            kinds.append(kind)
        return attrs.updated(self.iterator_types(tuple(kinds)))

    def _with_strings(self, attrs: DictAttr) -> DictAttr:
        names = [key.name for key in self.keys]
        strings = ArrayAttr(tuple(map(StringAttr, self.iterator_types.values[attrs])))
        leading = DictAttr.of(entry for entry in attrs.entries if entry[0] in names)
        return leading.updated((self.iterator_types.name, strings))
