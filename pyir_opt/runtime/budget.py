"""Bounds on one run, so that an endless or enormous program stops instead of hanging."""

import weakref

import numpy as np

from pyir_opt.dialects.numeric import Array, Unsupported
from pyir_opt.ir import Operation, traits

DEFAULT_STEPS = 5_000_000
"""An op costs one step, and one more for each `ELEMENTS_PER_STEP` elements that it computes."""
ELEMENTS_PER_STEP = 8192
COSTLY_WEIGHT = 32
_BLAS_TERMS_PER_STEP = 64 * ELEMENTS_PER_STEP
CHARACTERS_PER_STEP = 16
"""Printing costs steps too, which bounds the size of a run's output."""

MOST_BYTES = 1 << 31
SMALL_BYTES = 1 << 16
"""An array of up to this size is not worth counting."""
MOST_NESTED_CALLS = 200
MOST_VECTOR_AXES = 16
"""Some of NumPy's functions take only 32, and lanes add to those of a vector."""


def weight(op: Operation) -> int:
    """Returns the op's cost on one element, where an addition costs 1."""
    return COSTLY_WEIGHT if op.defn.traits & traits.COSTLY else 1


class Exhausted(Unsupported):
    """The run has taken all its steps."""


class Budget:
    """Counts a run's steps and memory, and raises `Unsupported` for work that would exceed them."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.spent = 0
        self.elements = 0
        self._held: dict[int, weakref.ref[Array]] = {}
        self._bytes = 0

    def spend(self, ops: int, elements: int = 0, *, then: int = 0) -> None:
        """Charges for some ops and their elements, provided that `then` more ops would fit."""
        spent = self.spent + ops + elements // ELEMENTS_PER_STEP
        if spent + then > self.steps:
            raise Exhausted(f"more than {self.steps:,} steps")
        self.spent = spent
        self.elements += elements

    def spend_on_blas(self, terms: int) -> None:
        """Charges for so many multiplications and additions, which BLAS does far faster."""
        self.spend(1 + terms // _BLAS_TERMS_PER_STEP)
        self.elements += terms

    def hold(self, array: Array) -> None:
        """Counts the array's memory for as long as the array lives."""
        while isinstance(array.base, np.ndarray):
            array = array.base
        key, size = id(array), array.nbytes
        if key in self._held or array.base is not None:  # the program's own constants are free
            return

        def release(_: object) -> None:
            del self._held[key]
            self._bytes -= size

        self._held[key] = weakref.ref(array, release)
        self._bytes += size
        if self._bytes > MOST_BYTES:
            raise Unsupported(f"with more than {MOST_BYTES >> 30} GB of tensors at once")
