"""The elements of a format line. Each gives its part of the Lark rule, reads it and writes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pyir_opt.ir import (
    Attribute,
    DenseArrayAttr,
    FunctionType,
    IntAttr,
    Key,
    Operation,
    Type,
    Value,
    bare_or_quoted,
    require,
)
from pyir_opt.ir.groups import Group, OperandGroup
from pyir_opt.ir.keys import Notation
from pyir_opt.ir.types import spell_results
from pyir_opt.syntax.drafts import Draft, Name
from pyir_opt.syntax.literals import read_scalar, read_string

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer


class Reading:
    """What has been read of one op. Operands wait here until their types are known."""

    def __init__(self, op: Draft, parts: Sequence[Any]) -> None:
        self.op = op
        self.parts: Iterator[Any] = iter(parts)
        """The values of the rule's symbols. Each element takes its own."""
        self.names: dict[str, Sequence[Name]] = {}
        """The operands, by the name of their group."""
        self.types: dict[str, Sequence[Type]] = {}
        """The types that were written, by the name of their group."""


class Element:
    """One element of a format line.

    What it writes may depend only on the op's attributes, types and names, since that is cached.
    """

    rule = ""
    """Its symbols in the op's Lark rule."""
    width = 1
    """How many of those symbols have a value."""
    writes_space = False
    """Whether it writes the space before itself, since it may write nothing at all."""
    may_be_absent = False
    """Whether an op can do without it, so that it may stand in an optional group."""
    keys: Sequence[Key[Any]] = ()
    """The attributes that it writes, which `attr-dict` therefore leaves out."""
    named: Sequence[Group] = ()
    """The groups whose operands it writes."""
    typed: Sequence[Group] = ()
    """The groups whose types it writes."""

    def read(self, reading: Reading) -> None:
        raise NotImplementedError

    def write(self, op: Operation, p: Printer) -> str:
        raise NotImplementedError

    def is_present(self, op: Operation) -> bool:
        """For the anchor of an optional group: whether the op has anything for it to write."""
        raise NotImplementedError


CUSTOM_DIRECTIVES: dict[str, Callable[..., Element]] = {}
"""`custom<Name>($a, $b)` is `CUSTOM_DIRECTIVES["Name"](a, b)`, with the op's groups and keys."""


class _GroupList(Element):
    """An item for each value of a group. If it anchors an optional group, one is `required`."""

    def __init__(self, group: Group, one: str, many: str, required: bool) -> None:
        self.group = group
        self.may_be_absent = group.arity != "one"
        rule = many if group.arity == "many" else one
        self.rule = f"[{rule}]" if self.may_be_absent and not required else rule

    def is_present(self, op: Operation) -> bool:
        return bool(self.group.positions(op))


def _as_list(part: Any) -> list[Any]:
    return part if isinstance(part, list) else [] if part is None else [part]


class OperandNames(_GroupList):
    """`$indices`"""

    def __init__(self, group: OperandGroup, required: bool) -> None:
        super().__init__(group, "VALUE", "values", required)
        self.named = [group]

    def read(self, reading: Reading) -> None:
        reading.names[self.group.name] = _as_list(next(reading.parts))

    def write(self, op: Operation, p: Printer) -> str:
        return p.values(self.group.values(op))


class GroupTypes(_GroupList):
    """`type($indices)`"""

    def __init__(self, group: Group, required: bool) -> None:
        super().__init__(group, "type", "types", required)
        self.typed = [group]

    def read(self, reading: Reading) -> None:
        reading.types[self.group.name] = _as_list(next(reading.parts))

    def write(self, op: Operation, p: Printer) -> str:
        return p.types(self.group.values(op))


class FunctionalType(Element):
    """`functional-type(operands, results)`, as in `(i32, f32) -> i1`."""

    rule = "signature"

    def __init__(self, inputs: Sequence[Group], outputs: Sequence[Group]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.typed = [*inputs, *outputs]

    def read(self, reading: Reading) -> None:
        signature: FunctionType = next(reading.parts)
        _divide(signature.inputs, self.inputs, reading)
        _divide(signature.outputs, self.outputs, reading)

    def write(self, op: Operation, p: Printer) -> str:
        results = [value.type for value in _values_of(self.outputs, op)]
        return f"({p.types(_values_of(self.inputs, op))}) -> {spell_results(results, p.show)}"


def _divide(types: Sequence[Type], groups: Sequence[Group], reading: Reading) -> None:
    """Gives each group as many types as it has values. The last group takes all that remain."""
    for group in groups:
        count = 1 if group.arity == "one" else len(reading.names.get(group.name, ()))
        end = len(types) if group is groups[-1] else count
        reading.types[group.name], types = types[:end], types[end:]
    require(not types, "has more types than values")


def _values_of(groups: Sequence[Group], op: Operation) -> list[Value]:
    return [value for group in groups for value in group.values(op)]


class ArrowTypes(Element):
    """`custom<ArrowTypes>($results)`, which is `-> i32`, `-> (i32, f32)` or nothing."""

    rule = "[arrow_types]"
    writes_space = True

    def __init__(self, group: Group) -> None:
        self.group = group
        self.typed = [group]

    def read(self, reading: Reading) -> None:
        reading.types[self.group.name] = next(reading.parts) or ()

    def write(self, op: Operation, p: Printer) -> str:
        return p.result_types([value.type for value in self.group.values(op)])


CUSTOM_DIRECTIVES["ArrowTypes"] = ArrowTypes


_Read = Callable[[Key[Any], Any], Attribute]
_Write = Callable[[Key[Any], Operation, "Printer"], str]


def _encoded(convert: Callable[[Any], Any]) -> _Read:
    return lambda key, part: key.kind.encode(convert(part))


def _read_integers(key: Key[Any], written: int | list[int]) -> Attribute:
    """The grammar reads 64 bits, and the attribute may hold fewer."""
    attr = key.kind.encode(tuple(written) if isinstance(written, list) else written)
    if isinstance(attr, DenseArrayAttr):
        values = tuple(read_scalar(str(number), attr.element) for number in attr.values)
        return DenseArrayAttr(attr.element, values)
    if isinstance(attr, IntAttr):
        return IntAttr(read_scalar(str(attr.value), attr.type), attr.type)
    return attr


def _in_full(key: Key[Any], op: Operation, p: Printer) -> str:
    return p.show(op.attrs.by_name[key.name])


def _flags(key: Key[Any], op: Operation, p: Printer) -> str:
    """`<a,b>` for the attribute `#dialect.name<a,b>`."""
    return "<" + str(key.kind.encode(op[key])).partition("<")[2]


_SPELLINGS: dict[Notation, tuple[str, _Read, _Write]] = {
    "attribute": ("attribute", lambda _, attr: attr, _in_full),
    "literal": ("literal", lambda _, attr: attr, _in_full),
    "string": ("STRING", _encoded(read_string), _in_full),
    "integer": ("INT", _read_integers, lambda key, op, _: str(op[key])),
    "integers": ("integers", _read_integers, lambda key, op, _: str(list(op[key]))),
    "keyword": ("key", _encoded(str), lambda key, op, _: str(op[key])),
    "symbol": ("SYMBOL", _encoded(str), lambda key, op, _: f"@{bare_or_quoted(op[key])}"),
    "flags": ("flags", _encoded(tuple), _flags),
}
"""For each notation: its symbol in the grammar, its reader and its printer."""


class AttributeValue(Element):
    """`$dim`, in the notation of the attribute's kind."""

    def __init__(self, key: Key[Any]) -> None:
        self.key = key
        self.keys = [key]
        self.rule, self._read, self._write = _SPELLINGS[key.kind.notation]
        self.may_be_absent = not key.required

    def read(self, reading: Reading) -> None:
        reading.op.set((self.key.name, self._read(self.key, next(reading.parts))))

    def write(self, op: Operation, p: Printer) -> str:
        return self._write(self.key, op, p)

    def is_present(self, op: Operation) -> bool:
        return self.key.name in op.attrs.by_name and not self.key.has_default_value(op.attrs)


class UnitAttribute(Element):
    """A keyword that stands for a unit attribute, as in (`nofold` $nofold^)?."""

    def __init__(self, key: Key[bool], keyword: str) -> None:
        self.key = key
        self.keys = [key]
        self.keyword = keyword
        self.rule = f'keyword{{"{keyword}"}}'

    def read(self, reading: Reading) -> None:
        next(reading.parts)
        reading.op.set(self.key(True))

    def write(self, op: Operation, p: Printer) -> str:
        return self.keyword

    def is_present(self, op: Operation) -> bool:
        return op[self.key]


class AttrDict(Element):
    """`attr-dict` or `attr-dict-with-keyword`: the attributes that no other element writes."""

    writes_space = True

    def __init__(self, keyword: str) -> None:
        self.keyword = keyword
        self.rule = "[keyword_dict]" if keyword else "[dict]"
        self.elided: Sequence[Key[Any]] = ()
        """Set once the whole line is known."""

    def read(self, reading: Reading) -> None:
        reading.op.add_attrs(next(reading.parts))

    def write(self, op: Operation, p: Printer) -> str:
        return p.attrs(op, *self.elided, keyword=self.keyword)


class RegionBody(Element):
    """`$body`. A line names the op's regions in their order."""

    rule = "region"

    def __init__(self, index: int) -> None:
        self.index = index

    def read(self, reading: Reading) -> None:
        reading.op.add_region(next(reading.parts))

    def write(self, op: Operation, p: Printer) -> str:
        # An empty block needs its label, unless the op would imply that block anyway.
        region = op.regions[self.index]
        has_arguments = any(block.args for block in region.blocks[:1])
        return p.region(region, arguments=has_arguments or not op.defn.imply)


class SuccessorLabel(Element):
    """`$dest`. A line names the op's successors in their order."""

    rule = "BLOCK"

    def __init__(self, index: int) -> None:
        self.index = index

    def read(self, reading: Reading) -> None:
        reading.op.successors.append(next(reading.parts))

    def write(self, op: Operation, p: Printer) -> str:
        return op.successors[self.index].name
