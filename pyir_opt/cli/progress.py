"""A progress bar on a terminal. A thread draws it, and loads rich only if the run is long."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyir_opt.ir import Module
from pyir_opt.rewrite import Instrumentation, Step

_DELAY, _INTERVAL = 1.5, 0.1


class Progress(Instrumentation):
    """Counts the stages of a run: reading, each pass, and printing."""

    def __init__(self, stages: int) -> None:
        self.stages = stages
        self.begun = 0
        self.stage = ""

    def begin(self, stage: str) -> None:
        self.begun += 1
        self.stages = max(self.stages, self.begun)  # A reproducer brings passes of its own.
        self.stage = stage

    def before_pass(self, step: Step, module: Module) -> None:
        self.begin(step.name)


@contextmanager
def progress_bar(stages: int) -> Iterator[Progress]:
    progress, finished = Progress(stages), threading.Event()
    if not (sys.stderr and sys.stderr.isatty()):
        yield progress
        return
    painter = threading.Thread(target=_draw, args=(progress, finished), daemon=True)
    painter.start()
    try:
        yield progress
    finally:
        finished.set()
        painter.join()


def _draw(progress: Progress, finished: threading.Event) -> None:
    if finished.wait(_DELAY):
        return
    from rich.console import Console
    from rich.progress import BarColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    # Messages go through this console while the bar is up, and must come out as they are.
    console = Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False)
    columns = BarColumn(), "{task.description}", TimeElapsedColumn()
    with Bar(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("")
        # Someone who has stopped a plugin at a breakpoint needs the line for typing.
        while not finished.wait(_INTERVAL) and "pdb" not in sys.modules:
            label = f"{progress.begun}/{progress.stages} {progress.stage}"
            bar.update(task, description=label, total=progress.stages, completed=progress.begun - 1)
