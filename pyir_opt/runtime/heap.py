"""What a run allocates on the heap and frees, and whether a pass has made it leak.

A buffer is *leaked* if the entry function returns without having freed it or given it to the
caller. A program may leak, and one that has just been bufferized does. So a pass is only blamed for
the leak of a buffer that used to be freed. That is plain to see if the op that allocates it is
still there. Otherwise it is decided from the totals: more bytes are leaked, and fewer are freed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary, ref

import numpy as np

from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.ir import Operation, Type
from pyir_opt.runtime.outcome import with_line

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import Lifetime, MemRef

Kind = tuple[tuple[int | None, ...], Type]
"""The shape and the element type of a buffer, which are the same for a tensor and its memref."""


class Balance(NamedTuple):
    """The state of the heap at the end of a run, in bytes."""

    leaked: Mapping[Operation, int]
    """What each op has allocated as a memref, and the run has leaked."""
    always_freed: Set[Operation]
    """The ops whose memrefs the run has all freed."""
    kept: Counter[Kind]
    """The leaked bytes by kind, with the tensors that were allocated and not freed."""
    freed: Counter[Kind]
    has_tensors: bool
    """Whether the program has tensors, for which a pass may rightly allocate and not free."""


class _Buffer(NamedTuple):
    op: Operation
    size: int
    lifetime: Lifetime
    data: ref[Array]


class Heap:
    def __init__(self) -> None:
        self._buffers: list[_Buffer] = []
        """The memrefs that the program has allocated, in order."""
        self._allocated_tensors: Counter[Kind] = Counter()
        self._freed_tensors: Counter[Kind] = Counter()
        self._freed_arrays: WeakValueDictionary[int, Array] = WeakValueDictionary()

    def add(self, op: Operation, memref: MemRef) -> MemRef:
        """Enters the result of an op as memory that the program should free, and returns it."""
        data = memref.allocation.data
        self._buffers.append(_Buffer(op, data.nbytes, memref.allocation.lifetime, ref(data)))
        return memref

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Forgets what is allocated inside this block if it raises, since that work is undone."""
        count = len(self._buffers)
        try:
            yield
        except Exception:
            del self._buffers[count:]
            raise

    def add_tensor(self, type: Type, tensor: Array) -> Array:
        self._allocated_tensors[_kind(type)] += tensor.nbytes
        return tensor

    def free_tensor(self, type: Type, tensor: Array) -> None:
        self._freed_tensors[_kind(type)] += tensor.nbytes
        self.release(tensor)

    def release(self, array: Array) -> None:
        """Makes it an error to use any tensor that shares the array's memory."""
        owner = owner_of(array)
        self._freed_arrays[id(owner)] = owner

    def is_freed(self, tensor: Array) -> bool:
        return id(owner_of(tensor)) in self._freed_arrays

    def check_alive(self, tensor: Array, what: str) -> None:
        if self.is_freed(tensor):
            raise Undefined(f"{what} is a tensor whose buffer has been freed")

    def balance(
        self, visible: Iterable[Any], has_tensors: bool, originals: Mapping[Operation, Operation]
    ) -> Balance:
        """`visible` has the values that outlive the run: its results and its globals.

        If a copy of the module was run, `originals` has the op for which each of its ops stands.
        """
        leaked: Counter[Operation] = Counter()
        kept = self._allocated_tensors - self._freed_tensors
        freed, given = self._freed_tensors.copy(), _memory_of(visible)
        is_always_freed: dict[Operation, bool] = {}
        for copy, size, lifetime, data in self._buffers:
            op = originals.get(copy, copy)
            is_always_freed[op] = is_always_freed.get(op, True) and bool(lifetime.ending)
            if lifetime.ending:
                freed[_kind(op.result.type)] += size
            elif id(data()) not in given:
                kept[_kind(op.result.type)] += size
                leaked[op] += size
        always_freed = {op for op, is_so in is_always_freed.items() if is_so}
        return Balance(leaked, always_freed, kept, freed, has_tensors)


def _kind(type: Type) -> Kind:
    return type.shape, type.element


def owner_of(view: Array) -> Array:
    """Returns the array that owns the view's memory."""
    owner: Array = view
    base: object = view
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray):
            owner = base
    return owner


def _memory_of(values: Iterable[Any]) -> set[int]:
    """The ids of the arrays that hold these tensors and memrefs, and any memrefs inside them."""
    found, pending = set(), list(values)
    while pending:
        value = pending.pop()
        array = value if isinstance(value, np.ndarray) else value.allocation.data
        if (key := id(owner_of(array))) not in found:
            found.add(key)
            if array.dtype.hasobject:
                pending += filter(None, np.asarray(array).flat)
    return found


def new_leak(before: Balance, after: Balance) -> str | None:
    """Describes a leak of memory that used to be freed, if there is one."""
    for op, size in after.leaked.items():
        if op in before.always_freed:
            return _describe_leak(size, op)
    more_kept, less_freed = after.kept - before.kept, before.freed - after.freed
    if before.has_tensors:
        # Bufferizing adds leaks of its own, so only buffers of the same kind are evidence.
        more_kept &= less_freed
    elif after.kept.total() <= before.kept.total() or after.freed.total() >= before.freed.total():
        return None
    if not more_kept:
        return None
    suspects = (op for op in after.leaked if _kind(op.result.type) in more_kept)
    return _describe_leak(more_kept.total(), next(suspects, None))


def _describe_leak(size: int, op: Operation | None) -> str:
    what = f"it now leaks {size:,} bytes that it used to free"
    return with_line(f"{what}, from '{op.name}'", op.origin) if op else what
