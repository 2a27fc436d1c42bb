"""What became of what in one rewrite.

The Rewriter notes each edit that it makes, so no pass has to describe its own work. Fusing
`%a = exp(%x)` into `%b = neg(%a)` takes those two ops, leaves one `linalg.generic` to stand for
them, and replaces `%b` with that op's result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pyir_opt.ir import Operation, Origin, Value

Edit = tuple[Literal["built", "changed", "rewired", "erased"], Operation]
"""What was done to an op. `rewired` means only that one of its operands was replaced."""


class Rewrite(NamedTuple):
    """The record that hooks get. It is valid only until the next rewrite edits the same ops."""

    name: str
    origin: Origin
    """The place in the input of the op at which it happened."""
    edits: Sequence[Edit]
    replacements: dict[Value, Value]
    """Maps each replaced value to its replacement, which may have been replaced in turn."""
    absorbed: dict[Operation, Operation]
    """Maps each op that was fused or merged into another to that other op."""

    @property
    def taken(self) -> list[Operation]:
        """The existing ops that the rewrite erased, changed or moved."""
        built = self._ops("built")
        return _outermost([op for op in self._ops("changed", "erased") if op not in built])

    @property
    def made(self) -> list[Operation]:
        """The ops that now stand for those: the new ones, and the changed ones that remain."""
        return _outermost([op for op in self._ops("built", "changed") if op.block])

    def stand_in(self, value: Value) -> Value | None:
        """The value that now has this one's elements: itself, a replacement, or None.

        A result that was fused away has none. `absorbed` tells which op now does its work.
        """
        while not value.exists and value in self.replacements:
            value = self.replacements[value]
        return value if value.exists else None

    def _ops(self, *kinds: str) -> dict[Operation, None]:
        return {op: None for kind, op in self.edits if kind in kinds}


def _outermost(ops: list[Operation]) -> list[Operation]:
    """Leaves out the ops that are inside others of the list, such as the body of a fused op."""
    listed = set(ops)

    def is_inside_another(op: Operation) -> bool:
        parent = op.parent
        return parent is not None and (parent in listed or is_inside_another(parent))

    return [op for op in ops if not is_inside_another(op)]


def only_built(edits: Sequence[Edit]) -> dict[Operation, None] | None:
    """The ops that these edits built, or None if they also touched an op that was there before."""
    built = {op: None for kind, op in edits if kind == "built"}
    return built if all(op in built for _, op in edits) else None
