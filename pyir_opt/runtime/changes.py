"""Which ops a pass has changed.

The answer comes from the IR itself, not from the Rewriter, so it is also right for a pass that
edits ops directly and tells no one.
"""

from __future__ import annotations

from typing import NamedTuple

from pyir_opt.ir import Block, Operation, traits


class Snapshot:
    """The state of each op of a module at one moment."""

    def __init__(self, module: Operation) -> None:
        self._states = {op: _state(op) for op in module.walk()}

    def changes_since(self, earlier: Snapshot) -> list[Operation]:
        """Returns the ops that were erased, edited or moved, and then those that were added."""
        old, new = earlier._states, self._states
        return [op for op in old | new if old.get(op) != new.get(op)]

    def is_edited_since(self, earlier: Snapshot, op: Operation) -> bool:
        """Whether the op is in both snapshots and has changed in more than its position."""
        old, new = earlier._states.get(op), self._states.get(op)
        return bool(old and new and old.computation != new.computation)


class _State(NamedTuple):
    """All that decides what an op does, apart from the ops inside it. Names do not count."""

    position: tuple[Block | None, Operation | None]
    computation: tuple[object, ...]


def _state(op: Operation) -> _State:
    is_ordered = op.parent and not op.parent.defn.traits & traits.SYMBOL_TABLE
    values = [(value, value.type) for value in (*op.operands, *op.results)]
    blocks = [[(one, *one.args, *one.arg_types) for one in region.blocks] for region in op.regions]
    position = op.block, op.previous if is_ordered else None
    return _State(position, (op.defn, op.attrs, op.successors, values, blocks))
