"""What all the actions share: the text, the dialects, the aliases and the expansion limit.

The limit refuses a small text that stands for a huge program. Twenty aliases that each name the one
before twice make a million items, and `1` takes two megabytes as an `i16777215`. The reader counts
such phrases before it builds anything from them. The linker then counts whole ops, since a repeated
statement skips the reader, and the generic form repeats a value's type at each use.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from pyir_opt.ir import (
    AffineExpr,
    Attribute,
    Diagnostic,
    Dialect,
    Invalid,
    IRError,
    Location,
    Memo,
    Metadata,
    Origin,
    Resource,
    Source,
    did_you_mean,
    require,
)
from pyir_opt.ir.limits import (
    EXPANSION_ALLOWANCE,
    LOCATION_DISCOUNT,
    MAX_DECLARED_NESTING,
    MAX_EXPANSION,
)
from pyir_opt.syntax.drafts import Name
from pyir_opt.syntax.literals import read_int64, read_string

FindDialect = Callable[[str], Dialect | None]

_STRING_OR_ALIAS = r'"(?:[^"\\]|\\.)*"|[#!][\w$.-]+'

TOO_LARGE = (
    f"with its aliases and constants written out in full, the input is more than {MAX_EXPANSION} "
    "times as long as its text"
)


class BaseReader:
    def __init__(self, source: Source, find_dialect: FindDialect, allow_unregistered: bool) -> None:
        self.source = source
        self.find_dialect = find_dialect
        self.allow_unregistered = allow_unregistered
        self.start = self.end = 0
        """The span of the phrase whose action is running."""
        self.names_read = 0
        """The number of `%names` read so far, by which `StatementShortcut` checks its guess."""
        self.aliases: dict[str, Attribute] = {}
        self.blobs = Memo(Resource)
        self.elided_read = 0
        self.file_metadata: Metadata = {}
        self.distinct: dict[int, Attribute] = {}
        self.inline_inputs: dict[str, AffineExpr] = {}
        """The values that the current inline map has mentioned so far, by their names."""
        self.inline_dims: dict[str, Name] = {}
        self.inline_symbols: dict[str, Name] = {}
        self._declared: dict[str, Attribute | None] = {}
        self._declared_depth = 0
        self.budget = expansion_limit(source)
        """How much of the expansion limit is left."""

    def error(self, message: str, offset: int, *notes: Diagnostic) -> IRError:
        return IRError(message, Origin(self.source, offset), *notes)

    def expand(self, expanded_size: int) -> None:
        """Counts an alias or a constant against the expansion limit."""
        self.budget -= expanded_size
        require(self.budget >= 0, TOO_LARGE)

    def INT(self, token: str) -> int:
        return read_int64(token)

    def SYMBOL(self, token: str) -> str:
        return read_string(token[1:]) if token[1] == '"' else token[1:]

    def quoted_key(self, token: str) -> str:
        require(token != '""', "expected valid attribute name")
        return read_string(token)

    def alias_definition(self, name: str, value: Attribute) -> None:
        kind = "attribute" if name[0] == "#" else "type"
        require("." not in name, f"{kind} names with a '.' are reserved for dialect-defined names")
        require(name not in self.aliases, f"redefinition of {kind} alias id '{name[1:]}'")
        self.aliases[name] = value

    def foreign_attr(self, *parts: object) -> str:
        return self.source.text[self.start : self.end]

    foreign_type = foreign_attr

    def use_alias(self, text: str) -> Attribute | None:
        """Resolves an alias that will be printed in full, and counts it against the limit."""
        if value := self.resolve_alias(text):
            self.expand(value.expanded_size)
        return value

    def resolve_alias(self, text: str) -> Attribute | None:
        """The value of `#name` or `!name`; None if the text names a dialect instead."""
        if "." in text or "<" in text:
            return None
        require(text in self.aliases, f"undefined symbol alias id '{text[1:]}'")
        return self.aliases[text]

    def declared(self, text: str) -> Attribute | None:
        """Reads a type or an attribute by its format line. Returns None if it has no definition.

        The grammar has only found where its text ends, as it does for any dialect's.
        """
        if text not in self._declared:
            self._declared[text] = self._read_declared(text)
        if found := self._declared[text]:
            self.expand(found.expanded_size)
        return found

    def _read_declared(self, text: str) -> Attribute | None:
        # MLIR reads both `!dialect.name<4>` and `!dialect<name<4>>`.
        head = re.match(r".([^.<]+)(\.|<\s*)([\w$.]*)", text)
        dialect = head and self.dialect_of(head[1])
        if not (head and dialect and (definition := dialect.definitions.get(text[0] + head[3]))):
            return None
        limit = f"a dialect's types and attributes are nested more than {MAX_DECLARED_NESTING} deep"
        require(self._declared_depth < MAX_DECLARED_NESTING, limit)
        start, end = self.start, self.start + len(text) - (head[2] != ".")
        self._declared_depth += 1
        try:
            found: Attribute = definition.read(self, start + head.end(), end)
        finally:
            self._declared_depth -= 1
            self.start = start
        return found

    def check_undeclared(self, text: str) -> None:
        """Refuses a type or an attribute with no definition, unless it may be kept as text."""
        dialect = self.dialect_of(text[1:].partition("<")[0].partition(".")[0])
        if dialect and not dialect.keeps_undeclared:
            kind = "attribute" if text[0] == "#" else "type"
            known = [one[1:] for one in dialect.definitions if one[0] == text[0]]
            require(known, f"dialect '{dialect.name}' provides no {kind} parsing hook")
            name = (*re.findall(r"\w+", text), "")[1]
            hint = did_you_mean(name, known)
            raise Invalid(f"unknown {kind} `{name}` in dialect `{dialect.name}`{hint}")

    def aliases_in(self, text: str) -> tuple[tuple[str, Attribute], ...]:
        """The aliases that another dialect's type or attribute needs."""
        names = dict.fromkeys(re.findall(_STRING_OR_ALIAS, text[1:]))
        needed = tuple((name, self.aliases[name]) for name in names if name in self.aliases)
        self.expand(sum(value.expanded_size for _, value in needed))
        return needed

    def dialect_of(self, name: str) -> Dialect | None:
        dialect = self.find_dialect(name)
        if dialect is None and not self.allow_unregistered:
            raise Invalid(
                f"unregistered dialect '{name}'; if this is intended, "
                "use --allow-unregistered-dialect"
            )
        return dialect


def expansion_limit(source: Source) -> int:
    """Returns the limit on the program's size with everything written out in full."""
    return MAX_EXPANSION * len(source.text) + EXPANSION_ALLOWANCE


def location_size(location: Location) -> int:
    return location.expanded_size // LOCATION_DISCOUNT
