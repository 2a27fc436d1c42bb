"""Bounds on one run, so that an endless or enormous program stops instead of hanging."""

import math
from collections.abc import Iterable

from pyir_opt.dialects.numeric import Unsupported

DEFAULT_STEPS = 20_000_000
"""A step is one op on a few elements, or as much of NumPy's time on many."""
SEARCH_STEPS = 1_000_000
"""For a run on inputs that we made up, and that may be the reason why it does not end."""

ELEMENTS_PER_STEP = 4096
MOST_ELEMENTS = 1 << 28
MOST_SEEDED_ELEMENTS = 1 << 25
MOST_NESTED_CALLS = 200


class OverBudget(Unsupported):
    """The program may be right, but running it would take too much time or memory."""


def check_size(shape: Iterable[int]) -> None:
    if math.prod(max(extent, 1) for extent in shape) > MOST_ELEMENTS:
        raise OverBudget(f"a tensor of more than {MOST_ELEMENTS:,} elements")


class Budget:
    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.spent = 0

    def spend(self, ops: int, elements: int = 0) -> None:
        """Pay for some ops that each work on so many elements."""
        self.spent += ops + ops * elements // ELEMENTS_PER_STEP
        if self.spent > self.steps:
            raise OverBudget(f"more than {self.steps:,} steps")

    def foresee(self, ops: int, elements: int) -> None:
        """Pay for the elements now, and refuse at once if the ops would not fit either."""
        cost = ops * elements // ELEMENTS_PER_STEP
        if self.spent + ops + cost > self.steps:
            raise OverBudget(f"more than {self.steps:,} steps")
        self.spent += cost
