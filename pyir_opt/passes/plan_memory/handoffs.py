"""The places at which control passes values on, in one form for regions, branches and returns.

It lets `deallocation` add a flag beside a value, and put ops on a single edge of a branch.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from pyir_opt.dialects import cf
from pyir_opt.ir import I1, Block, Memo, Operation, Value
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.keys import SEGMENTS
from pyir_opt.rewrite import Rewriter

Lane = tuple[Value, ...]
"""The values that receive one operand, such as a loop's argument and its result."""


@dataclass(eq=False)
class Handoff:
    """One edge of a branch, a terminator that leaves its region, or a loop as it starts."""

    op: Operation
    passed: list[Value]
    lanes: list[Lane]
    """The receivers of each value that is passed. What a function returns has none."""
    target: Block | None = None
    edge: int = 0
    """For a branch: the block that it leads to, and the number of that among its successors."""

    def append(self, rw: Rewriter, value: Value) -> None:
        """Passes one more value on."""
        op = self.op
        if self.target:
            self._pass_along_edge(rw, [*flow_of(op)[self.edge].passed, value])
            return
        if op.defn.segmented:  # The carried values are the last group.
            *others, carried = op[SEGMENTS]
            rw.set_attrs(op, op.attrs.updated(SEGMENTS((*others, carried + 1))))
        rw.set_operands(op, [*op.operands, value])

    def isolate(self, rw: Rewriter) -> None:
        """Gives an edge a block of its own if it needs one, so that what precedes `op` is on it."""
        branch = self.op
        if len(branch.successors) < 2:
            return
        assert branch.block and self.target
        passed, between = flow_of(branch)[self.edge].passed, Block()
        rw.insert_blocks([between], after=branch.block)
        targets = list(branch.successors)
        targets[self.edge] = between
        branch.successors = tuple(targets)
        self._pass_along_edge(rw, [])
        rw.before(branch).at_end(between)
        self.op, self.edge = rw.build(cf.br, passed, successors=[self.target]), 0

    def _pass_along_edge(self, rw: Rewriter, values: list[Value]) -> None:
        each = [edge.passed for edge in flow_of(self.op)]
        each[self.edge] = values
        operands, attrs = cf.with_successor_operands(self.op, each)
        rw.set_operands(self.op, operands)
        rw.set_attrs(self.op, attrs)


class Handoffs:
    """Reads each op on first use. That must come before any edit of its flow."""

    def __init__(self) -> None:
        self._of_holder = Memo(self._read)
        self._entering: dict[Lane, list[tuple[Handoff, int]]] = defaultdict(list)

    def leaving(self, terminator: Operation) -> list[Handoff]:
        assert terminator.parent
        return self._of_holder[terminator.parent][terminator]

    def entering(self, lane: Lane) -> list[tuple[Handoff, int]]:
        """Each handoff that feeds the lane, with the lane's slot in it."""
        return self._entering[lane]

    def _read(self, holder: Operation) -> dict[Operation, list[Handoff]]:
        receivers: dict[Operation, dict[int, Lane]] = defaultdict(dict)
        for edge in flow_of(holder):
            lanes = receivers[edge.source]
            for position, receiver in zip(edge.positions, edge.receivers, strict=True):
                lanes[position] = (*lanes.get(position, ()), receiver)
        found = {
            op: [Handoff(op, [op.operands[position] for position in lanes], list(lanes.values()))]
            for op, lanes in receivers.items()
        }
        for end in (block.terminator for block in holder.blocks):
            if end.successors:
                found[end] = [
                    Handoff(end, edge.passed, [(arg,) for arg in target.args], target, number)
                    for number, (edge, target) in enumerate(
                        zip(flow_of(end), end.successors, strict=True)
                    )
                ]
            elif end not in found:
                found[end] = [Handoff(end, list(end.operands), [()] * len(end.operands))]
        for handoff in (one for handoffs in found.values() for one in handoffs):
            for slot, lane in enumerate(handoff.lanes):
                self._entering[lane].append((handoff, slot))
        return found


def add_flag_beside(rw: Rewriter, receiver: Value) -> Value:
    """Adds an `i1` to the results or the block arguments that the receiver is one of."""
    flag = Value(I1, None, 0)
    flag.name = "%owned"
    if op := receiver.op:
        rw.set_results(op, [*op.results, flag])
    elif block := receiver.argument_of:
        rw.set_arguments(block, [*block.args, flag])
    return flag
