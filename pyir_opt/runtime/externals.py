"""Stubs for functions that have no body, so that a program which calls one can be checked."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import AnyMemRefType, Operation, TensorType, Type
from pyir_opt.runtime.buffers import new_memory, own_buffer
from pyir_opt.runtime.inputs import INTEGER_RANGES, Recipe, filled_with
from pyir_opt.runtime.outcome import ExternalCall
from pyir_opt.runtime.unset import Partial, copy_of, filled, mask_of, plain

EXTERNAL_SEEDS = 32
"""The seeds are few, so that all of them can be tried on the arguments of a reproducer."""


class Externals(NamedTuple):
    """Gives each call seeded results that depend on its arguments, and fills its memrefs anew."""

    seed: int = 0
    numbers: Sequence[float] = ()
    """The constants in the program's comparisons. Half of the scalar results are among them."""
    replay: Sequence[ExternalCall] = ()
    """The calls of an earlier run, whose answers are given again.

    An argument that a pass has rounded differently would otherwise get quite another answer.
    """

    def call(
        self, caller: Operation, symbol: str, args: Sequence[Array], position: int
    ) -> tuple[ExternalCall, list[Array]]:
        """Returns a record of the call, which is number `position` in its run, and its results."""
        values = caller.operands[len(caller.operands) - len(args) :]
        memories = [
            (value.type.element, arg)
            for value, arg in zip(values, args, strict=True)
            if isinstance(value.type, AnyMemRefType) and type(arg) is Partial
        ]
        written = [TensorType(memory.shape, element) for element, memory in memories]
        types = (*caller.result_types, *written)
        seen = [copy_of(arg) for arg in args]  # Their buffers may be overwritten after the call.
        earlier = self.replay[position] if position < len(self.replay) else None
        if earlier and earlier.types == types:
            answers = earlier.answers
        else:
            answers = self._draw(types, _digest(symbol, seen), position)
        for (_, memory), contents in zip(memories, answers[len(caller.results) :], strict=True):
            plain(memory)[...], mask_of(memory)[...] = contents, False
        results = [
            new_memory(answer, caller, is_set=True)
            if isinstance(type, AnyMemRefType)
            else own_buffer(answer)
            for type, answer in zip(caller.result_types, answers, strict=False)
        ]
        return ExternalCall(symbol, values, seen, types, answers), results

    def _draw(self, types: Sequence[Type], digest: int, position: int) -> list[Array]:
        random = np.random.default_rng([self.seed, digest, position])
        integers = INTEGER_RANGES[self.seed % 4]
        answers = Recipe(int(random.integers(1 << 32)), integers=integers).make(types)
        for index, type in enumerate(types):
            if self.numbers and not type.shape and random.random() < 0.5:
                number = self.numbers[int(random.integers(len(self.numbers)))]
                answers[index] = filled_with(number, (), type)
        return answers


def _digest(symbol: str, args: Sequence[Array]) -> int:
    digest = zlib.crc32(symbol.encode(errors="surrogateescape"))
    for arg in args:
        digest = zlib.crc32(filled(arg, 0).tobytes(), digest)
    return digest
