"""The values that `scf` and `affine` ops carry: those that never vary, repeat or are unused.

Carried values may feed one another, so each rule decides about all of an op's values together,
with one dataflow analysis. That takes time in proportion to the size of the op.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass

from pyir_opt.buffers.aliases import Aliases
from pyir_opt.dialects.folds import Known, NotFolded, fold_constants, is_computable
from pyir_opt.ir import (
    NO_EFFECT,
    Attribute,
    Memo,
    OpDef,
    Operation,
    Value,
    constant_of,
    effect_of,
    traits,
    written_operands,
)
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.keys import SEGMENTS
from pyir_opt.ir.search import reachable
from pyir_opt.passes.canonicalize.regions import is_inside, is_overwritten
from pyir_opt.rewrite import Outcome, Rewriter, rule
from pyir_opt.transforms.folding import results_of

_CARRIERS = {
    "scf.if", "scf.index_switch", "scf.execute_region", "scf.for", "scf.while",
    "affine.if", "affine.for",
}  # fmt: skip


def _is_carrier(defn: OpDef) -> bool:
    return defn.name in _CARRIERS


@dataclass(eq=False)
class Lane:
    """One carried value, such as an `iter_arg` with its initial value, its yield and its result."""

    sources: list[tuple[Operation, int]]
    """The operands that feed it, by position. The op's own comes first."""
    receivers: list[Value]
    """The block argument and the result that it becomes, in that order."""

    @property
    def values(self) -> list[Value]:
        return [op.operands[position] for op, position in self.sources]


def _lanes(op: Operation) -> list[Lane]:
    """Receivers that the same operands feed, such as a loop's argument and result, are one lane."""
    if any(block.terminator.defn.traits & traits.UNKNOWN for block in op.blocks):
        return []
    sources: dict[Value, list[tuple[Operation, int]]] = defaultdict(list)
    for edge in flow_of(op):
        for position, receiver in zip(edge.positions, edge.receivers, strict=True):
            sources[receiver].append((edge.source, position))
    lanes: dict[Hashable, Lane] = {}
    for receiver, feeding in sources.items():
        lanes.setdefault(tuple(feeding), Lane(feeding, [])).receivers.append(receiver)
    return list(lanes.values())


def _erase_lanes(op: Operation, lanes: Collection[Lane], rw: Rewriter) -> None:
    sources = dict.fromkeys(source for lane in lanes for source in lane.sources)
    for feeder in dict.fromkeys(feeder for feeder, _ in sources):
        kept = [value for i, value in enumerate(feeder.operands) if (feeder, i) not in sources]
        if feeder.defn.segmented:  # The carried values are the last group.
            *bounds, _ = feeder[SEGMENTS]
            rw.set_attrs(feeder, feeder.attrs.updated(SEGMENTS((*bounds, len(kept) - sum(bounds)))))
        rw.set_operands(feeder, kept)
    rw.erase_values(op, {value for lane in lanes for value in lane.receivers})


@rule(_is_carrier)
def forward_invariants(op: Operation, rw: Rewriter) -> Outcome:
    """A carried value that is the same on every way through -> that value"""
    invariants = {
        lane: value
        for lane, value in _invariant_lanes(op).items()
        if all(rw.keeps_roles([receiver], [value]) for receiver in lane.receivers if receiver.op)
    }
    if not invariants:
        return None
    for lane, value in invariants.items():
        for receiver in lane.receivers:
            rw.replace_uses(receiver, value)
    _erase_lanes(op, invariants, rw)
    return op


def _invariant_lanes(op: Operation) -> dict[Lane, Value]:
    """The lanes that only one value can reach, if it is from outside the op, with that value.

    This works like constant propagation. A lane holds the first value that reaches it, and None
    once a different one does. It passes each of these two changes on to the lanes that it feeds.
    """
    lanes = _lanes(op)
    fed_by: dict[Value, list[Lane]] = {value: [] for lane in lanes for value in lane.receivers}
    arrivals: list[tuple[Lane, Value | None]] = []
    for lane in lanes:
        for value in lane.values:
            if value in fed_by:
                fed_by[value].append(lane)
            else:
                arrivals.append((lane, None if is_inside(value, op) else value))
    held: dict[Lane, Value | None] = {}
    for lane, arrival in arrivals:  # The loop also visits what is appended meanwhile.
        if lane in held and held[lane] in (arrival, None):
            continue
        held[lane] = None if lane in held else arrival
        arrivals += [(fed, held[lane]) for value in lane.receivers for fed in fed_by[value]]
    invariants = {lane: only for lane in lanes if (only := held.get(lane))}
    return invariants and invariants | _constant_lanes(op, lanes, invariants)


def _constant_lanes(
    op: Operation, lanes: list[Lane], found: dict[Lane, Value]
) -> dict[Lane, Value]:
    """The lanes that will keep their first constant, once the ops on the found lanes have folded.

    Leaving that to later visits would take one for each lane, if each is computed from another.
    """
    constants = {
        receiver: attr
        for lane, value in found.items()
        if (attr := constant_of(value))
        for receiver in lane.receivers
    }
    known = Known(lambda value: constants.get(value) or constant_of(value))
    fed_by: dict[Value, list[Lane]] = defaultdict(list)
    for lane in lanes:
        for value in lane.values if lane.sources[0][0] is op and lane not in found else ():
            fed_by[value].append(lane)
    more: dict[Lane, Value] = {}
    pending = list(constants)
    for value in pending:  # The loop also visits what is appended meanwhile.
        new: dict[Value, Attribute] = {}
        for lane in fed_by[value]:
            first, *others = map(known.constant, lane.values)
            if first and all(other is first for other in others):
                more[lane] = lane.values[0]
                new |= dict.fromkeys(lane.receivers, first)
        for user in value.users:
            if user.defn.traits & traits.ELEMENTWISE and (attr := _folded(user, known)):
                new[user.results[0]] = attr
        pending += [one for one in new if one not in constants]
        constants |= new
    return more


def _folded(op: Operation, known: Known) -> Attribute | None:
    """The constant that the op's first result would be computed as."""
    if not is_computable(op.defn):
        return None
    try:
        results = results_of(op, fold_constants(op, known, *op.operands))
    except NotFolded:
        return None
    return results[0] if results and isinstance(results[0], Attribute) else None


@rule(_is_carrier)
def merge_duplicates(op: Operation, rw: Rewriter) -> Outcome:
    """Two carried values that are fed the same values -> one"""
    firsts: dict[Hashable, Lane] = {}
    duplicates: dict[Lane, Lane] = {}
    for lane in _lanes(op):
        feeding = tuple((feeder, feeder.operands[position]) for feeder, position in lane.sources)
        if (first := firsts.setdefault(feeding, lane)) is not lane:
            receivers = (*first.receivers, *lane.receivers)
            if not any(is_overwritten(receiver, rw) for receiver in receivers):
                duplicates[lane] = first
    if not duplicates:
        return None
    for lane, first in duplicates.items():
        for receiver, kept in zip(lane.receivers, first.receivers, strict=True):
            rw.replace_uses(receiver, kept)
    _erase_lanes(op, duplicates, rw)
    return op


@rule(_is_carrier)
def erase_unneeded_values(op: Operation, rw: Rewriter) -> Outcome:
    """A carried value that reaches no used result and no effect -> nothing"""
    if not (lanes := _unneeded_lanes(op, rw.aliases)):
        return None
    for lane in lanes:
        # What still reads it is dead, and goes next. Until then, any value will do.
        rw.replace_uses(lane.receivers[0], lane.values[0])
    _erase_lanes(op, lanes, rw)
    return op


def _unneeded_lanes(op: Operation, aliases: Aliases) -> list[Lane]:
    lanes = [lane for lane in _lanes(op) if not any(r.op and r.users for r in lane.receivers)]
    # A loop's carried value may have users that only compute its next value. Such a lane can go
    # as well, since it has an initial value to give those users.
    carried = {lane.receivers[0]: lane for lane in lanes if lane.sources[0][0] is op}
    needed = _Dependences(op, aliases).needed_among(carried)
    return [
        lane
        for lane in lanes
        if (arg := lane.receivers[0]) not in needed and (arg in carried or not arg.users)
    ]


_Node = Value | Operation


class _Dependences:
    """A graph of what each value in a loop decides.

    An op stands for all its results. The loop itself stands for whatever can be seen from outside:
    its used results, its effects and its number of trips.
    """

    def __init__(self, loop: Operation, aliases: Aliases) -> None:
        self.loop = loop
        self.lanes_fed = Memo(_lanes_by_source)
        self.updates_argument = Memo(aliases.updates_argument)

    def needed_among(self, values: Iterable[_Node]) -> set[_Node]:
        """Follows the values forwards, and returns the nodes on the paths that reach the loop."""
        deciders: dict[_Node, list[_Node]] = defaultdict(list)
        decided = Memo(self._decided_by)
        for node in reachable(values, decided.__getitem__):
            for later in decided[node]:
                deciders[later].append(node)
        seen_outside: list[_Node] = [self.loop]
        return set(reachable(seen_outside, deciders.__getitem__))

    def _decided_by(self, node: _Node) -> Collection[_Node]:
        if node is self.loop:
            return []
        if isinstance(node, Operation):
            is_pure = effect_of(node) == NO_EFFECT and not self.updates_argument[node]
            return node.results if node.results and is_pure else [self.loop]
        if node.op is self.loop and node.users:
            return [self.loop]
        return [later for user in node.users for later in self._decided_through(user, node)]

    def _decided_through(self, user: Operation, value: Value) -> Iterator[_Node]:
        owner = user.parent if user.defn.traits & traits.TERMINATOR else user
        assert owner
        if written_operands(user) and self.updates_argument[user]:
            yield self.loop
        lanes = self.lanes_fed[owner][user, value] if _is_carrier(owner.defn) else []
        for lane in lanes:
            yield from lane.receivers
        if len(lanes) < value.users[user]:  # It has another use, such as a loop bound.
            yield owner


def _lanes_by_source(op: Operation) -> dict[tuple[Operation, Value], list[Lane]]:
    """The lanes into which the op, or one of its terminators, puts each value."""
    lanes = defaultdict(list)
    for lane in _lanes(op):
        for feeder, position in lane.sources:
            lanes[feeder, feeder.operands[position]].append(lane)
    return lanes


RULES = [forward_invariants, erase_unneeded_values, merge_duplicates]
