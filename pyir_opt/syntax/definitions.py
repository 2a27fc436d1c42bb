"""A dialect's own types and attributes, each declared by its parameters and a format line.

    SIZE = Key("size", INT64)
    POLY = TypeDef(dialect, "poly", [SIZE], format="`<` $size `>`")

`POLY(4)` is then the type `!poly.poly<4>`, and `type[SIZE]` is 4. Parameters are declared, read and
written just as an op's attributes are. An instance is interned by its one canonical text, so it is
the same object however it was written.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from pyir_opt.ir import (
    Attribute,
    Dialect,
    DialectAttr,
    DialectType,
    DictAttr,
    Invalid,
    Key,
    Kind,
    Memo,
    OpDef,
    Operation,
    Type,
    require,
)
from pyir_opt.ir.keys import Notation, dialect_enum, string_enum
from pyir_opt.syntax.directives import Reading
from pyir_opt.syntax.drafts import Draft
from pyir_opt.syntax.formats import ParameterFormat
from pyir_opt.syntax.parser import run_tables
from pyir_opt.syntax.printer import Aliases, Printer, PrintOptions
from pyir_opt.syntax.reader.base import BaseReader
from pyir_opt.syntax.rules import tables_for
from pyir_opt.syntax.stripped import DeclaredConstraint, DeclaredKind

D = TypeVar("D", DialectType, DialectAttr)


class Definition(Generic[D]):
    """What `TypeDef` and `AttrDef` share."""

    sigil: ClassVar[str]
    instance_class: type[D]

    def __init__(
        self, dialect: Dialect, mnemonic: str, parameters: Sequence[Key[Any]] = (), format: str = ""
    ) -> None:
        """Without a format line, the parameters are written in order between `<` and `>`."""
        self.dialect = dialect
        self.mnemonic = mnemonic
        self.name = f"{self.sigil}{dialect.name}.{mnemonic}"
        self.keys = parameters
        line = format or ("`<` params `>`" if parameters else "")
        self.defn = OpDef(self.name, attrs=parameters, format=line)
        """A format line sees an instance as an op that has nothing but attributes."""
        self._checks: list[Callable[[D], None]] = []
        self._instances: Memo[DictAttr, D] = Memo(self._create)
        dialect.definitions[self.sigil + mnemonic] = self

    def __call__(self, *values: Any) -> D:
        """Returns the instance with these parameters. Those left out have their defaults."""
        given = zip(self.keys[: len(values)], values, strict=True)
        return self._instances[DictAttr.of(key(one) for key, one in given if one is not None)]

    def of(self, attr: Attribute) -> D | None:
        """Returns the type or attribute if it is an instance of this definition."""
        is_ours = isinstance(attr, self.instance_class) and attr.definition is self
        return attr if is_ours else None  # type: ignore[return-value]

    def checks(self, check: Callable[[D], None]) -> Callable[[D], None]:
        """Adds a check, which runs once on each new instance and may raise `Invalid`."""
        self._checks.append(check)
        return check

    @cached_property
    def form(self) -> ParameterFormat:
        return ParameterFormat(self.defn)

    def read(self, reader: BaseReader, start: int, end: int) -> D:
        """Reads the text that follows the mnemonic, which is at this span of the source."""
        parts: list[Any] = []
        if self.form.rule:
            entry = self.form.entry
            parts, start = run_tables(reader, tables_for(self.dialect, entry), entry, start)
        if rest := reader.source.text[min(start, end) : max(start, end)].strip():
            raise reader.error(f"unexpected '{rest[:40]}' in {self.name}", start)
        return self.from_parts(parts)

    def from_parts(self, parts: Sequence[Any]) -> D:
        """Returns the instance for the values of the symbols in its rule."""
        draft = Draft(self.defn, self.form, 0)
        try:
            self.form.elements.read_from(parts, Reading(draft))
            return self._instances[draft.attrs]
        except Invalid as fault:
            raise Invalid(f"invalid {self.name}: {fault}") from None

    def body_of(self, instance: Attribute, p: Printer) -> str:
        """Returns the text that follows the mnemonic."""
        assert isinstance(instance, self.instance_class)
        return self._body(instance.parameters, p).lstrip()

    def _body(self, parameters: DictAttr, p: Printer) -> str:
        return self.form.elements.write(Operation(self.defn, attrs=parameters), p)

    def _create(self, given: DictAttr) -> D:
        parameters = self.defn.with_defaults[given]
        for key in self.keys:
            key.values[parameters]  # This refuses a parameter that is missing or of another kind.
        is_whole = self.form.elements.can_write(Operation(self.defn, attrs=parameters))
        require(is_whole, "has only some of the parameters of an optional group")
        mentions = _Mentions()
        body = self._body(parameters, Printer(mentions.options, mentions))
        require(not mentions.resources, "a parameter cannot be a dense_resource")
        if re.fullmatch(" ?<.*>|", body):
            text = self.name + body.lstrip()
        else:
            text = f"{self.sigil}{self.dialect.name}<{self.mnemonic}{body}>"
        instance = self.instance_class(text, tuple(mentions.aliases.items()))
        instance.definition, instance.parameters = self, parameters
        for check in self._checks:
            check(instance)
        return instance

    def __repr__(self) -> str:
        return self.name


class TypeDef(Definition[DialectType]):
    sigil = "!"
    instance_class = DialectType

    def __init__(
        self,
        dialect: Dialect,
        mnemonic: str,
        parameters: Sequence[Key[Any]] = (),
        format: str = "",
        stored_as: Callable[[DialectType], Type] | None = None,
    ) -> None:
        """`stored_as` gives the builtin type of the arrays that stand for its values in a run."""
        super().__init__(dialect, mnemonic, parameters, format)
        self.stored_as = stored_as

    @cached_property
    def constraint(self) -> DeclaredConstraint:
        """For an operand or a result that has this type, with any parameters."""
        constraint = DeclaredConstraint(self.name, lambda type: self.of(type) is not None)
        constraint.definition = self
        return constraint


class AttrDef(Definition[DialectAttr]):
    sigil = "#"
    instance_class = DialectAttr

    @cached_property
    def kind(self) -> Kind[DialectAttr]:
        """For the key of an op's attribute."""
        kind = DeclaredKind(self.name, self.of, lambda attr: attr)
        kind.definition = self
        return kind


def enum_attribute(
    dialect: Dialect,
    mnemonic: str,
    cases: Sequence[str],
    notation: Notation = "bracketed",
    *,
    bare: bool = False,
) -> Kind[str]:
    """Declares `#dialect.mnemonic<case>`, and returns the kind that reads it as that word.

    A `bare` one is written `#dialect<mnemonic case>`.
    """
    AttrDef(dialect, mnemonic, [Key("value", string_enum(cases))], "$value" if bare else "")
    opening = f"#{dialect.name}<{mnemonic} " if bare else f"#{dialect.name}.{mnemonic}<"
    return dialect_enum(opening, cases, notation)


class _Mentions(Aliases):
    """Writes parameters in full, and collects the aliases that undeclared types in them need."""

    def __init__(self) -> None:
        super().__init__(PrintOptions(local_scope=True))
        self.aliases: dict[str, Attribute] = {}

    def _spell(self, attr: Attribute) -> str:
        if isinstance(attr, DialectAttr | DialectType):
            self.aliases.update(attr.aliases)
        return super()._spell(attr)
