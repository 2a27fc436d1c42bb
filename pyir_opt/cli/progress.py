"""A progress bar on a terminal. It is drawn by a thread, which sleeps through a short run."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import TextIOBase
from time import perf_counter
from typing import TextIO

from pyir_opt.ir import Module
from pyir_opt.rewrite import Instrumentation, Step

_DELAY, _INTERVAL = 1.5, 0.1
_BAR_WIDTH = 24
_ERASE_LINE = "\r\x1b[K"


class Progress(Instrumentation):
    """How far a run has come, counted in stages."""

    def __init__(self, stages: int) -> None:
        self.stages = stages
        self.begun = 0
        self.stage = ""

    def begin(self, stage: str) -> None:
        self.begun += 1
        self.stage = stage

    def before_pass(self, step: Step, module: Module) -> None:
        self.begin(step.name)

    def __str__(self) -> str:
        stages = max(self.stages, self.begun, 1)
        filled = _BAR_WIDTH * max(self.begun - 1, 0) // stages
        return f"[{'#' * filled:-<{_BAR_WIDTH}}] {self.begun}/{stages} {self.stage}"


@contextmanager
def progress_bar(stages: int) -> Iterator[Progress]:
    progress = Progress(stages)
    if not (sys.stderr and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield progress
        return
    screen, finished = _Screen(sys.stderr), threading.Event()
    painter = threading.Thread(target=_paint, args=(progress, screen, finished), daemon=True)
    painter.start()
    try:
        with redirect_stderr(screen):
            yield progress
    finally:
        finished.set()
        painter.join()
        screen.write("")


def _paint(progress: Progress, screen: _Screen, finished: threading.Event) -> None:
    started = perf_counter()
    finished.wait(_DELAY)
    # Someone who has stopped a plugin at a breakpoint needs the line for typing.
    while not finished.wait(_INTERVAL) and "pdb" not in sys.modules:
        screen.show_status(f"{progress} {perf_counter() - started:.0f}s")


class _Screen(TextIOBase):
    """Stands in for stderr, so that the bar is erased before anything else is written."""

    def __init__(self, terminal: TextIO) -> None:
        self.terminal = terminal
        self.lock = threading.Lock()
        self.has_status = False
        self.mid_line = False

    def show_status(self, status: str) -> None:
        width = os.get_terminal_size(self.terminal.fileno()).columns or 80
        with self.lock:
            if not self.mid_line:
                self.has_status = True
                self._send(_ERASE_LINE + status[: width - 1])

    def write(self, text: str) -> int:
        with self.lock:
            self._send(_ERASE_LINE + text if self.has_status else text)
            self.has_status = False
            if text:
                self.mid_line = not text.endswith("\n")
        return len(text)

    def _send(self, text: str) -> None:
        self.terminal.write(text)
        self.terminal.flush()

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.terminal.fileno()
