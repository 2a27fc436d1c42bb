"""`--print-rewrites`: one small diff for each rewrite, from the Rewriter's record.

The record names the ops that were edited, but an erased op can no longer be printed. So each op's
text is kept from the start of the pass, and printed again only when a rewrite edits that op.

A new value gets its name when the pass ends. The diffs wait until then, and so use the same names
as the pass's output.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pyir_opt.buffers.accesses import has_scalar_body
from pyir_opt.debug.alignment import align
from pyir_opt.debug.compact import CompactPrinter
from pyir_opt.debug.diff import hunks
from pyir_opt.debug.lines import Line, LinePrinter
from pyir_opt.debug.listing import BriefAliases
from pyir_opt.debug.painting import painter_for
from pyir_opt.ir import Module, Operation, Value, traits
from pyir_opt.rewrite import Instrumentation, Rewrite, Step
from pyir_opt.syntax import PrintOptions

_AT_EACH_END = 3
"""A heading shortens a long list to this many names from its start and from its end."""
_LONGEST_BODY = 100
"""A longer body is left out, or showing each fusion of a long chain would take quadratic time."""


class Text(NamedTuple):
    """An op as it was at one moment."""

    lines: list[Line]
    results: tuple[Value, ...]
    name: str
    is_leaf: bool
    """Whether it is a constant or an empty tensor, which a heading leaves out if it can."""
    order: int


Texts = dict[Operation, Text]


class Change(NamedTuple):
    rule: str
    label: str
    """The pass, and the rewrite's number."""
    taken: list[Value | str]
    """The results of the ops that it started from, and the names of those that have none."""
    made: list[Value | str]
    old: list[Text]
    new: list[Text]


class RewritePrinter(Instrumentation):
    def __init__(self, passes: Collection[str], options: PrintOptions) -> None:
        self.passes = passes
        self.is_compact = options.is_compact
        options = options._replace(local_scope=True)
        self.generic = LinePrinter(options._replace(generic=True), BriefAliases(options))
        full = LinePrinter(options, BriefAliases(options))
        self.printer = CompactPrinter(options, {}) if options.is_compact else full
        self.painter = painter_for(options.is_compact)
        self.count = 0
        """The rewrites so far, in all passes, as `--rewrite-limit` counts them."""
        self.texts: Texts = {}
        self.owners: dict[Operation, Operation] = {}
        """For each op, the one whose text has it: itself, unless it is in a scalar body."""
        self.changes: list[Change] = []
        self.made_up: dict[Value, str] = {}
        """Names for the values that came and went within a pass, and never got one."""

    def before_pass(self, step: Step, module: Module) -> None:
        self.texts, self.owners = {}, {}
        if step.name in self.passes:
            self.owners = {op: _owner(op) for op in module.walk()}
            self._remember(dict.fromkeys(self.owners.values()))

    def after_rewrite(self, step: Step, rewrite: Rewrite) -> None:
        self.count += 1
        if step.name in self.passes:
            self._note(rewrite, f"{step.name}, rewrite {self.count}")

    def after_repair(self, step: Step, rewrite: Rewrite) -> None:
        if step.name in self.passes:
            self._note(rewrite, f"{step.name}, repair")

    def after_pass(self, step: Step, module: Module, changed: bool) -> None:
        for change in self.changes:
            print("\n".join(self._spell(change)), file=sys.stderr)
        self.changes = []

    def after_failure(self, step: Step, module: Module) -> None:
        self.after_pass(step, module, True)

    # ---- During the pass

    def _note(self, rewrite: Rewrite, label: str) -> None:
        old, new = self._edited_texts(rewrite)
        fused = [guest for guest, host in rewrite.absorbed.items() if host in new]
        replaced = (value for text in old.values() for value in text.results)
        stand_ins = [value for value in map(rewrite.stand_in, replaced) if value]
        # An op may also be fused as a copy, which was never in the module.
        copies = [value for op in fused if op not in old for value in op.results]
        olds, news = _in_order(old), _in_order(new)
        taken = [*copies, *_headline(olds)]
        # No formula changes when a constant moves out of it, but the constant is not new.
        taken = taken or [value for op in rewrite.taken if op in new for value in op.results]
        shown = {line.op for text in news for line in text.lines}
        made = [*_headline(news), *(value for value in stand_ins if value.op not in shown)]
        self.changes.append(Change(rewrite.name, label, taken, made, olds, news))

    def _edited_texts(self, rewrite: Rewrite) -> tuple[Texts, Texts]:
        """Brings the texts up to date, and returns those worth showing, before and after."""
        edited = self._owners_of(op for kind, op in rewrite.edits if kind != "rewired")
        rewired = self._owners_of(op for kind, op in rewrite.edits if kind == "rewired")
        for op in dict.fromkeys(op for _, op in rewrite.edits if op.block):
            owner = _owner(op)
            self.owners.update(dict.fromkeys([op] if op is owner else op.walk(), owner))
        before = {op: self.texts.pop(op) for op in edited | rewired if op in self.texts}
        self._remember([op for op in edited | rewired if op.block and _owner(op) is op])
        built = {op for op in edited if op in self.texts and op not in before}
        inside_built = {op for op in edited if not built.isdisjoint(_ancestors(op))}
        shown = [
            op for op in edited if op in inside_built or _differ(before.get(op), self.texts.get(op))
        ]
        shown = shown or list(edited or rewired)  # It only moved ops, or only replaced operands.
        # A new loop or group is shown with all that it holds, and an old one as `{ ... }`.
        after = {
            op: self._text(op, whole=True) if op in built else self.texts[op]
            for op in shown
            if op in self.texts and op not in inside_built
        }
        return {op: before[op] for op in shown if op in before}, after

    def _owners_of(self, ops: Iterable[Operation]) -> dict[Operation, None]:
        """The owners that these ops had, and those that they have now."""
        return {owner: None for op in ops for owner in (self.owners.get(op, op), _owner(op))}

    def _remember(self, owners: Iterable[Operation]) -> None:
        for owner in owners:
            self.texts[owner] = self._text(owner, whole=_is_short_kernel(owner))

    def _text(self, op: Operation, *, whole: bool) -> Text:
        try:
            lines = self.printer.lines(op, whole=whole)
        except Exception:  # A faulty pass may leave an op that only the generic form can show.
            lines = self.generic.lines(op, whole=whole)
        is_leaf = bool(op.defn.traits & (traits.CONSTANT | traits.UNSET))
        return Text(lines, op.results, op.name, is_leaf, op.order)

    # ---- After the pass

    def _spell(self, change: Change) -> Iterator[str]:
        taken, made = self._listed(change.taken), self._listed(change.made)
        yield self.painter.title(f"=== {change.rule}: {taken} -> {made}  [{change.label}]")
        rows = align(self._rows(change.old), self._rows(change.new))
        parts = [hunk.rows for hunk in hunks(rows)] or [rows]  # An op that only moved is unchanged.
        for number, part in enumerate(parts):
            yield from [self.painter.heading("@@")] if number else []
            yield from self.painter.rows(part)

    def _listed(self, items: list[Value | str]) -> str:
        names = [one if isinstance(one, str) else self._name(one) for one in dict.fromkeys(items)]
        if len(names) > 2 * _AT_EACH_END + 1:
            names[_AT_EACH_END:-_AT_EACH_END] = ["..."]
        return ", ".join(names) or "nothing"

    def _rows(self, texts: list[Text]) -> list[str]:
        rows = []
        for text in texts:
            values = [value for line in text.lines for value in line.values]
            # An op's results are not in scope in its regions, so they may share names with those.
            apart = text.results if len({line.op for line in text.lines}) > 1 else ()
            names = self._distinct_names(value for value in values if value not in apart)
            names |= self._distinct_names(apart)
            lines = [line.spell(names.__getitem__) for line in text.lines]
            rows += ["\n".join(lines)] if self.is_compact else lines
        return rows

    def _distinct_names(self, values: Iterable[Value]) -> dict[Value, str]:
        """Within a pass two values may have one name. The second is then `%x'2`, and so on."""
        names, counts = {}, Counter[str]()
        for value in dict.fromkeys(values):
            counts[name := self._name(value)] += 1
            names[value] = name if counts[name] == 1 else f"{name}'{counts[name]}"
        return names

    def _name(self, value: Value) -> str:
        return value.name or self.made_up.setdefault(value, f"%new'{len(self.made_up) + 1}")


def _owner(op: Operation) -> Operation:
    """The outermost op around this one whose body is scalar, or else the op itself."""
    return [op, *filter(has_scalar_body, _ancestors(op))][-1]


def _is_short_kernel(op: Operation) -> bool:
    """It walks only as far as the limit, which `Block.ops` would not."""
    if not (has_scalar_body(op) and op.blocks):
        return False
    inner = op.body.first
    for _ in range(_LONGEST_BODY):
        inner = inner and inner.next
    return inner is None


def _ancestors(op: Operation) -> Iterator[Operation]:
    while parent := op.parent:
        yield (op := parent)


def _differ(old: Text | None, new: Text | None) -> bool:
    before, after = ([line.pieces for line in text.lines] if text else [] for text in (old, new))
    return before != after


def _in_order(texts: Texts) -> list[Text]:
    return sorted(texts.values(), key=lambda text: text.order)


def _headline(texts: list[Text]) -> list[Value | str]:
    chosen = [text for text in texts if not text.is_leaf] or texts
    return [item for text in chosen for item in text.results or [text.name]]
