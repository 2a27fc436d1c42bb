"""A clock for one function, and the times at which a value is needed.

Time is counted in *ticks*, in the order of the text. An op takes its operands on its first tick.
It then has one tick for each operand, on which it overwrites that operand if it ever does. The ops
in its regions come next, and it ends with a tick of its own.

A value is needed from where it is defined to each read of it. If the read is in a loop and the
definition is not, it is needed all through that loop. If the read is on one side of a branch, it is
not needed on the other.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from pyir_opt.buffers.accesses import has_scalar_body, is_memref, outer_uses, reads_elements
from pyir_opt.ir import Block, Operation, Value, traits
from pyir_opt.ir.dominance import reverse_postorder

Interval = tuple[int, int]
"""The ticks from a start up to, but not at, a stop."""

_PARALLEL_LOOPS = ("scf.forall", "scf.parallel", "affine.parallel")


class Schedule:
    def __init__(self, function: Operation, is_closed: Callable[[Operation], bool]) -> None:
        self.ops: list[Operation] = []
        """The function, and the ops in it, less those in an op that `is_closed`."""
        self.steps: dict[Operation, list[Operation]] = {}
        """The listed ops directly inside each op that has any."""
        self.start: dict[Operation | Block, int] = {}
        self.stop: dict[Operation | Block, int] = {}
        self.trip_start: dict[Operation, int] = {}
        """For each op, the first tick after the arguments of the innermost loop around it."""
        self.parallel_start: dict[Operation, int] = {}
        """For each op, the first tick of the body of the innermost parallel loop around it."""
        self._is_closed = is_closed
        self._predecessors: dict[Block, list[Block]] = defaultdict(list)
        self._live_out: dict[Value, set[Block]] = defaultdict(set)
        self.end = self._number(function, 0, 0, 0)
        self._starts = [self.start[op] for op in self.ops]

    def _number(self, op: Operation, now: int, trip: int, parallel: int) -> int:
        self.ops.append(op)
        self.start[op], self.trip_start[op], self.parallel_start[op] = now, trip, parallel
        now += 1 + max(len(op.operands), len(op.results))
        if op.regions and not self._is_closed(op):
            self.steps[op] = []
            if op.name in _PARALLEL_LOOPS or has_scalar_body(op):
                parallel = now
            for block in _blocks_in_order(op):
                self.start[block] = now
                now += 1
                may_repeat = op.defn.traits & traits.REPEATS or self._predecessors.get(block)
                for successor in block.successors:
                    self._predecessors[successor].append(block)
                inner_trip = now if may_repeat else trip
                for inner in block.ops:
                    self.steps[op].append(inner)
                    now = self._number(inner, now, inner_trip, parallel)
                self.stop[block] = now
        self.stop[op] = now + 1
        return now + 1

    def place_of(self, tick: int) -> int:
        """The position in `ops` of the last op to have started by then."""
        return bisect_right(self._starts, tick) - 1

    def write_tick(self, op: Operation, position: int) -> int:
        return self.start[op] + 1 + position

    def birth(self, value: Value) -> int:
        """The tick from which it has its elements."""
        if value.op:
            return self.stop[value.op] - 1
        assert value.argument_of
        return self.start[value.argument_of]

    def live_range(
        self, value: Value, reader: Operation, stop: int, harmless: Sequence[int] = ()
    ) -> Iterator[Interval]:
        """When the value is needed for a read that ends at `stop`.

        The `harmless` ticks, which are sorted, are left out unless the read may come again.
        Between blocks, what an earlier call gave for the same value is not repeated.
        """
        home = value.block
        while (block := reader.block) and block is not home:
            holder = block.parent
            assert home and holder and block.region
            yield from without((self.start[block], stop), harmless)
            if block.region is home.region:
                yield from self._live_before(value, block)
                return
            if holder.defn.traits & traits.REPEATS or len(block.region.blocks) > 1:
                yield self.start[holder], self.stop[holder]
            reader, stop = holder, self.start[holder] + 1
        yield from without((self.birth(value), stop), harmless)

    def _live_before(self, value: Value, block: Block) -> Iterator[Interval]:
        """Goes back from a block that needs the value, along all paths, to its definition."""
        seen, pending = self._live_out[value], list(self._predecessors[block])
        for earlier in pending:
            if earlier not in seen:
                seen.add(earlier)
                if earlier is value.block:
                    yield self.birth(value), self.stop[earlier]
                else:
                    yield self.start[earlier], self.stop[earlier]
                    pending += self._predecessors[earlier]


def without(interval: Interval, ticks: Sequence[int]) -> Iterator[Interval]:
    """The pieces that are left of the interval. The ticks are sorted."""
    start, stop = interval
    for tick in ticks:
        if start <= tick < stop:
            yield start, tick
            start = tick + 1
    yield start, stop


def is_atomic(op: Operation) -> bool:
    """Whether the op runs as one step: it is one kernel, or we cannot see into it."""
    if not op.regions or op.defn.traits & (traits.ONE_KERNEL | traits.UNKNOWN):
        return True
    return has_scalar_body(op)


def _blocks_in_order(op: Operation) -> list[Block]:
    """The blocks that control can reach, each after those that dominate it."""
    return [block for region in op.regions if region.blocks for block in reverse_postorder(region)]


def captured_reads(op: Operation) -> list[Value]:
    """The tensors from outside that the op's regions read, and the memrefs that they use."""
    inner = ((user, value) for user, _, value in outer_uses(op) if user is not op)
    return [value for user, value in inner if is_memref(value) or reads_elements(user, value)]
