"""IR to text, in the custom or the generic form.

A `Printer` writes the ops. `Aliases` writes their attributes and types, and collects the alias
definitions and the resources that go before and after the module.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pyir_opt.ir import (
    PROPERTIES,
    SEGMENTS,
    AffineMap,
    AffineSet,
    Attribute,
    Block,
    DenseAttr,
    DialectAttr,
    DialectType,
    DictAttr,
    ElementsAttr,
    Key,
    Location,
    Memo,
    Metadata,
    Module,
    OpDef,
    Operation,
    Region,
    Resource,
    ResourceAttr,
    Type,
    Value,
    bare_or_quoted,
    quote,
    spell_results,
    traits,
    uniquify_names,
)
from pyir_opt.ir.names import result_groups
from pyir_opt.syntax.drafts import DEFAULT_DIALECT
from pyir_opt.syntax.formats import forms

_DEEP_INDENT = 32
"""A region that is indented further gets a placeholder, or each op around it would copy it."""

_PREFIXES: dict[type[Attribute], str] = {AffineMap: "#map", AffineSet: "#set"}
_LONGEST_REMEMBERED = 1 << 14

_LONG = 1 << 14
_MARK = "\ud800"
"""A placeholder is a number between two of these. No file decodes to this character."""


class PrintOptions(NamedTuple):
    generic: bool = False
    locations: bool = False
    local_scope: bool = False
    """Write maps and locations where they are used, without aliases."""
    renumber: bool = False
    """Give values and blocks the names that mlir-opt would. They keep them afterwards."""
    most_elements: int | None = None
    """A constant with more elements is elided, unless it is a splat."""
    most_decimals: int | None = None
    """A constant with more elements is written in hex; if this is negative, none is."""
    longest_resource: int | None = None
    """A resource with more characters is elided."""
    comments: Mapping[Operation, str] | None = None
    """Each comment is written after its op."""
    compact: bool = False
    """Asks the tools that show IR for their compact view. `print_ir` always writes real IR."""

    @property
    def is_compact(self) -> bool:
        """The generic form wins, since it is asked for where the IR may be invalid."""
        return self.compact and not self.generic


def print_ir(op: Operation, options: PrintOptions = PrintOptions()) -> str:  # noqa: B008
    """Prints the op as a whole file: aliases, the op, and resources.

    Only the generic form is safe for IR that may be invalid.
    """
    if options.renumber:
        from pyir_opt.syntax.numbering import renumber

        renumber(op, options.generic)
    else:
        uniquify_names(op)
    aliases = PlaceholderAliases(options)
    text = Printer(options, aliases).operation(op)
    if aliases.clash():
        aliases = PlaceholderAliases(options, reserved=aliases.kept)
        text = Printer(options, aliases).operation(op)
    metadata = _metadata(op.metadata if isinstance(op, Module) else {}, aliases)
    return aliases.fill_in("\n".join([*aliases.before(), text, *aliases.after(), *metadata, ""]))


class Printer:
    """Prints ops, and has the helpers that a `Form` writes with."""

    def __init__(self, options: PrintOptions, aliases: Aliases) -> None:
        self.options = options
        self.aliases = aliases
        self.show = aliases.show
        """The text of a type or an attribute."""
        self.indent = ""
        """The indentation of the current op."""
        self.templates: dict[tuple[object, ...], str] = {}
        """The text of ops with a format line, by their definition, attributes and types."""
        self._dictionaries = Memo(self._dictionary)

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join([value.name for value in values])

    def types(self, values: Iterable[Value]) -> str:
        show = self.show
        return ", ".join([show(value.type) for value in values])

    def typed_values(self, values: Sequence[Value]) -> str:
        """`%a, %b : i32, f32`"""
        if len(values) == 1:
            return f"{values[0].name} : {self.show(values[0].type)}"
        return f"{self.values(values)} : {self.types(values)}"

    def result_types(self, types: Sequence[Type]) -> str:
        """` -> i32`, ` -> (i32, f32)`, or nothing for no types."""
        return f" -> {spell_results(types, self.show)}" if types else ""

    def signature(self, op: Operation) -> str:
        """`(i32, i32) -> i1`"""
        return f"({self.types(op.operands)}) -> {spell_results(op.result_types, self.show)}"

    def untyped(self, attr: ElementsAttr) -> str:
        """`dense<[1, 2]>`, for an op that writes the type elsewhere."""
        text = self.aliases.without_placeholder(self.show(attr))
        return self.aliases.placeholder_for(text.removesuffix(f" : {self.show(attr.type)}"))

    def attrs(self, op: Operation, *written: Key[Any], keyword: str = "") -> str:
        """Returns ` {a = 1}` or nothing. It leaves out the `written` and the default attributes."""
        text = self._dictionaries[op.defn, op.attrs, written]
        return f" {keyword}{text}" if text and keyword else text

    def _dictionary(self, request: tuple[OpDef, DictAttr, tuple[Key[Any], ...]]) -> str:
        defn, attrs, written = request
        implied = [
            name
            for name, key in defn.keys.items()
            if key is SEGMENTS or key.has_default_value(attrs)
        ]
        rest = attrs.without(*implied, *(key.name for key in written))
        return f" {self.show(rest)}" if rest.entries else ""

    def argument(self, arg: Value, attrs: str = "") -> str:
        """`%x: i32`, with its location if those are being printed."""
        return f"{arg.name}: {self.show(arg.type)}{attrs}{self.argument_location(arg)}"

    def argument_location(self, arg: Value) -> str:
        if not self.options.locations:
            return ""
        assert arg.argument_of and arg.argument_of.parent
        return self._location(arg.location or arg.argument_of.parent.origin.location())

    def region(self, region: Region, *, arguments: bool = True, terminator: bool = True) -> str:
        """`{ ... }`. A form may leave out the entry's arguments, or the terminator."""
        outer = self.indent
        self.indent = inner = outer + "  "
        lines = ["{"]
        for block in region.blocks:
            if block is not region.blocks[0] or (arguments and (block.args or not block.first)):
                lines.append(f"{outer}{self._label(block)}:")
            op = block.first
            while op:
                if terminator or op.next:
                    lines.append(inner + self.operation(op))
                op = op.next
        self.indent = outer
        lines.append(outer + "}")
        text = "\n".join(lines)
        return self.aliases.placeholder_for(text) if len(outer) > _DEEP_INDENT else text

    def _label(self, block: Block) -> str:
        arguments = ", ".join(map(self.argument, block.args))
        return f"{block.name}({arguments})" if arguments else block.name

    def without_results(self, op: Operation) -> str:
        """The op's name, and its custom or generic form."""
        form, name = forms[op.defn], op.defn.name
        is_generic = self.options.generic or op.defn.traits & traits.PRINTS_GENERIC
        custom = form.write(op, self) if form and not is_generic else None
        if custom is None:
            return self._generic(op)
        may_be_short = name.startswith(("func.", "builtin.", "transform."))
        return (_short_name(op) if may_be_short else name) + custom

    def operation(self, op: Operation) -> str:
        text, results = self.without_results(op), op.results
        if self.options.locations or self.options.comments:
            text += self.trailer(op)
        if not results:
            return text
        if len(results) == 1:
            return f"{results[0].name} = {text}"
        return f"{', '.join(map(_binding, result_groups(op)))} = {text}"

    def trailer(self, op: Operation) -> str:
        """The op's location and its comment, if those are being printed."""
        text = self._location(op.origin.location()) if self.options.locations else ""
        comment = (self.options.comments or {}).get(op)
        return f"{text}  // {comment}" if comment else text

    def _generic(self, op: Operation) -> str:
        text = f"{quote(op.name)}({self.values(op.operands)})"
        if op.successors:
            text += f"[{', '.join(block.name for block in op.successors)}]"
        discardable = op.attrs.without(PROPERTIES, *op.defn.keys)
        own = op.attrs.without(*discardable.by_name)
        if own.entries:
            text += f" <{self.show(own.by_name.get(PROPERTIES, own))}>"
        if op.regions:
            text += f" ({', '.join([self.region(region) for region in op.regions])})"
        if discardable.entries:
            text += f" {self.show(discardable)}"
        return f"{text} : {self.signature(op)}"

    def _location(self, location: Location) -> str:
        text = self.aliases.show_location(location)
        return f" loc({text})" if text.startswith("#") else f" {text}"


def _binding(group: Sequence[Value]) -> str:
    """`%a` for one result, and `%b:2` for a group of two."""
    stem = group[0].name.partition("#")[0]
    return f"{stem}:{len(group)}" if len(group) > 1 else stem


def _short_name(op: Operation) -> str:
    """MLIR reads some ops without their prefix, but only directly inside certain others."""
    name = op.name
    dialect, _, mnemonic = name.partition(".")
    host = op.parent.name if op.parent else "builtin.module"
    is_short = DEFAULT_DIALECT.get(host) == dialect and "." not in mnemonic
    return mnemonic if is_short and name != "func.func" else name


def _metadata(kept: Metadata, aliases: Aliases) -> list[str]:
    blobs = aliases.blobs()
    dialects = ({"builtin": blobs} if blobs else {}) | kept.get("dialect_resources", {})
    sections = {"dialect_resources": dialects, "external_resources": kept.get("external_resources")}
    filled = {name: groups for name, groups in sections.items() if groups}
    return ["", "{-#", *_nested_lines(filled, "  "), "#-}"] if filled else []


def _nested_lines(entries: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for number, (key, value) in enumerate(entries.items(), 1):
        head, comma = f"{indent}{bare_or_quoted(key)}: ", "," * (number < len(entries))
        if isinstance(value, str):
            lines.append(f"{head}{value}{comma}")
        else:
            lines += [f"{head}{{", *_nested_lines(value, indent + "  "), f"{indent}}}{comma}"]
    return lines


class _ShortTexts(dict[Attribute, str]):
    """A memo of short texts only. With long ones, each level of nesting would hold another copy."""

    def __init__(self, spell: Callable[[Attribute], str]) -> None:
        self.spell = spell

    def __missing__(self, attr: Attribute) -> str:
        text = self.spell(attr)
        if len(text) <= _LONGEST_REMEMBERED:
            self[attr] = text
        return text


class Aliases:
    """Prints each attribute once. With `local_scope`, it generates no aliases."""

    def __init__(self, options: PrintOptions, reserved: Collection[str] = ()) -> None:
        self.options = options
        self.inline = options.local_scope
        self.reserved = reserved
        """The printer must not generate these names; see `clash`."""
        self.show = _ShortTexts(self._spell).__getitem__
        self.show_location = _ShortTexts(self._spell_location).__getitem__
        self.generated: dict[str, str] = {}
        """The generated aliases, such as `#map`, each with the text that it stands for."""
        self.kept: dict[str, str] = {}
        """The user's aliases that other dialects' text mentions by name."""
        self.locations: dict[str, str] = {}
        self.resources: dict[str, Resource] = {}
        self._counts: dict[str, int] = {}

    def _spell(self, attr: Attribute) -> str:
        if isinstance(attr, DialectAttr | DialectType):
            for name, value in attr.aliases:
                if name not in self.kept:
                    self.kept[name] = self._unaliased(value)
            for blob in attr.blobs if isinstance(attr, DialectAttr) else ():
                self._key_of(blob)
        elif isinstance(attr, ResourceAttr):
            return attr.spell(self.show, self._key_of(attr.resource))
        elif isinstance(attr, ElementsAttr):
            return self.spell_elements(attr)
        text = attr.spell(self.show)
        prefix = None if self.inline else _PREFIXES.get(type(attr))
        return self._define(self.generated, prefix, text) if prefix else text

    def _key_of(self, blob: Resource) -> str:
        """Enters a blob among those to print. It gets another key if other data has its own."""
        key = blob.key
        while (first := self.resources.setdefault(key, blob)) is not blob:
            if first.data() == blob.data():
                break
            key += "_1"
        return key

    def spell_elements(self, attr: ElementsAttr) -> str:
        most, most_decimals = self.options.most_elements, self.options.most_decimals
        is_splat = isinstance(attr, DenseAttr) and attr.is_splat
        if most is not None and (attr.type.count or 0) > most and not is_splat:
            return f"dense_resource<__elided__> : {self.show(attr.type)}"
        if most_decimals is not None and isinstance(attr, DenseAttr):
            return f"dense<{attr.literal(most_decimals)}> : {self.show(attr.type)}"
        return attr.spell(self.show)

    def placeholder_for(self, text: str) -> str:
        """Returns what to write in place of a text that may be long; see `PlaceholderAliases`."""
        return text

    def without_placeholder(self, text: str) -> str:
        """The inverse of `placeholder_for`."""
        return text

    def _unaliased(self, attr: Attribute) -> str:
        return attr.spell(self.show) if type(attr) in _PREFIXES else self.show(attr)

    def _spell_location(self, attr: Attribute) -> str:
        if self.inline or not isinstance(attr, Location):
            return self.show(attr)
        return self._define(self.locations, "#loc", attr.spell(self.show_location))

    def _define(self, table: dict[str, str], prefix: str, text: str) -> str:
        count = self._counts.get(prefix, 0)
        while (name := f"{prefix}{count or ''}") in self.reserved:
            count += 1
        self._counts[prefix] = count + 1
        table[name] = text
        return name

    def clash(self) -> bool:
        """Whether a generated alias has the same name as a different alias of the user's."""
        ours = self.generated | self.locations
        return any(ours.get(name, text) != text for name, text in self.kept.items())

    def before(self) -> list[str]:
        """Returns the definitions that go above the module."""
        maps_first = sorted(self.generated.items(), key=lambda item: item[0].startswith("#set"))
        return [f"{name} = {text}" for name, text in (dict(maps_first) | self.kept).items()]

    def after(self) -> list[str]:
        """Returns the definitions that go below the module."""
        return [
            f"{name} = {text}" for name, text in self.locations.items() if name not in self.kept
        ]

    def blobs(self) -> dict[str, str]:
        """The literals of the resources that go at the end of the file."""
        longest = self.options.longest_resource
        return {
            key: literal
            for key, blob in self.resources.items()
            if (literal := blob.literal()) and (longest is None or len(literal) <= longest)
        }


class PlaceholderAliases(Aliases):
    """Writes a short placeholder for each long text, such as a model's weights, until the end.

    An op's text is copied into that of each op around it, which would copy every weight several
    times. The text of a deeply nested region gets a placeholder for the same reason.
    """

    def __init__(self, options: PrintOptions, reserved: Collection[str] = ()) -> None:
        super().__init__(options, reserved)
        self._texts: list[str] = []

    def spell_elements(self, attr: ElementsAttr) -> str:
        return self.placeholder_for(super().spell_elements(attr))

    def blobs(self) -> dict[str, str]:
        return {key: self.placeholder_for(literal) for key, literal in super().blobs().items()}

    def fill_in(self, text: str) -> str:
        """Replaces the placeholders. Nothing may be printed after this."""
        if not self._texts:
            return text
        pieces: list[str] = []
        self._expand(text, pieces)
        self._texts.clear()
        return "".join(pieces)

    def _expand(self, text: str, pieces: list[str]) -> None:
        for position, piece in enumerate(text.split(_MARK)):
            if position % 2:
                self._expand(self._texts[int(piece)], pieces)
            else:
                pieces.append(piece)

    def placeholder_for(self, text: str) -> str:
        if len(text) < _LONG:
            return text
        self._texts.append(text)
        return f"{_MARK}{len(self._texts) - 1}{_MARK}"

    def without_placeholder(self, text: str) -> str:
        return self._texts[int(text.strip(_MARK))] if text.startswith(_MARK) else text
