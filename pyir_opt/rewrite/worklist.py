"""Applies rules until none fires, looking again only at the ops near each change."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from pyir_opt.ir import Block, Memo, OpDef, Operation, Value, traits
from pyir_opt.ir.aliasing import updated_values, writable_arguments
from pyir_opt.rewrite.rules import Miss, Rule

if TYPE_CHECKING:
    from pyir_opt.rewrite.rewriter import Rewriter

_REWRITES_PER_OP = 100
"""Far more than rules that make progress ever need."""

_WIDE = 32
"""An op with more operands, results and regions than this is visited after all others.

A visit takes time in proportion to the op's width, and each change to one of its operands asks for
another. By waiting, the op sees all those changes in one visit.
"""


class Worklist:
    def __init__(self, rules: Sequence[Rule], rw: Rewriter, spared: Container[Block] = ()) -> None:
        self.rw = rw
        self.spared = spared
        """No rule starts from an op of these blocks."""
        self.budget = 0
        """The rewrites still allowed. Running out means that rules undo one another."""
        self.rules_for: Memo[OpDef, list[Rule]] = Memo(
            lambda defn: [rule for rule in rules if rule.starts_from(defn)]
        )
        self.updated: Memo[Operation, set[Value]] = Memo(
            lambda function: updated_values(writable_arguments(function))
        )
        self.pending: dict[Operation, None] = {}
        """A stack without repeats."""
        self.pending_wide: dict[Operation, None] = {}
        """The same for wide ops. It is used only while `pending` is empty."""
        self.misses: dict[Operation, list[Miss]] = {}
        """From each op's last visit: an earlier miss may no longer hold."""

    def run(self, ops: Sequence[Operation]) -> None:
        """Start from these ops, in order, and follow the changes wherever they lead."""
        self.budget += _REWRITES_PER_OP * len(ops)
        self.revisit(ops)
        for op, misses in self.misses.items():
            for miss in misses if op.block else ():
                self.rw.remark(op, miss.reason)

    def revisit(self, ops: Sequence[Operation]) -> None:
        """After `run`, look again at some ops."""
        self._push(ops)
        while stack := self.pending or self.pending_wide:
            op, _ = stack.popitem()
            if not op.block or op.block in self.spared:
                continue
            if op.defn.traits & traits.TERMINATOR:
                self._push_parent(op)
            if fired := self._visit(op):
                self._push(self.rw.take_touched())
                self.budget -= 1
                if self.budget < 0:
                    raise RuntimeError(f"the rules never settle; the last was '{fired.name}'")

    def _push(self, ops: Sequence[Operation]) -> None:
        """The first op will be visited first."""
        for op in reversed(ops):
            if self.rules_for[op.defn] or op.defn.traits & traits.TERMINATOR:
                is_wide = len(op.operands) + len(op.results) + len(op.regions) > _WIDE
                (self.pending_wide if is_wide else self.pending)[op] = None

    def _push_parent(self, terminator: Operation) -> None:
        """A change to what a region yields may let a rule fire on the op that has the region."""
        if (parent := terminator.parent) and not parent.defn.traits & traits.ISOLATED:
            self._push([parent])

    def _is_update(self, twin: Operation) -> bool:
        """Whether it writes to a writable argument. No rule loses such a write, so we ask once."""
        return not self.updated[twin.function].isdisjoint(twin.results)

    def _visit(self, op: Operation) -> Rule | None:
        """The first rule that fires."""
        rw = self.rw
        self.misses.pop(op, None)
        if op.defn.traits & traits.IN_PLACE and self._is_update(op):
            return None  # whatever replaced it would not write there
        rw.before(op)
        for rule in self.rules_for[op.defn]:
            outcome = rule.function(op, rw)
            if outcome is None:
                continue
            if isinstance(outcome, Miss):
                self.misses.setdefault(op, []).append(outcome)
                continue
            if outcome is op:
                rw.touch(op)
            else:
                rw.replace(op, [outcome] if isinstance(outcome, Value) else outcome)
            rw.commit(rule.name, op, rule.summary)
            return rule
        return None
