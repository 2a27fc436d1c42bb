"""IR to text, in the custom or the generic form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pyir_opt.ir import (
    PROPERTIES,
    SEGMENTS,
    Block,
    DictAttr,
    Key,
    Location,
    Memo,
    Metadata,
    Module,
    OpDef,
    Operation,
    Region,
    Type,
    Value,
    bare_or_quoted,
    mend_names,
    quote,
    spell_results,
)
from pyir_opt.syntax.aliases import Aliases, PlaceholderAliases, PrintOptions
from pyir_opt.syntax.formats import forms

_DEFAULT_DIALECT = {"builtin.module": "builtin", "func.func": "func"}
"""Directly inside each of these, the ops of its dialect are written without their prefix."""

_DEEP_INDENT = 32
"""A region that is indented further gets a placeholder, or each op around it would copy it."""


def print_ir(op: Operation, options: PrintOptions = PrintOptions()) -> str:  # noqa: B008
    """Prints the op as a whole file: aliases, the op, and resources.

    Only the generic form is safe for IR that may be invalid.
    """
    if options.renumber:
        from pyir_opt.syntax.numbering import renumber

        renumber(op, options.generic)
    else:
        mend_names(op)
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

    def attrs(self, op: Operation, *written: Key[Any], keyword: str = "") -> str:
        """Returns ` {a = 1}` or nothing. It leaves out the `written` and the default attributes."""
        text = self._dictionaries[op.defn, op.attrs, written]
        return f" {keyword}{text}" if text and keyword else text

    def _dictionary(self, request: tuple[OpDef, DictAttr, tuple[Key[Any], ...]]) -> str:
        defn, attrs, written = request
        implied = [
            name for name, key in defn.keys.items() if key is SEGMENTS or key.holds_filling(attrs)
        ]
        rest = attrs.without(*implied, *(key.name for key in written))
        return f" {self.show(rest)}" if rest.entries else ""

    def argument(self, arg: Value, attrs: str = "") -> str:
        """`%x: i32`, with its location if those are being printed."""
        text = f"{arg.name}: {self.show(arg.type)}{attrs}"
        if not self.options.locations:
            return text
        assert arg.argument_of and arg.argument_of.parent
        return text + self._location(arg.location or arg.argument_of.parent.origin.location())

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

    def operation(self, op: Operation) -> str:
        form, results = forms[op.defn], op.results
        custom = form.write(op, self) if form and not self.options.generic else None
        if custom is None:
            text = self._generic(op)
        else:
            name = op.defn.name
            text = (_short_name(op) if name.startswith(("func.", "builtin.")) else name) + custom
        if self.options.locations:
            text += self._location(op.origin.location())
        if self.options.comments and op in self.options.comments:
            text += f"  // {self.options.comments[op]}"
        if not results:
            return text
        if len(results) == 1:
            return f"{results[0].name} = {text}"
        stem, grouped, _ = results[0].name.partition("#")
        return f"{stem}:{len(results)} = {text}" if grouped else f"{self.values(results)} = {text}"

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


def _short_name(op: Operation) -> str:
    """MLIR reads some ops without their prefix, but only directly inside certain others."""
    name = op.name
    dialect, _, mnemonic = name.partition(".")
    host = op.parent.name if op.parent else "builtin.module"
    return mnemonic if _DEFAULT_DIALECT.get(host) == dialect and name != "func.func" else name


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
