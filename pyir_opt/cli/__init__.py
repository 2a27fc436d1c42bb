"""The commands: argument handling only.

Importing this package sets up the process for a command, before the slower imports begin.
"""

import gc
import sys
from types import TracebackType

_ALLOCATIONS_PER_COLLECTION = 2_000_000
"""Nearly all that a run makes stays alive, so collecting after Python's usual 700 is wasted."""


def _silent_on_interrupt(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    if not issubclass(kind, KeyboardInterrupt):
        sys.__excepthook__(kind, error, trace)


sys.excepthook = _silent_on_interrupt
gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
