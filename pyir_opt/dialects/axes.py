"""How an op's loops run along the axes of its tensors, whichever dialect it is from.

This is what indexing maps and iterator types say of a `linalg` op, for ops that have none. A sum
of each row, `r[i] = sum(x[i, j])`, has two loops:

    Axes("reduction", extents=(m, n), operands=[(0, 1)], results=[(0,)], private=(1,))

An op that declares its axes can join a group; see `analysis.axes`.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import accumulate
from math import prod
from operator import mul
from typing import Literal, NamedTuple

from pyir_opt.ir import Operation, TensorType, Type, Value
from pyir_opt.ir.extents import Size, Sizes

Indexing = tuple[int | None, ...]
"""For each axis of a tensor, the loop that runs along it, or None if no single loop does.

Neighbouring axes with the same loop are its digits, the most significant first, as in a reshape.
"""

Kind = Literal["elementwise", "movement", "reduction", "composite"]
"""A movement only copies. A composite, such as a softmax, reduces a row and then reads it again."""


class Axes(NamedTuple):
    kind: Kind
    extents: tuple[Size, ...]
    """The trip count of each loop."""
    operands: Sequence[Indexing | None]
    """None stands for an operand that is needed whole before any loop starts, such as a size."""
    results: Sequence[Indexing]
    private: tuple[int, ...] = ()
    """The loops that the op cannot share, such as those that reduce. The others are parallel."""

    @property
    def reduces(self) -> bool:
        return self.kind in ("reduction", "composite")

    @property
    def parallel(self) -> list[int]:
        return [loop for loop in range(len(self.extents)) if loop not in self.private]


ShapeOf = Callable[[Value], tuple[Size, ...]]
"""Returns a value's symbolic extents, which are `==` if they are provably equal."""
AxesRule = Callable[[Operation, ShapeOf], Axes | None]
"""Returns None if this very op has no loops that another could share."""


def in_order(rank: int) -> Indexing:
    return tuple(range(rank))


def without(indexing: Iterable[int | None], loops: Container[int | None]) -> Indexing:
    return tuple([None if loop in loops else loop for loop in indexing])


def _with_sizes(op: Operation, *tensors: Indexing) -> list[Indexing | None]:
    """Adds None for each operand after these tensors."""
    return [*tensors, *[None] * (len(op.operands) - len(tensors))]


def over_result(kind: Kind, op: Operation, shape_of: ShapeOf, *operands: Indexing) -> Axes:
    """The axes of an op that has one parallel loop for each axis of its result."""
    loops = shape_of(op.result)
    return Axes(kind, loops, _with_sizes(op, *operands), [in_order(len(loops))])


def slice_axes(
    op: Operation, source: Sizes, result: Sizes, sliced: Container[int], kept: Sequence[int]
) -> Axes:
    """A slice has a loop for each axis of its source. Its result has those that are `kept`."""
    extents = dict(zip(kept, result, strict=True))
    loops = tuple([extents.get(axis, 1) for axis in range(len(source))])
    private = tuple([axis for axis in range(len(source)) if axis in sliced])
    read = without(in_order(len(loops)), private)
    return Axes("movement", loops, _with_sizes(op, read), [tuple(kept)], private)


def growing_axes(op: Operation, shape_of: ShapeOf, grown: Sequence[int]) -> Axes | None:
    """The axes of a pad or a concatenation, whose result is longer along the `grown` axes.

    In a group, its private loops fill a temporary. To keep that small, they are the last two at
    most, and never all the loops.
    """
    loops = shape_of(op.result)
    first = min(grown, default=len(loops))
    shapes = [value.type.shape for value in (*op.operands, op.result)]
    if first < max(1, len(loops) - 2) or any(shape[i] is None for shape in shapes for i in grown):
        return None
    read = without(in_order(len(loops)), grown)
    private = tuple(range(first, len(loops)))
    return Axes("movement", loops, [read] * len(op.operands), [in_order(len(loops))], private)


def reshape_axes(op: Operation, shape_of: ShapeOf) -> Axes | None:
    """A reshape of its first operand has a loop for each of its `reshape_runs`."""
    source, result = shape_of(op.operands[0]), shape_of(op.result)
    if prod(source) != prod(result):
        return None
    runs = list(enumerate(reshape_runs(source, result)))
    loops = tuple([prod(source[axis] for axis in run.source) for _, run in runs])
    read = tuple([loop for loop, run in runs for _ in run.source])
    written = tuple([loop for loop, run in runs for _ in run.result])
    return Axes("movement", loops, _with_sizes(op, read), [written])


class Run(NamedTuple):
    """Neighbouring axes of each shape that hold the same elements. One side may have none."""

    source: range
    result: range


def reshape_runs(source: Sizes, result: Sizes) -> list[Run]:
    """Cuts both shapes into the shortest runs whose products are provably equal.

    `[a, b, 32]` and `[a*b, 4, 8]` give `a, b : a*b` and `32 : 4, 8`. An axis of 1 between runs is
    a run of its own. Shapes that have no such cut, or no elements, are one run.
    """
    runs: list[Run] = []
    i = j = 0
    while i < len(source) or j < len(result):
        lengths = _first_run(source[i:], result[j:])
        if lengths is None or 0 in source:
            return [Run(range(len(source)), range(len(result)))]
        runs.append(Run(range(i, i + lengths[0]), range(j, j + lengths[1])))
        i, j = i + lengths[0], j + lengths[1]
    return runs


def _first_run(source: Sizes, result: Sizes) -> tuple[int, int] | None:
    ones = int(1 in source[:1]), int(1 in result[:1])
    if any(ones):
        return ones
    products = list(accumulate(result, mul))
    for length, product in enumerate(accumulate(source, mul), 1):
        if product in products:
            return length, products.index(product) + 1
    return None


def is_dense_and_not_empty(type: Type) -> bool:
    """Only ops on such tensors are fused."""
    return isinstance(type, TensorType) and type.encoding is None and 0 not in type.shape
