"""Prints IR as lines that know which op they belong to, and which value each name stands for.

Every op's syntax writes `value.name`. So while a `LinePrinter` prints, it swaps each name for a
numbered mark, and afterwards cuts the text at the marks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pyir_opt.ir import Block, Operation, Region, Value
from pyir_opt.ir.diagnostics import printable
from pyir_opt.syntax import Printer

_VALUE, _START, _END = "\ud801", "\ud802", "\ud803"
"""No file decodes to these characters, so the user's text cannot hold one."""
_MARK = re.compile(f"([{_VALUE}{_START}{_END}])(.{{6}})")
"""All marks are equally long, so that the layout of a formula does not depend on names."""


class Line(NamedTuple):
    op: Operation
    """The innermost op that the line is a part of."""
    pieces: tuple[str | Value, ...]
    """Its text, which is safe to show, with each value itself in place of its name."""

    @property
    def values(self) -> list[Value]:
        return [piece for piece in self.pieces if isinstance(piece, Value)]

    def spell(self, name_of: Callable[[Value], str] = repr) -> str:
        """Returns the text, with the names that the values have now."""
        return "".join([one if isinstance(one, str) else name_of(one) for one in self.pieces])


class LinePrinter(Printer):
    def lines(self, root: Operation, *, whole: bool = True) -> list[Line]:
        """Unless the `whole` op is wanted, each of its regions is just `{ ... }`."""
        self.indent, self.whole = "", whole
        self._ops: list[Operation] = []
        self._names: dict[Value, str] = {}
        try:
            text = self.operation(root)
        finally:
            for value, name in self._names.items():
                value.name = name
        return self._cut(text)

    def operation(self, op: Operation) -> str:
        self.mark([*op.operands, *op.results, *(arg for block in op.blocks for arg in block.args)])
        number = f"{len(self._ops):06x}"
        self._ops.append(op)
        return f"{_START}{number}{self.spell_op(op)}{_END}{number}"

    def region(self, region: Region, **omitted: Any) -> str:
        return super().region(region, **omitted) if self.whole else "{ ... }"

    def _label(self, block: Block) -> str:
        """A block that a pass has just built has no name yet."""
        return super()._label(block) if block.name else f"^new{super()._label(block)}"

    def spell_op(self, op: Operation) -> str:
        """A subclass may write an op differently. It must `mark` any other values that it names."""
        return super().operation(op)

    def mark(self, values: Iterable[Value]) -> None:
        for value in values:
            if value not in self._names:
                self._names[value], value.name = value.name, f"{_VALUE}{len(self._names):06x}"

    def _cut(self, text: str) -> list[Line]:
        values, open_ops, lines = list(self._names), self._ops[:1], []
        for line in text.split("\n"):
            first, *rest = _MARK.split(line)
            op = open_ops[-1]
            pieces: list[str | Value] = [printable(first)]
            for kind, digits, following in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
                if kind == _VALUE:
                    pieces.append(values[int(digits, 16)])
                elif kind == _START:
                    open_ops.append(op := self._ops[int(digits, 16)])
                else:
                    open_ops.pop()
                pieces.append(printable(following))
            lines.append(Line(op, tuple(filter(None, pieces))))
        return lines
