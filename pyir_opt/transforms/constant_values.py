"""Computes a value that depends on constants alone, and leaves the IR as it is.

Exporters seldom hand a product its weights directly. They transpose, widen or broadcast them
first, and compute a batch norm's scale from its variance at every call. A pass that looks through
all that works both before and after `fold-weights`.

Arrays here are *compact*: an axis along which a value only repeats has the extent 1, so that NumPy
broadcasts it. A bias that is broadcast to `?x64x56x56` is thus an array of 1x64x1x1. A scalar in a
linalg body is an array too, with one axis for each loop. This module only moves the axes of those
arrays. All arithmetic is left to the interpreter, through `evaluation`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pyir_opt.analysis.extracts import map_of_extract
from pyir_opt.analysis.shapes import Shapes, reshape_runs
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.folds import is_computable
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import Block, Operation, Shape, TensorType, Type, Value, traits
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.members import is_dense
from pyir_opt.transforms.weights import is_weight, read_weight

_MOST_VALUES = 128
"""How many values one constant may be computed through, so that a question takes bounded time."""

_MOST_GROWTH = 1 << 20
"""An array of more elements is computed only from arrays that have as many."""

Axes = Sequence[int | None]


class NotComputed(Exception):
    """An array cannot be had, or would be too large. The message says why."""


class _Formula(NamedTuple):
    operands: Sequence[Value]
    compute: Callable[..., Array]
    """Gives the value's compact array, from those of the operands."""


class Constant:
    """A value, and the way to compute it from constants. Nothing is decoded before `read`."""

    def __init__(self, value: Value, formulas: dict[Value, _Formula]) -> None:
        self.value = value
        self._formulas = formulas
        """Each value comes after its operands."""

    @staticmethod
    def of(value: Value, shapes: Shapes) -> Constant | None:
        formulas: dict[Value, _Formula] = {}
        entered: set[Value] = set()

        def visit(value: Value) -> bool:
            if value not in entered and len(entered) < _MOST_VALUES:
                entered.add(value)
                if (formula := _formula(value, shapes)) and all(map(visit, formula.operands)):
                    formulas[value] = formula
            return value in formulas

        return Constant(value, formulas) if visit(value) else None

    @property
    def stored(self) -> list[Value]:
        """The constants that it is computed from."""
        return [value for value in self._formulas if is_weight(value)]

    @property
    def ops(self) -> list[Operation]:
        """The ops that compute it, and those of their bodies that have a part in it."""
        return list(dict.fromkeys(value.op for value in self._formulas if value.op))

    @property
    def tensors(self) -> list[Value]:
        """The value, and the tensors that it is computed from."""
        return [value for value in self._formulas if is_dense(value.type)]

    @property
    def narrowest(self) -> Type:
        """The element type that it is stored in, if it was only widened since, or else its own."""
        match self.stored:
            case [source] if all(op is source.op or _keeps_numbers(op) for op in self.ops):
                return source.type.element
        return self.value.type.element

    def read(self) -> Array:
        """Returns the compact array, which must not be written to. Raises `NotComputed`."""
        arrays: dict[Value, Array] = {}
        for value, (operands, compute) in self._formulas.items():
            arrays[value] = compute(*(arrays[operand] for operand in operands))
        return arrays[self.value]


def _keeps_numbers(op: Operation) -> bool:
    """Whether the op only moves or widens elements. The ops in a linalg body are asked apart."""
    return op.defn is arith.extf or is_reshape(op) or bool(linalg.INDEXING.of(op))


def erase_passed_asserts(ops: Sequence[Operation], rw: Rewriter, shapes: Shapes) -> None:
    """Erases each assert in these linalg ops that holds on constants, and would keep them alive."""
    for op in filter(linalg.INDEXING.of, ops):
        for check in op.body.ops:
            if check.name == "cf.assert" and (condition := Constant.of(check.operands[0], shapes)):
                with suppress(NotComputed):
                    if condition.read().all():
                        rw.erase(check)
                        rw.touch(op)


# Moving the elements of compact arrays.


def move_axes(array: Array, targets: Axes, rank: int) -> Array:
    """Moves each axis to its target among `rank` axes. One that only repeats needs no target.

    As in broadcasting, an array of too few axes lacks the first ones.
    """
    shape = [1] * rank
    axes = zip(targets[len(targets) - array.ndim :], array.shape, strict=True)
    order = []
    for target, extent in axes:
        if extent != 1:
            if target is None or target in order:
                raise NotComputed("a constant is read through a window, a slice or a diagonal")
            shape[target] = extent
            order.append(target)
    return array.squeeze().transpose(np.argsort(order)).reshape(shape)


def inverted(axes: Axes, rank: int) -> Axes:
    """For each of `rank` targets, the axis that moves there."""
    return [axes.index(target) if target in axes else None for target in range(rank)]


def is_reshape(op: Operation) -> bool:
    if not op.defn.traits & traits.VIEW or op.defn.traits & traits.SLICE or len(op.results) != 1:
        return False
    dense = is_dense(op.operands[0].type) and is_dense(op.result.type)
    return dense and op.operands[0].type.element is op.result.type.element


def reshaped(op: Operation, shapes: Shapes, array: Array) -> Array:
    """Takes the compact array of a reshape's source to that of its result."""
    old, new = op.operands[0].type.shape, op.result.type.shape
    if array.size == 1:
        return array.reshape([1] * len(new))
    before, after = list(array.shape), [1] * len(new)
    for old_axes, new_axes in _runs(op, shapes):
        if any(before[axis] != 1 for axis in old_axes):
            for compact, full, axes in (before, old, old_axes), (after, new, new_axes):
                for axis in axes:
                    compact[axis] = _static(full[axis])
    return _repeated(array, tuple(before)).reshape(after)


def _runs(op: Operation, shapes: Shapes) -> Sequence[tuple[Sequence[int], Sequence[int]]]:
    """Pairs runs of a reshape's source axes with the result axes that hold their elements."""
    if op.defn in (tensor.expand_shape, tensor.collapse_shape):
        runs = [([axis], group) for axis, group in enumerate(op[tensor.REASSOCIATION])]
        return runs if op.defn is tensor.expand_shape else [run[::-1] for run in runs]
    return reshape_runs(shapes.extents(op.operands[0], op), shapes.extents(op.result, op))


def _static(extent: int | None) -> int:
    if extent is None:
        raise NotComputed("a constant varies along a dynamic axis")
    return extent


def _repeated(array: Array, shape: Shape) -> Array:
    extents = tuple(map(_static, shape))
    _check_growth(extents, [array])
    return np.broadcast_to(array, extents)


def _check_growth(shape: Sequence[int], sources: Sequence[Array]) -> None:
    if math.prod(shape) > max(_MOST_GROWTH, sum(source.size for source in sources)):
        raise NotComputed("a constant would be far larger than those that it is computed from")


# The formula of each kind of value.


def _formula(value: Value, shapes: Shapes) -> _Formula | None:
    if 0 in value.type.shape or not (is_dense(value.type) or value.type.element is value.type):
        return None
    if is_weight(value):
        return _Formula([], partial(_decoded, value))
    if is_dense(value.type) and _loops_around(value.block):
        return None  # It would need axes for the loops as well as its own.
    if not (op := value.op):
        return _of_argument(value)
    if view := linalg.structured(op):
        axes = result_axes(view, value.index)
        yielded = view.body.terminator.operands[value.index]
        move = partial(move_axes, targets=axes or (), rank=value.type.rank)
        return None if axes is None else _Formula([yielded], move)
    if is_reshape(op):
        return _Formula(op.operands[:1], partial(reshaped, op, shapes))
    if op.defn is linalg.index:
        return _Formula([], partial(_loop_index, op))
    if op.defn is tensor.extract:
        if map := map_of_extract(op, shapes):
            move = partial(move_axes, targets=map.positions, rank=map.dims)
            return _Formula([op[tensor.SOURCE]], move)
        return _Formula(op.operands, partial(_extracted, op))
    if not is_computable(op.defn.plain) or len(op.results) != 1:
        return None
    if op.defn.traits & traits.ELEMENTWISE:
        return _Formula(op.operands, partial(_elementwise, op))
    is_cheap = value.type.static and not op.defn.traits & traits.COSTLY
    return _Formula(op.operands, partial(_on_whole_arrays, op)) if is_cheap else None


def result_axes(view: linalg.Structured, index: int) -> Axes | None:
    """The axis of a result that each loop runs along, if each element is what one trip yields."""
    if not view.is_parallel or len(view.inputs) + index not in view.loops.overwritten:
        return None
    return inverted(view.init_maps[index].positions, len(view.iterators))


def _loops_around(block: Block | None) -> linalg.Structured | None:
    return linalg.structured(block.parent) if block and block.parent else None


def _of_argument(arg: Value) -> _Formula | None:
    view = _loops_around(arg.argument_of)
    if not view or arg.index >= len(view.inputs):
        return None
    move = partial(move_axes, targets=view.maps[arg.index].positions, rank=len(view.iterators))
    return _Formula([view.inputs[arg.index]], move)


def _decoded(value: Value) -> Array:
    if (array := read_weight(value)) is None:
        raise NotComputed(f"NumPy has no type for the elements of {value}")
    return np.asarray(array[tuple(slice(None if stride else 1) for stride in array.strides)])


def _loop_index(op: Operation) -> Array:
    view = _loops_around(op.block)
    assert view
    trips = _static(view.extents[op[linalg.DIM]])
    _check_growth([trips], [])
    return move_axes(np.arange(trips, dtype=np.int64), [op[linalg.DIM]], len(view.iterators))


def _extracted(op: Operation, source: Array, *indices: Array) -> Array:
    _check_growth(np.broadcast_shapes(*(index.shape for index in indices)), [source])
    return _run(op, [_repeated(source, op[tensor.SOURCE].type.shape), *indices])


def _elementwise(op: Operation, *operands: Array) -> Array:
    """Runs an op like this one, on tensors that have the shape of its compact result."""
    try:
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    except ValueError:
        raise NotComputed(f"the operands of {op.result} differ in their extents") from None
    _check_growth(shape, operands)
    *types, result = (TensorType(shape, value.type.element) for value in (*op.operands, op.result))
    compact = Operation(op.defn, Block(types).args, [result], op.attrs)
    compact.result.name = op.result.name
    return _run(compact, [np.broadcast_to(operand, shape) for operand in operands])


def _on_whole_arrays(op: Operation, *operands: Array) -> Array:
    _check_growth(list(map(_static, op.result.type.shape)), operands)
    return _run(op, list(map(_repeated, operands, (type.shape for type in op.operand_types))))


def _run(op: Operation, operands: Sequence[Array]) -> Array:
    from pyir_opt.transforms.evaluation import Failure, evaluate, is_set  # This loads NumPy.

    given = dict(zip(op.operands, operands, strict=True))
    results = evaluate([op], op.results, given, sum(operand.nbytes for operand in operands))
    if isinstance(results, Failure):
        raise NotComputed(f"{op.result} cannot be computed: {results.reason}")
    if not is_set(results[0]):
        raise NotComputed(f"{op.result} is poison")
    return results[0]
