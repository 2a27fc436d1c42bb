"""What a run is given by its caller, and what the caller can see when it has ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pyir_opt.buffers.accesses import is_memref, is_writable_argument
from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported
from pyir_opt.ir import AnyMemRefType, MemRefType, Operation, Type
from pyir_opt.ir.layouts import count_symbols
from pyir_opt.runtime.heap import owner_of
from pyir_opt.runtime.memory import Allocation, Memory, MemRef
from pyir_opt.runtime.signatures import FormerTensors
from pyir_opt.runtime.unset import copy_of, source_of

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
        self._heap = memory.heap
        self._former = former = externals.former_tensors if externals else FormerTensors()
        is_unusual = externals and externals.is_unusual
        for arg, array in zip(function.body.args, given, strict=True):
            if is_memref(arg):
                gap = _GAP if is_unusual or arg.index in former.arguments else 0
                memref = self._memrefs[arg.index] = memory.holding(function, arg.type, array, gap)
                memref.allocation.is_constant = arg.index in former.read_only
            elif is_writable_argument(arg):
                array = self._tensors[arg.index] = copy_of(array)
            elif source_of([array]):
                array = copy_of(array)
            else:
                array = np.asarray(array, order="C").view()
                array.flags.writeable = False
            self.values.append(self._memrefs.get(arg.index, array))
        self._position_of = {id(owner_of(array)): index for index, array in self._tensors.items()}
        attrs = func.argument_attrs(function)
        self.exposed = {
            f"argument {index}": memref
            for index, memref in self._memrefs.items()
            if "llvm.noalias" not in attrs[index].by_name and index not in former.arguments
        }
        """The memrefs that the caller, or other code, may also have under another name."""
        self.vary_with_seed = any(map(count_symbols, function.body.arg_types))
        """Whether another seed would lay the memrefs out in another way."""
        if externals and self.exposed:
            self.vary_with_seed |= len(self.exposed) > 1 or bool(externals.shared_globals)

    def overlap(self, shared: Mapping[str, object], externals: Externals) -> list[str]:
        """Puts the exposed memrefs of each element type into one allocation, and names them.

        Two globals never overlap, so the `shared` ones take turns to join a group.
        """
        groups: dict[Type, list[MemRef]] = defaultdict(list)
        for memref in self.exposed.values():
            groups[memref.element].append(memref)
        names = []
        for element, group in groups.items():
            choices = [
                (f"{name} and the memref arguments", [*group, memref])
                for name, memref in shared.items()
                if isinstance(memref, MemRef) and memref.element is element
            ]
            if len(group) > 1:
                choices.insert(0, ("the memref arguments", group))
            if choices:
                name, memrefs = choices[externals.variant % len(choices)]
                _put_together(memrefs, externals.shift)
                names.append(name)
        return names

    def used_as_outs(self, destination: Array) -> None:
        """Stops tracking this argument, since a bufferizer may or may not write it in place."""
        index = self._position_of.get(id(owner_of(destination)))
        if index in self._tensors and destination.size:
            del self._tensors[index]

    def final_contents(self) -> dict[int, Array]:
        """What each writable argument holds, unless it was freed or that is up to a bufferizer."""
        memrefs = {i: one.read() for i, one in self._memrefs.items() if one.is_alive}
        contents = sorted((self._tensors | memrefs).items())
        return {index: array for index, array in contents if not self._heap.is_freed(array)}

    def scratch(self) -> set[int]:
        """The arguments that a bufferizer may use for temporaries."""
        memrefs = (index for index, one in self._memrefs.items() if one.allocation.is_scratch)
        return {*self._tensors, *memrefs}

    def ownership(self, results: Sequence[Any]) -> list[str]:
        """Says which arguments were freed, and which results are not in memory of their own."""
        facts = [f"frees argument {i}" for i, one in enumerate(self.values) if self._is_freed(one)]
        holders: dict[Allocation, str] = {}
        for index, memref in self._memrefs.items():
            if index not in self._former.arguments:
                holders.setdefault(memref.allocation, f"argument {index}")
        for index, result in enumerate(results):
            if index in self._former.results:
                continue
            if isinstance(result, MemRef) and not result.allocation.is_constant:
                allocation = result.allocation
                if holder := holders.get(allocation) or allocation.owner:
                    facts.append(f"returns the memory of {holder} as result {index}")
                holders.setdefault(allocation, f"result {index}")
        return facts

    def _is_freed(self, value: Any) -> bool:
        return not value.is_alive if isinstance(value, MemRef) else self._heap.is_freed(value)


def _put_together(memrefs: list[MemRef], shift: int) -> None:
    """Moves memrefs into one allocation, with each base `shift` elements after the one before."""
    element, old = memrefs[0].element, memrefs[0].allocation
    room = len(memrefs) * abs(shift) + max(memref.capacity for memref in memrefs)
    whole = old.memory.allocate(old.source, MemRefType((room,), element), [room])
    for number, memref in enumerate(memrefs if shift >= 0 else reversed(memrefs)):
        memref.move_to(whole.retyped(element, (), number * abs(shift) * whole.element_bytes))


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
