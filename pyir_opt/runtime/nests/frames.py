"""Runs the ops of a loop nest on lanes.

An op on scalars broadcasts, so its meaning serves as it is. This file has the rest: loops, which
add lanes, branches, which divide them, and ops on vectors and memrefs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyir_opt.buffers.accesses import is_memref
from pyir_opt.dialects import mixed
from pyir_opt.dialects.arith.numbers import wrapped
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported
from pyir_opt.dialects.scf import CHOSEN_REGION, LOOP_RANGES
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import (
    INDEX,
    AnyMemRefType,
    AnyTensorType,
    Block,
    MemRefType,
    Operation,
    Region,
    Value,
    VectorType,
    traits,
)
from pyir_opt.ir.layouts import has_identity_layout
from pyir_opt.runtime.exploration import has_distance
from pyir_opt.runtime.interpreter import Frame, Run
from pyir_opt.runtime.memory import Index
from pyir_opt.runtime.nests.journal import Journal, MustRunInOrder
from pyir_opt.runtime.nests.values import (
    Lanes,
    Selection,
    Views,
    lanes_of,
    merge,
    take,
    varies,
    with_axes,
)
from pyir_opt.runtime.outcome import Trace
from pyir_opt.runtime.plan import Execute, record_distance
from pyir_opt.runtime.unset import plain, source_of

Operands = Sequence[Any]

_LARGEST_BOUND = 1 << 61
"""With larger bounds, counting trips could overflow."""
_EXTRA_STEPS = 3
"""On lanes, a load, a store, a loop or a branch takes this much longer to set up than other ops."""
_PARTS_OF_A_MEMREF = ("memref.subview", "memref.expand_shape", "memref.collapse_shape")
"""These views reach only elements of their source, so each lane may have a source of its own."""


class Grid:
    """The trips of a loop, numbered from 0. Its bounds may differ from lane to lane.

    Uniform bounds are kept as Python's integers, which are much faster than arrays of one element.
    """

    def __init__(self, loop: Operation, operands: Sequence[Array]) -> None:
        ranges = LOOP_RANGES.of(loop)
        assert ranges
        self.loop, self.is_uniform = loop, True
        self.axes: list[tuple[Index, Index, Index]] = []
        """The lower bound, the step and the number of trips along each axis."""
        for bounds in ranges(loop, operands):
            lower, upper, step = map(self._bound, bounds)
            if _least(step) <= 0:
                raise Undefined("the step is not positive")
            trips = -((lower - upper) // step)
            self.axes.append((lower, step, trips * (trips > 0)))
        if math.prod(_greatest(trips) for *_, trips in self.axes) > _LARGEST_BOUND:
            raise Unsupported("so long a loop on lanes")
        self.trips = math.prod(trips for *_, trips in self.axes)
        self.fewest, self.most = _least(self.trips), _greatest(self.trips)

    def _bound(self, bound: Array) -> Index:
        if source_of([bound]):
            raise Undefined("a bound was never set")
        self.is_uniform &= not bound.ndim
        number = bound if bound.ndim else int(bound)
        if max(_greatest(number), -_least(number)) > _LARGEST_BOUND:
            raise Unsupported("so long a loop on lanes")
        return bound.astype(np.int64) if bound.ndim else number

    def counters(self, trip: Index) -> list[Array]:
        """Returns the counters of a trip. The last one runs fastest."""
        counters = []
        for axis in reversed(range(len(self.axes))):
            (lower, step, trips), type = self.axes[axis], self.loop.body.args[axis].type
            trip, position = divmod(trip, trips + (trips == 0)) if axis else (0, trip)
            counter = np.asarray(lower + position * step)
            counters.append(counter if type is INDEX else wrapped(counter, type))
        return counters[::-1]


def _least(numbers: Index) -> int:
    return numbers if isinstance(numbers, int) else int(numbers.min())


def _greatest(numbers: Index) -> int:
    return numbers if isinstance(numbers, int) else int(numbers.max())


class LaneFrame(Frame):
    """Some lanes of a nest, with the values that they have. `most_lanes` bounds their number."""

    def __init__(
        self, run: Run, values: dict[Value, Array], lanes: Lanes, journal: Journal, most_lanes: int
    ) -> None:
        super().__init__(run)
        self.plans = run.interpreter.nests.plans
        self.values, self.lanes, self.journal, self.most_lanes = values, lanes, journal, most_lanes

    def region(self, region: Region, args: Sequence[Array]) -> list[Array]:
        return self.block(region.blocks[0], args)

    def block(self, block: Block, args: Sequence[Array]) -> list[Array]:
        self.run.budget.spend(0, self.lanes.size * self.plans[block].weight)
        return super().block(block, args)

    def trips_at_once(self, grid: Grid, start: int, stop: int) -> bool:
        """Runs these trips of a loop without results, each in lanes of its own.

        Returns False, having left no trace, if it finds that the loop must run in order.
        """
        lanes = self.lanes.times(grid.loop, stop - start)
        trips = np.arange(start, stop).reshape(-1, *[1] * len(self.lanes.shape))
        run, spent = self.run._replace(trace=Trace()), self.run.budget.spent
        inner = LaneFrame(run, self.values, lanes, self.journal, self.most_lanes)
        try:
            with self.memory.heap.tentatively(), self.journal.level(lanes.loops):
                inner.trip(grid, trips, stop, [])
        except MustRunInOrder as refusal:
            if any(loop in refusal.loops for loop in self.lanes.loops):
                raise
            run.interpreter.nests.in_order.update(refusal.loops)
            run.budget.spent = spent  # This happens only once for each loop, so it may be free.
            return False
        self.run.trace.blocks |= run.trace.blocks
        for op, distance in run.trace.distances.items():
            self.run.trace.distances.setdefault(op, distance)
        return True

    def trip(self, grid: Grid, trip: Index, stop: int, carried: list[Array]) -> list[Array]:
        """Runs a trip below `stop`. A lane whose loop has ended keeps its carried values."""
        body, args = grid.loop.body, [*grid.counters(trip), *carried]
        if stop <= grid.fewest:
            return self.block(body, args)
        at, yielded = self.where(np.less(trip, grid.trips), body, args)
        return [
            merge([((...,), old), (at, new)], self.shape_of(result))
            for result, old, new in zip(grid.loop.results, carried, yielded, strict=True)
        ]

    def where(
        self, mask: Array, block: Block, args: Sequence[Array]
    ) -> tuple[Selection, list[Array]]:
        """Runs a block in the lanes where the mask holds. Returns those, and what it yields."""
        lanes, at = self.lanes.select(mask)

        def taken(value: Value, array: Any) -> Any:
            return take(array, value.type, self.lanes.shape, at)

        assert block.parent
        captured = self.run.interpreter.nests.captures[block.parent]
        values = {value: taken(value, self.values[value]) for value in captured}
        self.run.budget.spend(_EXTRA_STEPS + len(values), len(values) * lanes.size)
        inner = LaneFrame(self.run, values, lanes, self.journal, self.most_lanes)
        return at, inner.block(block, list(map(taken, block.args, args)))

    def shape_of(self, value: Value) -> tuple[int, ...]:
        return (*self.lanes.shape, *(extent or 0 for extent in value.type.shape))

    def give_up(self) -> MustRunInOrder:
        """For what lanes cannot express. With one loop fewer on lanes, it may not come up."""
        return MustRunInOrder(self.lanes.loops[-1:])


Adapter = Callable[[Execute, LaneFrame, Operation, Sequence[Any]], Sequence[Any]]
"""Runs an op on lanes, given the function that runs it on single values."""


def adapter_for(op: Operation) -> Adapter | None:
    """Returns None for an op that cannot run on lanes. The loops around it run in order."""
    effects, types = op.defn.effects, (*op.operand_types, *op.result_types)
    if op.defn.meaning is None or any(isinstance(one, AnyTensorType) for one in op.result_types):
        return None
    if op.regions:
        return _adapter_for_regions(op)
    if op.defn.traits & traits.INDEXED_ACCESS:
        is_in_memory = sum(isinstance(type, AnyMemRefType) for type in types) == 1
        return _Access(op) if is_in_memory else None
    if op.name in ("memref.alloc", "memref.alloca"):
        return _allocate if has_identity_layout(op.result.type) else None
    if op.name == "memref.dealloc":
        maker = op.operands[0].made_by("memref.alloc")
        return _free if maker and maker.block is op.block else None
    if not (effects.pure or op.name == "cf.assert"):
        return None
    if any(isinstance(type, AnyMemRefType) for type in types):
        return _get_global if effects.global_ else _view
    if (
        any(isinstance(type, VectorType) for type in types)
        and not op.defn.traits & traits.TAKES_LANES
    ):
        return _elementwise if op.defn.traits & traits.ELEMENTWISE else _lane_by_lane
    return _compare if has_distance(op) else _as_it_is


def _adapter_for_regions(op: Operation) -> Adapter | None:
    if any(map(is_memref, op.results)) or any(len(region.blocks) > 1 for region in op.regions):
        return None
    if LOOP_RANGES.of(op):
        return _loop
    if CHOSEN_REGION.of(op):
        return _branch
    return _as_it_is if op.name in ("scf.execute_region", "memref.alloca_scope") else None


def _as_it_is(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    return execute(frame, op, args)


def _loop(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    grid = Grid(op, args)
    if len(op.body.args) - len(grid.axes) < len(op.results):
        # It reduces what its trips give, which its meaning can do if all lanes have the same trips.
        if not grid.is_uniform:
            raise frame.give_up()
        return execute(frame, op, args)
    in_order = op.results or op in frame.run.interpreter.nests.in_order
    at_once = 1 if in_order else max(frame.most_lanes // frame.lanes.size, 1)
    frame.run.budget.spend(_EXTRA_STEPS, then=grid.most // at_once)
    carried = list(args[len(args) - len(op.results) :])
    start = 0
    while start < grid.most:
        stop, recorded = min(start + at_once, grid.most), frame.journal.size
        if stop - start == 1:
            carried = frame.trip(grid, start, stop, carried)
        elif not frame.trips_at_once(grid, start, stop):
            in_order, at_once = True, 1
            continue
        start = stop
        if not in_order:  # Independent trips write different elements, so each adds as much.
            frame.journal.foresee((frame.journal.size - recorded) * ((grid.most - stop) // at_once))
    return carried


def _branch(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    choose = CHOSEN_REGION.of(op)
    assert choose
    if source_of(args):
        raise Undefined("it depends on a value that was never set")
    if has_distance(op):
        _record_first_lane(frame, op, args)
    chosen, arms = choose(op, args), []
    for number, region in enumerate(op.regions):
        if region.blocks and (mask := chosen == number).any():
            if mask.all():
                return frame.region(region, [])
            arms.append(frame.where(mask, region.blocks[0], []))
    return [
        merge([(at, yielded[result.index]) for at, yielded in arms], frame.shape_of(result))
        for result in op.results
    ]


def _compare(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    _record_first_lane(frame, op, args)
    return execute(frame, op, args)


def _record_first_lane(frame: LaneFrame, op: Operation, args: Operands) -> None:
    """The search for inputs steers by the first trip's operands, as it does without lanes."""
    if op not in frame.run.trace.distances:
        record_distance(frame, op, [plain(arg).flat[:1] for arg in args])


def _elementwise(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    """A scalar among vectors, such as the condition of a select, must line up with them."""
    rank, pairs = op.results[0].type.rank, zip(args, op.operand_types, strict=True)
    return execute(frame, op, [with_axes(arg, rank - type.rank) for arg, type in pairs])


class _Access:
    """The adapter of one load or store."""

    def __init__(self, op: Operation) -> None:
        indices = INDICES.positions(op)
        self.memref = indices.start - 1
        self.extras = [*op.operands[: self.memref], *op.operands[indices.stop :]]
        """A mask or a padding. The meaning lines only its indices up with the vector."""
        moved = op.results[0] if op.results else self.extras.pop(0 if self.memref else -1)
        self.own_axes = moved.type.rank - op.operands[self.memref].type.element.rank

    def __call__(
        self, execute: Execute, frame: LaneFrame, op: Operation, args: Operands
    ) -> Operands:
        for extra in self.extras:
            if lanes_of(frame.values[extra], extra.type):
                raise frame.give_up()
        if self.own_axes and isinstance(args[self.memref], Views):
            args = list(args)
            args[self.memref] = with_axes(args[self.memref], self.own_axes)
        frame.run.budget.spend(_EXTRA_STEPS)
        frame.journal.expect(op, frame.lanes, self.own_axes)
        return execute(frame, op, args)


def _allocate(execute: Execute, frame: LaneFrame, op: Operation, sizes: Operands) -> Operands:
    """Each lane gets one row of a single allocation."""
    if any(size.ndim for size in sizes):
        raise frame.give_up()
    type, lanes = op.result.type, frame.lanes
    shape = (lanes.size, *mixed.merge(type.shape, map(int, sizes)))
    frame.journal.reserve(math.prod(shape) * (type.element.count or 1))
    rows = MemRefType((None, *type.shape), type.element)
    on_stack = op.name == "memref.alloca"
    whole = frame.memory.allocate(op, rows, shape, on_stack=on_stack)
    if not on_stack:
        frame.memory.heap.add(op, whole)
    frame.journal.may_write(whole.allocation)
    return [Views(whole, np.arange(lanes.size).reshape(lanes.shape))]


def _free(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    return execute(frame, op, [args[0].whole])


def _get_global(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    memref: Any = execute(frame, op, args)[0]
    if not memref.allocation.is_constant:
        frame.journal.may_write(memref.allocation)
    return [memref]


def _view(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    """Runs an op that takes or gives a memref, but touches no element."""
    if op.defn.traits & traits.SHAPE_ONLY or not any(map(varies, args, op.operand_types)):
        return execute(frame, op, args)
    if op.name not in _PARTS_OF_A_MEMREF:
        raise frame.give_up()
    return _lane_by_lane(execute, frame, op, args)


def _lane_by_lane(execute: Execute, frame: LaneFrame, op: Operation, args: Operands) -> Operands:
    """Runs an op whose meaning does not broadcast, once for each lane in which it may differ."""
    pairs = list(zip(args, op.operand_types, strict=True))
    shape = np.broadcast_shapes(*(lanes_of(arg, type) for arg, type in pairs))
    frame.run.budget.spend(math.prod(shape))
    lanes, each = list(np.ndindex(shape)), list[Operands]()
    for at in lanes:
        taken = (take(arg, type, shape, at) for arg, type in pairs)
        own: Operands = [one.only() if isinstance(one, Views) else one for one in taken]
        each.append(execute(frame, op, own))
    results: list[Any] = []
    for result, parts in zip(op.results, zip(*each, strict=True), strict=True):
        if not is_memref(result):
            results.append(merge(list(zip(lanes, parts, strict=True)), shape + parts[0].shape))
        elif views := Views.of(parts, shape):
            results.append(views)
        else:
            raise frame.give_up()
    return results
