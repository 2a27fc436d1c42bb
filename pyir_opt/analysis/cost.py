"""What a module costs to run: a model of the program that a bufferizer would make of it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from pyir_opt.analysis.estimates import Estimates
from pyir_opt.buffers.accesses import accumulators, destination_of, is_tensor, is_unset
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.liveness import Liveness, walk_function
from pyir_opt.dialects import func, tensor
from pyir_opt.ir import Operation, ShapedType, Value, traits
from pyir_opt.ir.interfaces import VARIANTS

UNKNOWN_EXTENT = 16

_NO_WORK = traits.VIEW | traits.CONSTANT | traits.UNSET | traits.UNKNOWN


class Cost(NamedTuple):
    kernels: int = 0
    """Outermost loop nests, fills and copies among them."""
    moved: int = 0
    """The bytes of the distinct buffers that each kernel touches."""
    allocated: int = 0
    """The bytes of all new buffers. One in a loop counts once."""
    peak: int = 0
    """The most bytes that those buffers hold at one time."""
    costly: int = 0
    """Evaluations of exp, erf, sqrt, division and the like."""
    estimated: bool = False
    """Whether it rests on an assumed extent or number of trips."""


def cost_of(module: Operation, unknown_extent: int = UNKNOWN_EXTENT) -> Cost:
    """Of running each function once, with both sides of each branch."""
    functions = (op for op in module.walk() if op.defn is func.func)
    return _total(_Meter(function, unknown_extent).measure() for function in functions)


def _total(costs: Iterable[Cost]) -> Cost:
    """Of parts that run one after another, and keep nothing."""
    kernels, moved, allocated, peak, costly, estimated = zip(Cost(), *costs, strict=True)
    return Cost(sum(kernels), sum(moved), sum(allocated), max(peak), sum(costly), any(estimated))


class _Meter:
    def __init__(self, function: Operation, unknown_extent: int) -> None:
        self.function = function
        self.sizes = Estimates(function, unknown_extent)
        self.lives = {op.block: live for op, live in walk_function(function, Aliases())}

    def measure(self) -> Cost:
        return self._inside(self.function)._replace(estimated=self.sizes.guessed)

    def _inside(self, op: Operation) -> Cost:
        return _total(self._of_block(self.lives[one]) for one in op.blocks if one in self.lives)

    def _of_block(self, live: Liveness) -> Cost:
        costs = [self._of_op(op, live) for op in live.uses.ops]
        held = self._bytes_held(live)
        peak = max((cost.peak + now for cost, now in zip(costs, held, strict=True)), default=0)
        return _total(costs)._replace(peak=peak)

    def _of_op(self, op: Operation, live: Liveness) -> Cost:
        """Its `peak` is of what it needs besides its operands and results."""
        own = op.defn.traits
        made = self._bytes(op, [result for result in op.results if result in live.allocated])
        if op.regions and not own & (traits.REPEATS | traits.ONE_KERNEL):
            inside = self._inside(op)
            return inside._replace(peak=max(0, inside.peak - made))
        writes = any(map(is_tensor, op.results)) or op.defn.effects.written or own & traits.REPEATS
        if own & _NO_WORK or op.defn.effects.call or not writes or _is_there_already(op):
            return Cost(costly=self._costly(op))
        inside = self._inside(op)
        ends = [one for block in op.blocks if block.last for one in block.last.operands]
        allocated = inside.allocated + (0 if any(map(is_tensor, ends)) else made)
        if own & traits.ONE_KERNEL:  # its temporaries are only a row long
            allocated, inside = made, Cost()
        copies = self._copies(op, live)
        moved = self._bytes_touched(op, live, made) + 2 * self._bytes(op, copies)
        return Cost(_loop_nests(op) + len(copies), moved, allocated, inside.peak, self._costly(op))

    def _copies(self, op: Operation, live: Liveness) -> list[Value]:
        """The accumulators' starts that the op cannot overwrite."""
        new = {destination_of(result) for result in op.results if result in live.allocated}
        starts = [op.operands[position] for position in accumulators(op)]
        return [start for start in starts if start in new and not is_unset(start)]

    def _bytes_touched(self, op: Operation, live: Liveness, made: int) -> int:
        if op.defn is tensor.insert_slice:
            return 2 * self._bytes(op, op.operands[:1])
        if op.defn is tensor.concat:
            return 2 * made
        if op.defn is tensor.pad:
            return made + 2 * self._bytes(op, op.operands[:1])
        replaced = [destination_of(result) for result in op.results if result in live.allocated]
        used = op.operands + live.uses.captures.get(op, [])
        for value in filter(None, replaced):
            used.remove(value)
        return made + self._bytes(op, [one for one in dict.fromkeys(used) if not is_unset(one)])

    def _bytes(self, at: Operation, values: Iterable[Value]) -> int:
        shaped = (value for value in values if isinstance(value.type, ShapedType))
        return sum(self.sizes.bytes(value, at) for value in shaped)

    def _bytes_held(self, live: Liveness) -> list[int]:
        """At each op. Memory is held from its allocation to the last read of anything in it."""
        ops, ends = live.uses.ops, dict(live.allocated)
        for buffer in live.buffers.values():
            if buffer.memory in ends:
                ends[buffer.memory] = min(max(ends[buffer.memory], buffer.last_read), len(ops) - 1)
        changes = [0] * (len(ops) + 1)
        for value, start in live.allocated.items():
            size = self.sizes.bytes(value, ops[start])
            changes[start] += size
            changes[ends[value] + 1] -= size
        return list(accumulate(changes[:-1]))

    def _costly(self, op: Operation) -> int:
        own = op.defn.traits
        if op.regions:
            once = sum(self._costly(inner) for block in op.blocks for inner in block.ops)
            return once and once * (self.sizes.trips(op) if own & traits.REPEATS else 1)
        # A product or a convolution is dear too, but only for its many multiplications.
        each_element = own & traits.ELEMENTWISE or VARIANTS.of(op) or op.defn.effects.written
        if own & traits.COSTLY and each_element and op.results:
            return self.sizes.count(op.results[0], op)
        return 0


def _is_there_already(op: Operation) -> bool:
    """Whether it inserts a part that was computed in that very slice of the destination."""
    start = destination_of(op.operands[0]) if op.defn is tensor.insert_slice else None
    taken = start.made_by(tensor.extract_slice) if start else None
    same_place = taken and tensor.slice_bounds(taken) == tensor.slice_bounds(op)
    return bool(taken and same_place and taken.operands[0] is op.operands[1])


def _loop_nests(op: Operation) -> int:
    """A concat is a copy of each operand, and a pad is a fill and a copy."""
    return len(op.operands) if op.defn is tensor.concat else 2 if op.defn is tensor.pad else 1
