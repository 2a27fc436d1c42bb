"""The one way in which an op of either level says how its loops map to its tensors' axes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Literal, NamedTuple

from pyir_opt.analysis.shapes import Shapes, Sizes, reshape_runs
from pyir_opt.analysis.shapes.arithmetic import product
from pyir_opt.ir import Interface, Operation, ShapedType, TensorType, Value

Indexing = tuple[int | None, ...]
"""For each axis of a tensor, the loop that runs along it. None if no loop does so alone.

Neighbouring axes with the same loop are its digits, the most significant first, as in a reshape.
"""

Kind = Literal["elementwise", "movement", "reduction", "composite"]
"""Movement computes nothing. A composite reduces a row, and then goes through it again."""


class Axes(NamedTuple):
    kind: Kind
    extents: Sizes
    """Of each loop."""
    operands: Sequence[Indexing | None]
    """None for an operand that is needed whole before any loop starts, such as a size."""
    results: Sequence[Indexing]
    private: tuple[int, ...] = ()
    """The loops that must run whole, such as those that reduce. The others are parallel."""

    @property
    def reduces(self) -> bool:
        return self.kind in ("reduction", "composite")

    @property
    def parallel(self) -> list[int]:
        return [loop for loop in range(len(self.extents)) if loop not in self.private]


Extents = Callable[[Value], Sizes]

AXES: Interface[Callable[[Operation, Extents], Axes | None]] = Interface()
"""None if this very op has no loops that another could share."""


class AxesFinder:
    """Remembers its answers for static shapes, so no op may change its loops in the meantime."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self._static: dict[Operation, Axes | None] = {}

    def of(self, op: Operation, at: Operation | None = None) -> Axes | None:
        """Symbolic extents compare only between answers for the same `at`."""
        if op in self._static:
            return self._static[op]
        rule, types = AXES.of(op), op.operand_types + op.result_types
        shaped = [type for type in types if isinstance(type, ShapedType)]
        axes = None
        if rule and op.results and all(map(_is_dense_and_not_empty, shaped)):
            axes = rule(op, lambda value: self.shapes.extents(value, at or op))
        if not rule or all(type.static for type in shaped):
            self._static[op] = axes
        return axes


def _is_dense_and_not_empty(type: ShapedType) -> bool:
    return isinstance(type, TensorType) and type.encoding is None and 0 not in type.shape


def identity(rank: int) -> Indexing:
    return tuple(range(rank))


def without(indexing: Iterable[int | None], loops: Container[int | None]) -> Indexing:
    return tuple([None if loop in loops else loop for loop in indexing])


def with_sizes(op: Operation, *tensors: Indexing) -> list[Indexing | None]:
    """For an op whose other operands are sizes."""
    return [*tensors, *[None] * (len(op.operands) - len(tensors))]


def reshape_axes(op: Operation, extents: Extents) -> Axes | None:
    """A loop for each run of axes that holds the same elements on both sides."""
    source, result = extents(op.operands[0]), extents(op.result)
    if product(source) != product(result):
        return None
    runs = list(enumerate(reshape_runs(source, result)))
    loops = tuple([product(source[axis] for axis in run.source) for _, run in runs])
    read = tuple([loop for loop, run in runs for _ in run.source])
    written = tuple([loop for loop, run in runs for _ in run.result])
    return Axes("movement", loops, with_sizes(op, read), [written])


def slice_axes(
    op: Operation, extents: Extents, sliced: Container[int], kept: Sequence[int]
) -> Axes:
    """A loop for each axis of the source, of which the result has those that are `kept`."""
    loops, private = list(extents(op.operands[0])), []
    for axis, extent in zip(kept, extents(op.result), strict=True):
        loops[axis] = extent
    for axis in range(len(loops)):
        if axis in sliced:
            private.append(axis)
        if axis not in kept:
            loops[axis] = 1
    read = without(identity(len(loops)), private)
    return Axes("movement", tuple(loops), with_sizes(op, read), [tuple(kept)], tuple(private))


def growing_axes(op: Operation, extents: Extents, grown: Sequence[int]) -> Axes | None:
    """For a pad or a concatenation. Its parts are temporaries, so a row is at most a matrix."""
    loops = extents(op.result)
    first = min(grown, default=len(loops))
    shapes = [value.type.shape for value in (*op.operands, op.result)]
    if first < max(1, len(loops) - 2) or any(shape[i] is None for shape in shapes for i in grown):
        return None
    read = without(identity(len(loops)), grown)
    private = tuple(range(first, len(loops)))
    return Axes("movement", loops, [read] * len(op.operands), [identity(len(loops))], private)
