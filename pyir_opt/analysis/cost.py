"""Estimates what a module costs to run, by a model of the program that bufferization makes of it.

Each outermost loop nest is a *kernel*. It moves every buffer that it touches once, and allocates
the results that liveness does not place in an existing buffer. Sizes and trip counts come from the
shape analysis, with one assumed number in place of each unknown.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import prod
from typing import NamedTuple

from pyir_opt.analysis.extracts import trips_of
from pyir_opt.analysis.shapes import Shapes, Size
from pyir_opt.analysis.shapes.arithmetic import FUNCTIONS, Atom, terms_of
from pyir_opt.buffers.accesses import accumulators, destination_of, is_tensor, is_unset
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.liveness import Liveness, walk_function
from pyir_opt.dialects import func, linalg, scf, tensor
from pyir_opt.ir import Operation, ShapedType, Value, integer_of, storage_size, traits
from pyir_opt.ir.interfaces import VARIANTS

UNKNOWN_EXTENT = 16

_NO_WORK = traits.VIEW | traits.CONSTANT | traits.UNSET | traits.UNKNOWN


class Cost(NamedTuple):
    kernels: int = 0
    """The number of outermost loop nests, including fills and copies."""
    moved: int = 0
    """The bytes of the distinct buffers that each kernel touches."""
    allocated: int = 0
    """The bytes of all new buffers. A buffer in a loop counts once."""
    peak: int = 0
    """The most bytes that those buffers hold at one time."""
    costly: int = 0
    """The number of evaluations of exp, erf, sqrt, division and the like."""
    estimated: bool = False
    """Whether any of these rests on an assumed extent or trip count."""


def cost_of(module: Operation, unknown_extent: int = UNKNOWN_EXTENT) -> Cost:
    """Returns the cost of running each function once, with both sides of each branch."""
    functions = (op for op in module.walk() if op.defn is func.func)
    return _total(_Meter(function, unknown_extent).measure() for function in functions)


def _total(costs: Iterable[Cost]) -> Cost:
    """Adds up parts that run one after another, each of which frees its buffers."""
    kernels, moved, allocated, peak, costly, estimated = zip(Cost(), *costs, strict=True)
    return Cost(sum(kernels), sum(moved), sum(allocated), max(peak), sum(costly), any(estimated))


class _Meter:
    def __init__(self, function: Operation, unknown_extent: int) -> None:
        self.function, self.unknown_extent = function, unknown_extent
        self.shapes = Shapes(function)
        self.lives = {op.block: live for op, live in walk_function(function, Aliases())}
        self.estimated = False

    def measure(self) -> Cost:
        return self._inside(self.function)._replace(estimated=self.estimated)

    def _inside(self, op: Operation) -> Cost:
        return _total(self._of_block(self.lives[one]) for one in op.blocks if one in self.lives)

    def _of_block(self, live: Liveness) -> Cost:
        costs = [self._of_op(op, live) for op in live.uses.ops]
        held = self._bytes_held(live)
        peak = max((cost.peak + now for cost, now in zip(costs, held, strict=True)), default=0)
        return _total(costs)._replace(peak=peak)

    def _of_op(self, op: Operation, live: Liveness) -> Cost:
        """The `peak` of an op counts only what it needs besides its operands and results."""
        own = op.defn.traits
        new = [result for result in op.results if result in live.allocated]
        made, inside = self._bytes(op, new), self._inside(op)
        if op.regions and not own & (traits.REPEATS | traits.ONE_KERNEL):
            return inside._replace(peak=max(0, inside.peak - made))
        writes = any(map(is_tensor, op.results)) or op.defn.effects.written or own & traits.REPEATS
        if own & _NO_WORK or op.defn.effects.call or not writes or _is_inserted_already(op):
            return Cost(costly=self._costly(op))
        # The tensors that a body yields have been counted inside it.
        yielded = [one for block in op.blocks if block.last for one in block.last.operands]
        allocated = inside.allocated + (0 if any(map(is_tensor, yielded)) else made)
        if own & traits.ONE_KERNEL:  # Its temporaries are only a row long.
            allocated, inside = made, Cost()
        # A result in a new buffer does not touch its destination, except to copy an accumulator.
        replaced = list(filter(None, map(destination_of, new)))
        starts = [op.operands[position] for position in accumulators(op)]
        copies = [start for start in starts if start in replaced and not is_unset(start)]
        used = op.operands + live.uses.captures.get(op, [])
        for value in replaced:
            used.remove(value)
        kernels, moved = self._kernels_and_traffic(op, used, made)
        moved += 2 * self._bytes(op, copies)
        return Cost(kernels + len(copies), moved, allocated, inside.peak, self._costly(op))

    def _kernels_and_traffic(self, op: Operation, used: list[Value], made: int) -> tuple[int, int]:
        if op.defn is tensor.insert_slice:
            return 1, 2 * self._bytes(op, [op[tensor.SOURCE]])
        if op.defn is tensor.concat:  # It copies each operand.
            return len(op.operands), 2 * made
        if op.defn is tensor.pad:  # It fills the result, and copies the source into it.
            return 2, made + 2 * self._bytes(op, [op[tensor.SOURCE]])
        return 1, made + self._bytes(op, [one for one in dict.fromkeys(used) if not is_unset(one)])

    def _bytes_held(self, live: Liveness) -> list[int]:
        """For each op, the bytes of the buffers that have been allocated and will still be read."""
        ops, ends = live.uses.ops, dict(live.allocated)
        for buffer in live.buffers.values():
            if buffer.memory in ends:
                ends[buffer.memory] = min(max(ends[buffer.memory], buffer.last_read), len(ops) - 1)
        changes = [0] * (len(ops) + 1)
        for value, start in live.allocated.items():
            size = self._bytes(ops[start], [value])
            changes[start] += size
            changes[ends[value] + 1] -= size
        return list(accumulate(changes[:-1]))

    def _costly(self, op: Operation) -> int:
        own = op.defn.traits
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
        if ranges := _ranges(loop):
            return prod(self._steps(loop, *bounds) for bounds in zip(*ranges, strict=True))
        if loop.defn is scf.while_:
            return self._guess()
        return self._count(loop.results[0], loop) if loop.results else 1

    def _steps(self, loop: Operation, *bounds: int | Value) -> int:
        lower, upper, step = (self._bound(bound, loop) for bound in bounds)
        return max(0, -(self._number(lower - upper) // max(1, self._number(step))))

    def _bound(self, bound: int | Value, at: Operation) -> Size:
        if isinstance(bound, int):
            return bound
        if numbers := self.shapes.numbers(bound, at):
            return numbers[0]
        constant = integer_of(bound)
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


def _is_inserted_already(op: Operation) -> bool:
    """Whether the op inserts a part that was computed in that very slice of the destination."""
    start = destination_of(op[tensor.SOURCE]) if op.defn is tensor.insert_slice else None
    taken = start.made_by(tensor.extract_slice) if start else None
    same_place = taken and tensor.slice_bounds(taken) == tensor.slice_bounds(op)
    return bool(taken and same_place and taken[tensor.SOURCE] is op[tensor.DEST])


def _ranges(loop: Operation) -> Sequence[Sequence[int | Value]]:
    """Returns the lower bounds, upper bounds and steps of a counted loop."""
    if loop.defn is scf.forall:
        return scf.forall_ranges(loop)
    if loop.defn is scf.for_:
        return [[loop[scf.LOWER_BOUND]], [loop[scf.UPPER_BOUND]], [loop[scf.STEP]]]
    return [loop[group] for group in scf.GRID] if loop.defn is scf.parallel else []
