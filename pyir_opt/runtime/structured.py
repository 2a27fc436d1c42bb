"""Runs a linalg op. Loops that write different elements are vectorized, and the rest run in order.

The body runs once for each *step*, which is one point of the loops that run in order. Each of its
scalars is then an array, with one *lane* for each point of the vectorized loops.

A reduction thus adds its terms one by one, as the loop nest does. `np.sum` and BLAS are faster, but
their rounding depends on the layout, so correct passes would seem to change results. They are used
only where the interpreter's `Mode` allows it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyir_opt.dialects import arith, linalg
from pyir_opt.dialects.arith.flags import has_flags
from pyir_opt.dialects.arith.numbers import wrapped
from pyir_opt.dialects.nn.reductions import MAXIMUM, MINIMUM, PRODUCT, SUM, Reducer
from pyir_opt.dialects.numeric import MOST_ELEMENTS, Array, Undefined, Unsupported, check_size
from pyir_opt.ir import (
    F64,
    I1,
    AffineExpr,
    AffineMap,
    FloatType,
    OpDef,
    Operation,
    ShapedType,
    Type,
    Value,
)
from pyir_opt.ir.affine import Binary, Constant, Symbol
from pyir_opt.runtime.blas import Mode, sum_of_products
from pyir_opt.runtime.budget import weight
from pyir_opt.runtime.memory import MemRef
from pyir_opt.runtime.unset import Partial, copy_of, marked, mask_of, plain, source_of

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame

_UNREAD = np.zeros(())


def run_structured(frame: Frame, op: Operation, args: Sequence[Array]) -> list[Array]:
    view = linalg.structured(op)
    assert view
    if any(isinstance(type, ShapedType) for type in view.body.arg_types):
        raise Unsupported(f"'{op.name}' on vectors, or on memrefs of memrefs")
    if view.on_tensors:
        return _run_on_arrays(frame, view, args)
    _run_on_memrefs(frame, view, args)
    return []


def _run_on_arrays(frame: Frame, view: linalg.Structured, args: Sequence[Array]) -> list[Array]:
    """Returns the new elements of each init, and leaves the operands as they are."""
    op, extents = view.op, _extents(view, args)
    in_lanes = frame.run.interpreter.runs_in_lanes[view.body]
    # A loop that indexes an axis of every init is parallel, whatever its iterator type says.
    candidates = range(len(extents)) if in_lanes else ()
    vectorized = [i for i in candidates if all(i in map.positions for map in view.init_maps)]
    loops = Loops(extents, [i for i in range(len(extents)) if i not in vectorized], vectorized)
    first = len(view.inputs)
    if 0 in extents:
        return list(map(copy_of, args[first:]))
    check_size(lanes := [extents[loop] for loop in vectorized])
    for init in args[first:]:
        frame.run.arguments.used_as_outs(init)
    if in_lanes and (total := _run_as_product(frame, view, args, loops)) is not None:
        return [total]
    if in_lanes and (accumulators := _find_accumulators(frame, view, args, loops)):
        return _run_in_tiles(frame, view, args, loops, accumulators)
    frame.reserve(view.body, math.prod(extents[loop] for loop in loops.stepped), math.prod(lanes))
    operands = [_Operand(args[i], view.maps[i], loops) for i in range(first)]
    for position in range(first, len(args)):
        init = args[position]
        init = copy_of(plain(init) if position in linalg.ignored_inits(op) else init)
        operands.append(_Operand(init, view.maps[position], loops))
    _iterate(frame, view, operands, loops)
    return [output.result() for output in operands[first:]]


def loop_index(frame: Frame, op: Operation, args: Sequence[Array]) -> list[Array]:
    assert frame.position
    loops, step = frame.position
    return [loops.index_at(op[linalg.DIM], step)]


def _iterate(
    frame: Frame, view: linalg.Structured, operands: Sequence[_Operand], loops: Loops
) -> None:
    outputs, outer = operands[len(view.inputs) :], frame.position
    read = [one if arg.users else None for one, arg in zip(operands, view.body.args, strict=True)]
    for step in product(*(range(loops.extents[loop]) for loop in loops.stepped)):
        frame.position = loops, step
        yielded = frame.block(view.body, [one.read(step) if one else _UNREAD for one in read])
        if len(outputs) > 1:  # one of them may be a view of what another is about to overwrite
            yielded = [copy_of(value) for value in yielded]
        for output, value in zip(outputs, yielded, strict=True):
            output.write(step, value)
    frame.position = outer


def _extents(view: linalg.Structured, args: Sequence[Array]) -> list[int]:
    extents = [args[operand].shape[axis] for operand, axis in view.bounds]
    for operand, (map, arg) in enumerate(zip(view.maps, args, strict=True)):
        for axis, loop in enumerate(map.positions):
            if loop is not None and arg.shape[axis] != extents[loop]:
                found = f"axis {axis} of operand {operand} has the extent {arg.shape[axis]}"
                raise Undefined(f"{found}, but its loop runs {extents[loop]} times")
    return extents


# ---- On memrefs, the op runs as it would on tensors, unless its loops can see their own writes.


def _run_on_memrefs(frame: Frame, view: linalg.Structured, args: Sequence[Any]) -> None:
    effects = [inner.defn.effects for inner in view.op.walk()[1:]]
    has_effects = any(one.on_any_memory or not one.only_reads for one in effects)
    overlaps = _reads_what_it_writes(frame, view, args)
    if overlaps and frame.run.trace.overlapping:
        # The loops of a linalg op may be reordered, so no caller may rely on this result.
        raise Undefined("its operands overlap")
    if overlaps or has_effects:
        _run_point_by_point(frame, view, args)
        return
    arrays = [arg.read() if type(arg) is MemRef else arg for arg in args]
    outputs = args[len(view.inputs) :]
    for memref, result in zip(outputs, _run_on_arrays(frame, view, arrays), strict=True):
        memref.write(result)


def _reads_what_it_writes(frame: Frame, view: linalg.Structured, args: Sequence[Any]) -> bool:
    """Whether one point of the loops may meet another's write, other than in its own output.

    An input that is also an output does not count if each point has an element of it to itself.
    """
    others = [
        *zip(args, view.maps, strict=True),
        *((frame.value(x), None) for x in view.op.captures()),
    ]
    for position in range(len(view.inputs), len(args)):
        output, map = args[position], view.maps[position]
        if output.may_repeat_elements():
            return True
        for index, (other, other_map) in enumerate(others):
            if index != position and type(other) is MemRef and output.overlaps(other):
                in_place = (
                    index < len(view.inputs) and other_map is map and output.is_same_view(other)
                )
                if not (in_place and _visits_once(view, args, map)):
                    return True
    return False


def _visits_once(view: linalg.Structured, args: Sequence[Any], map: AffineMap) -> bool:
    """Whether the map plainly gives each point another element: each loop has an axis to itself."""
    alone = {
        factors[0][0]
        for _, factors in _linear_terms(map) or ()
        if len(factors) == 1 and factors[0][1]
    }
    return all(n == 1 or loop in alone for loop, n in enumerate(_extents(view, args)))


def _run_point_by_point(frame: Frame, view: linalg.Structured, args: Sequence[Any]) -> None:
    """Loads, computes and stores at each point in order, as the op does once lowered to loops."""
    extents, outer = _extents(view, args), frame.position
    loops, first = Loops(extents, range(len(extents)), ()), len(view.inputs)
    frame.reserve(view.body, math.prod(extents), 1)
    for point in product(*map(range, extents)) if 0 not in extents else ():
        frame.position = loops, point
        places = [one.evaluate(point) for one in view.maps]
        pairs = list(zip(args, places, strict=True))
        elements = [arg.load(at) if type(arg) is MemRef else arg for arg, at in pairs]
        for (memref, at), value in zip(
            pairs[first:], frame.block(view.body, elements), strict=True
        ):
            memref.store(at, value)
    frame.position = outer


class _Operand:
    """An array, and which of its elements are unset, both seen through a map."""

    def __init__(self, array: Array, map: AffineMap, loops: Loops) -> None:
        self._data, self._map, self._loops = plain(array), map, loops
        self._elements = window(self._data, map, loops)
        self._unset: Array | _Gathered | None = None
        if type(array) is Partial:
            self._track(array.mask, array.source)

    def _track(self, mask: Array, source: Operation) -> None:
        self._mask, self._source = mask, source
        self._unset = window(mask, self._map, self._loops)

    def read(self, step: Step) -> Array:
        elements = np.asarray(self._elements[step])
        if self._unset is None:
            return elements
        return marked(elements, np.array(self._unset[step]), self._source)

    def write(self, step: Step, value: Array) -> None:
        self._elements[step] = plain(value)
        if self._unset is None and type(value) is Partial:
            self._track(np.zeros(self._data.shape, bool), value.source)
        if self._unset is not None:
            self._unset[step] = mask_of(value)

    def result(self) -> Array:
        return self._data if self._unset is None else marked(self._data, self._mask, self._source)


# ---- An operand, as the loops see it through its indexing map

Step = tuple[int, ...]
"""The indices of the loops that are stepped through."""


class Loops(NamedTuple):
    """A loop nest. The `stepped` loops run in order, and each `vectorized` one is an array axis."""

    extents: Sequence[int]
    stepped: Sequence[int]
    vectorized: Sequence[int]

    def index_at(self, loop: int, step: Step) -> Array:
        if loop in self.stepped:
            return np.array(step[self.stepped.index(loop)], np.int64)
        shape = [-1 if other == loop else 1 for other in self.vectorized]
        return np.arange(self.extents[loop], dtype=np.int64).reshape(shape)


def window(array: Array, map: AffineMap, loops: Loops) -> Array | _Gathered:
    """Returns the array as the loops see it: `window[step]` has each lane's element.

    Writes reach the array only if it is contiguous.
    """
    terms = _linear_terms(map)
    if terms is None:
        return _Gathered(array, map, loops)
    array = np.asarray(array, order="C")
    offset, strides = 0, [0] * map.dims
    for (constant, factors), extent, stride in zip(terms, array.shape, array.strides, strict=True):
        low = high = constant
        offset += constant * stride
        for loop, factor in factors:
            reach = factor * (loops.extents[loop] - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
            strides[loop] += factor * stride if reach else 0
        _check_bounds(low, high, extent)
    shape = [loops.extents[loop] for loop in loops.stepped]
    shape += [loops.extents[loop] if strides[loop] else 1 for loop in loops.vectorized]
    ordered = [strides[loop] for loop in (*loops.stepped, *loops.vectorized)]
    return np.ndarray(shape, array.dtype, array, offset, ordered)


def _check_bounds(low: int, high: int, extent: int) -> None:
    if low < 0 or high >= extent:
        raise Undefined(f"index {low if low < 0 else high} is out of bounds for extent {extent}")


@cache
def _linear_terms(map: AffineMap) -> list[tuple[int, list[tuple[int, int]]]] | None:
    """For each result, its constant and the factor of each loop. None if the map divides."""
    if not all(_is_linear(result) for result in map.results):
        return None
    terms = []
    for result in map.results:
        constant = result.evaluate([0] * map.dims)
        at_one = {d: result.evaluate([int(i == d) for i in range(map.dims)]) for d in result.dims}
        terms.append((constant, [(loop, value - constant) for loop, value in at_one.items()]))
    return terms


def _is_linear(expr: AffineExpr) -> bool:
    if not isinstance(expr, Binary):
        return not isinstance(expr, Symbol)
    if expr.kind == "+":
        return _is_linear(expr.lhs) and _is_linear(expr.rhs)
    return expr.kind == "*" and isinstance(expr.rhs, Constant) and _is_linear(expr.lhs)


class _Gathered:
    """A window made by indexing at each step, for a map that strides cannot express."""

    def __init__(self, array: Array, map: AffineMap, loops: Loops) -> None:
        self.array, self.map, self.loops = array, map, loops

    def _indices(self, step: Step) -> tuple[Array, ...]:
        point = [self.loops.index_at(loop, step) for loop in range(self.map.dims)]
        indices = self.map.evaluate(point)
        for index, extent in zip(indices, self.array.shape, strict=True):
            _check_bounds(np.min(index), np.max(index), extent)
        return indices

    def __getitem__(self, step: Step) -> Any:
        return self.array[self._indices(step)]

    def __setitem__(self, step: Step, value: Any) -> None:
        self.array[self._indices(step)] = value


# ---- Long reductions run many steps at a time, with the same bits as step by step.
#
# Suppose that a body yields `combine(accumulator, term)`, and that nothing else depends on the
# accumulator. Given the identity of `combine` as its accumulator, the body then yields the term. So
# it can run on a whole tile of the loop nest at once, and NumPy combines the terms in their order.

_FEWEST_STEPS = 256
_MOST_LANES = 4096
"""With fewer steps or more lanes than these, stepping is about as fast."""
_FEWEST_FAST_STEPS = 16
"""If the terms need not keep their order, tiles are faster from this many steps on."""
_TILE_ELEMENTS = 1 << 18

_REDUCERS = {
    arith.addf: (SUM, -0.0),
    arith.mulf: (PRODUCT, 1.0),
    arith.maximumf: (MAXIMUM, -math.inf),
    arith.minimumf: (MINIMUM, math.inf),
}
"""The ops that may combine an accumulator with a term, each with its reducer and its identity."""
_UFUNCS: dict[Reducer, np.ufunc] = {
    SUM: np.add,
    PRODUCT: np.multiply,
    MAXIMUM: np.maximum,
    MINIMUM: np.minimum,
}

Accumulators = dict[int, tuple[Reducer, float]]
"""The reducer and identity of each output that accumulates. The other outputs are written once."""


class _Tile(Loops):
    """A box of the loop nest, all of whose loops run at once. Its step is where it starts."""

    def index_at(self, loop: int, step: Step) -> Array:
        return np.asarray(super().index_at(loop, ()) + step[self.vectorized.index(loop)])


def _find_accumulators(
    frame: Frame, view: linalg.Structured, args: Sequence[Array], loops: Loops
) -> Accumulators | None:
    """Returns the op's accumulators, or None if running it in tiles is impossible or no faster."""
    steps, lanes = (math.prod(loops.extents[i] for i in part) for part in loops[1:])
    if frame.run.interpreter.mode is Mode.FAST:
        pays = steps >= _FEWEST_FAST_STEPS and lanes * _FEWEST_FAST_STEPS <= _TILE_ELEMENTS
    else:
        pays = steps >= _FEWEST_STEPS and lanes <= _MOST_LANES
    if not (pays and _has_plain_windows(frame, view, args)):
        return None
    accumulators: Accumulators = {}
    for number, init_map in enumerate(view.init_maps):
        if all(loop in init_map.positions for loop in loops.stepped):
            continue
        if _moves(init_map, loops) or not (found := _reducer_of(frame, view, number)):
            return None
        accumulators[number] = found
    return accumulators


def _has_plain_windows(frame: Frame, view: linalg.Structured, args: Sequence[Array]) -> bool:
    """Whether all that the body reads is set, and each operand's window is a strided array."""
    read = [array for array, arg in zip(args, view.body.args, strict=True) if arg.users]
    read += [frame.value(value) for value in view.op.captures()]
    may_be_unset = source_of(read) or any(isinstance(one, MemRef) for one in read)
    return not may_be_unset and all(_linear_terms(one) is not None for one in view.maps)


def _moves(init_map: AffineMap, loops: Loops) -> bool:
    """Whether the steps write different elements of an output."""
    return any(loop in result.dims for result in init_map.results for loop in loops.stepped)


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


def _run_in_tiles(
    frame: Frame,
    view: linalg.Structured,
    args: Sequence[Array],
    loops: Loops,
    accumulators: Accumulators,
) -> list[Array]:
    """Runs the op tile by tile, and returns its results."""
    first, order = len(view.inputs), [*loops.stepped, *loops.vectorized]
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
                reducer, type = accumulators[number][0], view.inits[number].type
                value = _combine(frame, reducer, target, np.broadcast_to(value, shape), type)
            target[...] = value
    frame.position = outer
    return results


def _combine(frame: Frame, reducer: Reducer, total: Array, terms: Array, type: Type) -> Array:
    """Combines a running total with a tile of terms, along the axes on which the total has one."""
    if frame.run.interpreter.mode is not Mode.FAST:
        rows = terms.reshape(-1, total.size)
        return reducer.fold(total.reshape(1, -1), rows, type).reshape(total.shape)
    ufunc, dtype = _UFUNCS[reducer], float if type.element is F64 else np.float32
    axes = tuple(axis for axis, extent in enumerate(total.shape) if extent == 1)
    return np.asarray(ufunc(total, ufunc.reduce(terms, axes, dtype, keepdims=True)))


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


# ---- Products and convolutions go to BLAS, unless the mode is exact.
#
# Such an op has a body that yields `accumulator + a * b`, whatever its name and its maps are. The
# ops that compute `a` and `b` run once, on windows in which every loop is an axis.

_MULTIPLICATIONS = {arith.addf: arith.mulf, arith.addi: arith.muli}


def _run_as_product(
    frame: Frame, view: linalg.Structured, args: Sequence[Array], loops: Loops
) -> Array | None:
    """Returns the op's only result, or None if it is not a product that BLAS can compute."""
    if frame.run.interpreter.mode is Mode.EXACT or not (found := find_product(view)):
        return None
    is_sum = loops.stepped and not _moves(view.maps[-1], loops)
    if not (is_sum and _has_plain_windows(frame, view, args)):
        return None
    whole = Loops(loops.extents, [], range(len(loops.extents)))
    windows = [window(plain(x), map, whole)[()] for x, map in zip(args, view.maps, strict=True)]
    if not (factors := _compute_factors(frame, view, *found, windows, whole)):
        return None
    a, b = (x.reshape(x.shape or [1] * len(loops.extents)) for x in factors)
    if any(max(a.shape[loop], b.shape[loop]) < loops.extents[loop] for loop in loops.stepped):
        return None
    if (total := sum_of_products(frame, a, b, loops.stepped)) is None:
        return None
    frame.run.trace.blocks.add(view.body)
    result, type = copy_of(args[-1]), view.inits[0].type
    target = window(result, view.maps[-1], whole)[()]
    total = target + total
    target[...] = total if isinstance(type.element, FloatType) else wrapped(total, type)
    return result


def find_product(view: linalg.Structured) -> tuple[Sequence[Value], list[Operation]] | None:
    """Returns the two factors, and the ops that BLAS does not stand in for."""
    if len(view.inits) != 1:
        return None
    body, accumulator = view.body, view.body.args[-1]
    add = body.terminator.operands[0].op
    if not (add and add.defn in _MULTIPLICATIONS):
        return None
    if accumulator.users != {add: 1} or accumulator.type is I1:
        return None
    replaced = [add]

    def absorb(value: Value, defn: OpDef) -> Sequence[Value]:
        """Takes in the op that makes the value, if it is of this kind and has no other user."""
        if value.block is body and (op := value.made_by(defn)) and len(value.users) == 1:
            replaced.append(op)
            return op.operands
        return [value]

    (term,) = absorb(next(x for x in add.operands if x is not accumulator), arith.extf)
    factors = [absorb(x, arith.extf)[0] for x in absorb(term, _MULTIPLICATIONS[add.defn])]
    if len(factors) != 2 or len(add.result.users) != 1 or any(map(has_flags, replaced)):
        return None
    return factors, [op for op in body.ops[:-1] if op not in replaced]


def _compute_factors(
    frame: Frame,
    view: linalg.Structured,
    factors: Sequence[Value],
    ops: Sequence[Operation],
    windows: Sequence[Array],
    whole: Loops,
) -> list[Array] | None:
    """Returns None if that would take too large an array, or if a factor is poison."""
    values, outer = frame.values, frame.position
    values.update(zip(view.body.args, windows, strict=True))
    for op in ops:
        args = [values[operand] for operand in op.operands]
        size = math.prod(np.broadcast_shapes(*(arg.shape for arg in args)))
        if size > MOST_ELEMENTS:
            return None
        frame.run.budget.spend(1, size * weight(op))
        frame.position = whole, ()
        values.update(zip(op.results, frame.operation(op, args), strict=True))
        frame.position = outer
    found = [values[factor] for factor in factors]
    for value in (*view.body.args, *(result for op in ops for result in op.results)):
        del values[value]
    return None if source_of(found) else found
