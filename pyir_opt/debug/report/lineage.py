"""Follows ops and values through a pipeline, by identity and by the Rewriter's record.

Each op and each value gets a number, which it keeps wherever it moves and whatever it is called.
A new one takes over the number of one that is gone in just two cases:

- A rewrite replaced the old op's result with the new op's, and it has the same name. To a reader,
  that op was edited.
- A step replaced a whole function, as one that prints the module and parses it again does. No
  record tells what became of the ops inside, so they are paired by their kinds and their order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

from pyir_opt.debug.alignment import align
from pyir_opt.ir import Attribute, DictAttr, Module, Operation, Origin, Value
from pyir_opt.ir.symbols import SYM_NAME
from pyir_opt.rewrite import Rewrite

_MOST_HEIRS = 4
"""Keeps the cost linear where many values are fused into an op with many results."""


class Place(NamedTuple):
    """An op, by its number, in one of the listings."""

    listing: int
    op: int


class Fate(NamedTuple):
    """What became of a value that a pass removed."""

    value: int
    rewrite: int | None
    """The rewrite that removed it, counted from the start of the pass, if the record tells."""
    replacement: int | None
    hosts: Sequence[int]
    """If nothing replaced it, the results of the op that it was fused into."""


class OpState(NamedTuple):
    name: str
    parent: Operation | None
    attrs: DictAttr
    operands: Sequence[Value]
    results: Sequence[Value]
    arguments: Sequence[Value]
    """Those of all its blocks."""

    @staticmethod
    def of(op: Operation) -> OpState:
        arguments = [arg for block in op.blocks for arg in block.args] if op.regions else ()
        return OpState(op.name, op.parent, op.attrs, tuple(op.operands), op.results, arguments)

    @property
    def defined(self) -> Sequence[Value]:
        return (*self.results, *self.arguments)

    def describe(self) -> str:
        """Tells it from most other ops, without the names, which another printer chooses anew.

        In a model, most ops differ from many others only in which of the arguments they read.
        """
        sources = [value.op.name if value.op else value.index for value in self.operands]
        return f"{self.name} {id(self.attrs)} {[id(one.type) for one in self.results]} {sources}"


class Snapshot:
    """What must still be known of a module after a pass has edited it."""

    def __init__(self, module: Module, listing: int) -> None:
        self.module = module
        self.listing = listing
        """How many snapshots came before it."""
        self.ops = {op: OpState.of(op) for op in module.walk()}
        """In the order of the text."""
        self.names = {value: value.name for state in self.ops.values() for value in state.defined}
        self.functions: dict[Attribute | None, list[Operation]] = defaultdict(list)
        """By its symbol, each op that is directly in the module, followed by those inside it."""
        for op in module.children:
            self.functions[op.attrs.by_name.get(SYM_NAME.name)] += op.walk()

    def everything(self) -> Iterator[Operation | Value]:
        return chain(self.ops, self.names)

    @cached_property
    def op_from(self) -> dict[int, Operation]:
        """Maps an offset in the input to the last of the outermost ops that were made from it."""
        return {
            op.origin.offset: op
            for op, state in self.ops.items()
            if state.parent and op.origin.source and state.parent.origin.offset != op.origin.offset
        }


class Lineage:
    def __init__(self, module: Module) -> None:
        self.before = self.after = Snapshot(module, 0)
        """The module before and after the last pass."""
        self.numbers: dict[Operation | Value, int] = {}
        self._unused_numbers = count()
        self._number_the_rest()

        # These three hold the record of the current pass, in the order of its rewrites.
        self._replacements: dict[Value, Sequence[Value]] = {}
        self._successors: dict[Value, Sequence[Value]] = {}
        """The replacements again, except that a fused op's results lead to those of its host."""
        self._removed_by: dict[Operation | Value, int] = {}

    def add_rewrite(self, index: int, rewrite: Rewrite) -> None:
        """Takes in the record of the current pass's rewrite with this index."""
        replaced = {old: [new] for old, new in rewrite.replacements.items()}
        fused = {
            result: host.results[:_MOST_HEIRS]
            for guest, host in rewrite.absorbed.items()
            for result in guest.results
            if result not in replaced
        }
        _append(self._replacements, replaced)
        _append(self._successors, replaced | fused)
        erased = [op for kind, op in rewrite.edits if kind == "erased"]
        self._removed_by |= dict.fromkeys([*erased, *replaced, *fused], index)

    def end_pass(self, module: Module, changed: bool) -> list[Fate]:
        """Numbers what the pass made, and returns the fates of the values that it removed."""
        self.before = self.after
        if not changed:
            return []
        self.after = Snapshot(module, self.before.listing + 1)
        stand_ins = {old: ends[0] for old, ends in self._chain_ends(self._replacements).items()}
        self._follow_edited_ops(stand_ins)
        self._follow_replaced_functions()
        self._number_the_rest()
        fates = list(self._fates(stand_ins, self._chain_ends(self._successors)))
        self._replacements, self._successors, self._removed_by = {}, {}, {}
        return fates

    def place(self, ops: Sequence[Operation], origin: Origin, *snapshots: Snapshot) -> Place:
        """The first of the ops that a snapshot has, or else one from the origin, or the module."""
        found = [(one, op) for op in ops for one in snapshots if op in one.ops]
        if not found and origin.source:
            found = [(one, op) for one in snapshots if (op := one.op_from.get(origin.offset))]
        snapshot, op = found[0] if found else (snapshots[0], snapshots[0].module)
        return Place(snapshot.listing, self.numbers[op])

    def _chain_ends(self, steps: dict[Value, Sequence[Value]]) -> dict[Value, list[Value]]:
        """Maps each value that is gone to the remaining ones that its steps lead to, if any."""
        ends: dict[Value, list[Value]] = {}
        remaining = self.after.names
        for old, news in reversed(steps.items()):
            reached = chain(*([new] if new in remaining else ends.get(new, []) for new in news))
            if old not in remaining and (found := list(dict.fromkeys(reached))):
                ends[old] = found[:_MOST_HEIRS]
        return ends

    def _follow_edited_ops(self, stand_ins: dict[Value, Value]) -> None:
        for op, state in self.before.ops.items():
            is_followed = op in self.after.ops
            for old in state.results:
                new = stand_ins.get(old)
                if not new or new in self.numbers or new.name != self.before.names[old]:
                    continue
                self.numbers[new] = self.numbers[old]
                if new.op and new.op not in self.numbers and not is_followed:
                    self.numbers[new.op], is_followed = self.numbers[op], True

    def _follow_replaced_functions(self) -> None:
        before, after, numbers = self.before, self.after, self.numbers
        in_use = set(map(numbers.get, after.everything()))
        for symbol, ops in after.functions.items():
            if ops[0] in numbers:
                continue
            olds = [op for op in before.functions.get(symbol, ()) if numbers[op] not in in_use]
            for old, new in self._similar_ops(olds, [op for op in ops if op not in numbers]):
                numbers[new] = numbers[old]
                values = zip(before.ops[old].defined, after.ops[new].defined, strict=False)
                for earlier, later in values:
                    if earlier.type is later.type and numbers[earlier] not in in_use:
                        numbers.setdefault(later, numbers[earlier])

    def _similar_ops(
        self, olds: list[Operation], news: list[Operation]
    ) -> Iterator[tuple[Operation, Operation]]:
        before, after = self.before.ops, self.after.ops
        rows = align([before[op].describe() for op in olds], [after[op].describe() for op in news])
        unseen_olds, unseen_news = iter(olds), iter(news)
        for row in rows:
            old, new = row.old and next(unseen_olds), row.new and next(unseen_news)
            if old and new and before[old].name == after[new].name:
                yield old, new

    def _number_the_rest(self) -> None:
        for one in self.after.everything():
            if one not in self.numbers:
                self.numbers[one] = next(self._unused_numbers)

    def _fates(
        self, stand_ins: dict[Value, Value], heirs: dict[Value, list[Value]]
    ) -> Iterator[Fate]:
        numbers = self.numbers
        remaining = {numbers[value] for value in self.after.names}
        for value in self.before.names:
            if numbers[value] in remaining:
                continue
            rewrite = self._removed_by.get(value, self._removed_by.get(value.op or value))
            if value in stand_ins and heirs.get(value) == [stand_ins[value]]:
                yield Fate(numbers[value], rewrite, numbers[stand_ins[value]], ())
            else:
                hosts = [numbers[heir] for heir in heirs.get(value, ())]
                yield Fate(numbers[value], rewrite, None, hosts)


def _append(steps: dict[Value, Sequence[Value]], more: Mapping[Value, Sequence[Value]]) -> None:
    """Like `update`, but a key that was already there moves to the end."""
    for old, news in more.items():
        steps.pop(old, None)
        steps[old] = news
