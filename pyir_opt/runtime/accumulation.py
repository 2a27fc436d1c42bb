"""Runs a long reduction many steps at a time, with the same bits as step by step.

Suppose that a body yields `combine(accumulator, term)`, and that nothing else depends on the
accumulator. Given the identity of `combine` as its accumulator, the body then yields the term. So
it can run on a whole tile of the loop nest at once, and NumPy combines the terms in their order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from pyir_opt.dialects import arith, linalg
from pyir_opt.dialects.nn.reductions import MAXIMUM, MINIMUM, PRODUCT, SUM, Reducer
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import FloatType, Value
from pyir_opt.runtime.unset import plain, source_of
from pyir_opt.runtime.windows import Loops, Step, is_strided, window

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame

_FEWEST_STEPS = 256
_MOST_LANES = 4096
"""With fewer steps or more lanes than these, stepping is about as fast."""
_TILE_ELEMENTS = 1 << 18

_REDUCERS = {
    arith.addf: (SUM, -0.0),
    arith.mulf: (PRODUCT, 1.0),
    arith.maximumf: (MAXIMUM, -math.inf),
    arith.minimumf: (MINIMUM, math.inf),
}
"""The ops that may combine an accumulator with a term, each with its reducer and its identity."""

Accumulators = dict[int, tuple[Reducer, float]]
"""The reducer and identity of each output that accumulates. The other outputs are written once."""


class _Tile(Loops):
    """A box of the loop nest, all of whose loops run at once. Its step is where it starts."""

    def index_at(self, loop: int, step: Step) -> Array:
        return np.asarray(super().index_at(loop, ()) + step[self.at_once.index(loop)])


def find_accumulators(
    frame: Frame, view: linalg.Structured, args: Sequence[Array], loops: Loops
) -> Accumulators | None:
    """Returns the op's accumulators, or None if running it in tiles is impossible or no faster."""
    steps, lanes = (math.prod(loops.extents[i] for i in part) for part in loops[1:])
    if steps < _FEWEST_STEPS or lanes > _MOST_LANES or not view.on_tensors:
        return None
    read = [array for array, arg in zip(args, view.body.args, strict=True) if arg.users]
    read += [frame.value(value) for value in view.op.captures()]
    if source_of(read) or not all(map(is_strided, view.maps)):
        return None
    accumulators: Accumulators = {}
    for number, init_map in enumerate(view.init_maps):
        if all(loop in init_map.positions for loop in loops.stepped):
            continue
        moves = any(loop in result.dims for result in init_map.results for loop in loops.stepped)
        if moves or not (found := _reducer_of(frame, view, number)):
            return None
        accumulators[number] = found
    return accumulators


def _reducer_of(frame: Frame, view: linalg.Structured, number: int) -> tuple[Reducer, float] | None:
    """Returns how an output accumulates, or None if anything else depends on its running value."""
    body = view.body
    accumulator = body.args[len(view.inputs) + number]

    def chosen(value: Value) -> Value:
        """Sees through a select whose condition is the same at every point."""
        while value.block is body and (select := value.made_by(arith.select)):
            condition, if_true, if_false = select.operands
            if condition.block is body:
                break
            value = if_true if frame.value(condition) else if_false
        return value

    yielded = list(map(chosen, body.terminator.operands))
    combine, type = yielded.pop(number).op, accumulator.type
    if not (combine and combine.defn in _REDUCERS and combine.operands.count(accumulator) == 1):
        return None
    dependent = {accumulator}
    for op in body.ops[:-1]:
        if not dependent.isdisjoint(op.operands):
            if not op.defn.effects.speculatable:
                return None
            dependent.update(op.results)
    terms = [value for value in combine.operands if value is not accumulator]
    has_identity = isinstance(type, FloatType) and type.format.specials == "ieee"
    return (
        _REDUCERS[combine.defn] if has_identity and dependent.isdisjoint(terms + yielded) else None
    )


def run_in_tiles(
    frame: Frame,
    view: linalg.Structured,
    args: Sequence[Array],
    loops: Loops,
    accumulators: Accumulators,
) -> list[Array]:
    """Runs the op tile by tile, and returns its results."""
    first, order = len(view.inputs), [*loops.stepped, *loops.at_once]
    whole = Loops(loops.extents, [], order)
    results = [np.array(plain(init), order="C") for init in args[first:]]
    sources = [window(plain(x), map, whole)[()] for x, map in zip(args, view.maps, strict=True)]
    targets = [window(x, map, whole)[()] for x, map in zip(results, view.init_maps, strict=True)]
    extents = [loops.extents[loop] for loop in order]
    sizes = _tile_sizes(extents, len(loops.stepped))
    starts = [range(0, extent, size) for extent, size in zip(extents, sizes, strict=True)]
    frame.reserve(view.body, math.prod(map(len, starts)), math.prod(sizes))
    outer = frame.position
    for start in product(*starts):
        shape = [min(size, n - i) for size, n, i in zip(sizes, extents, start, strict=True)]
        by_loop = [shape[order.index(loop)] for loop in range(len(order))]
        frame.position = _Tile(by_loop, [], order), start
        elements = [_part(source, start, shape) for source in sources]
        for number, (_, identity) in accumulators.items():
            elements[first + number] = np.array(identity, results[number].dtype)
        for number, value in enumerate(frame.block(view.body, elements)):
            target = _part(targets[number], start, shape)
            if number in accumulators:
                reducer, type = accumulators[number][0], view.op.results[number].type
                terms = np.broadcast_to(value, shape).reshape(-1, target.size)
                value = reducer.fold(target.reshape(1, -1), terms, type).reshape(target.shape)
            target[...] = value
    frame.position = outer
    return results


def _tile_sizes(extents: Sequence[int], stepped: int) -> list[int]:
    """Chooses a tile. To keep the order of terms, loops outside a split loop get size 1."""
    sizes = list(extents)
    room = _TILE_ELEMENTS // math.prod(extents[stepped:])
    for axis in reversed(range(stepped)):
        sizes[axis] = min(extents[axis], room)
        room //= sizes[axis]
    return sizes


def _part(array: Array, start: Sequence[int], shape: Sequence[int]) -> Array:
    """Returns one tile of the array. An axis of extent 1 is broadcast, and so is kept whole."""
    axes = zip(array.shape, start, shape, strict=True)
    return array[tuple(slice(None) if n == 1 else slice(i, i + size) for n, i, size in axes)]
