"""The elements of a format line that hold other elements, and the spaces between elements."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from pyir_opt.ir import Operation, require
from pyir_opt.syntax.directives import Element, Reading

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer

_SHORTER_RULES = {'"(" [values] ")"': "parenthesized_values", '"[" [values] "]"': "indices"}
"""Lark copies a rule for each choice of its optional parts, so fewer such parts build faster."""


def rule_name(stem: str, definition: str) -> str:
    """Names a generated rule by its definition, so that equal rules are one rule."""
    return f"{stem}_{zlib.crc32(definition.encode()):08x}"


class Literal(Element):
    """A keyword or punctuation. An empty literal removes a space, and a blank one adds one."""

    width = 0

    def __init__(self, text: str) -> None:
        self.text = text
        self.rule = f'"{text}"' if text.strip() else ""

    def keep(self) -> None:
        """Gives it a value, by which the reader sees that it was written."""
        self.rule, self.width = f"keyword{{{self.rule}}}", 1

    def read(self, reading: Reading) -> None:
        if self.width:
            next(reading.parts)


class Elements(Element):
    """Elements that follow one another: a whole line, or a part of one."""

    def __init__(self, members: Sequence[Element]) -> None:
        self.members = members
        self.rule = " ".join(member.rule for member in members if member.rule)
        for long, short in _SHORTER_RULES.items():
            self.rule = self.rule.replace(long, short)
        self.subrules = tuple(rule for member in members for rule in member.subrules)
        self.width = sum(member.width for member in members)
        self.pieces: list[tuple[str, Element | None]] = []
        """Fixed texts, each with the element that is written after it. `Spacing` sets them."""

    def read_from(self, parts: Iterable[Any], reading: Reading) -> None:
        following, reading.parts = reading.parts, iter(parts)
        for member in self.members:
            member.read(reading)
        reading.parts = following

    def write(self, op: Operation, p: Printer) -> str:
        written = ""
        for text, element in self.pieces:
            written += text + element.write(op, p) if element else text
        return written

    def is_present(self, op: Operation) -> bool:
        return any(member.is_present(op) for member in self.members)

    def can_write(self, op: Operation) -> bool:
        return all(member.can_write(op) for member in self.members)


class Choice(Element):
    """An element that writes only some of its branches."""

    branches: Sequence[Elements]

    def is_present(self, op: Operation) -> bool:
        return any(branch.is_present(op) for branch in self.branches)


class OptionalGroup(Choice):
    """`(...)?`, which is written only if its anchor, the element marked with `^`, is present.

    With `(...):(...)?`, the second branch is written otherwise.
    """

    def __init__(self, branches: Sequence[Elements], anchor: Element) -> None:
        self.branches = branches
        self.anchor = anchor
        self.rule = " ".join(f"[{branch.rule}]" for branch in branches)
        self.subrules = tuple(rule for branch in branches for rule in branch.subrules)
        self.width = sum(branch.width for branch in branches)

    def read(self, reading: Reading) -> None:
        taken = []
        for branch in self.branches:
            parts = list(islice(reading.parts, branch.width))
            if any(part is not None for part in parts):
                branch.read_from(parts, reading)
                taken.append(branch)
            else:
                reading.op.regions += [[] for member in branch.members for _ in member.regions]
        if len(self.branches) == 2:
            either = " and ".join(branch.rule for branch in self.branches)
            require(len(taken) == 1, f"expected exactly one of {either}")

    def write(self, op: Operation, p: Printer) -> str:
        if self.anchor.is_present(op):
            return self.branches[0].write(op, p)
        return self.branches[1].write(op, p) if len(self.branches) == 2 else ""

    def can_write(self, op: Operation) -> bool:
        """The branch that is written must have all its parts, and the other must have none."""
        written = 0 if self.anchor.is_present(op) else 1
        return all(
            branch.can_write(op) if index == written else not branch.is_present(op)
            for index, branch in enumerate(self.branches)
        )


class Clauses(Choice):
    """`oilist(`a` $a | `b` $b)`: clauses that may be written in any order, each at most once."""

    def __init__(self, by_keyword: dict[str, Elements]) -> None:
        self.by_keyword = by_keyword
        self.branches = list(by_keyword.values())
        definition = " | ".join(branch.rule for branch in self.branches)
        clause = rule_name("clause", definition)
        self.rule = rule_name("clauses", definition)
        inner = [rule for branch in self.branches for rule in branch.subrules]
        self.subrules = (f"{self.rule}: {clause}*", f"{clause}: {definition}", *inner)

    def read(self, reading: Reading) -> None:
        seen = set()
        for parts in next(reading.parts):
            (keyword,) = parts[0]
            require(keyword not in seen, f"`{keyword}` clause can appear at most once")
            seen.add(keyword)
            self.by_keyword[keyword].read_from(parts, reading)

    def write(self, op: Operation, p: Printer) -> str:
        return "".join([branch.write(op, p) for branch in self.branches if branch.is_present(op)])

    def can_write(self, op: Operation) -> bool:
        return all(branch.can_write(op) for branch in self.branches if branch.is_present(op))


class Struct(Element):
    """`struct(params)`: `low = 0, high = 4` in any order, without the absent parameters."""

    def __init__(self, fields: dict[str, Element]) -> None:
        self.fields = fields
        self.keys = [key for field in fields.values() for key in field.keys]
        definition = " | ".join(f'keyword{{"{name}"}} "=" {f.rule}' for name, f in fields.items())
        field = rule_name("field", definition)
        self.rule = f"[list{{{field}}}]"
        inner = [rule for field in fields.values() for rule in field.subrules]
        self.subrules = (f"{field}: {definition}", *inner)

    def read(self, reading: Reading) -> None:
        for (name,), part in next(reading.parts) or ():
            require(name not in reading.op.attrs.by_name, f"duplicate parameter name: {name}")
            Elements([self.fields[name]]).read_from([part], reading)

    def write(self, op: Operation, p: Printer) -> str:
        present = {name: field for name, field in self.fields.items() if field.is_present(op)}
        return ", ".join(f"{name} = {field.write(op, p)}" for name, field in present.items())


class Spacing:
    """Puts spaces between the elements where MLIR would, so that both print the same text."""

    def __init__(self) -> None:
        self.wants_space = True
        self.after_punctuation = False

    def lay_out(self, elements: Elements) -> None:
        text = ""
        for element in elements.members:
            if isinstance(element, Literal):
                text += self._literal(element.text)
                continue
            if isinstance(element, Choice):
                for branch in element.branches:
                    self.lay_out(branch)
            elif element.rule:
                spaced = self.wants_space or not self.after_punctuation
                text += " " if spaced and not element.writes_space else ""
                self.wants_space, self.after_punctuation = True, False
            elements.pieces.append((text, element))
            text = ""
        if text:
            elements.pieces.append((text, None))

    def _literal(self, text: str) -> str:
        if not text.strip():
            self.wants_space, self.after_punctuation = False, not text
            return text
        joins_previous = list(">)}]," if self.after_punctuation else "<>(){}[],")
        space = " " if self.wants_space and text not in joins_previous else ""
        self.wants_space = text not in list("<({[")
        self.after_punctuation = not text.isidentifier()
        return space + text
