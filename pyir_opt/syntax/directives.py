"""The elements of a format line. Each gives its part of the Lark rule, reads it and writes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from pyir_opt.ir import (
    Attribute,
    DenseArrayAttr,
    Dialect,
    DictAttr,
    FloatAttr,
    FunctionType,
    IntAttr,
    Key,
    Operation,
    Region,
    Type,
    Value,
    bare_or_quoted,
    quote,
    require,
)
from pyir_opt.ir.groups import Group, OperandGroup, check_count, place_groups
from pyir_opt.ir.keys import Notation
from pyir_opt.ir.traits import SINGLE_BLOCK
from pyir_opt.ir.types import spell_results
from pyir_opt.syntax.drafts import BlockDraft, Draft, Name
from pyir_opt.syntax.literals import read_scalar, read_string

if TYPE_CHECKING:
    from pyir_opt.syntax.printer import Printer


class Reading:
    """What has been read of one op. Operands wait here until their types are known."""

    def __init__(self, op: Draft) -> None:
        self.op = op
        self.parts: Iterator[Any] = iter(())
        """The values of the rule's symbols. Each element takes its own."""
        self.names: dict[str, Sequence[Name]] = {}
        """The operands, by the name of their group."""
        self.types: dict[str, Sequence[Type]] = {}
        """The types that were written, by the name of their group."""


class Element:
    """One element of a format line.

    What it writes may depend only on the op's attributes, types and names, since that is cached.
    """

    written = ""
    """How the format line spells it, for messages."""
    rule = ""
    """Its symbols in the op's Lark rule."""
    subrules: tuple[str, ...] = ()
    """The definitions of those symbols that `core.lark` does not have."""
    width = 1
    """How many of those symbols have a value."""
    writes_space = False
    """Whether it writes the space before itself, since it may write nothing at all."""
    keys: Sequence[Key[Any]] = ()
    """The attributes that it writes, which `attr-dict` therefore leaves out."""
    named: Sequence[Group] = ()
    """The groups whose operands it writes."""
    typed: Sequence[Group] = ()
    """The groups whose types it writes."""
    regions: Sequence[int] = ()
    """The positions of the regions that it writes."""

    def read(self, reading: Reading) -> None:
        raise NotImplementedError

    def write(self, op: Operation, p: Printer) -> str:
        raise NotImplementedError

    def is_present(self, op: Operation) -> bool:
        """For the anchor of an optional group: whether the op has anything for it to write."""
        return (
            any(group.positions(op) for group in (*self.named, *self.typed))
            or any(_is_set(key, op) for key in self.keys)
            or any(op.regions[index].blocks for index in self.regions)
        )

    def can_write(self, op: Operation) -> bool:
        """Whether what it would write reads back as the op's own parts."""
        return True


def _is_set(key: Key[Any], op: Operation) -> bool:
    return key.name in op.attrs.by_name and not key.has_default_value(op.attrs)


E = TypeVar("E", bound=Element)

CUSTOM_DIRECTIVES: dict[str, Callable[..., Element]] = {}
"""The directives that all dialects share are here as `Name`, and the others as `dialect.Name`."""


def custom_directive(dialect: Dialect) -> Callable[[type[E]], type[E]]:
    """Lets the dialect's format lines use the decorated class as `custom<ClassName>(...)`.

    The class is called with the op's group or key for each of `$a`, `type($a)` and `ref($a)`, and
    with a bool for `true` and `false`. It must read and write all of them but those in `ref`.
    """

    def register(directive: type[E]) -> type[E]:
        CUSTOM_DIRECTIVES[f"{dialect.name}.{directive.__name__}"] = directive
        return directive

    return register


class GroupList(Element):
    """An item for each value of some groups."""

    def __init__(self, groups: Sequence[Group], one: str, many: str) -> None:
        self.groups = groups
        arities = [group.arity for group in groups]
        self._items = one if arities in (["one"], ["optional"]) else many
        self.rule = self._items if "one" in arities else f"[{self._items}]"

    def require_an_item(self) -> None:
        """In an optional group that its values anchor, there is at least one."""
        self.rule = self._items


def _as_list(part: Any) -> list[Any]:
    return part if isinstance(part, list) else [] if part is None else [part]


class OperandNames(GroupList):
    """`$indices`, or `operands` for all the groups."""

    def __init__(self, groups: Sequence[OperandGroup]) -> None:
        self.named = groups
        super().__init__(groups, "VALUE", "values")

    def read(self, reading: Reading) -> None:
        reading.names |= _divide(_as_list(next(reading.parts)), self.named, "operand")

    def write(self, op: Operation, p: Printer) -> str:
        return p.values(_values_of(self.named, op))


class GroupTypes(GroupList):
    """`type($indices)`, `type(operands)` or `type(results)`."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.typed = groups
        super().__init__(groups, "type", "types")

    def read(self, reading: Reading) -> None:
        divide_types(_as_list(next(reading.parts)), self.typed, reading)

    def write(self, op: Operation, p: Printer) -> str:
        return p.types(_values_of(self.typed, op))


class FunctionalType(Element):
    """`functional-type(operands, results)`, as in `(i32, f32) -> i1`."""

    rule = "signature"

    def __init__(self, inputs: Sequence[Group], outputs: Sequence[Group]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.typed = [*inputs, *outputs]

    def read(self, reading: Reading) -> None:
        signature: FunctionType = next(reading.parts)
        divide_types(signature.inputs, self.inputs, reading)
        divide_types(signature.outputs, self.outputs, reading)

    def write(self, op: Operation, p: Printer) -> str:
        results = [value.type for value in _values_of(self.outputs, op)]
        return f"({p.types(_values_of(self.inputs, op))}) -> {spell_results(results, p.show)}"


def _divide(items: Sequence[Any], groups: Sequence[Group], role: str) -> dict[str, Sequence[Any]]:
    """Divides a list among the groups. Those that vary in length get equal shares."""
    if len(groups) == 1:
        return {groups[0].name: items}
    check_count(groups, len(items), role)
    places = place_groups(groups, len(items))
    return {name: items[place.start : place.stop] for name, place in places.items()}


def divide_types(types: Sequence[Type], groups: Sequence[Group], reading: Reading) -> None:
    """Gives each group as many types as it has values. The last group takes all that remain."""
    if groups and groups[0].role == "result":
        reading.types |= _divide(types, groups, "result")
        return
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


def _read_float(key: Key[Any], written: str) -> Attribute:
    zero = key.kind.encode(0.0)
    assert isinstance(zero, FloatAttr)
    return FloatAttr(read_scalar(written, zero.type), zero.type)


def _without_type(key: Key[Any], op: Operation, p: Printer) -> str:
    return _in_full(key, op, p).partition(" : ")[0]


def _read_bracketed(key: Key[Any], written: Attribute | list[str]) -> Attribute:
    return written if isinstance(written, Attribute) else key.kind.encode(",".join(written))


def _in_full(key: Key[Any], op: Operation, p: Printer) -> str:
    return p.show(op.attrs.by_name[key.name])


def _flags(key: Key[Any], op: Operation, p: Printer) -> str:
    """`<a,b>` for the attribute `#dialect.name<a,b>`."""
    return "<" + str(key.kind.encode(op[key])).partition("<")[2]


_SPELLINGS: dict[Notation, tuple[str, _Read, _Write]] = {
    "attribute": ("attribute", lambda _, attr: attr, _in_full),
    "literal": ("literal", lambda _, attr: attr, _in_full),
    "type": ("type", lambda _, attr: attr, _in_full),
    "dictionary": ("dict", lambda _, attr: attr, _in_full),
    "boolean": ("boolean", _encoded("true".__eq__), _in_full),
    "float": ("NUMBER", _read_float, _without_type),
    "string": ("STRING", _encoded(read_string), _in_full),
    "integer": ("INT", _read_integers, lambda key, op, _: str(op[key])),
    "integers": ("integers", _read_integers, lambda key, op, _: str(list(op[key]))),
    "keyword": ("key", _encoded(str), lambda key, op, _: bare_or_quoted(op[key])),
    "quoted": ("STRING", _encoded(read_string), lambda key, op, _: quote(op[key])),
    "symbol": ("SYMBOL", _encoded(str), lambda key, op, _: f"@{bare_or_quoted(op[key])}"),
    "flags": ("flags", _encoded(tuple), _flags),
    "bracketed": ("bracketed", _read_bracketed, _flags),
}
"""For each notation: its symbol in the grammar, its reader and its printer."""


class AttributeValue(Element):
    """`$dim`, in the notation of the attribute's kind, or in full for `qualified($dim)`."""

    def __init__(self, key: Key[Any], qualified: bool = False) -> None:
        self.key = key
        self.keys = [key]
        stripped = key.kind.notation in ("flags", "bracketed")
        notation = "attribute" if qualified and stripped else key.kind.notation
        self.rule, self._read, self._write = _SPELLINGS[notation]

    def read(self, reading: Reading) -> None:
        reading.op.set((self.key.name, self._read(self.key, next(reading.parts))))

    def write(self, op: Operation, p: Printer) -> str:
        return self._write(self.key, op, p)

    def can_write(self, op: Operation) -> bool:
        return op[self.key] is not None


class UnitAttribute(Element):
    """The `$nofold` of (`nofold` $nofold^)?. It has no text: the keyword before it says it all."""

    width = 0
    writes_space = True

    def __init__(self, key: Key[bool]) -> None:
        self.key = key
        self.keys = [key]

    def read(self, reading: Reading) -> None:
        reading.op.set(self.key(True))

    def write(self, op: Operation, p: Printer) -> str:
        return ""

    def can_write(self, op: Operation) -> bool:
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


class PropDict(Element):
    """`prop-dict`: the op's own attributes that no other element writes, as `<{a = 1}>`.

    Its `keys` are set once the whole line is known.
    """

    rule = "[properties]"
    writes_space = True

    def read(self, reading: Reading) -> None:
        reading.op.add_properties(next(reading.parts))

    def write(self, op: Operation, p: Printer) -> str:
        own = {key.name: op.attrs.by_name[key.name] for key in self.keys if _is_set(key, op)}
        return f" <{p.show(DictAttr.of(own))}>" if own else ""


class RegionBody(Element):
    """`$body`, or `regions` for all of them. A line names the op's regions in their order."""

    def __init__(self, positions: Sequence[int] | None) -> None:
        """Without `positions`, the op has any number of regions."""
        self.regions = positions or ()
        self.rule = "region" if len(self.regions) == 1 else "list{region}"

    def read(self, reading: Reading) -> None:
        part, op = next(reading.parts), reading.op
        for region in [part] if len(self.regions) == 1 else part:
            # An op whose regions have one block each has that block even in `{}`.
            implied = [BlockDraft(None, (), [])] if op.defn.traits & SINGLE_BLOCK else []
            op.add_region(region or implied)

    def write(self, op: Operation, p: Printer) -> str:
        regions = [op.regions[index] for index in self.regions] or op.regions
        return ", ".join([_spell_region(op, region, p) for region in regions])


def _spell_region(op: Operation, region: Region, p: Printer) -> str:
    # An empty block needs its label, unless the op would imply that block anyway.
    implies_block = op.defn.imply or op.defn.traits & SINGLE_BLOCK
    has_arguments = any(block.args for block in region.blocks[:1])
    last = region.blocks[0].last if len(region.blocks) == 1 else None
    is_implied = (
        last and last.defn is op.defn.terminator and not (last.operands or last.attrs.entries)
    )
    return p.region(region, arguments=has_arguments or not implies_block, terminator=not is_implied)


class SuccessorLabel(Element):
    """`$dest`. A line names the op's successors in their order."""

    rule = "BLOCK"

    def __init__(self, index: int) -> None:
        self.index = index

    def read(self, reading: Reading) -> None:
        reading.op.successors.append(next(reading.parts))

    def write(self, op: Operation, p: Printer) -> str:
        return op.successors[self.index].name
