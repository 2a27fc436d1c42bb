"""A module's text for diffs and reports. It abridges constants, so it cannot be parsed back."""

from __future__ import annotations

import zlib
from typing import NamedTuple

from pyir_opt.ir import DenseAttr, ElementsAttr, Module, Operation, uniquify_names
from pyir_opt.ir.diagnostics import printable
from pyir_opt.syntax import Printer, PrintOptions
from pyir_opt.syntax.printer import Aliases

_MOST_ELEMENTS = 16
_MARK = "\ud800"
"""No file decodes to this character, so the user's text cannot hold one."""


class Listing(NamedTuple):
    lines: list[str]
    line_of_offset: dict[int, int]
    """Maps an offset in the input to the line of the last of the outermost ops made from it."""


class Lister:
    """Lists one module as passes change it. An alias keeps its number in all the listings."""

    def __init__(self, options: PrintOptions) -> None:
        self.aliases = BriefAliases(options)
        self.printer = _MarkingPrinter(options, self.aliases)

    def listing(self, module: Module) -> Listing:
        uniquify_names(module)
        body = self.printer.operation(module)
        lines = "\n".join([*self.aliases.before(), body, *self.aliases.after()]).split("\n")
        places = []
        for number, line in enumerate(lines):
            if _MARK in line:
                indent, offset, text = line.split(_MARK)
                places.append((-len(indent), number, int(offset)))
                line = indent + text
            lines[number] = printable(line)
        return Listing(lines, {offset: number for _, number, offset in sorted(places)})


class _MarkingPrinter(Printer):
    """Starts each op with its offset in the input, between marks."""

    def operation(self, op: Operation) -> str:
        return f"{_MARK}{op.origin.offset}{_MARK}{super().operation(op)}"


class BriefAliases(Aliases):
    def spell_elements(self, attr: ElementsAttr) -> str:
        """A long constant is shown as a checksum, so that a change to it still shows."""
        if isinstance(attr, DenseAttr) and attr.is_splat:
            return attr.spell(self.show)
        if (attr.type.count or 0) <= _MOST_ELEMENTS:
            return attr.spell(self.show)
        data = attr.data if isinstance(attr, DenseAttr) else ascii(attr).encode()
        return f"dense<... crc {zlib.crc32(data):08x}> : {self.show(attr.type)}"
