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

from pyir_opt.ir import Block, Key, Memo, OpDef, Operation, Type, require
from pyir_opt.ir.groups import Group, OperandGroup
from pyir_opt.ir.keys import PRESENT
from pyir_opt.syntax import directives
from pyir_opt.syntax.directives import AttrDict, Element, Reading, RegionBody, SuccessorLabel
from pyir_opt.syntax.drafts import Draft, Form

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer

RETURN_LIKE = "attr-dict ($operands^ `:` type($operands))?"
"""The format of most terminators, as in `return %a, %b : i32, f32`."""

_TOKEN = r"`[^`]*`|\)\?|[\w<>-]+\([^()]*\)\^?|\$\w+\^?|[\w-]+|\S"
"""A literal, the end of an optional group, a directive with its arguments, or a variable."""
_ANCHOR = r"(\$\w+|type\(\$\w+\))\^"

_SHORTER_RULES = {'"(" [values] ")"': "parenthesized_values", '"[" [values] "]"': "indices"}
"""Lark copies a rule for each choice of its optional parts, so fewer such parts build faster."""

_OPEN, _CLOSE = "\ud801", "\ud802"
"""These mark the operands in a template. No file decodes to such a character."""


class Literal(Element):
    """A keyword or punctuation. An empty literal removes a space, and a blank one adds one."""

    width = 0
    may_be_absent = True

    def __init__(self, text: str) -> None:
        self.text = text
        self.rule = f'"{text}"' if text.strip() else ""

    def read(self, reading: Reading) -> None:
        """The grammar has matched it, and it has no value."""


class OptionalGroup(Element):
    """`(...)?`, which is written only if its anchor, the element marked with `^`, is present."""

    def __init__(self, elements: Sequence[Element], anchor: Element) -> None:
        self.elements = elements
        self.anchor = anchor
        self.rule = f"[{_rule_of(elements)}]"
        self.width = sum(element.width for element in elements)
        self.pieces: list[Piece] = []
        """These are set once the spacing of the whole line is known."""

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
        self.groups = {group.name: group for group in (*defn.operands, *defn.results)}
        self.elements = _LineReader(line, defn).read()
        self.rule = _rule_of(self.elements)
        self.pieces = _Spacing().lay_out(self.elements)

    def read(self, op: Draft, *parts: Any, **unused: Any) -> None:
        reading = Reading(op, parts)
        for element in self.elements:
            element.read(reading)
        for group in op.defn.operands:
            op.use(reading.names.get(group.name), self._types_of(group, reading))
        each = [self._types_of(group, reading) for group in op.defn.results]
        op.types = [type for types in each for type in _as_sequence(types)]

    def _types_of(self, group: Group, reading: Reading) -> Type | Sequence[Type]:
        """Returns the types as they were written, or else those that the group fixes or derives."""
        if group.name in reading.types:
            return reading.types[group.name]
        if not (derived := group.derived):
            return group.fixed_type or ()
        if isinstance(derived.source, Key):
            return derived.derive(derived.source.values[reading.op.attrs])
        types = _as_sequence(self._types_of(self.groups[derived.source.name], reading))
        require(len(types) == 1, f"expected one type for {derived.source}")
        return derived.derive(types[0])

    def write(self, op: Operation, p: Printer) -> str:
        """Ops with equal attributes and types differ only in names, so they share a template."""
        if op.regions or op.successors or not op.operands:
            return _write(self.pieces, op, p)
        names, signature = [], [op.defn, op.attrs, len(op.operands)]
        for value in op.operands:
            names.append(value.name)
            signature.append(value.type)
        for value in op.results:
            signature.append(value.type)
        if (key := tuple(signature)) not in p.templates:
            p.templates[key] = self._template(op, p)
        return p.templates[key].format(*names)

    def _template(self, op: Operation, p: Printer) -> str:
        """Returns the op's text for `str.format`, with `{0}` for its first operand and so on."""
        operands = Block(op.operand_types).args
        for operand in operands:
            operand.name = f"{_OPEN}{operand.index}{_CLOSE}"
        text = _write(self.pieces, Operation(op.defn, operands, op.result_types, op.attrs), p)
        return text.replace("{", "{{").replace("}", "}}").replace(_OPEN, "{").replace(_CLOSE, "}")


forms: Memo[OpDef, Form | None] = Memo(
    lambda defn: Format(defn.format, defn) if isinstance(defn.format, str) else defn.format
)
"""Each op's custom syntax, if it has any. A format line is read when its op is first met."""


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
        self.leaves: list[Element] = []
        """The elements so far, with each optional group replaced by its members."""

    def read(self) -> list[Element]:
        defn, line = self.defn, list[Element]()
        if len(self.groups | self.keys) != len(defn.operands) + len(defn.results) + len(self.keys):
            raise self._mistake("needs a different name for each operand, result and attribute")
        for token in self.tokens:
            line.append(self._optional_group() if token == "(" else self._plain_element(token))
        self._check_complete()
        (dictionary,) = [one for one in line if isinstance(one, AttrDict)]
        dictionary.elided = [key for one in self.leaves for key in one.keys]
        return line

    def _check_complete(self) -> None:
        """Refuses a line that would lose a part of the op, or mix two parts up."""
        defn, leaves = self.defn, self.leaves
        if sum(isinstance(one, AttrDict) for one in leaves) != 1:
            raise self._mistake("must have one attr-dict")
        named = [group for one in leaves for group in one.named]
        for operand in defn.operands:
            if named.count(operand) != 1:
                raise self._mistake(f"must have the operand {operand} once")
        typed = [group for one in leaves for group in one.typed]
        for group in self.groups.values():
            if not (group in typed or group.fixed_type or group.derived):
                raise self._mistake(f"does not give the type of {group}")
        for kind, names in ((RegionBody, defn.regions), (SuccessorLabel, defn.successors)):
            found = [one.index for one in leaves if isinstance(one, kind)]
            if found != list(range(len(names or ()))):
                raise self._mistake(f"must have ${', $'.join(names or ())} once, in that order")

    def _plain_element(self, token: str) -> Element:
        if (key := self.keys.get(token)) and not (key.required or key.stores_default):
            raise self._mistake(f"has the optional attribute {token} outside an optional group")
        self.leaves.append(self._element(token, anchor=""))
        return self.leaves[-1]

    def _optional_group(self) -> OptionalGroup:
        tokens: list[str] = []
        while (token := next(self.tokens, "(")) != ")?":
            if token in "()":
                raise self._mistake("has an optional group that is nested, or does not end in ')?'")
            tokens.append(token)
        anchors = [token for token in tokens if token.endswith("^")]
        if len(anchors) != 1 or not re.fullmatch(_ANCHOR, anchors[0]):
            raise self._mistake("has an optional group without exactly one anchor")
        (anchor,) = re.findall(r"\$\w+", anchors[0])
        if (key := self.keys.get(anchor)) and key.kind is PRESENT:
            if len(tokens) != 2 or not tokens[0].startswith("`"):
                raise self._mistake(f"must write a unit attribute as (`keyword` {anchor}^)?")
            self.leaves.append(keyword := directives.UnitAttribute(key, tokens[0].strip("`")))
            return OptionalGroup([keyword], keyword)
        elements = [self._element(token.removesuffix("^"), anchor) for token in tokens]
        for token, element in zip(tokens, elements, strict=True):
            if not element.may_be_absent:
                raise self._mistake(f"has {token} in an optional group, but it is not optional")
        self.leaves += elements
        return OptionalGroup(elements, elements[tokens.index(anchors[0])])

    def _element(self, token: str, anchor: str) -> Element:
        """`anchor` is the variable that the optional group around the token depends on."""
        if token.startswith("`"):
            return Literal(token.strip("`"))
        if token.startswith("$") or token == "operands":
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
        raise self._mistake(f"has the unknown directive '{token}'")

    def _variable(self, token: str, anchor: str) -> Element:
        name, defn = token[1:], self.defn
        if token in self.keys:
            return directives.AttributeValue(self.keys[token])
        if defn.regions and name in defn.regions:
            return RegionBody(defn.regions.index(name))
        if defn.successors and name in defn.successors:
            return SuccessorLabel(defn.successors.index(name))
        if not isinstance(group := self._group(token), OperandGroup):
            raise self._mistake(f"has the result {token} outside a directive")
        return directives.OperandNames(group, required=token == anchor)

    def _groups(self, token: str) -> Sequence[Group]:
        if token in self.groups:
            return [self.groups[token]]
        if token in ("operands", "results"):
            return self.defn.operands if token == "operands" else self.defn.results
        raise self._mistake(f"has the unknown variable '{token}'")

    def _group(self, token: str) -> Group:
        if len(groups := self._groups(token)) != 1:
            raise self._mistake(f"must name each of its {token}, since it has {len(groups)} groups")
        return groups[0]

    def _mistake(self, what: str) -> ValueError:
        return ValueError(f"the format of '{self.defn.name}' {what}")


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
