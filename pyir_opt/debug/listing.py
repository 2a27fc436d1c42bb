"""A module's text for diffs and reports. It abridges constants, so it cannot be parsed back."""

from __future__ import annotations

import zlib

from pyir_opt.ir import DenseAttr, ElementsAttr, Module, uniquify_names
from pyir_opt.ir.diagnostics import printable
from pyir_opt.syntax import Printer, PrintOptions
from pyir_opt.syntax.printer import Aliases

_MOST_ELEMENTS = 16


class Lister:
    """Lists one module as passes change it. An alias keeps its number in all the listings."""

    def __init__(self, options: PrintOptions) -> None:
        self.aliases = BriefAliases(options)
        self.printer = Printer(options, self.aliases)

    def lines(self, module: Module) -> list[str]:
        uniquify_names(module)
        body = self.printer.operation(module)
        text = "\n".join([*self.aliases.before(), body, *self.aliases.after()])
        return list(map(printable, text.split("\n")))


class BriefAliases(Aliases):
    def spell_elements(self, attr: ElementsAttr) -> str:
        """A long constant is shown as a checksum, so that a change to it still shows."""
        if isinstance(attr, DenseAttr) and attr.is_splat:
            return attr.spell(self.show)
        if (attr.type.count or 0) <= _MOST_ELEMENTS:
            return attr.spell(self.show)
        data = attr.data if isinstance(attr, DenseAttr) else ascii(attr).encode()
        return f"dense<... crc {zlib.crc32(data):08x}> : {self.show(attr.type)}"
