"""The stripped form of a declared type or attribute, which is `<4>` for `!poly.poly<4>`.

A format line writes it where the op's declaration already says which type or attribute it is. As in
MLIR, the full form is read there too, and `qualified(...)` writes it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyir_opt.ir import Attribute, Constraint, Key, Kind, Operation, Type
from pyir_opt.ir.groups import Group
from pyir_opt.syntax.directives import Element, Reading

if TYPE_CHECKING:
    from pyir_opt.syntax.definitions import Definition
    from pyir_opt.syntax.printer import Printer


class DeclaredKind(Kind[Any]):
    """All the attributes of one definition."""

    definition: Definition[Any]


class DeclaredConstraint(Constraint):
    """All the types of one definition."""

    definition: Definition[Any]


class _Stripped(Element):
    def __init__(self, definition: Definition[Any], in_full: str) -> None:
        self.definition = definition
        body = definition.form
        self.rule = f"stripped_{'type' if definition.sigil == '!' else 'attr'}_{body.entry}"
        self.subrules = (f"?{self.rule}: {body.entry} | {in_full}", *body.definitions())

    def take(self, reading: Reading) -> Any:
        part = next(reading.parts)
        return part if isinstance(part, Attribute) else self.definition.from_parts(part)

    def spell(self, value: Attribute, p: Printer) -> str:
        return self.definition.body_of(value, p)


class StrippedAttribute(_Stripped):
    """`$kind`"""

    def __init__(self, key: Key[Any], definition: Definition[Any]) -> None:
        super().__init__(definition, "foreign_attr -> dialect_attr")
        self.keys = [key]

    def read(self, reading: Reading) -> None:
        reading.op.set((self.keys[0].name, self.take(reading)))

    def write(self, op: Operation, p: Printer) -> str:
        return self.spell(op.attrs.by_name[self.keys[0].name], p)

    def can_write(self, op: Operation) -> bool:
        return self.keys[0].name in op.attrs.by_name


class StrippedType(_Stripped):
    """`type($value)`"""

    def __init__(self, group: Group, definition: Definition[Any]) -> None:
        super().__init__(definition, "foreign_type -> dialect_type")
        self.typed = [group]

    def read(self, reading: Reading) -> None:
        type: Type = self.take(reading)
        reading.types[self.typed[0].name] = [type]

    def write(self, op: Operation, p: Printer) -> str:
        (value,) = self.typed[0].values(op)
        return self.spell(value.type, p)
