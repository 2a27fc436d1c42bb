"""Tries the outermost loop of a nest on lanes, and falls back on running it trip by trip."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

from pyir_opt.buffers.accesses import is_memref
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported
from pyir_opt.dialects.scf.base import LOOP_RANGES
from pyir_opt.ir import AnyTensorType, Block, Memo, Operation, Value, VectorType, traits
from pyir_opt.runtime.budget import ELEMENTS_PER_STEP
from pyir_opt.runtime.interpreter import Frame
from pyir_opt.runtime.memory import MemRef
from pyir_opt.runtime.nests.frames import Grid, LaneFrame, adapter_for
from pyir_opt.runtime.nests.journal import Journal, JournalFull
from pyir_opt.runtime.nests.values import Lanes
from pyir_opt.runtime.outcome import OutOfSteps, Stop
from pyir_opt.runtime.plan import Execute, Plan

MOST_LANES = 1 << 16
"""More would be no faster, since the arrays would leave the cache."""
FEWEST_TRIPS = 8
"""An innermost loop with fewer is faster trip by trip."""
_ATTEMPT_STEPS = 16
_SHRINKING = 8
"""When the journal fills up, the next attempt has this many times fewer trips."""


class _Nest(NamedTuple):
    written: list[Value]
    """The memrefs from outside that it writes, itself or through views."""
    tensors: list[Value]
    """The tensors from outside that it uses."""
    most_lanes: int
    has_inner_loops: bool


class Nests:
    """What an interpreter knows about the loops of its module, and learns as it runs them."""

    def __init__(self, plans: Mapping[Block, Plan]) -> None:
        self.in_order: set[Operation] = set()
        """The loops that have been found unfit for lanes."""
        self.plans: Memo[Block, Plan] = Memo(lambda block: _on_lanes(plans[block]))
        self.captures = Memo(Operation.captures)
        self._nests = Memo(_describe)

    def run(self, execute: Execute, frame: Frame, loop: Operation, args: Sequence[Array]) -> None:
        """Runs a loop that has no results. `execute` would do that trip by trip."""
        nest = None if loop in self.in_order else self._nests[loop]
        grid = nest and _grid_of(loop, args)
        if not (nest and grid and grid.most >= (2 if nest.has_inner_loops else FEWEST_TRIPS)):
            execute(frame, loop, args)
            return
        start, at_once = 0, nest.most_lanes
        frame.run.budget.spend(0, then=grid.most // ELEMENTS_PER_STEP)
        while (stop := min(start + at_once, grid.most)) - start > 1 and loop not in self.in_order:
            journal = _journal_for(nest, frame)
            try:
                if _attempt(frame, journal, nest, grid, start, stop):
                    start = stop
            except JournalFull:
                journal.undo()
                at_once = (stop - start) // _SHRINKING
            except Stop as fault:
                if isinstance(fault, OutOfSteps) and not journal.has_reads:
                    raise  # No bound can have been read before an earlier trip wrote it.
                journal.undo()
                _trip_by_trip(frame, grid, start, stop)
                # Had the fault been the program's, it would have come up again.
                self.in_order.add(loop)
                start = stop
        _trip_by_trip(frame, grid, start, grid.most)


def _on_lanes(plan: Plan) -> Plan:
    steps = []
    for op, execute, dying in plan.steps:
        adapter = adapter_for(op)
        assert adapter
        steps.append((op, cast(Execute, partial(adapter, execute)), dying))
    return plan._replace(steps=steps)


def _describe(loop: Operation) -> _Nest | None:
    """Returns None if the loop holds an op that cannot run on lanes."""
    ops = [op for op in loop.walk()[1:] if not op.defn.traits & traits.TERMINATOR]
    if not all(map(adapter_for, ops)):
        return None
    inside, written = set(ops), []
    for op in ops:
        for position in op.defn.effects.written(op) if op.defn.effects.written else ():
            memref = op.operands[position]
            while memref.op in inside and memref.op.operands and is_memref(memref.op.operands[0]):
                memref = memref.op.operands[0]
            if memref.op not in inside:
                written.append(memref)
    tensors = [value for value in loop.captures() if isinstance(value.type, AnyTensorType)]
    types = [type for op in ops for type in (*op.operand_types, *op.result_types)]
    widest = max((type.count or 1 for type in types if isinstance(type, VectorType)), default=1)
    return _Nest(written, tensors, MOST_LANES // widest, any(map(LOOP_RANGES.of, ops)))


def _grid_of(loop: Operation, args: Sequence[Array]) -> Grid | None:
    """Bounds that are in any way unusual are left to the loop's own meaning."""
    try:
        return Grid(loop, args)
    except (Undefined, Unsupported):
        return None


def _journal_for(nest: _Nest, frame: Frame) -> Journal:
    written = [cast(MemRef, frame.values[memref]) for memref in nest.written]
    return Journal(written, [frame.values[tensor] for tensor in nest.tensors])


def _attempt(
    frame: Frame, journal: Journal, nest: _Nest, grid: Grid, start: int, stop: int
) -> bool:
    """Runs these trips at once, with the journal watching. Returns False if they must not be."""
    frame.run.budget.spend(_ATTEMPT_STEPS)
    frame.memory.watchers.append(journal.record)
    try:
        on_lanes = LaneFrame(frame.run, frame.values, Lanes(), journal, nest.most_lanes)
        return on_lanes.trips_at_once(grid, start, stop)
    finally:
        frame.memory.watchers.pop()


def _trip_by_trip(frame: Frame, grid: Grid, start: int, stop: int) -> None:
    frame.run.budget.spend(0, then=stop - start)
    for trip in range(start, stop):
        frame.block(grid.loop.body, grid.counters(trip))
