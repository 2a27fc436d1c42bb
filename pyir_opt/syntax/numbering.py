"""Names every value and block as mlir-opt would, for CHECK lines that were written against it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

from pyir_opt.ir import Operation, Region, Value
from pyir_opt.ir.names import name_group

_NOT_IN_A_NAME = re.compile(r"[^\w$.-]", re.ASCII)


def renumber(root: Operation, generic: bool) -> None:
    """In the generic form, ops suggest no names and no number is used twice."""
    _Numbering(generic).name_regions([root])


class _Numbering:
    def __init__(self, generic: bool) -> None:
        self.generic = generic
        self.values = self.arguments = self.clashes = 0
        self.visible: set[str] = set()
        self.claimed: list[str] = []
        """The names that the current region has taken, which go out of scope with it."""

    def name_regions(self, ops: Sequence[Operation]) -> None:
        """Names the ops' regions from last to first, and each before the regions inside it."""
        counters = self.values, self.arguments, self.clashes
        for region in reversed([region for op in ops for region in op.regions]):
            if not self.generic:
                self.values, self.arguments, self.clashes = counters
            claimed = self.claimed = []
            self.name_regions(self._name_region(region))
            self.visible.difference_update(claimed)

    def _name_region(self, region: Region) -> list[Operation]:
        """Names the region's own blocks and values, and returns its ops."""
        ops = []
        for number, block in enumerate(region.blocks):
            block.name = f"^bb{number}"
            if number:
                for arg in block.args:
                    arg.name = self._next_number()
            else:
                self._name_entry_arguments(block.args, region.op)
            for op in block.ops:
                self._name_results(op)
                ops.append(op)
        return ops

    def _name_entry_arguments(self, args: Sequence[Value], owner: Operation | None) -> None:
        hint = owner.defn.argument_hint if owner and not self.generic else None
        hints = hint(owner) if hint and owner else ()
        for arg in args:
            if arg.index < len(hints):
                arg.name = self._claim(hints[arg.index])
            else:
                arg.name = self._claim(f"arg{self.arguments}")
                self.arguments += 1

    def _name_results(self, op: Operation) -> None:
        hint = op.defn.result_hint if op.results and not self.generic else None
        hints = hint(op) if callable(hint) else [hint] if hint else []
        if len(hints) == len(op.results):
            # Neighbours with the same hint form a group, as in `%sizes:2`.
            for name, group in groupby(op.results, lambda result: hints[result.index]):
                name_group(list(group), self._claim(name))
        else:
            name_group(op.results, self._claim(hints[0]) if hints else self._next_number())

    def _next_number(self) -> str:
        self.values += 1
        return f"%{self.values - 1}"

    def _claim(self, hint: str) -> str:
        name = stem = "%" + _NOT_IN_A_NAME.sub("_", hint)
        while name in self.visible:
            name = f"{stem}_{self.clashes}"
            self.clashes += 1
        self.visible.add(name)
        self.claimed.append(name)
        return name
