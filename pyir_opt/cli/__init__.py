"""The commands: arguments, files and child processes.

Importing this package sets up the process for a command, before the slower imports begin. A running
command treats SIGTERM and SIGHUP like Ctrl-C, so that every `finally` block runs.
"""

from __future__ import annotations

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType, TracebackType

_ALLOCATIONS_PER_COLLECTION = 2_000_000
"""Nearly all that a run makes stays alive, so collecting after Python's usual 700 is wasted."""

_TERMINATING = (signal.SIGTERM, signal.SIGHUP)


def _silent_on_interrupt(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    if not issubclass(kind, KeyboardInterrupt):
        sys.__excepthook__(kind, error, trace)


sys.excepthook = _silent_on_interrupt
gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


class Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def interrupt_on_termination() -> None:
    for number in _TERMINATING:
        if signal.getsignal(number) == signal.SIG_DFL:  # Under `nohup`, SIGHUP stays ignored.
            signal.signal(number, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    # The `timeout` command sends its signal twice, and the second must not interrupt the cleanup.
    for each in _TERMINATING:
        signal.signal(each, lambda *_: None)
    raise Terminated(number)


def die_of(interrupt: BaseException | None) -> None:
    """Ends the process by the signal that stopped it, so that a shell loop around it ends too."""
    number = interrupt.number if isinstance(interrupt, Terminated) else signal.SIGINT
    signal.signal(number, signal.SIG_DFL)
    with suppress(OSError):
        print(end="", flush=True)  # What a plugin has printed is still in the buffer.
    signal.raise_signal(number)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that arrives within the block takes effect after it."""
    arrived: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: arrived.append(number))
        for number in (signal.SIGINT, *_TERMINATING)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for each in arrived:
            signal.raise_signal(each)
