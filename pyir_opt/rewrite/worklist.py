"""Applies rules until none fires, looking again only at the ops near each change.

A rule that returns a replacement need not think of buffers. The worklist asks `can_replace`, and on
a refusal it erases what the rule built, and keeps the reason for a remark.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pyir_opt.buffers.accesses import reads_elements
from pyir_opt.buffers.legality import ALLOWED, Verdict, can_read, can_replace
from pyir_opt.ir import Block, Memo, OpDef, Operation, Value, traits
from pyir_opt.rewrite.record import only_built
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
    def __init__(
        self, rules: Sequence[Rule] | Callable[[OpDef], Sequence[Rule]], rw: Rewriter
    ) -> None:
        """The rules may be a function that finds them when a kind of op is first met."""
        find = rules if callable(rules) else lambda _: rules
        self.rw = rw
        self.skips: Callable[[Block], bool] = lambda _: False
        """No rule starts from an op in a block for which this is true."""
        self.budget = 0
        """The rewrites still allowed. Running out means that rules undo one another."""
        self._new_constants: list[Operation] = []
        self.rules_for: Memo[OpDef, list[Rule]] = Memo(
            lambda defn: [rule for rule in find(defn) if rule.starts_from(defn)]
        )
        self.pending: dict[Operation, None] = {}
        """A stack without repeats."""
        self.pending_wide: dict[Operation, None] = {}
        """The same for wide ops. It is used only while `pending` is empty."""
        self.misses: dict[Operation, list[Miss]] = {}
        """Why rules declined at each op's last visit. An earlier reason may no longer hold."""

    def run(self, ops: Sequence[Operation]) -> None:
        """Start from these ops, in order, and follow the changes wherever they lead."""
        self.budget += _REWRITES_PER_OP * len(ops)
        self.misses.clear()
        self.revisit(ops)
        for op, misses in self.misses.items():
            for miss in misses if op.block else ():
                self.rw.remark(op, miss.reason)

    def revisit(self, ops: Sequence[Operation]) -> None:
        """After `run`, look again at some ops."""
        self._push(ops)
        settled: set[Operation | None] = set()  # The ops visited since the last rewrite.
        while stack := self.pending or self.pending_wide:
            op, _ = stack.popitem()
            if not self._is_open(op):
                continue
            if op.defn.traits & traits.TERMINATOR and op.parent not in settled:
                self._push_parent(op)
            settled.add(op)
            if (rules := self.rules_for[op.defn]) and (fired := self._visit(op, rules)):
                settled.clear()
                self._push(self.rw.take_touched())
                self.budget -= 1
                if self.budget < 0:
                    raise RuntimeError(f"the rules never settle; the last was '{fired.name}'")

    def take_new_constants(self) -> list[Operation]:
        """The constants that rules have built since the last call."""
        constants, self._new_constants = self._new_constants, []
        return constants

    def sweep(self, rule: Rule, ops: Sequence[Operation]) -> None:
        """Tries one rule on each op in turn, and leaves it to the caller to follow the changes."""
        for op in ops:
            if self._is_open(op):
                self._visit(op, [rule])

    def _is_open(self, op: Operation) -> bool:
        """Whether the op is still there, in a block that rules may rewrite."""
        if not (block := op.block) or self.skips(block):
            return False
        return not ((parent := block.parent) and parent.defn.traits & traits.FIXED_BODY)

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

    def _visit(self, op: Operation, rules: Sequence[Rule]) -> Rule | None:
        """Tries the rules on the op until one fires, and returns that one."""
        rw = self.rw
        self.misses.pop(op, None)
        if op.defn.traits & traits.IN_PLACE and rw.aliases.updates_argument(op):
            return None  # A rule would take it for the plain op, and could lose its write.
        # This is `rw.before(op)`, less its test for a fixed body, which `_is_open` has made.
        rw.block, rw.following, rw.origin = op.block, op, op.origin
        earlier_edits, changed = len(rw.edits), rw.changed
        for rule in rules:
            outcome = rule.function(op, rw)
            if outcome is None:
                continue
            if outcome is op:
                rw.touch(op)
            elif isinstance(outcome, Miss):
                self.misses.setdefault(op, []).append(outcome)
                continue
            elif verdict := self._may_replace(op, values := _values_of(outcome), earlier_edits):
                rw.replace(op, values)
            else:
                rw.discard(earlier_edits)
                rw.changed = changed
                miss = Miss(f"{rule.name} is not applied: {verdict.reason}")
                self.misses.setdefault(op, []).append(miss)
                continue
            built = (new for edit, new in rw.edits if edit == "built")
            self._new_constants += [new for new in built if new.defn.traits & traits.CONSTANT]
            rw.commit(rule.name, op, rule.summary)
            return rule
        return None

    def _may_replace(self, op: Operation, values: Sequence[Value], earlier_edits: int) -> Verdict:
        """Asks for a rule that has only built ops. One that edits others must have asked first."""
        aliases, built = self.rw.aliases, only_built(self.rw.edits[earlier_edits:])
        if built is None:
            return ALLOWED
        for old, new in zip(op.results, values, strict=True):
            if not (verdict := can_replace(aliases, old, new)):
                return verdict
        for reader in built:
            for value in () if reader.defn.traits & traits.VIEW else reader.operands:
                was_read = op in value.users and reads_elements(op, value)
                is_read = value.op not in built and not was_read and reads_elements(reader, value)
                if is_read and not (verdict := can_read(aliases, value, op)):
                    return verdict
        return self.rw.keeps_roles(op.results, values)


def _values_of(outcome: Operation | Value | Sequence[Value]) -> Sequence[Value]:
    if isinstance(outcome, Operation):
        return outcome.results
    return [outcome] if isinstance(outcome, Value) else outcome
