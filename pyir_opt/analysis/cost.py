"""Estimates what a module costs to run, by a model of the program that bufferization makes of it.

Each outermost loop nest is a *kernel*, which moves every buffer that it touches once.
`bufferization` says which buffers there are, and which copies. Sizes and trip counts come from the
shape analysis, with one assumed number in place of each unknown.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from math import prod
from typing import NamedTuple

from pyir_opt.analysis.arenas import Arena, arenas_of
from pyir_opt.analysis.bufferization import place_functions
from pyir_opt.analysis.bufferization.interference import Buffer
from pyir_opt.analysis.bufferization.placement import Placement
from pyir_opt.analysis.bufferization.schedule import captured_reads, is_atomic
from pyir_opt.analysis.bufferization.ties import Ties
from pyir_opt.analysis.calls import CallGraph
from pyir_opt.analysis.extracts import trips_of
from pyir_opt.analysis.shapes import Shapes, Size
from pyir_opt.analysis.shapes.arithmetic import FUNCTIONS, Atom, terms_of
from pyir_opt.buffers.accesses import destination_of, has_buffer, has_scalar_body, is_tensor
from pyir_opt.dialects import func, linalg, tensor
from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.dialects.scf.base import LOOP_RANGES
from pyir_opt.ir import (
    I1,
    Operation,
    ShapedType,
    Value,
    VectorType,
    integer_of,
    storage_size,
    traits,
)
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.interfaces import VARIANTS

UNKNOWN_EXTENT = 16

_NO_WORK = traits.VIEW | traits.CONSTANT | traits.UNSET


class Cost(NamedTuple):
    kernels: int = 0
    """The number of outermost loop nests, including fills and copies."""
    moved: int = 0
    """The bytes of the distinct buffers that each kernel touches."""
    allocated: int = 0
    """The bytes of all new buffers. A buffer in a loop counts once."""
    peak: int = 0
    """The most bytes that those buffers hold at one time."""
    arena: int = 0
    """The bytes of the arenas that hold only temporaries. For the peak, their buffers count."""
    costly: int = 0
    """The number of evaluations of exp, erf, sqrt, division and the like."""
    estimated: bool = False
    """Whether any of these rests on an assumed extent or trip count."""
    uncounted: tuple[str, ...] = ()
    """The names of the ops whose work the figures leave out, in alphabetical order."""

    @property
    def figures(self) -> tuple[int, ...]:
        return self.kernels, self.moved, self.allocated, self.peak, self.arena, self.costly


def cost_of(module: Operation, unknown_extent: int = UNKNOWN_EXTENT) -> Cost:
    """Returns the cost of running once each function that nothing calls.

    Both sides of each branch count, and a call counts as its callee.
    """
    graph = CallGraph(module)
    functions, outside = set(), []
    for op in (pending := [module]):
        if op.defn is func.func:
            functions.add(op)
        else:
            pending += op.children
            outside += [op.name] if op.defn.traits & traits.UNKNOWN else []
    costs: dict[Operation, Cost] = {}
    called: set[Operation] = set()
    for function, placement in place_functions(graph, Ties(), functions).items():
        callees = {call: graph.callees[call] for call in graph.functions[function]}
        known = {call: costs[callee] for call, callee in callees.items() if callee in costs}
        called.update(callees[call] for call in known)
        costs[function] = _Meter(placement, known, unknown_extent).measure()
    entries = [cost for function, cost in costs.items() if function not in called]
    return _total([*entries, Cost(uncounted=tuple(outside))])


def _total(costs: Iterable[Cost]) -> Cost:
    """Adds up parts that run one after another, each of which frees its buffers."""
    parts = zip(Cost(), *costs, strict=True)
    kernels, moved, allocated, peak, arena, costly, estimated, names = parts
    figures = sum(kernels), sum(moved), sum(allocated), max(peak), sum(arena), sum(costly)
    return Cost(*figures, any(estimated), tuple(sorted(set().union(*names))))


class _Meter:
    """Measures one function. `calls` has the cost of each call in it that can be counted."""

    def __init__(
        self, placement: Placement, calls: dict[Operation, Cost], unknown_extent: int
    ) -> None:
        self.function = placement.function
        self.calls = calls
        self.unknown_extent = unknown_extent
        self.shapes = Shapes(self.function)
        self.placement = placement
        self.estimated = False

    def measure(self) -> Cost:
        callees, traffic = _total(self.calls.values()), self._traffic(self.function)
        sizes = [self._bytes(one.op, [one.like]) for one in self.placement.allocations]
        arenas = arenas_of(self.function)
        uncounted = {
            op.name
            for op in self.function.walk()
            if op.defn.traits & traits.UNKNOWN or (op.defn.effects.call and op not in self.calls)
        }
        return Cost(
            kernels=traffic.kernels,
            moved=traffic.moved,
            allocated=sum(sizes) + callees.allocated,
            peak=self._peak(sizes, arenas),
            arena=sum(one.size for one in arenas if not one.is_returned) + callees.arena,
            costly=self._costly(self.function),
            estimated=self.estimated or callees.estimated,
            uncounted=tuple(uncounted.union(callees.uncounted)),
        )

    def _traffic(self, op: Operation) -> Cost:
        """The kernels that the op runs, and the bytes that they move."""
        own = op.defn.traits
        copies = [2 * self._bytes(op, [value]) for value in self.placement.copies.get(op, ())]
        if op in self.calls:
            return _total([_kernels_moving(copies), self.calls[op]])
        if not (is_atomic(op) or own & traits.REPEATS):
            steps = self.placement.schedule.steps[op]
            return _total([_kernels_moving(copies), *map(self._traffic, steps)])
        if vector := _vector_accessed(op):  # It is no loop, but it may move a whole tensor.
            return _total([_kernels_moving(copies), Cost(moved=self._bytes(op, [vector]))])
        return _kernels_moving(copies + self._own_kernels(op))

    def _own_kernels(self, op: Operation) -> list[int]:
        """The bytes that each of the op's kernels moves."""
        if not _is_kernel(op) or self.placement.is_inserted_already(op):
            return []
        if (view := linalg.structured(op)) and 0 in view.extents:
            return []
        if op.defn is tensor.insert_slice:
            return [2 * self._bytes(op, [op[tensor.SOURCE]])]
        if op.defn is tensor.concat:  # It copies each operand.
            return [2 * self._bytes(op, [piece]) for piece in op.operands]
        if op.defn is tensor.pad:  # It fills the result, and copies the source into it.
            return [self._bytes(op, op.results), 2 * self._bytes(op, [op[tensor.SOURCE]])]
        # A result stands for its destination, whether it got that buffer or another.
        touched = list(op.operands)
        for result in op.results:
            if destination := destination_of(result):
                touched.remove(destination)
            elif not is_atomic(op) and result.type in [value.type for value in touched]:
                touched.remove(next(value for value in touched if value.type is result.type))
        if op.regions:
            touched += captured_reads(op)
        buffers = filter(has_buffer, (*touched, *op.results))
        return [self._bytes(op, {self.placement.first_name(x): x for x in buffers}.values())]

    def _peak(self, sizes: list[int], arenas: list[Arena]) -> int:
        divided = {arena.memory.op for arena in arenas}
        # The sides of a branch may each allocate what becomes one buffer.
        largest: dict[Buffer, int] = defaultdict(int)
        for one, size in zip(self.placement.allocations, sizes, strict=True):
            if one.op not in divided:
                largest[one.buffer] = max(largest[one.buffer], size)
        lives = [(self.placement.lifetime(buffer), size) for buffer, size in largest.items()]
        changes = [0] * (len(self.placement.ops) + 1)
        for lifetime, size in (*lives, *self._lives_in(arenas)):
            changes[lifetime.start] += size
            changes[lifetime.stop] -= size
        held = zip(self.placement.ops, accumulate(changes), strict=False)
        return max(size + self.calls.get(op, Cost()).peak for op, size in held)

    def _lives_in(self, arenas: list[Arena]) -> Iterator[tuple[range, int]]:
        """The lifetime of each buffer in the arenas, as places in `placement.ops`, and its size."""
        places = {op: place for place, op in enumerate(self.placement.ops)} if arenas else {}

        def place_of(op: Operation) -> int:
            while op not in places and op.parent:  # It is inside a kernel.
                op = op.parent
            return places[op]

        for tenant in (tenant for arena in arenas for tenant in arena.tenants):
            yield range(place_of(tenant.first), place_of(tenant.last) + 1), tenant.size

    def _costly(self, op: Operation) -> int:
        own = op.defn.traits
        if op in self.calls:
            return self.calls[op].costly
        if op.regions:
            once = sum(self._costly(inner) for block in op.blocks for inner in block.ops)
            return once and once * (self._trips(op) if own & traits.REPEATS else 1)
        # A product or a convolution is `COSTLY` too, but only for its many multiplications.
        each_element = own & traits.ELEMENTWISE or VARIANTS.of(op) or op.defn.effects.written
        if own & traits.COSTLY and each_element and op.results:
            return self._count(op.results[0], op)
        return 0

    # Sizes as plain numbers.

    def _bytes(self, at: Operation, values: Iterable[Value]) -> int:
        shaped = (value for value in values if isinstance(value.type, ShapedType))
        return sum(self._count(value, at) * storage_size(value.type.element) for value in shaped)

    def _count(self, value: Value, at: Operation) -> int:
        """Returns the number of a tensor's elements, or 1 for a scalar."""
        return self._volume(self.shapes.extents(value, at)) if value.type.ranked else self._guess()

    def _trips(self, loop: Operation) -> int:
        """Returns how often an op that repeats its body runs it."""
        if view := linalg.structured(loop):
            return self._volume(trips_of(view, self.shapes, loop))
        if ranges_of := LOOP_RANGES.of(loop):
            try:
                ranges = [map(int, bounds) for bounds in ranges_of(loop, self._bounds(loop))]
            except (Undefined, OverflowError):
                return self._guess()
            return prod(max(0, -((start - stop) // max(1, step))) for start, stop, step in ranges)
        if has_scalar_body(loop):
            return self._count(loop.results[0], loop) if loop.results else 1
        return self._guess()

    def _bounds(self, loop: Operation) -> list[Array]:
        """A number for each operand of the loop. The values that it carries do not matter."""
        carried = {at for edge in flow_of(loop) if edge.source is loop for at in edge.positions}
        return [
            np.array(0 if at in carried or has_buffer(x) else self._integer(x, loop), np.int64)
            for at, x in enumerate(loop.operands)
        ]

    def _integer(self, value: Value, at: Operation) -> int:
        if numbers := self.shapes.numbers(value, at):
            return self._number(numbers[0])
        constant = integer_of(value)
        return self._guess() if constant is None else constant

    def _volume(self, sizes: Iterable[Size]) -> int:
        return prod(max(0, self._number(size)) for size in sizes)

    def _number(self, size: Size) -> int:
        return sum(factor * prod(map(self._atom, atoms)) for atoms, factor in terms_of(size))

    def _atom(self, atom: Atom) -> int:
        known = FUNCTIONS[atom.name](*map(self._number, atom.arguments)) if atom.operands else None
        return known if isinstance(known, int) else self._guess()

    def _guess(self) -> int:
        self.estimated = True
        return self.unknown_extent


def _kernels_moving(sizes: list[int]) -> Cost:
    return Cost(kernels=len(sizes), moved=sum(sizes))


def _vector_accessed(op: Operation) -> Value | None:
    """The vector that the op loads or stores: the last one that has its buffer's element type."""
    if op.regions or not op.defn.effects.accesses or op.defn.effects.call:
        return None
    elements = {x.type.element.element for x in op.operands if has_buffer(x)}
    vectors = (x for x in reversed((*op.operands, *op.results)) if isinstance(x.type, VectorType))
    return next((x for x in vectors if x.type.element in elements), None)


def _is_kernel(op: Operation) -> bool:
    """Whether the op is a loop, or fills a whole buffer. A store of one element is no kernel."""
    own, effects = op.defn.traits, op.defn.effects
    if own & (_NO_WORK | traits.UNKNOWN) or effects.call or effects.global_:
        return False
    if op.defn is tensor.from_elements:
        return False
    if own & (traits.REPEATS | traits.ONE_KERNEL | traits.IN_PLACE):
        return True
    if effects.allocates:  # It may start as a copy.
        return any(map(has_buffer, op.operands))
    if effects.written:
        return sum(map(has_buffer, op.operands)) > 1
    picks_a_buffer = own & traits.MAY_ALIAS and (not op.operands or op.operands[0].type is I1)
    return any(map(is_tensor, op.results)) and not picks_a_buffer
