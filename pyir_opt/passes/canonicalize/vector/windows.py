"""Traces a block of elements back through the ops that only move them.

A window says where each element of a block lies in a source, as a transfer does: the block starts
at one position, and each of its axes runs along one axis of the source or repeats its elements.

    %t = vector.transpose %x, [1, 0] : vector<4x8xf32> to vector<8x4xf32>
    %b = vector.broadcast %t : vector<8x4xf32> to vector<2x8x4xf32>
    %r = vector.extract %b[1, 5] : vector<4xf32> from vector<2x8x4xf32>

Here `%r` is the window that starts at [1, 5, 0] of `%b` and runs along axis 2. It is also the one
at [5, 0] of `%t` along axis 1, and the one at [0, 5] of `%x` along axis 0. A step takes time in
proportion to the rank, whatever the number of elements.

A position out of bounds gives poison, and a step may put real elements in its place. So an earlier
window may replace a later one, but not the other way round.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from pyir_opt.dialects import vector
from pyir_opt.dialects.mixed import merge
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.dialects.vector import DEST, SOURCE, UNIT, VALUE, Axis, shape_of
from pyir_opt.ir import OpDef, Operation, Type, Value, VectorType, integer_of

Start = int | Value


def axes_in(type: Type) -> list[Axis]:
    """A scalar has no axes. A tensor's `?` gets the extent 0, which no block has."""
    is_vector = isinstance(type, VectorType)
    return vector.axes_of(type) if is_vector else list(map(Axis, shape_of(type)))


class Window(NamedTuple):
    source: Value
    starts: list[Start]
    """For each axis of the source, where the block begins."""
    along: list[int | None]
    """For each axis of the block, the axis of the source that it runs along. None repeats."""
    axes: list[Axis]
    """The shape of the block."""

    @staticmethod
    def at(source: Value, starts: Sequence[Start], block: Type) -> Window:
        """A block that lies along the last axes of the source."""
        rank = source.type.rank
        padded = [*starts, *[0] * (rank - len(starts))]
        return Window(source, padded, list(range(rank - block.rank, rank)), axes_in(block))

    @staticmethod
    def whole(value: Value) -> Window:
        return Window.at(value, [], value.type)

    def moved(
        self, source: Value, starts: Sequence[Start], renamed: Sequence[int | None]
    ) -> Window:
        """The same block in another source, whose axis `renamed[i]` stands for axis `i` here."""
        along = [None if axis is None else renamed[axis] for axis in self.along]
        return Window(source, list(starts), along, self.axes)

    @property
    def spans(self) -> list[Axis]:
        """For each axis of the source, how far the block reaches."""
        spans = dict(zip(self.along, self.axes, strict=True))
        return [spans.get(axis, UNIT) for axis in range(len(self.starts))]

    @property
    def runs(self) -> dict[int, int | None]:
        """`along`, without the axes of extent 1, whose direction makes no difference."""
        return {i: axis for i, axis in enumerate(self.along) if self.axes[i] != UNIT}

    @property
    def repeats(self) -> bool:
        return None in self.runs.values()

    @property
    def is_static(self) -> bool:
        is_scalable = any(axis.scalable for axis in self.axes + axes_in(self.source.type))
        return not is_scalable and all(isinstance(start, int) for start in self.starts)

    @property
    def has_all(self) -> bool:
        """Whether every element of the source is in the block."""
        return self.spans == axes_in(self.source.type)

    @property
    def is_reshape(self) -> bool:
        """Whether the block has just the source's elements, in their order."""
        order = [axis for axis in self.runs.values() if axis is not None]
        return self.has_all and not self.repeats and order == sorted(order)

    @property
    def offset(self) -> int:
        """The row-major position in the source at which a static window starts."""
        pairs = zip(self.starts, _strides(self.source.type), strict=True)
        return sum(start * stride for start, stride in pairs if isinstance(start, int))

    def offsets(self) -> list[int]:
        """The row-major position in the source of each element of a static window."""
        strides, first = _strides(self.source.type), self.offset
        steps = [
            [0 if along is None else i * strides[along] for i in range(axis.extent)]
            for along, axis in zip(self.along, self.axes, strict=True)
        ]
        return [first + sum(step) for step in product(*steps)]


def _strides(type: Type) -> list[int]:
    shape = shape_of(type)
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def position_at(offset: int, type: Type) -> list[int]:
    """The indices of the element that has this row-major position."""
    pairs = zip(_strides(type), shape_of(type), strict=True)
    return [offset // stride % extent for stride, extent in pairs]


# ---- Where an op reads or writes its block


def place_of(op: Operation) -> Window | None:
    """The block that an extract, an insert or a transfer names, if it is a plain one."""
    if op.defn in (vector.transfer_read, vector.transfer_write):
        base, block = op[vector.BASE], vector.transferred_type(op)
        starts = [index if (n := integer_of(index)) is None else n for index in op[INDICES]]
        place = Window(base, starts, list(op[vector.PERMUTATION_MAP].positions), axes_in(block))
        return place if base.type.element is block.element else None
    is_insert = op.defn in (vector.insert, vector.insert_strided_slice)
    whole, block = (op[DEST], op[VALUE].type) if is_insert else (op[SOURCE], op.result.type)
    if op.defn in (vector.insert_strided_slice, vector.extract_strided_slice):
        return Window.at(whole, op[vector.OFFSETS], block)
    position = merge(op[vector.STATIC_POSITION], op[vector.DYNAMIC_POSITION])
    # MLIR lets the block of these two ops have another shape than its place has.
    fits = axes_in(block) == axes_in(whole.type)[len(position) :]
    return (
        Window.at(whole, position, block) if fits and vector.POISON_INDEX not in position else None
    )


def _distance(start: Start, origin: Start) -> int | None:
    if isinstance(start, int) and isinstance(origin, int):
        return start - origin
    return 0 if start is origin else None


def is_apart(window: Window, place: Window) -> bool:
    """Whether two blocks of one source surely have no element in common."""
    for start, span, origin, room in _side_by_side(window, place):
        if (distance := _distance(start, origin)) is not None:
            earlier = room if distance > 0 else span
            if abs(distance) >= earlier.extent and not earlier.scalable:
                return True
    return False


def within(window: Window, place: Window, part: Value) -> Window | None:
    """The window as a block of `part`, if it lies wholly in the place where that was put."""
    starts: list[Start] = []
    rows = zip(_side_by_side(window, place), axes_in(place.source.type), strict=True)
    for (start, span, origin, room), axis in rows:
        if origin == 0 and room == axis:
            starts.append(start)
            continue
        distance = _distance(start, origin)
        if distance is None or span.scalable > room.scalable:
            return None
        if not 0 <= distance <= room.extent - span.extent:
            return None
        starts.append(distance)
    renamed = [place.along.index(i) if i in place.along else None for i in range(len(starts))]
    return window.moved(part, [starts[axis] for axis in place.along if axis is not None], renamed)


def _side_by_side(a: Window, b: Window) -> Iterator[tuple[Start, Axis, Start, Axis]]:
    return zip(a.starts, a.spans, b.starts, b.spans, strict=True)


# ---- One step: from a window on an op's result to the same elements in an operand


def _before_extract(window: Window, op: Operation) -> Window | None:
    if not (place := place_of(op)):
        return None
    starts = list(place.starts)
    for axis, start in enumerate(window.starts, len(starts) - len(window.starts)):
        origin = starts[axis]
        if isinstance(start, int) and isinstance(origin, int):
            starts[axis] = origin + start
        elif origin == 0:
            starts[axis] = start
        else:
            return None
    return window.moved(place.source, starts, place.along)


def _before_insert(window: Window, op: Operation) -> Window | None:
    if not (place := place_of(op)):
        return None
    if is_apart(window, place):
        return window._replace(source=op[DEST])
    return within(window, place, op[VALUE])


def _before_broadcast(window: Window, op: Operation) -> Window:
    old, new = axes_in(op[SOURCE].type), axes_in(op.result.type)
    added = len(new) - len(old)
    kept = [i if axis == new[added + i] else None for i, axis in enumerate(old)]
    starts = [0 if axis == UNIT else window.starts[added + i] for i, axis in enumerate(old)]
    return window.moved(op[SOURCE], starts, [*[None] * added, *kept])


def _before_transpose(window: Window, op: Operation) -> Window:
    order = op[vector.PERMUTATION]
    starts = [window.starts[order.index(axis)] for axis in range(len(order))]
    return window.moved(op[SOURCE], starts, order)


def _before_shape_cast(window: Window, op: Operation) -> Window | None:
    source = op[SOURCE]
    old, new = (
        {i: axis for i, axis in enumerate(axes_in(value.type)) if axis != UNIT}
        for value in (source, op.result)
    )
    if list(old.values()) == list(new.values()):  # Only axes of extent 1 come or go.
        to_old, to_new = dict(zip(new, old, strict=True)), dict(zip(old, new, strict=True))
        starts = [window.starts[to_new[i]] if i in old else 0 for i in range(source.type.rank)]
        return window.moved(source, starts, list(map(to_old.get, range(len(window.starts)))))
    if not window.is_static:
        return None
    # Each axis of the block needs an axis of the source with the same stride, and room along it.
    by_stride = {stride: i for i, stride in enumerate(_strides(source.type)) if i in old}
    first = position_at(window.offset, source.type)
    renamed: list[int | None] = []
    for stride, span in zip(_strides(op.result.type), window.spans, strict=True):
        axis = None if span == UNIT else by_stride.get(stride)
        if span != UNIT and (axis is None or first[axis] + span.extent > old[axis].extent):
            return None
        renamed.append(axis)
    return window.moved(source, first, renamed)


def _before_shuffle(window: Window, op: Operation) -> Window | None:
    first, *others = window.starts
    if not isinstance(first, int):
        return None
    count, (lhs, rhs) = window.spans[0].extent, op.operands
    rows, border = op[vector.SHUFFLE_MASK][first : first + count], (*shape_of(lhs.type), 1)[0]
    source, row = (lhs, rows[0]) if rows[0] < border else (rhs, rows[0] - border)
    is_run = all(picked == rows[0] + i for i, picked in enumerate(rows))
    if not is_run or row == vector.POISON_INDEX or rows[0] < border <= rows[-1]:
        return None
    if not source.type.rank:
        return window.moved(source, [], [None])
    return window._replace(source=source, starts=[row, *others])


def _before_from_elements(window: Window, op: Operation) -> Window | None:
    if not window.is_static or any(span != UNIT for span in window.spans):
        return None
    return window.moved(op.operands[window.offset], [], [None] * len(window.starts))


_STEPS: dict[OpDef, Callable[[Window, Operation], Window | None]] = {
    vector.extract: _before_extract,
    vector.extract_strided_slice: _before_extract,
    vector.insert: _before_insert,
    vector.insert_strided_slice: _before_insert,
    vector.broadcast: _before_broadcast,
    vector.transpose: _before_transpose,
    vector.shape_cast: _before_shape_cast,
    vector.shuffle: _before_shuffle,
    vector.from_elements: _before_from_elements,
}


def step_back(window: Window) -> Window | None:
    op = window.source.op
    step = _STEPS.get(op.defn) if op else None
    return step(window, op) if step and op else None


def window_of(op: Operation) -> Window | None:
    """The op's result as a block of one of its operands."""
    return step_back(Window.whole(op.result))


def trace(value: Value) -> Iterator[Window]:
    """The value as a block of ever earlier sources."""
    window: Window | None = Window.whole(value)
    while window and (window := step_back(window)):
        yield window
