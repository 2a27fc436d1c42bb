"""Records the tensors of one run of a large model, so that a later run need not compute them again.

A pass leaves most of a model as it was. If an op computes the same thing as one that was recorded,
and is given the same operands, it gets the recorded results. Ops are compared by what they compute,
and never by identity or by name, so this holds for any pass, and for the output of another tool.

Equal arrays are *interned*: a new result that has the bits of a recorded one is replaced by that.
So operands can be compared by identity, and the ops after a correct rewrite are recalled again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyir_opt.buffers.accesses import is_memref
from pyir_opt.dialects import cf, func
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import AnyTensorType, Operation, Value, ignored_operands, traits
from pyir_opt.runtime.heap import owner_of
from pyir_opt.runtime.unset import source_of

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame
    from pyir_opt.runtime.plan import Execute

_MOST_BYTES = 1 << 30
"""A run records this much, apart from the program's constants. The rest is computed every time."""
_FINGERPRINT_ELEMENTS = 64
_MOST_ALIKE = 8
"""A loop may make many arrays with one fingerprint, so only the latest are compared."""

Adjust = Callable[[Value, Array], Array]
"""Gives the array with which a run goes on, in place of the one that it has computed."""


class _Entry(NamedTuple):
    """One run of an op, with all that it added to the trace and to the budget."""

    operands: Sequence[Array]
    """They are kept alive, since the entry's key has their addresses."""
    results: Sequence[Array]
    entered: Sequence[bool]
    """Whether each of its blocks ran."""
    products: Sequence[tuple[int, int]]
    steps: int
    elements: int


class Recording:
    """The tensors of one run, which may recall those of `earlier` runs until it is closed."""

    def __init__(self, earlier: Iterable[Recording | None], adjust: Adjust | None = None) -> None:
        self.values: dict[Value, Array] = {}
        """What each tensor was computed to be, before it was adjusted."""
        self._earlier = [self, *filter(None, earlier)]
        self._adjust = adjust
        self._entries: dict[Hashable, _Entry] = {}
        self._arrays: dict[Hashable, list[Array]] = defaultdict(list)
        """The interned arrays, by fingerprint."""
        self._addresses: set[int] = set()
        self._owners: set[int] = set()
        self._bytes = 0

    def close(self) -> None:
        """Lets go of the earlier runs, and so of all their tensors that this one did not use."""
        self._earlier, self._adjust = [], None

    def run(
        self, execute: Execute, frame: Frame, op: Operation, args: Sequence[Array]
    ) -> Sequence[Array]:
        """Runs the op or recalls it, in a program that never overwrites a tensor."""
        signature, captures = _signature(op)
        unread = ignored_operands(op)
        read = [arg for position, arg in enumerate(args) if position not in unread]
        read += map(frame.value, captures)
        operands = [kept for array in read if (kept := self._intern(array)) is not None]
        if len(operands) < len(read):
            return self._note(op, execute(frame, op, args))
        key = signature, tuple(arg.shape for arg in args), tuple(map(id, operands))
        entry = next((one._entries[key] for one in self._earlier if key in one._entries), None)
        if entry:
            _replay(entry, frame, op)
        else:
            entry = _measure(execute, frame, op, args, operands)
        results = [kept for array in entry.results if (kept := self._intern(array)) is not None]
        if len(results) < len(entry.results):
            return self._note(op, entry.results)
        self._entries[key] = entry._replace(results=results)
        return self._note(op, results)

    def watch(
        self, execute: Execute, frame: Frame, op: Operation, args: Sequence[Array]
    ) -> Sequence[Array]:
        """Runs the op, and records copies of its results, since a later op may overwrite them."""
        results = execute(frame, op, args)
        if op.defn.traits & (traits.VIEW | traits.CONSTANT) or source_of(results):
            return results
        copies = [self._intern(np.array(result)) for result in results]
        noted = self._note(op, [copy for copy in copies if copy is not None])
        is_adjusted = self._adjust and len(noted) == len(results)
        return list(map(np.array, noted)) if is_adjusted else results

    def _note(self, op: Operation, results: Sequence[Array]) -> Sequence[Array]:
        if len(results) < len(op.results) or not self._addresses.issuperset(map(id, results)):
            return results
        self.values.update(zip(op.results, results, strict=True))
        return list(map(self._adjust, op.results, results)) if self._adjust else results

    def _intern(self, array: Array) -> Array | None:
        """Returns the one array with these bits, or None if it cannot be recorded."""
        if id(array) in self._addresses:
            return array
        if source_of([array]):
            return None
        fingerprint = array.dtype, array.shape, sample(array, _FINGERPRINT_ELEMENTS).tobytes()
        alike = (
            x for one in self._earlier for x in one._arrays.get(fingerprint, [])[-_MOST_ALIKE:]
        )
        array = next((known for known in alike if _has_same_bits(known, array)), array)
        if id(array) in self._addresses:
            return array
        owner = owner_of(array)
        if id(owner) not in self._owners and owner.base is None:
            if self._bytes + owner.nbytes > _MOST_BYTES:
                return None
            self._owners.add(id(owner))
            self._bytes += owner.nbytes
        self._arrays[fingerprint].append(array)
        self._addresses.add(id(array))
        return array


def sample(array: Array, count: int) -> Array:
    """Returns elements from all over the array. The large prime keeps them out of one column."""
    places = np.arange(min(count, array.size)) * 2_147_483_647 % max(array.size, 1)
    return np.asarray(array.flat[places])


def _has_same_bits(a: Array, b: Array) -> bool:
    bits = f"u{a.itemsize}" if a.itemsize <= 8 else f"V{a.itemsize}"
    return a is b or np.array_equal(a.view(bits), b.view(bits))


def _measure(
    execute: Execute, frame: Frame, op: Operation, args: Sequence[Array], operands: Sequence[Array]
) -> _Entry:
    trace, budget = frame.run.trace, frame.run.budget
    products, steps, elements = len(trace.products), budget.spent, budget.elements
    results = execute(frame, op, args)
    entered = [block in trace.blocks for block in op.blocks]
    cost = budget.spent - steps, budget.elements - elements
    return _Entry(operands, results, entered, trace.products[products:], *cost)


def _replay(entry: _Entry, frame: Frame, op: Operation) -> None:
    trace, budget = frame.run.trace, frame.run.budget
    trace.blocks.update(block for block, ran in zip(op.blocks, entry.entered, strict=True) if ran)
    trace.products += entry.products
    budget.spend(entry.steps)
    budget.elements += entry.elements


def is_recordable(op: Operation) -> bool:
    """Whether the op makes tensors, once in each call, from its operands and nothing else."""
    parent = op.parent
    if not (parent and (func.is_function(parent) or parent.defn.traits & traits.ONE_KERNEL)):
        return False
    if not (op.results and all(isinstance(type, AnyTensorType) for type in op.result_types)):
        return False
    if op.defn.traits & (traits.UNSET | traits.IN_PLACE | traits.ONE_KERNEL):
        return False
    if len(op.blocks) > 1 or op.defn.effects.needs_runner:
        return False
    return all(
        (inner.defn.effects.pure_on_tensors or inner.defn is cf.assert_)
        and not any(map(is_memref, inner.operands))
        and (inner is op or not inner.regions)
        for inner in op.walk()
    )


def _signature(op: Operation) -> tuple[Hashable, list[Value]]:
    """Returns all that decides what the op computes, and the values that its body captures."""
    numbers = {arg: arg.index for block in op.blocks for arg in block.args}
    captures, body = op.captures(), []
    numbers.update((value, -1 - position) for position, value in enumerate(captures))
    for inner in op.walk()[1:]:
        operands = tuple(numbers[operand] for operand in inner.operands)
        body.append((inner.defn, inner.attrs, operands, *inner.result_types))
        for result in inner.results:
            numbers[result] = len(numbers)
    types = tuple(value.type for value in (*op.operands, *captures, *op.results, *numbers))
    return (op.defn, op.attrs, types, tuple(body)), captures
