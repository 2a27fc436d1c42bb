"""Reads JSON into records, which know their place in the file and check their fields' types."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pyir_opt.ir import IRError, Origin, Source

T = TypeVar("T")

_STRING_OR_BRACE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|([{}])')
_KINDS = {int: "an integer", str: "a string", list: "a list"}


class Record:
    """A JSON object. Any fault in it is an `IRError` at its opening brace."""

    __slots__ = ("fields", "offset", "source")

    def __init__(self, fields: dict[str, Any], source: Source, offset: int) -> None:
        self.fields = fields
        self.source = source
        self.offset = offset

    @property
    def origin(self) -> Origin:
        return Origin(self.source, self.offset)

    def damaged(self, cause: str) -> IRError:
        return IRError(f"damaged Paddle program: {cause}", self.origin)

    def get(self, key: str, kind: type[T]) -> T:
        return self._checked(self.fields.get(key), kind, f"for '{key}'")

    def item(self, key: str, index: int, kind: type[T]) -> T:
        """Returns one member of the list under `key`."""
        items = self.get(key, list)
        found = items[index] if index < len(items) else None
        return self._checked(found, kind, f"at index {index} of '{key}'")

    def records(self, key: str) -> list[Record]:
        return [self._checked(one, Record, f"in '{key}'") for one in self.get(key, list)]

    def _checked(self, value: object, kind: type[T], where: str) -> T:
        if type(value) is not kind:
            raise self.damaged(f"expected {_KINDS.get(kind, 'an object')} {where}")
        return value


def read_json(source: Source) -> object:
    starts = _starts_in_closing_order(source.text)
    try:
        return json.loads(source.text, object_hook=lambda one: Record(one, source, next(starts)))
    except json.JSONDecodeError as error:
        cut_short = error.pos >= len(source.text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "the file ends too soon" if cut_short else error.msg.removesuffix(" at").lower()
        raise IRError(f"invalid JSON: {cause}", Origin(source, error.pos)) from None
    except (RecursionError, ValueError):
        raise IRError("JSON that nests too deeply, or has a huge number", Origin(source)) from None


def _starts_in_closing_order(text: str) -> Iterator[int]:
    """The decoder gives no positions, but it calls its hook as each object closes."""
    still_open = []
    for match in _STRING_OR_BRACE.finditer(text):
        if match[1] == "{":
            still_open.append(match.start())
        elif match[1]:
            yield still_open.pop()
