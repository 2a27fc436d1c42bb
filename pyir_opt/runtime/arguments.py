"""What a run is given by its caller, and what the caller can see when it has ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pyir_opt.buffers.accesses import is_memref, is_writable_argument
from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported
from pyir_opt.ir import AnyMemRefType, MemRefType, Operation, Value
from pyir_opt.ir.layouts import count_symbols, memory_space
from pyir_opt.runtime.memory import Allocation, Memory, MemRef

if TYPE_CHECKING:
    from pyir_opt.runtime.inputs import Externals

_GAP = 3
"""In an unusual run, a `?` offset is this, and `?` strides leave this many elements unused."""


class Arguments:
    """Protects the caller's arrays. A run gets read-only views, or copies of the writable ones."""

    def __init__(
        self,
        function: Operation,
        given: Sequence[Array],
        memory: Memory,
        externals: Externals | None,
    ) -> None:
        self.values: list[Any] = []
        self._tensors: dict[int, Array] = {}
        """The writable tensors whose final contents the caller can rely on, by position."""
        self._memrefs: dict[int, MemRef] = {}
        gap = _GAP if externals and externals.is_unusual else 0
        for arg, array in zip(function.body.args, given, strict=True):
            if is_memref(arg):
                self._memrefs[arg.index] = memory.holding(function, arg.type, array, gap)
            elif is_writable_argument(arg):
                array = self._tensors[arg.index] = np.array(array, order="C")
            else:
                array = np.asarray(array, order="C").view()
                array.flags.writeable = False
            self.values.append(array)
        self._position_of = {id(_owner(array)): index for index, array in self._tensors.items()}
        groups = _groups_that_may_overlap(function)
        self.vary_with_seed = bool(groups) or any(map(count_symbols, function.body.arg_types))
        """Whether another seed would lay the memrefs out in another way."""
        self.overlap = bool(groups and externals and externals.overlaps_arguments)
        for group in groups if self.overlap else ():
            self._put_together(function, group, memory, apart=bool(gap))
        for index, memref in self._memrefs.items():
            self.values[index] = memref

    def _put_together(
        self, function: Operation, group: list[Value], memory: Memory, apart: bool
    ) -> None:
        """Moves memrefs into one allocation, with one base or with bases one element `apart`."""
        element = group[0].type.element
        room = len(group) + max(self._memrefs[arg.index].capacity for arg in group)
        whole = memory.allocate(function, MemRefType((room,), element), [room])
        for number, arg in enumerate(group):
            old = self._memrefs[arg.index]
            base = whole.retyped(element, (), number * whole.element_bytes if apart else 0)
            self._memrefs[arg.index] = base.view(old.shape, old.strides, old.offset)
            self._memrefs[arg.index].write(old.read())

    def used_as_outs(self, destination: Array) -> None:
        """Stops tracking this argument, since a bufferizer may or may not write it in place."""
        index = self._position_of.get(id(_owner(destination)))
        if index in self._tensors and destination.size:
            del self._tensors[index]

    def final_contents(self) -> dict[int, Array]:
        """What each writable argument holds, unless it was freed or that is up to a bufferizer."""
        alive = {i: one.read() for i, one in self._memrefs.items() if one.is_alive}
        return dict(sorted((self._tensors | alive).items()))

    def ownership(self, results: Sequence[Any]) -> list[str]:
        """Says which arguments were freed, and which results are not in memory of their own."""
        facts = [f"frees argument {i}" for i, one in self._memrefs.items() if not one.is_alive]
        holders: dict[Allocation, str] = {}
        for index, memref in self._memrefs.items():
            holders.setdefault(memref.allocation, f"argument {index}")
        for index, result in enumerate(results):
            if isinstance(result, MemRef) and not result.allocation.is_constant:
                allocation = result.allocation
                if holder := holders.get(allocation) or allocation.owner:
                    facts.append(f"returns the memory of {holder} as result {index}")
                holders.setdefault(allocation, f"result {index}")
        return facts


def _groups_that_may_overlap(function: Operation) -> list[list[Value]]:
    """A caller may pass overlapping memrefs, unless the function says that it must not."""
    groups: dict[Hashable, list[Value]] = defaultdict(list)
    for arg, attrs in zip(function.body.args, func.argument_attrs(function), strict=True):
        if is_memref(arg) and "llvm.noalias" not in attrs.by_name:
            groups[arg.type.element, memory_space(arg.type)].append(arg)
    return [group for group in groups.values() if len(group) > 1]


def _owner(view: object) -> object:
    """Returns the array that owns the view's memory."""
    while (base := getattr(view, "base", None)) is not None:
        view = base
    return view


def contents_of(value: Any, what: str) -> Array:
    """Returns a value that leaves the program as an array. `what` names it in a message."""
    if not isinstance(value, MemRef):
        array: Array = value
        return array
    if isinstance(value.element, AnyMemRefType):
        raise Unsupported(f"with a memref of memrefs as {what}")
    try:
        return value.read()
    except Undefined as fault:
        raise Undefined(f"{what} cannot be read: {fault}") from None
