"""Which ops a pass has changed.

The answer comes from the IR itself, not from the Rewriter, so it is also right for a pass that
edits ops directly and tells no one.
"""

from __future__ import annotations

from pyir_opt.ir import Operation, traits


class Snapshot:
    """The state of each op of a module at one moment."""

    def __init__(self, module: Operation) -> None:
        self._states = {op: _state(op) for op in module.walk()}

    def changes_since(self, earlier: Snapshot) -> list[Operation]:
        """The ops that were erased, edited or moved, and then those that were added."""
        old, new = earlier._states, self._states
        return [op for op in old | new if old.get(op) != new.get(op)]


def _state(op: Operation) -> tuple[object, ...]:
    """All that decides what the op does, apart from the ops inside it. Names do not count."""
    is_ordered = op.parent and not op.parent.defn.traits & traits.SYMBOL_TABLE
    return (
        op.defn,
        op.attrs,
        op.successors,
        op.block,
        op.previous if is_ordered else None,
        [(value, value.type) for value in (*op.operands, *op.results)],
        [[(block, *block.args, *block.arg_types) for block in one.blocks] for one in op.regions],
    )
