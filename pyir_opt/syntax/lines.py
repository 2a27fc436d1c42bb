"""Turns a format line into its elements, and refuses a line that would lose a part of the op."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from pyir_opt.ir import NOWHERE, SEGMENTS, Diagnostic, IRError, Key, OpDef, did_you_mean
from pyir_opt.ir.groups import Group, OperandGroup
from pyir_opt.ir.keys import PRESENT
from pyir_opt.syntax import directives
from pyir_opt.syntax.directives import AttrDict, Element, PropDict, RegionBody, SuccessorLabel
from pyir_opt.syntax.sequences import Clauses, Elements, Literal, OptionalGroup, Struct
from pyir_opt.syntax.stripped import (
    DeclaredConstraint,
    DeclaredKind,
    StrippedAttribute,
    StrippedType,
)

_PUNCTUATION = {"", " ", "->", "...", *"-:,=<>()[]{}?+*|"}


def _token_spans(line: str) -> Iterator[tuple[int, int]]:
    """A token is a literal, a directive with all its arguments, a variable, a word or a mark."""
    start = depth = 0
    for match in re.finditer(r"`[^`]*`|oilist|\$\w+|[\w<>-]+\(?|\S", line):
        piece = match[0]
        if depth:
            depth += piece.endswith("(") - (piece == ")")
        else:
            start, depth = match.start(), int(piece.endswith("(") and piece != "(")
        if not depth:
            yield start, match.end()
    if depth:
        yield start, len(line)


class FormatError(IRError):
    """A mistake in a format line."""

    def __init__(self, defn: OpDef, what: str) -> None:
        line = " ".join(defn.format.split()) if isinstance(defn.format, str) else ""
        notes = [Diagnostic("note", f"the line is: {line}", NOWHERE)] if line else []
        super().__init__(f"the format of '{defn.name}' {what}", NOWHERE, *notes)


class LineReader:
    def __init__(self, line: str, defn: OpDef) -> None:
        self.line = line
        spans = list(_token_spans(line))
        self.starts = [start for start, _ in spans] + [len(line)]
        self.tokens = deque(line[start:end] for start, end in spans)
        self.defn = defn
        self.groups = {f"${group.name}": group for group in (*defn.operands, *defn.results)}
        self.keys = {f"${name}": key for name, key in defn.keys.items()}
        self.leaves: list[Element] = []
        """The elements so far, without those that only hold others."""

    def read(self) -> Elements:
        """Raises `FormatError`."""
        defn = self.defn
        if len(self.groups | self.keys) != len(defn.operands) + len(defn.results) + len(self.keys):
            raise self._mistake("needs a different name for each operand, result and attribute")
        members, anchors = self._sequence(optional=False)
        if self.tokens or anchors:
            stray = self.tokens[0] if self.tokens else "^"
            raise self._mistake(f"has '{stray}' outside an optional group")
        self._place_attributes()
        self._check_complete()
        return Elements(members)

    def _place_attributes(self) -> None:
        """Leaves to `prop-dict` and `attr-dict` the attributes that no other element writes."""
        dictionaries = [one for one in self.leaves if isinstance(one, AttrDict)]
        if len(dictionaries) != 1:
            raise self._mistake("must have one attr-dict")
        for element in self.leaves:
            if isinstance(element, PropDict):
                written = [SEGMENTS, *self._written_keys()]
                element.keys = [key for key in self.keys.values() if key not in written]
        dictionaries[0].elided = self._written_keys()

    def _written_keys(self) -> list[Key[Any]]:
        return [key for one in self.leaves for key in one.keys]

    def _check_complete(self) -> None:
        """Refuses a line that would lose a part of the op, or mix two parts up."""
        defn, leaves = self.defn, self.leaves
        named = [group for one in leaves for group in one.named]
        for operand in defn.operands:
            if named.count(operand) != 1:
                raise self._mistake(f"must have the operand {operand} once")
        typed = [group for one in leaves for group in one.typed]
        for group in self.groups.values():
            if not (group in typed or group.fixed_type or group.derived):
                raise self._mistake(f"does not give the type of {group}")
        regions = [index for one in leaves for index in one.regions]
        successors = [one.index for one in leaves if isinstance(one, SuccessorLabel)]
        for found, names in ((regions, defn.regions), (successors, defn.successors)):
            if found != list(range(len(names or ()))):
                raise self._mistake(f"must have ${', $'.join(names or ())} once, in that order")

    def _accept(self, mark: str) -> bool:
        found = bool(self.tokens) and self.tokens[0] == mark
        if found:
            self.tokens.popleft()
        return found

    def _sequence(self, optional: bool) -> tuple[list[Element], list[Element]]:
        """Reads up to a `)` or a `|`. Returns the elements, and those of them that are anchors."""
        members: list[Element] = []
        anchors: list[Element] = []
        while self.tokens and self.tokens[0] not in (")", "|"):
            start, token = self._offset(), self.tokens.popleft()
            if token == "(":
                members.append(self._optional_group())
            elif token == "oilist":
                members.append(self._oilist())
            else:
                members.append(self._element(token))
                self._check_place(token, members[-1], optional)
                self.leaves.append(members[-1])
                anchors += members[-1:] if self._accept("^") else []
            members[-1].written = self.line[start : self._offset()].strip()
        return members, anchors

    def _offset(self) -> int:
        """Returns where the next token is in the line."""
        return self.starts[-1 - len(self.tokens)]

    def _check_place(self, token: str, element: Element, optional: bool) -> None:
        """What an op must have cannot be in an optional part, and what it may lack must be."""
        if optional:
            always = [group for group in (*element.named, *element.typed) if group.arity == "one"]
            if always or any(key.required for key in element.keys) or isinstance(element, AttrDict):
                raise self._mistake(f"has {token} in an optional group, but it is not optional")
        elif (key := self.keys.get(token)) and not (key.required or key.stores_default):
            raise self._mistake(f"has the optional attribute {token} outside an optional group")

    def _optional_group(self) -> OptionalGroup:
        members, anchors = self._sequence(optional=True)
        branches = [members]
        closed = self._accept(")")
        if closed and self._accept(":") and self._accept("("):
            branches.append(self._sequence(optional=True)[0])
            closed = self._accept(")")
        if not (closed and self._accept("?")):
            raise self._mistake("has an optional group that does not end in ')?'")
        if len(anchors) != 1 or isinstance(anchors[0], Literal):
            raise self._mistake("has an optional group without exactly one anchor")
        anchored = {*anchors[0].named, *anchors[0].typed}
        for member in members:
            if isinstance(member, directives.GroupList) and anchored == set(member.groups):
                member.require_an_item()
        for branch in branches:
            if not any(member.width for member in branch):
                self._keep_first_literal(branch, "an optional group with nothing else to read")
        return OptionalGroup([Elements(branch) for branch in branches], anchors[0])

    def _oilist(self) -> Clauses:
        clauses: dict[str, Elements] = {}
        while self._accept("|" if clauses else "("):
            members, _ = self._sequence(optional=True)
            keyword = self._keep_first_literal(members, "each clause of an oilist")
            clauses[keyword] = Elements(members)
        if not (clauses and self._accept(")")):
            raise self._mistake("must write an oilist as oilist(`a` $a | `b` $b)")
        return Clauses(clauses)

    def _keep_first_literal(self, members: Sequence[Element], what: str) -> str:
        first = next((member for member in members if member.rule), None)
        if not isinstance(first, Literal):
            raise self._mistake(f"must start {what} with a literal")
        first.keep()
        return first.text

    def _element(self, token: str, qualified: bool = False) -> Element:
        if token.startswith("`"):
            return self._literal(token)
        if token.startswith("$") or token == "operands":
            return self._variable(token, qualified)
        name, _, listed = token.removesuffix(")").partition("(")
        arguments = listed.replace(",", " ").split()
        if name in ("attr-dict", "attr-dict-with-keyword"):
            return AttrDict("attributes" if name.endswith("keyword") else "")
        if name == "prop-dict":
            return PropDict()
        if name == "regions":
            return RegionBody(None if self.defn.regions is None else range(len(self.defn.regions)))
        if name == "qualified":
            return self._element(listed.strip(), qualified=True)
        if name == "type":
            return self._types(self._groups(listed.strip()), qualified)
        if name == "functional-type" and len(arguments) == 2:
            return directives.FunctionalType(*map(self._groups, arguments))
        dialect = self.defn.dialect_name.lstrip("!#")
        known, custom = directives.CUSTOM_DIRECTIVES, name.removeprefix("custom<")[:-1]
        if make := known.get(f"{dialect}.{custom}") or known.get(custom):
            return self._bind(make(*map(self._argument, arguments)), arguments)
        raise self._mistake(f"has the unknown directive '{token}'")

    def _types(self, groups: Sequence[Group], qualified: bool) -> Element:
        if [group.arity for group in groups] == ["one"] and not qualified:
            declared = groups[0].constraint
            if isinstance(declared, DeclaredConstraint) and declared.definition.form.rule:
                return StrippedType(groups[0], declared.definition)
        return directives.GroupTypes(groups)

    def _literal(self, token: str) -> Literal:
        text = token[1:-1]
        if token == "`" or not (text in _PUNCTUATION or text.replace(".", "_").isidentifier()):
            raise self._mistake(f"has {token}, which is neither one keyword nor punctuation")
        return Literal(text)

    def _argument(self, token: str) -> Key[Any] | Group | bool:
        if token in ("true", "false"):
            return token == "true"
        variable = token.rstrip(")").rpartition("(")[2]
        return self.keys.get(variable) or self._group(variable)

    def _bind(self, custom: Element, arguments: Sequence[str]) -> Element:
        """Notes which parts of the op a custom directive writes, unless it has said so itself."""
        keys, named, typed = [], [], []
        for token in arguments:
            part = self._argument(token)
            if isinstance(part, bool) or token.startswith("ref("):
                continue
            if isinstance(part, Key):
                keys.append(part)
            elif isinstance(part, OperandGroup) and not token.startswith("type("):
                named.append(part)
            else:
                typed.append(part)
        if not (custom.keys or custom.named or custom.typed):
            custom.keys, custom.named, custom.typed = keys, named, typed
        return custom

    def _variable(self, token: str, qualified: bool) -> Element:
        name, defn = token[1:], self.defn
        if key := self.keys.get(token):
            if key.kind is PRESENT:
                return directives.UnitAttribute(key)
            kind = key.kind
            if isinstance(kind, DeclaredKind) and kind.definition.form.rule and not qualified:
                return StrippedAttribute(key, kind.definition)
            return directives.AttributeValue(key, qualified)
        if defn.regions and name in defn.regions:
            return RegionBody([defn.regions.index(name)])
        if defn.successors and name in defn.successors:
            return SuccessorLabel(defn.successors.index(name))
        groups = self._groups(token)
        operands = [group for group in groups if isinstance(group, OperandGroup)]
        if len(operands) != len(groups):
            raise self._mistake(f"has the result {token} outside a directive")
        if len(operands) > 1 and defn.segmented:
            raise self._mistake("must name each of its operands, since several vary in length")
        return directives.OperandNames(operands)

    def _groups(self, token: str) -> Sequence[Group]:
        if token in self.groups:
            return [self.groups[token]]
        if token in ("operands", "results"):
            return self.defn.operands if token == "operands" else self.defn.results
        suggestion = did_you_mean(token, [*self.groups, *self.keys])
        raise self._mistake(f"has the unknown variable '{token}'{suggestion}")

    def _group(self, token: str) -> Group:
        if len(groups := self._groups(token)) != 1:
            raise self._mistake(f"must name each of its {token}, since it has {len(groups)} groups")
        return groups[0]

    def _mistake(self, what: str) -> FormatError:
        return FormatError(self.defn, what)


class ParameterReader(LineReader):
    """Reads the line of a type or an attribute. It has no `attr-dict`, but may have `params`."""

    def __init__(self, line: str, defn: OpDef) -> None:
        variables = [f"${name}" for name in defn.keys]
        line = line.replace("struct(params)", f"struct({', '.join(variables)})")
        super().__init__(re.sub(r"(?<![$`\w])params\b", " `,` ".join(variables), line), defn)

    def _place_attributes(self) -> None:
        for variable, key in self.keys.items():
            if self._written_keys().count(key) != 1:
                raise self._mistake(f"must have the parameter {variable} once")

    def _element(self, token: str, qualified: bool = False) -> Element:
        if token.startswith("struct("):
            variables = re.findall(r"\$\w+", token)
            return Struct({one[1:]: self._variable(one, qualified) for one in variables})
        return super()._element(token, qualified)
