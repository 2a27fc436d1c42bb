"""Where control goes within an op that has regions or successors, and which values it takes along.

An op's definition gives its flow as a list of edges. This loop has four:

    %r = scf.for %i = %a to %b step %c iter_args(%x = %first) { ... scf.yield %next }

    scf.for   -> the body    %first becomes %x
    scf.for   -> scf.for     %first becomes %r, if the loop has no trip
    scf.yield -> the body    %next becomes %x
    scf.yield -> scf.for     %next becomes %r

Of an op with regions that declares no flow nothing is known: they may run at any time, and any
value may reach any other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyir_opt.ir.opdef import Interface
from pyir_opt.ir.operation import Block, Operation, Value
from pyir_opt.ir.traits import NO_RETURN, UNKNOWN


class Edge(NamedTuple):
    source: Operation
    """The op itself as it starts, or a terminator in one of its regions."""
    target: Block | Operation
    """The block that runs next, or the op itself as it ends."""
    positions: Sequence[int] = ()
    """Of the operands of the source that are passed on."""
    receivers: Sequence[Value] = ()
    """The arguments of the block, or the results of the op, that get them."""
    condition: Value | None = None
    """An `i1` that is true whenever control takes this edge."""

    @property
    def passed(self) -> list[Value]:
        return [self.source.operands[position] for position in self.positions]

    @property
    def pairs(self) -> list[tuple[Value, Value]]:
        """Each value that is passed on, with its receiver."""
        return list(zip(self.passed, self.receivers, strict=True))


IntegerOf = Callable[[Value], int | None]
CHOSEN_EDGE: Interface[Callable[[Operation, IntegerOf], int | None]] = Interface()
"""Which of the edges that leave an op it takes, counting from 0, given the integers that are known.

The answer is None if it may take several.
"""


def first_edge_if_true(op: Operation, integer_of: IntegerOf) -> int | None:
    """The `CHOSEN_EDGE` of an op whose first operand chooses between two."""
    condition = integer_of(op.operands[0])
    return None if condition is None else 0 if condition else 1


def flow_of(op: Operation) -> Sequence[Edge]:
    """The op's edges, or none if it declares no flow."""
    flow = op.defn.flow
    return flow(op) if flow else ()


def passing_all(source: Operation, target: Block | Operation) -> Edge:
    """The edge on which all the source's operands become all the target's values."""
    receivers = target.args if isinstance(target, Block) else target.results
    return Edge(source, target, range(len(source.operands)), receivers)


def runs_one_region(op: Operation) -> list[Edge]:
    """The flow of an op that runs one of its regions once, and gives what that yields."""
    edges = [Edge(op, region.blocks[0] if region.blocks else op) for region in op.regions]
    for end in (block.terminator for block in op.blocks if not block.successors):
        # An unknown terminator that could not give the results, as `llvm.unreachable`, is no exit.
        own = end.defn.traits
        if not own & NO_RETURN and (not own & UNKNOWN or end.operand_types == op.result_types):
            edges.append(passing_all(end, op))
    return edges


def runs_counted_loop(op: Operation, inits: Sequence[int]) -> list[Edge]:
    """The flow of a loop whose body takes a counter and then the carried values, as shown above."""
    body, end = op.body, op.body.terminator
    return [
        Edge(op, body, inits, body.args[1:]),
        Edge(op, op, inits, op.results),
        Edge(end, body, range(len(end.operands)), body.args[1:]),
        passing_all(end, op),
    ]


def runs_for_each_element(op: Operation) -> list[Edge]:
    """The flow of an op whose body takes and yields single elements, and so none of its values."""
    body = op.body
    return [Edge(source, target) for source in (op, body.terminator) for target in (body, op)]
