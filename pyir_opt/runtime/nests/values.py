"""The lanes of a loop nest, and the values in them.

Each loop on lanes puts a new axis in front of the others. A value keeps an extent of 1 along the
axes on which it does not depend, and NumPy's broadcasting does the rest. The axes of a vector come
last. A value without an axis for lanes is *uniform*.

Where only some lanes go on, as into a branch, those are packed into a single axis. So no op ever
runs in a lane that the program would not have run it in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import INDEX, AnyMemRefType, AnyTensorType, Operation, Type
from pyir_opt.runtime.memory import Index, MemRef
from pyir_opt.runtime.unset import Partial, marked, mask_of, plain, source_of

Shape = tuple[int, ...]
Selection = tuple[Any, ...]
"""Some of the lanes, as an index into an array that has all their axes."""


class Lanes:
    def __init__(
        self, shape: Shape = (), loops: Sequence[Operation] = (), numbers: Sequence[Array] = ()
    ) -> None:
        self.shape, self.size = shape, math.prod(shape)
        self.loops = loops
        """The loops that run on lanes, from the outermost."""
        self.numbers = numbers
        """For each of those loops, the number of each lane's trip; see `journal`."""

    def times(self, loop: Operation, trips: int) -> Lanes:
        """Returns the lanes in which each of these runs that many trips of another loop."""
        shape = (trips, *self.shape)
        numbers = np.arange(trips * self.size, dtype=np.int32).reshape(shape)
        return Lanes(shape, [*self.loops, loop], [*self.numbers, numbers])

    def select(self, mask: Array) -> tuple[Lanes, Selection]:
        """Returns the lanes in which the mask is true. If that is only one, it needs no axis."""
        at: Selection = np.nonzero(np.broadcast_to(mask, self.shape))
        if at[0].size == 1:
            at = tuple(index[0] for index in at)
        numbers = [take(one, INDEX, self.shape, at) for one in self.numbers]
        return Lanes(at[0].shape, self.loops, numbers), at

    def sharing(self, shape: Shape) -> list[Operation]:
        """Returns the loops whose trips all get the same element of an array of this shape."""
        shared = [-i for i in range(1, len(self.shape) + 1) if i > len(shape) or shape[-i] == 1]
        levels = list(zip(self.loops, self.numbers, strict=True))
        return [next(loop for loop, one in levels if one.ndim >= -axis) for axis in shared]


class Views:
    """A memref that differs from lane to lane. Each lane has one row of a larger memref.

    To the meaning of a load or a store it looks like a `MemRef`.
    """

    nbytes = 0

    def __init__(self, whole: MemRef, rows: Array) -> None:
        self.whole, self.rows = whole, rows
        self.shape, self.ndim = whole.shape[1:], whole.ndim - 1

    @staticmethod
    def of(memrefs: Sequence[MemRef], lanes: Shape) -> Views | None:
        """Joins views of one memref, unless they differ in more than their offsets."""
        first, offsets = memrefs[0], np.array([one.offset for one in memrefs])
        if any((one.shape, one.strides) != (first.shape, first.strides) for one in memrefs):
            return None
        low, high = int(offsets.min()), int(offsets.max())
        whole = first.view((high - low + 1, *first.shape), (1, *first.strides), low)
        return Views(whole, (offsets - low).reshape(lanes))

    def only(self) -> MemRef:
        """Returns the memref of its single lane."""
        step, *strides = self.whole.strides
        return self.whole.view(self.shape, strides, self.whole.offset + int(self.rows) * step)

    def load(self, indices: Sequence[Index], *masking: Array | None) -> Any:
        return self.whole.load([self.rows, *indices], *masking)

    def store(self, indices: Sequence[Index], value: Array, where: Array | None = None) -> None:
        self.whole.store([self.rows, *indices], value, where)


def lanes_of(value: Any, type: Type) -> Shape:
    """Returns the value's axes for lanes, which are none if it is uniform."""
    if isinstance(value, Views):
        return tuple(value.rows.shape)
    if isinstance(type, AnyMemRefType | AnyTensorType):
        return ()
    shape: Shape = value.shape[: value.ndim - type.rank]
    return shape


def varies(value: Any, type: Type) -> bool:
    """A `Views` counts even in a single lane, since it is no `MemRef`."""
    return isinstance(value, Views) or bool(lanes_of(value, type))


def rearranged(value: Array, move: Callable[[Array], Any]) -> Array:
    """Moves the elements of an array, and with them the marks of those that are unset."""
    if type(value) is not Partial:
        return np.asarray(move(value))
    return marked(np.asarray(move(plain(value))), np.asarray(move(value.mask)), value.source)


def with_axes(value: Any, count: int) -> Any:
    """Gives a scalar or a memref last axes of extent 1, so that it lines up with a vector."""
    if isinstance(value, Views):
        return Views(value.whole, with_axes(value.rows, count))
    return rearranged(value, lambda array: array.reshape(array.shape + (1,) * count))


def take(value: Any, type: Type, lanes: Shape, at: Selection) -> Any:
    """Returns the value in some of these lanes."""
    if not (own := lanes_of(value, type)):
        return value
    if isinstance(value, Views):
        return Views(value.whole, take(value.rows, INDEX, lanes, at))
    shape = lanes + value.shape[len(own) :]
    return rearranged(value, lambda array: np.broadcast_to(array, shape)[at])


def merge(parts: Sequence[tuple[Selection, Array]], shape: Shape) -> Array:
    """Returns the value that has each part in its lanes. A later part overwrites an earlier one."""
    values = [value for _, value in parts]
    data, source = np.empty(shape, values[0].dtype), source_of(values)
    for at, value in parts:
        data[at] = plain(value)
    if source is None:
        return data
    unset = np.empty(shape, bool)
    for at, value in parts:
        unset[at] = mask_of(value)
    return marked(data, unset, source)
