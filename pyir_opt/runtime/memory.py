"""The memory of a run. The meaning of an op gets a `MemRef` for each of its memref operands.

An `Allocation` is a flat array of scalars, which knows which of them were never written and
whether it is still alive. A `MemRef` is a strided view of one, like the descriptor in compiled
code, so all the views of an allocation see each other's writes.

Making a view checks nothing. An access raises `Undefined` if it is outside the view or the
allocation, if the allocation's life has ended, or if it writes a constant. Loading an element that
was never written is allowed. It gives a `Partial` value, which may be stored again but must not
decide a result or a branch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pyir_opt.dialects.numeric import (
    Array,
    Undefined,
    Unsupported,
    check_shape,
    check_size,
    dtype_of,
)
from pyir_opt.ir import (
    AffineMap,
    AnyMemRefType,
    MemRefType,
    Operation,
    StridedLayout,
    Type,
    VectorType,
)
from pyir_opt.ir.layouts import count_symbols, row_major_strides, strides_and_offset
from pyir_opt.runtime.budget import SMALL_BYTES, Budget
from pyir_opt.runtime.heap import Heap
from pyir_opt.runtime.unset import (
    Partial,
    describe,
    marked,
    mask_of,
    plain,
    source_of,
    through_elementwise,
)

Index = int | Array
"""One index, or an array that has one for each lane. The arrays of an access broadcast together."""

Watcher = Callable[["MemRef", Index, bool], None]
"""Is told of each access before it happens: the memref, the positions and whether it writes.

A position counts elements from the memref's base. It is -1 in a lane that is masked off.
"""

_FLAGS = {1: "bool", 2: "uint16", 4: "uint32", 8: "uint64", 16: "complex128"}
"""For each number of flags, a type that reads them all at once, and is zero if they all are."""
_PAGE = 4096
_MOST_OVERLAP_WORK = 10_000
"""Whether two strided views share an element is NP-hard, so NumPy may give up after this much."""


class Lifetime:
    """The allocations on the stack of one scope share one, and end together."""

    ending = ""
    """Empty while it lasts. After that it says how it ended, as in "has been freed"."""


class Allocation:
    def __init__(self, data: Array, unset: Array, source: Operation, memory: Memory) -> None:
        self.data = data
        self.unset = unset
        """True for each scalar of `data` that has no value."""
        self.source = source
        """The op to blame for an unset element."""
        self.memory = memory
        self.lifetime = Lifetime()
        self.owner = ""
        """What keeps the program from freeing it, if anything does: the stack, or a global."""
        self.is_constant = False
        self.is_scratch = False
        """Whether it is the buffer of a writable tensor, which a bufferizer may overwrite."""
        self.address: int | None = None


class MemRef:
    """A view of an allocation. Its offset and strides count elements from its base."""

    nbytes = 0
    """The budget counts its allocation instead."""

    def __init__(self, allocation: Allocation, element: Type, base: int = 0) -> None:
        """Makes the view of rank 0 at the base, which is that many bytes into the allocation."""
        self.allocation, self.element, self.base = allocation, element, base
        self._cell = _cell_shape(element)
        self._data, self._unset = _as_elements(allocation, element, base)
        self._place((), (), 0)

    def _place(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> None:
        self.shape, self.strides, self.offset = tuple(shape), tuple(strides), offset
        self.ndim, self.size = len(shape), math.prod(shape)
        first, last = _reach(shape, strides, offset)
        self._fits = not self.size or (first >= 0 and last < len(self._data))
        """Whether all of it lies in the allocation, so that an access need not check that."""
        width = self.element_bytes
        self.span = range(self.base + first * width, self.base + (last + 1) * width)
        """The bytes of the allocation from its lowest element to its highest."""

    def view(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> MemRef:
        """Returns another view from the same base."""
        if min(shape, default=0) < 0:
            raise Undefined(f"a memref cannot have the shape {list(shape)}")
        view = object.__new__(MemRef)
        vars(view).update(vars(self))
        view._place(shape, strides, offset)
        return view

    def retyped(self, element: Type, shape: Sequence[int], shift: int = 0) -> MemRef:
        """Returns a row-major view of other elements, from `shift` bytes after its first one."""
        base = self.base + self.offset * self.element_bytes + shift
        return MemRef(self.allocation, element, base).view(shape, row_major_strides(shape), 0)

    def move_to(self, base: MemRef) -> None:
        """Gives it the base of another memref, and copies its elements there."""
        moved = base.view(self.shape, self.strides, self.offset)
        moved.write(self.read())
        vars(self).update(vars(moved))

    @property
    def stored_type(self) -> Type:
        """The type of its contents."""
        return MemRefType(self.shape, self.element)

    @property
    def element_bytes(self) -> int:
        return self._data.itemsize * math.prod(self._cell)

    @property
    def capacity(self) -> int:
        """How many elements its allocation has room for, from the base onwards."""
        return len(self._data)

    @property
    def is_alive(self) -> bool:
        return not self.allocation.lifetime.ending

    @property
    def address(self) -> int:
        return self.allocation.memory.address_of(self.allocation) + self.base

    # Elements, by their indices.

    def load(
        self, indices: Sequence[Index], where: Array | None = None, otherwise: Array | None = None
    ) -> Any:
        """Returns the element of each lane, followed by its own axes if it is a vector.

        A lane in which `where` is false touches no memory, and gives `otherwise`.
        """
        if where is not None:
            assert otherwise is not None
            return self._load_where(self._locate_where(indices, where, False), otherwise)
        at = self._locate(indices, False)
        data, unset = self._data[at], self._unset[at]
        if type(data) is MemRef:
            return data
        if isinstance(self.element, AnyMemRefType):
            return self._missing_memref(at)
        if not (unset.any() if unset.ndim else unset):
            return np.array(data) if type(at) is int else np.asarray(data)
        return marked(np.array(data), np.array(unset, bool), self.allocation.source)

    def store(self, indices: Sequence[Index], value: Any, where: Array | None = None) -> None:
        """Stores the value of each lane in which `where` holds. Of equal indices the last wins."""
        unset: Any = False
        if type(value) is Partial:
            self.allocation.source, unset, value = value.source, value.mask, plain(value)
        if where is None:
            at = self._locate(indices, True)
        else:
            lanes = self._locate_where(indices, where, True)
            active, shape = lanes >= 0, lanes.shape + self._cell
            at = lanes[active]
            value, unset = (np.broadcast_to(each, shape)[active] for each in (value, unset))
        self._data[at], self._unset[at] = value, unset

    def update(self, indices: Sequence[Index], value: Array, combining: Operation) -> Array:
        """Combines one element with a value by an elementwise op, and returns what it was."""

        def combine(operands: Sequence[Array]) -> list[Array]:
            assert combining.defn.meaning
            return [combining.defn.meaning(combining, *operands)]

        old: Array = self.load(indices)
        source = source_of([old, value]) or self.allocation.source
        self.store(indices, *through_elementwise(combine, [old, value], source))
        return old

    def save(self, at: Array) -> Callable[[], None]:
        """Returns a function that gives these positions their present contents again."""
        data, unset = np.array(self._data[at]), np.array(self._unset[at])

        def restore() -> None:
            self._data[at], self._unset[at] = data, unset

        return restore

    def _load_where(self, lanes: Array, otherwise: Array) -> Array:
        active, shape = lanes >= 0, lanes.shape + self._cell
        data = np.array(np.broadcast_to(plain(otherwise), shape), self._data.dtype)
        unset = np.array(np.broadcast_to(mask_of(otherwise), shape))
        data[active], unset[active] = self._data[lanes[active]], self._unset[lanes[active]]
        return marked(data, unset, source_of([otherwise]) or self.allocation.source)

    def _missing_memref(self, at: Index) -> MemRef:
        """An unset memref may be loaded and stored like any other value, but not be used."""
        if np.ndim(at):
            raise Unsupported("a load of several memrefs at once")
        type, holder = self.element, self.allocation
        nothing = holder.memory.allocate(holder.source, MemRefType((0,), type.element), [0])
        nothing.allocation.lifetime.ending = "was never set"
        shape = [extent or 0 for extent in type.shape]
        return nothing.view(shape, row_major_strides(shape), 0)

    def _locate(self, indices: Sequence[Index], writes: bool) -> Index:
        """Checks an access, tells the watchers, and returns the position of each lane."""
        allocation = self.allocation
        if allocation.lifetime.ending or allocation.is_constant:
            self._check_access(writes)
        at: Index = self.offset
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=True):
            if isinstance(index, int) or not index.ndim:
                if not 0 <= (index := int(index)) < extent:
                    raise Undefined(f"index {index} is out of bounds for the extent {extent}")
            else:
                _check_indices(index, extent)
            at = at + index * stride
        if not self._fits:
            self._check_in_allocation(np.asarray(at))
        for watcher in allocation.memory.watchers:
            watcher(self, at, writes)
        return at

    def _locate_where(self, indices: Sequence[Index], where: Array, writes: bool) -> Array:
        """The same for a masked access. The position is -1 in the lanes that are masked off."""
        if type(where) is Partial:
            raise Undefined(f"its mask depends on {describe(where.source)}")
        self._check_access(writes)
        lanes = np.broadcast_shapes(where.shape, *map(np.shape, indices))
        active = np.broadcast_to(where, lanes)
        at = np.full(lanes, self.offset, np.int64)
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=True):
            if type(index) is Partial and (index.mask & active).any():
                raise Undefined(f"an index depends on {describe(index.source)}")
            each = np.broadcast_to(np.asarray(index, np.int64), lanes)
            _check_indices(each[active], extent)
            at += each * stride
        self._check_in_allocation(at[active])
        at[~active] = -1
        for watcher in self.allocation.memory.watchers:
            watcher(self, at, writes)
        return at

    def _check_access(self, writes: bool) -> None:
        if ending := self.allocation.lifetime.ending:
            raise Undefined(f"the memref {ending}")
        if writes and self.allocation.is_constant:
            raise Undefined("it writes to memory that is read-only")

    def _check_in_allocation(self, at: Array) -> None:
        if at.size and not 0 <= at.min() <= at.max() < len(self._data):
            raise Undefined("the memref reaches outside its allocation")

    # All the elements at once.

    def read(self) -> Array:
        """Returns its elements as a read-only array, which later writes will change."""
        data, unset = self._whole(False)
        data.flags.writeable = False
        return marked(data, unset.astype(bool, copy=False), self.allocation.source)

    def write(self, values: Array) -> None:
        data, unset = self._whole(True)
        if values.shape != data.shape:
            raise Undefined(
                f"the source has the shape {list(values.shape)}, not {list(data.shape)}"
            )
        self.allocation.source = source_of([values]) or self.allocation.source
        data[...], unset[...] = plain(values), mask_of(values)

    def _whole(self, writes: bool) -> tuple[Array, Array]:
        self._check_access(writes)
        check_size(self.shape + self._cell)
        if not self._fits:
            raise Undefined("the memref reaches outside its allocation")
        if self.allocation.memory.watchers and self.size:
            self._locate(np.indices(self.shape, sparse=True), writes)
        return self._strided(self._data), self._strided(self._unset)

    def _strided(self, flat: Array) -> Array:
        axes = zip(self.shape, self.strides, strict=True)
        steps = [stride * flat.strides[0] if extent > 1 else 0 for extent, stride in axes]
        start = flat[self.offset :] if self.size else flat
        return as_strided(start, self.shape + self._cell, (*steps, *flat.strides[1:]))

    # Questions about where it lies.

    def overlaps(self, other: MemRef) -> bool:
        """Whether the two may share an element. It errs only on the side of true."""
        if self.allocation is not other.allocation or not (self.size and other.size):
            return False
        if not (self._fits and other._fits):
            return True
        arrays = self._strided(self._data), other._strided(other._data)
        return bool(np.may_share_memory(*arrays, max_work=_MOST_OVERLAP_WORK))  # type: ignore[arg-type]

    def is_same_view(self, other: MemRef) -> bool:
        parts = ("allocation", "element", "base", "offset", "shape", "strides")
        return all(getattr(self, part) == getattr(other, part) for part in parts)

    def may_repeat_elements(self) -> bool:
        """Whether different indices may give one element, as they do with a stride of 0."""
        span = 0
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride <= span:
                return True
            span += stride * (extent - 1)
        return False

    def free(self) -> None:
        allocation = self.allocation
        self._check_access(False)
        if allocation.owner:
            raise Undefined(f"it frees memory that belongs to {allocation.owner}")
        allocation.lifetime.ending = "has been freed"
        allocation.memory.heap.release(allocation.data)


class Memory:
    """Makes the allocations of one run."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._scope = Lifetime()
        self._next_address = _PAGE
        self.watchers: list[Watcher] = []
        self.heap = Heap()

    def allocate(
        self,
        source: Operation,
        type: Type,
        shape: Sequence[int],
        symbols: Sequence[int] = (),
        *,
        on_stack: bool = False,
    ) -> MemRef:
        """Returns new memory with no element set. `symbols` are those of the type's layout."""
        check_shape(shape, type)
        strides, offset = _layout(type, shape, symbols)
        first, last = _reach(shape, strides, offset) if math.prod(shape) else (0, -1)
        if first < 0:
            raise Unsupported(f"a '{type}', whose layout reaches below its start")
        check_size(cells := [last + 1, *_cell_shape(type.element)])
        data = np.zeros(math.prod(cells), _scalar_dtype(type.element))
        self._budget.spend(1, data.size)
        if data.nbytes > SMALL_BYTES:
            self._budget.hold(data)
        allocation = Allocation(data, np.ones(data.size, bool), source, self)
        if on_stack:
            allocation.lifetime, allocation.owner = self._scope, "the stack"
        return MemRef(allocation, type.element).view(shape, strides, offset)

    def holding(self, source: Operation, type: Type, contents: Array, gap: int = 0) -> MemRef:
        """Returns new memory with a copy of the contents. For `gap`, see `_layout_symbols`."""
        shape = contents.shape[: contents.ndim - len(_cell_shape(type.element))]
        memref = self.allocate(source, type, shape, _layout_symbols(type, shape, gap))
        # This is no access by the program, and a watcher must neither refuse nor undo it.
        watchers, self.watchers = self.watchers, []
        try:
            memref.write(contents)
        finally:
            self.watchers = watchers
        return memref

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is allocated on the stack inside this block lives until its end."""
        outer, self._scope = self._scope, Lifetime()
        try:
            yield
        finally:
            self._scope.ending, self._scope = "is on the stack of a scope that has ended", outer

    def address_of(self, allocation: Allocation) -> int:
        """Gives out addresses when they are asked for, so that other allocations change none."""
        if allocation.address is None:
            allocation.address = self._next_address
            self._next_address += (allocation.data.nbytes // _PAGE + 1) * _PAGE
        return allocation.address


def _layout_symbols(type: Type, shape: Sequence[int], gap: int) -> list[int]:
    """Chooses the `?` offset and strides of a layout so that no two elements meet.

    The offset is `gap`, and that many elements are left unused after each step along a `?` axis.
    """
    layout = type.layout if isinstance(type, MemRefType) else None
    if not isinstance(layout, StridedLayout):
        return [max(shape, default=0) + gap] * count_symbols(type)
    first, last = _reach(shape, [stride or 0 for stride in layout.strides], 0)
    span, strides = last - first, []
    for stride, extent in zip(layout.strides[::-1], shape[::-1], strict=True):
        if stride is None:
            strides.append(max(span, 0) + 1 + gap)
            span += strides[-1] * (extent - 1)
    return [gap - first] * (layout.offset is None) + strides[::-1]


def _layout(type: Type, shape: Sequence[int], symbols: Sequence[int]) -> tuple[Sequence[int], int]:
    """The strides and the offset of new memory.

    We run no op that gives another layout to a memref without strides, such as a tiled one. So as
    long as its layout keeps its elements apart, no program can tell that from the row-major one.
    """
    if isinstance(type, MemRefType):
        if strided := strides_and_offset(type, shape, symbols):
            return strided
        if not isinstance(type.layout, AffineMap) or not (
            0 in shape or _is_one_to_one(type.layout, tuple(shape), tuple(symbols))
        ):
            raise Unsupported(f"a memref with the layout {type.layout}")
    return row_major_strides(shape), 0


@lru_cache(maxsize=64)
def _is_one_to_one(map: AffineMap, shape: tuple[int, ...], symbols: tuple[int, ...]) -> bool:
    positions = np.zeros(shape, np.int64)
    for index in map.evaluate(np.indices(shape, sparse=True), [np.int64(n) for n in symbols]):
        positions = positions * (np.ptp(index) + 1) + index
    return bool(np.diff(np.sort(positions, axis=None)).all())


def _reach(shape: Sequence[int], strides: Sequence[int], offset: int) -> tuple[int, int]:
    """The least and the greatest position of an element."""
    spans = [stride * (extent - 1) for extent, stride in zip(shape, strides, strict=True)]
    return offset + sum(n for n in spans if n < 0), offset + sum(n for n in spans if n > 0)


def _check_indices(indices: Array, extent: int) -> None:
    if type(indices) is Partial:
        raise Undefined(f"an index depends on {describe(indices.source)}")
    # As an unsigned number a negative index is huge, so one pass checks both ends.
    if indices.size and np.maximum.reduce(indices.astype(np.uint64), None) >= extent:
        outside = indices[(indices < 0) | (indices >= extent)][0]
        raise Undefined(f"index {outside} is out of bounds for the extent {extent}")


def _cell_shape(element: Type) -> tuple[int, ...]:
    """The axes that one element has in an array."""
    if not isinstance(element, VectorType):
        return ()
    if element.scalable:
        raise Unsupported(f"values of type '{element}'")
    return tuple(extent or 0 for extent in element.shape)


def _scalar_dtype(element: Type) -> np.dtype[Any]:
    return np.dtype(object) if isinstance(element, AnyMemRefType) else dtype_of(element)


def _as_elements(allocation: Allocation, element: Type, base: int) -> tuple[Array, Array]:
    """The allocation from a byte onwards, as a list of such elements, and which ones are unset.

    Where an element spans several scalars of the allocation, their flags are read as one number.
    """
    data, dtype, cell = allocation.data, _scalar_dtype(element), _cell_shape(element)
    start, misaligned = divmod(base, data.itemsize)
    width, uneven = divmod(dtype.itemsize, data.itemsize)
    if misaligned or uneven or width not in _FLAGS or dtype.hasobject != data.dtype.hasobject:
        raise Unsupported(f"a view of '{element}' elements in this memory")
    if start < 0:
        raise Undefined("the view starts before its allocation")
    count = max(len(data) - start, 0) // (width * math.prod(cell))
    part = slice(start, start + count * width * math.prod(cell))
    flags = allocation.unset[part].view(_FLAGS[width])
    return data[part].view(dtype).reshape(count, *cell), flags.reshape(count, *cell)
