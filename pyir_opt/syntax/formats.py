"""Format lines: an op's custom syntax in the notation of MLIR's `assemblyFormat`.

    $tensor `[` $indices `]` attr-dict `:` type($tensor)

One line gives three things: the op's Lark rule, its reader and its printer. For the line above the
rule is `VALUE indices [dict] ":" type`. The line must say every type that the op's groups neither
fix nor derive. `directives.py` has the elements, and `docs/architecture.md` lists them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from pyir_opt.ir import Key, Memo, OpDef, Operation, Type
from pyir_opt.ir.groups import Group, OperandGroup
from pyir_opt.ir.keys import PRESENT
from pyir_opt.syntax import directives
from pyir_opt.syntax.directives import AttrDict, Element, Reading
from pyir_opt.syntax.drafts import Draft
from pyir_opt.syntax.form import Form

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer

RETURN_LIKE = "attr-dict ($operands^ `:` type($operands))?"
"""The format of most terminators, as in `return %a, %b : i32, f32`."""

_TOKEN = r"`[^`]*`|\)\?|[\w<>-]+\([^()]*\)\^?|\$\w+\^?|[\w-]+|\S"
"""A literal, the end of an optional group, a directive with its arguments, or a variable."""

_SHORTER_RULES = {'"(" [values] ")"': "parenthesized_values", '"[" [values] "]"': "indices"}
"""Lark repeats a rule for each choice of its optional parts, so fewer of those build faster."""


class Literal(Element):
    """A keyword or punctuation. An empty literal removes a space, and a blank one adds one."""

    width = 0

    def __init__(self, text: str) -> None:
        self.text = text
        self.rule = f'"{text}"' if text.strip() else ""

    def read(self, reading: Reading) -> None:
        """The grammar has matched it, and it has no value."""


class OptionalGroup(Element):
    """`(...)?`, which is written only if the element marked with `^` is present."""

    def __init__(self, elements: Sequence[Element], anchor: Element) -> None:
        self.elements = elements
        self.anchor = anchor
        self.rule = f"[{_rule_of(elements)}]"
        self.width = sum(element.width for element in elements)
        self.keys = [key for element in elements for key in element.keys]
        self.named = [group for element in elements for group in element.named]
        self.typed = [group for element in elements for group in element.typed]
        self.pieces: list[Piece] = []
        """Set once the spacing of the whole line is known."""

    def read(self, reading: Reading) -> None:
        parts = list(islice(reading.parts, self.width))
        if any(part is not None for part in parts):
            following, reading.parts = reading.parts, iter(parts)
            for element in self.elements:
                element.read(reading)
            reading.parts = following

    def write(self, op: Operation, p: Printer) -> str:
        return _write(self.pieces, op, p) if self.anchor.is_present(op) else ""


class Format(Form):
    def __init__(self, line: str, defn: OpDef) -> None:
        self.operands, self.results = defn.operands, defn.results
        self.elements = _LineReader(line, defn).elements()
        self.rule = _rule_of(self.elements)
        self.pieces = _Spacing().lay_out(self.elements)
        dictionaries = [element for element in self.elements if isinstance(element, AttrDict)]
        if len(dictionaries) != 1:
            raise ValueError(f"the format of '{defn.name}' must have one attr-dict")
        dictionaries[0].elided = [key for element in self.elements for key in element.keys]
        for operand in self.operands:
            if not any(operand in element.named for element in self.elements):
                raise ValueError(f"the format of '{defn.name}' does not have the operand {operand}")
        typed = [group for element in self.elements for group in element.typed]
        for group in (*self.operands, *self.results):
            if not (group in typed or group.fixed_type or group.derived):
                raise ValueError(f"the format of '{defn.name}' does not give the type of {group}")

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        reading = Reading(op, parts)
        for element in self.elements:
            element.read(reading)
        for group in self.operands:
            op.use(reading.names.get(group.name), _types_of(group, reading))
        each = [_types_of(group, reading) for group in self.results]
        op.types = [type for types in each for type in _as_sequence(types)]

    def write(self, op: Operation, p: Printer) -> str:
        return _write(self.pieces, op, p)


forms: Memo[OpDef, Form | None] = Memo(
    lambda defn: Format(defn.format, defn) if isinstance(defn.format, str) else defn.format
)
"""Each op's custom syntax, if it has any. A format line is read when its op is first met."""


def _types_of(group: Group, reading: Reading) -> Type | Sequence[Type]:
    """The types as they were written, or else the one that the group fixes or derives."""
    if group.name in reading.types:
        return reading.types[group.name]
    if not (derived := group.derived):
        return group.fixed_type or ()
    if isinstance(derived.source, Key):
        return derived.derive(derived.source.values[reading.op.attrs])
    return derived.derive(*_as_sequence(_types_of(derived.source, reading)))


def _as_sequence(types: Type | Sequence[Type]) -> Sequence[Type]:
    return [types] if isinstance(types, Type) else types


def _rule_of(elements: Sequence[Element]) -> str:
    rule = " ".join(element.rule for element in elements if element.rule)
    for long, short in _SHORTER_RULES.items():
        rule = rule.replace(long, short)
    return rule


class _LineReader:
    """Turns a format line into elements. A mistake in the line raises `ValueError`."""

    def __init__(self, line: str, defn: OpDef) -> None:
        self.tokens: Iterator[str] = iter(re.findall(_TOKEN, line))
        self.defn = defn
        self.groups = {f"${group.name}": group for group in (*defn.operands, *defn.results)}
        self.keys = {f"${name}": key for name, key in defn.keys.items()}

    def elements(self) -> list[Element]:
        return [
            self._optional_group() if token == "(" else self._element(token, anchor="")
            for token in self.tokens
        ]

    def _optional_group(self) -> OptionalGroup:
        tokens = list(iter(self.tokens.__next__, ")?"))
        anchors = [token for token in tokens if token.endswith("^")]
        if len(anchors) != 1:
            raise self._mistake("an optional group without exactly one anchor")
        (anchor,) = re.findall(r"\$\w+", anchors[0])[:1]
        if (key := self.keys.get(anchor)) and key.kind is PRESENT:
            keyword = directives.UnitAttribute(key, tokens[0].strip("`"))
            return OptionalGroup([keyword], keyword)
        elements = [self._element(token.removesuffix("^"), anchor) for token in tokens]
        return OptionalGroup(elements, elements[tokens.index(anchors[0])])

    def _element(self, token: str, anchor: str) -> Element:
        """`anchor` is the variable that the optional group around the token depends on."""
        if token.startswith("`"):
            return Literal(token.strip("`"))
        if token.startswith("$"):
            return self._variable(token, anchor)
        name, _, listed = token.removesuffix(")").partition("(")
        arguments = listed.replace(",", " ").split()
        if name in ("attr-dict", "attr-dict-with-keyword"):
            return AttrDict("attributes" if name.endswith("keyword") else "")
        if name == "type":
            return directives.GroupTypes(self._group(listed), required=listed == anchor)
        if name == "functional-type":
            return directives.FunctionalType(*map(self._groups, arguments))
        if make := directives.CUSTOM_DIRECTIVES.get(name.removeprefix("custom<")[:-1]):
            return make(*[self.keys.get(one) or self._group(one) for one in arguments])
        raise self._mistake(f"the unknown directive '{token}'")

    def _variable(self, token: str, anchor: str) -> Element:
        name, defn = token[1:], self.defn
        if token in self.keys:
            return directives.AttributeValue(self.keys[token])
        if defn.regions and name in defn.regions:
            return directives.RegionBody(defn.regions.index(name))
        if defn.successors and name in defn.successors:
            return directives.SuccessorLabel(defn.successors.index(name))
        if not isinstance(group := self._group(token), OperandGroup):
            raise self._mistake(f"the result {token} outside a directive")
        return directives.OperandNames(group, required=token == anchor)

    def _groups(self, token: str) -> Sequence[Group]:
        whole = {"operands": self.defn.operands, "results": self.defn.results}
        return whole[token] if token in whole else [self._group(token)]

    def _group(self, token: str) -> Group:
        if token not in self.groups:
            raise self._mistake(f"the unknown variable '{token}'")
        return self.groups[token]

    def _mistake(self, what: str) -> ValueError:
        return ValueError(f"the format of '{self.defn.name}' has {what}")


Piece = tuple[str, Element | None]
"""Fixed text, and the element that is written after it."""


def _write(pieces: Sequence[Piece], op: Operation, p: Printer) -> str:
    written = ""
    for text, element in pieces:
        written += text + element.write(op, p) if element else text
    return written


class _Spacing:
    """Puts spaces between the elements where MLIR would, so that both print the same text."""

    def __init__(self) -> None:
        self.wants_space = True
        self.after_punctuation = False

    def lay_out(self, elements: Sequence[Element]) -> list[Piece]:
        pieces: list[Piece] = []
        text = ""
        for element in elements:
            if isinstance(element, Literal):
                text += self._literal(element.text)
                continue
            if isinstance(element, OptionalGroup):
                element.pieces = self.lay_out(element.elements)
            else:
                spaced = self.wants_space or not self.after_punctuation
                text += " " if spaced and not element.writes_space else ""
                self.wants_space, self.after_punctuation = True, False
            pieces.append((text, element))
            text = ""
        return [*pieces, (text, None)] if text else pieces

    def _literal(self, text: str) -> str:
        if not text.strip():
            self.wants_space, self.after_punctuation = False, not text
            return text
        joins_previous = list(">)}]," if self.after_punctuation else "<>(){}[],")
        space = " " if self.wants_space and text not in joins_previous else ""
        self.wants_space = text not in list("<({[")
        self.after_punctuation = not text.isidentifier()
        return space + text
