"""Seeded values, made from types alone: a function's arguments, and what external calls return.

A function that has no body gets a stub, so that a program which calls one can still be checked.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pyir_opt.dialects.numeric import Array, Unsupported, dtype_of, stored_type
from pyir_opt.ir import (
    I1,
    INDEX,
    AnyMemRefType,
    ComplexType,
    FloatType,
    FunctionType,
    Operation,
    Type,
    VectorType,
    wrap,
)
from pyir_opt.runtime.arguments import contents_of
from pyir_opt.runtime.buffers import own_buffer
from pyir_opt.runtime.memory import Memory, MemRef
from pyir_opt.runtime.outcome import Case, ExternalCall
from pyir_opt.runtime.signatures import FormerTensors, former_tensors
from pyir_opt.runtime.unset import copy_of, filled

Random = np.random.Generator
Extents = Callable[[Random, int], int]
"""Chooses a `?` extent, given its axis."""

SIGNED, POSITIVE_VECTORS, POSITIVE = FLOAT_STYLES = range(3)
"""From the most informative to the most likely to run. A variance, say, must be positive."""
INTEGER_RANGES = ((-9, 9), (0, 7), (1, 4), (0, 1), (0, 0), (1, 1))
"""These are in that order too. An index must be in bounds, and a divisor must not be zero."""

NO_EDGES, ZEROS, FLOAT_EDGES, ALL_EDGES = range(4)

MOST_SEEDED_ELEMENTS = 1 << 25
_UNRANKED_RANK = 2

EXTERNAL_SEEDS = 32
"""The seeds are few, so that all of them can be tried on the arguments of a reproducer."""
MEMORY_SEEDS = 4
"""The first so many lay memory out in the main ways, and the rest vary those; see `Externals`."""
_SHIFTS = (1, -1, 2, -2, 3, -3, 4, -4)


def by_axis(random: Random, axis: int) -> int:
    """Gives each axis its own extent, the same in all arguments, so that swapped axes show."""
    return (2, 5, 3, 4)[axis % 4]


@cache
def all_of(extent: int) -> Extents:
    return lambda random, axis: extent


@cache
def small_batch_of(extent: int) -> Extents:
    return lambda random, axis: extent if axis else 2


def at_random(random: Random, axis: int) -> int:
    return int(random.integers(1, 5))


def extent_choices(types: Sequence[Type]) -> list[Extents]:
    """Returns the ways to choose `?` extents. One may have to equal a static extent."""
    if all(type.static for type in types):
        return [by_axis]
    static = dict.fromkeys(n for type in types for n in type.shape if n and n <= 64)
    extents = dict.fromkeys([4, *list(static)[:4], 8])
    return [by_axis, *map(all_of, extents), all_of(3), all_of(1), at_random]


def larger_extent_choices(types: Sequence[Type], inner_types: Sequence[Type]) -> list[Extents]:
    """Returns more ways to choose `?` extents: those in the function's body, and image sizes."""
    if all(type.static for type in types):
        return []
    stated = dict.fromkeys(n for type in inner_types for n in type.shape if n and 4 < n <= 4096)
    extents = dict.fromkeys([32, *list(stated)[:6], 64, 224])
    return [choose(extent) for extent in extents for choose in (small_batch_of, all_of)]


class Recipe(NamedTuple):
    """Everything that decides one set of arguments."""

    seed: int = 0
    extents: Extents = by_axis
    floats: int = SIGNED
    integers: tuple[int, int] = INTEGER_RANGES[0]
    edges: int = NO_EDGES
    odd_extent: tuple[int, int, int] | None = None
    """An argument, one of its axes, and an extent for that axis, which overrides `extents`."""

    def make(self, types: Sequence[Type]) -> list[Array]:
        random, types = np.random.default_rng(self.seed), list(map(stored_type, types))
        shapes = [self._shape(type, random) for type in types]
        if self.odd_extent:
            argument, axis, extent = self.odd_extent
            shapes[argument][axis] = extent
        if sum(math.prod(n or 1 for n in shape) for shape in shapes) > MOST_SEEDED_ELEMENTS:
            raise Unsupported(f"on more than {MOST_SEEDED_ELEMENTS:,} seeded elements")
        with np.errstate(all="ignore"):
            return [self._argument(*pair, random) for pair in zip(types, shapes, strict=True)]

    def _shape(self, type: Type, random: Random) -> list[int]:
        if isinstance(type, VectorType) and type.scalable:
            raise Unsupported(f"values of type '{type}'")
        declared = type.shape if type.ranked else (None,) * _UNRANKED_RANK
        return [self.extents(random, axis) if n is None else n for axis, n in enumerate(declared)]

    def _argument(self, type: Type, shape: Sequence[int], random: Random) -> Array:
        dtype, element = dtype_of(type), type.element
        if isinstance(element, ComplexType):
            return np.array(self._floats(shape, random) + 1j * self._floats(shape, random), dtype)
        if isinstance(element, FloatType):
            array = np.array(self._floats(shape, random), dtype)
        else:
            array = np.array(self._integers(shape, element, random), dtype)
        if edges := self._edge_values(element):
            self._scatter(np.array(edges).astype(dtype), array.reshape(-1), random)
        return array

    def _floats(self, shape: Sequence[int], random: Random) -> Array:
        """A matrix is scaled like a layer's weights, so that depth keeps a signal near 1."""
        fan_in = max(1, math.prod(shape[1:]))
        if self.floats == POSITIVE or (self.floats == POSITIVE_VECTORS and len(shape) < 2):
            return random.uniform(0.25, 1.25, shape) / fan_in
        return random.standard_normal(shape) * (1.0 if fan_in < 8 else fan_in**-0.5)

    def _integers(self, shape: Sequence[int], element: Type, random: Random) -> Array:
        least, most = _range_of(element)
        low, high = (min(max(bound, least), most) for bound in self.integers)
        return random.integers(low, high, shape, endpoint=True)

    def _edge_values(self, element: Type) -> Sequence[float]:
        if isinstance(element, FloatType):
            edges = _float_edges(element)
            return () if self.edges == NO_EDGES else edges[:2] if self.edges == ZEROS else edges
        return _integer_edges(element) if self.edges == ALL_EDGES else ()

    def _scatter(self, edges: Array, flat: Array, random: Random) -> None:
        """Turns half of the elements into edge values. Seed n puts the n-th edge value first."""
        chosen = random.random(flat.size) < 0.5
        flat[chosen] = edges[random.integers(len(edges), size=int(chosen.sum()))]
        if self.seed < len(edges):
            flat[:1] = edges[self.seed]


def filled_with(number: float, shape: Sequence[int], type: Type) -> Array:
    """Returns an array of the type's elements, each as near to the number as the type allows."""
    if not isinstance(type.element, FloatType | ComplexType):
        number = wrap(round(number), type.element)
    with np.errstate(all="ignore"):
        return np.full(shape, number).astype(dtype_of(type))


def _range_of(element: Type) -> tuple[int, int]:
    width = element.bitwidth or 0
    if element is I1 or wrap(-1, element) > 0:
        return 0, (1 << width) - 1
    return -(1 << width - 1), (1 << width - 1) - 1


@cache
def _integer_edges(element: Type) -> list[int]:
    if element is INDEX:  # it is a size or a bound, and a huge one only runs out of steps
        return [0, 1, -1, 2, 16]
    least, most = _range_of(element)
    width = element.bitwidth or 0
    edges = [least, -1, most, 0, 1, 2, width - 1, width, 128, 255, 1 << 15, (1 << 24) + 1, 1 << 31]
    return [wrap(edge, element) for edge in edges]


@cache
def _float_edges(element: FloatType) -> list[float]:
    format = element.format
    special = [-0.0, 0.0, math.nan, math.inf, -math.inf]
    extreme = [format.maximum, -format.maximum, format.decode(1), 1 + 2.0**-format.fraction_bits]
    return [*special, *extreme, 1.0, -1.0, 0.5, -2.5, 300.0]


class Externals(NamedTuple):
    """Gives each call seeded results that depend on its arguments, and fills its memrefs anew.

    The seed also decides what memory the run finds. With seed 0 that is as plain as it can be.
    """

    seed: int = 0
    numbers: Sequence[float] = ()
    """The constants in the program's comparisons. Half of the scalar results are among them."""
    replay: Sequence[ExternalCall] = ()
    """The calls of an earlier run, whose answers are given again.

    An argument that a pass has rounded differently would otherwise get quite another answer.
    """
    replay_globals: Mapping[str, Array | None] = {}
    """What the globals of that run started with."""
    shared_globals: Sequence[str] = ()
    """The public, mutable globals that an external call may use, and that an argument may be."""
    former_tensors: FormerTensors = FormerTensors()
    """The entry function's memrefs that were tensors in the earlier run."""

    @classmethod
    def replaying(cls, case: Case) -> Externals:
        """The surroundings of an earlier run, for another version of its function."""
        trace = case.outcome.trace
        return cls(case.seed, (), trace.calls, trace.seeded_globals, trace.shared_globals)

    @property
    def is_unusual(self) -> bool:
        """Whether globals start with seeded values, `?` strides leave gaps, and calls meddle."""
        return self.seed % 2 == 1

    @property
    def overlaps_arguments(self) -> bool:
        """Whether memref arguments share their memory."""
        return self.seed % MEMORY_SEEDS >= 2

    @property
    def variant(self) -> int:
        """Chooses among the ways in which memrefs may overlap."""
        return self.seed // MEMORY_SEEDS

    @property
    def shift(self) -> int:
        """How many elements the base of each overlapping memref is from that of the one before."""
        return _SHIFTS[self.variant % len(_SHIFTS)] if self.is_unusual else 0

    def contents(self, name: str, type: Type) -> Array:
        """Returns a seeded value for the memory with this name."""
        return self._draw([type], _digest(name, []), 0)[0]

    def call(
        self,
        caller: Operation,
        symbol: str,
        args: Sequence[Any],
        position: int,
        memory: Memory,
        writable: Set[int],
    ) -> tuple[ExternalCall, list[Any]]:
        """Returns a record of the call, which is number `position` in its run, and its results.

        `writable` has the arguments that the callee's declaration marks as writable.
        """
        values = caller.operands[len(caller.operands) - len(args) :]
        # Their buffers may be overwritten after the call.
        seen = [copy_of(contents_of(arg, f"argument {i}")) for i, arg in enumerate(args)]
        signature = FunctionType(tuple(value.type for value in values), caller.result_types)
        earlier = self.replay[position] if position < len(self.replay) else None
        former = former_tensors(earlier.signature, signature, writable) if earlier else None
        memrefs = {
            index: arg
            for index, arg in enumerate(args)
            if type(arg) is MemRef and _is_overwritten(index, arg, former)
        }
        types = (*caller.result_types, *(one.stored_type for one in memrefs.values()))
        drawn = self._draw(types, _digest(symbol, seen), position)
        answers: Sequence[Array] = drawn[: len(caller.results)]
        written = dict(zip(memrefs, drawn[len(answers) :], strict=True))
        if earlier and former:
            answers = earlier.answers
            for index, contents in earlier.written.items():
                if index in written and contents.shape == written[index].shape:
                    written[index] = contents
        for index, memref in memrefs.items():
            memref.write(written[index])
        results = [
            memory.holding(caller, type, answer)
            if isinstance(type, AnyMemRefType)
            else own_buffer(answer)
            for type, answer in zip(caller.result_types, answers, strict=True)
        ]
        return ExternalCall(symbol, values, seen, signature, answers, written), results

    def _draw(self, types: Sequence[Type], digest: int, position: int) -> list[Array]:
        random = np.random.default_rng([self.seed, digest, position])
        integers = INTEGER_RANGES[self.seed % 4]
        answers = Recipe(int(random.integers(1 << 32)), integers=integers).make(types)
        for index, type in enumerate(types):
            if self.numbers and not answers[index].ndim and random.random() < 0.5:
                number = self.numbers[int(random.integers(len(self.numbers)))]
                answers[index] = filled_with(number, (), stored_type(type))
        return answers


def _is_overwritten(index: int, memref: MemRef, former: FormerTensors | None) -> bool:
    """Whether an external function fills this argument. A former tensor must be writable."""
    if former and index in former.arguments:
        return index not in former.read_only
    return not memref.allocation.is_constant


def _digest(symbol: str, args: Sequence[Array]) -> int:
    digest = zlib.crc32(symbol.encode(errors="surrogateescape"))
    for arg in args:
        digest = zlib.crc32(filled(arg, 0).tobytes(), digest)
    return digest
