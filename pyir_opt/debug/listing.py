"""A module's text as a person reads it from pass to pass. It is not meant to be parsed."""

from __future__ import annotations

import zlib

from pyir_opt.ir import DenseAttr, ElementsAttr, Module, mend_names
from pyir_opt.ir.diagnostics import printable
from pyir_opt.syntax import Printer, PrintOptions
from pyir_opt.syntax.aliases import Aliases

_MOST_ELEMENTS = 16


class Lister:
    """Lists the states of one module. An alias keeps its number in all of them."""

    def __init__(self, options: PrintOptions) -> None:
        self.aliases = _BriefAliases(options)
        self.printer = Printer(options, self.aliases)

    def lines(self, module: Module) -> list[str]:
        mend_names(module)
        body = self.printer.operation(module)
        lines = "\n".join([*self.aliases.before(), body, *self.aliases.after()]).split("\n")
        return [line if line.isprintable() else printable(line) for line in lines]


class _BriefAliases(Aliases):
    def spell_elements(self, attr: ElementsAttr) -> str:
        """A long constant is shown as a checksum, so that a change to it still shows."""
        if isinstance(attr, DenseAttr) and attr.is_splat:
            return attr.spell(self.show)
        if (attr.type.count or 0) <= _MOST_ELEMENTS:
            return attr.spell(self.show)
        data = attr.data if isinstance(attr, DenseAttr) else ascii(attr).encode()
        return f"dense<... crc {zlib.crc32(data):08x}> : {self.show(attr.type)}"
