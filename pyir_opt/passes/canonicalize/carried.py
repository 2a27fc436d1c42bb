"""The values that `scf` ops carry: those that never vary, and those that nothing needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyir_opt.dialects import scf
from pyir_opt.ir import NO_EFFECT, Operation, Value, effect_of, traits
from pyir_opt.ir.purity import writes_argument
from pyir_opt.rewrite import Outcome, Rewriter, rule

_CARRIERS = (scf.if_, scf.index_switch, scf.for_, scf.while_)


class Lane(NamedTuple):
    """The way of one value through an op."""

    sources: list[tuple[Operation, int]]
    """The operands that feed it, by position. The op's own comes first."""
    receivers: list[Value]
    """The arguments and the result that it becomes."""

    @property
    def values(self) -> list[Value]:
        return [op.operands[position] for op, position in self.sources]


def _lanes(op: Operation) -> list[Lane]:
    ends = [region.blocks[0].terminator for region in op.regions if region.blocks]
    if op.defn is scf.for_:
        pairs = enumerate(zip(op.body.args[1:], op.results, strict=True))
        return [Lane([(op, 3 + i), (ends[0], i)], list(pair)) for i, pair in pairs]
    if op.defn is scf.while_:
        pairs = enumerate(zip(op.regions[1].blocks[0].args, op.results, strict=True))
        onward = [Lane([(ends[0], 1 + i)], list(pair)) for i, pair in pairs]
        return [Lane([(op, i), (ends[1], i)], [arg]) for i, arg in enumerate(op.body.args)] + onward
    return [Lane([(end, i) for end in ends], [result]) for i, result in enumerate(op.results)]


def _carrier(op: Operation) -> Operation | None:
    """A change to what a region hands on reaches the rules at its terminator."""
    owner = op.parent if op.defn.traits & traits.TERMINATOR else op
    return owner if owner and owner.defn in _CARRIERS else None


def _erase_lanes(op: Operation, lanes: Sequence[Lane], rw: Rewriter) -> None:
    sources = dict.fromkeys(source for lane in lanes for source in lane.sources)
    for feeder in dict.fromkeys(feeder for feeder, _ in sources):
        kept = [value for i, value in enumerate(feeder.operands) if (feeder, i) not in sources]
        rw.set_operands(feeder, kept)
    rw.erase_values(op, {value for lane in lanes for value in lane.receivers})


@rule(*_CARRIERS, scf.yield_, scf.condition)
def forward_invariants(op: Operation, rw: Rewriter) -> Outcome:
    """A carried value that is the same on every way through -> that value"""
    if not (owner := _carrier(op)):
        return None
    lanes = [lane for lane in _lanes(owner) if _is_invariant(lane, owner)]
    for lane in lanes:
        for receiver in lane.receivers:
            rw.replace_uses(receiver, lane.values[0])
    if lanes:
        _erase_lanes(owner, lanes, rw)
    return op if lanes else None


def _is_invariant(lane: Lane, owner: Operation) -> bool:
    first, *others = lane.values
    if not all(value is first or value in lane.receivers for value in others):
        return False
    return not (first.block and first.block.region in owner.regions)


@rule(*_CARRIERS, scf.yield_, scf.condition)
def erase_unneeded_values(op: Operation, rw: Rewriter) -> Outcome:
    """A carried value that reaches no used result and no effect -> nothing"""
    if not (owner := _carrier(op)):
        return None
    lanes = [lane for lane in _lanes(owner) if _is_unneeded(lane, owner)]
    for lane in lanes:
        # What still reads it is dead, and goes next. Until then, any value will do.
        rw.replace_uses(lane.receivers[0], lane.values[0])
    if lanes:
        _erase_lanes(owner, lanes, rw)
    return op if lanes else None


def _is_unneeded(lane: Lane, owner: Operation) -> bool:
    if lane.sources[0][0] is not owner:
        return not any(value.users for value in lane.receivers)
    # It is a loop's carried value: follow all that it decides, which may be only itself again.
    reached = lane.receivers[::-1]
    seen = set(reached)
    for value in reached:
        if value.op is owner and value.users:
            return False
        for user in value.users:
            if (affected := _affected(user, value, owner)) is None:
                return False
            reached += [one for one in affected if one not in seen]
            seen.update(affected)
    return True


def _affected(user: Operation, value: Value, loop: Operation) -> Sequence[Value] | None:
    """What a value decides through one user. None if that is an effect, or the loop's course."""
    owner = user.parent if user.defn.traits & traits.TERMINATOR else user
    assert owner
    if writes_argument(user):
        return None
    if owner.defn in _CARRIERS:
        fed = [
            lane
            for lane in _lanes(owner)
            if any(op is user and op.operands[i] is value for op, i in lane.sources)
        ]
        if len(fed) == value.users[user]:
            return [receiver for lane in fed for receiver in lane.receivers]
    contained = owner is not loop and owner.results and effect_of(owner) == NO_EFFECT
    return owner.results if contained else None


RULES = [forward_invariants, erase_unneeded_values]
