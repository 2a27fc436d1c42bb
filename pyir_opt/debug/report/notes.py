"""Turns a pass's rewrites, remarks and error into notes, each of which is shown under one op."""

from __future__ import annotations

from collections.abc import Sequence
from traceback import walk_tb
from typing import Any, Literal, NamedTuple

from pyir_opt.buffers.accesses import has_scalar_body
from pyir_opt.debug.report.lineage import Lineage, Place, Snapshot
from pyir_opt.ir import IRError, Operation, Origin, Value, traits
from pyir_opt.ir.diagnostics import printable_lines
from pyir_opt.ir.source import NOWHERE
from pyir_opt.rewrite import PassCrash, Remark, Rewrite

_MOST_NAMES = 5

Kind = Literal["rewrite", "repair", "remark", "declined", "error"]
Results = dict[Operation, tuple[Value, ...]]
"""Some ops, each with the results that it had at the time."""


class Note(NamedTuple):
    kind: Kind
    place: Place
    text: str
    rule: str = ""
    outcome: str = ""
    """What became of what in a rewrite, such as `%4, %5 → %5`."""
    ops: Sequence[int] = ()
    """The ops that a rewrite took and made."""

    def as_data(self) -> dict[str, Any]:
        texts = {"text": self.text, "rule": self.rule, "outcome": self.outcome}
        shown = {key: printable_lines(text) for key, text in texts.items()}
        return {"kind": self.kind, **shown, "ops": self.ops}


class _Record(NamedTuple):
    """What is kept of a rewrite until the pass ends, and its new values have names."""

    kind: Kind
    rule: str
    origin: Origin
    taken: Results
    made: Results
    remarks: Sequence[Remark]


class Notebook:
    """Collects the notes of one pass."""

    def __init__(self) -> None:
        self.records: list[_Record] = []
        self.remarks: list[Remark] = []
        """Those since the last rewrite. They belong to the next one, if there is one."""
        self.refusals: list[Remark] = []

    def add_remark(self, remark: Remark) -> None:
        (self.refusals if remark.declined else self.remarks).append(remark)

    def add_rewrite(self, kind: Kind, rewrite: Rewrite) -> None:
        taken, made = ({op: op.results for op in ops} for ops in (rewrite.taken, rewrite.made))
        self.records.append(_Record(kind, rewrite.name, rewrite.origin, taken, made, self.remarks))
        self.remarks = []

    def notes(self, lineage: Lineage) -> list[Note]:
        """Call it once the pass has ended. The rewrites come first, in their order."""
        notes = [_rewrite_note(record, lineage) for record in self.records]
        for op, message, declined in (*self.remarks, *self.refusals):
            place = lineage.place([op], op.origin, lineage.after, lineage.before)
            notes.append(Note("declined" if declined else "remark", place, message))
        return notes


def _rewrite_note(record: _Record, lineage: Lineage) -> Note:
    """The note goes under the op at which the rewrite happened, where that was before the pass."""
    before, after = lineage.before, lineage.after
    ops = sorted(record.taken | record.made, key=lambda op: op.origin is not record.origin)
    taken = _names({op: record.taken[op] for op in ops if op in record.taken}, before, after)
    made = _names(record.made, after, before)
    return Note(
        record.kind,
        lineage.place(ops, record.origin, before, after),
        "; ".join(remark.message for remark in record.remarks),
        record.rule,
        f"{taken} → {made}" if taken and made and taken != made else taken or made,
        [lineage.numbers[op] for op in ops if op in lineage.numbers],
    )


def _names(ops: Results, first: Snapshot, second: Snapshot) -> str:
    """Names the results that a listing has. Those of minor ops are left out if there are others."""
    major, minor = list[str](), list[str]()
    for op, results in ops.items():
        state = first.ops.get(op) or second.ops.get(op)
        is_scalar = state and state.parent and has_scalar_body(state.parent)
        is_minor = is_scalar or op.defn.traits & (traits.CONSTANT | traits.UNSET)
        values = results[: _MOST_NAMES + 1]
        found = (first.names.get(value) or second.names.get(value) for value in values)
        (minor if is_minor else major).extend(filter(None, found))
    names = list(dict.fromkeys(major or minor))
    return ", ".join(names[:_MOST_NAMES] + ["…"] * (len(names) > _MOST_NAMES))


def error_note(error: IRError | PassCrash, lineage: Lineage) -> Note:
    """A diagnostic has a place in the input. For an exception, the stack tells the op at hand."""
    cause = error.__cause__ if isinstance(error, PassCrash) and error.__cause__ else error
    if isinstance(cause, IRError):
        ops, origin = [], cause.diagnostic.origin
        # The note is at the op, so the diagnostic's own place and excerpt are not needed.
        message = str(error).replace(str(cause), cause.diagnostic.message)
    else:
        at_hand = [frame.f_locals.get("op") for frame, _ in walk_tb(cause.__traceback__)]
        ops = [op for op in reversed(at_hand) if isinstance(op, Operation)]
        message, origin = str(error), ops[0].origin if ops else NOWHERE
    return Note("error", lineage.place(ops[:1], origin, lineage.after), message)
