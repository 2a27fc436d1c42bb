"""The custom syntax that `arith` and `math` share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from pyir_opt.dialects.arith.flags import EXACT, KEYWORDS
from pyir_opt.ir import I1, DictAttr, Invalid, Key, Operation, Type
from pyir_opt.syntax import Draft, Form, Name, Printer

WrittenFlags = list[Any]
"""What the `flags` rule reads: a keyword and, if it has any, a list of words between `<` `>`."""


class Flagged(Form):
    """A form in which one kind of promise may stand before the attributes."""

    def __init__(self, flags: Key[Any] | None = None) -> None:
        self.flags = flags
        self.keys = (flags,) if flags else ()

    def read_attrs(self, op: Draft, flags: WrittenFlags | None, attrs: DictAttr | None) -> None:
        op.add_attrs(attrs)
        if flags is None:
            return
        if self.flags is None or flags[0] != KEYWORDS[self.flags]:
            raise Invalid(f"does not take '{flags[0]}'; expected ':'")
        op.set(self.flags(True if self.flags is EXACT else tuple(flags[2])))

    def write_attrs(self, op: Operation, p: Printer, *written: Key[Any]) -> str:
        return _spell_flags(self.flags, op.attrs) + p.attrs(op, *self.keys, *written)


@cache
def _spell_flags(key: Key[Any] | None, attrs: DictAttr) -> str:
    if key is None or key.name not in attrs.by_name or key.holds_filling(attrs):
        return ""
    _, bracket, words = str(key(key.values[attrs])[1]).partition("<")
    return f" {KEYWORDS[key]}{bracket}{words}"


class Arithmetic(Flagged):
    """Operands of one type, which gives the types of the results."""

    terminal = "ARITHMETIC"

    def read(
        self,
        op: Draft,
        values: list[Name],
        flags: WrittenFlags | None,
        attrs: DictAttr | None,
        type: Type,
    ) -> None:
        op.use(values, type)
        self.read_attrs(op, flags, attrs)
        op.types = self.result_types(type, len(op.defn.results))

    def result_types(self, operand: Type, count: int) -> Sequence[Type]:
        return [operand] * count

    def write(self, op: Operation, p: Printer) -> str:
        return f" {p.values(op.operands)}{self.write_attrs(op, p)} : {p.show(op.operands[0].type)}"


class Test(Arithmetic):
    """The same, with a truth value for each element as the result."""

    def result_types(self, operand: Type, count: int) -> Sequence[Type]:
        return [operand.with_element(I1)]
