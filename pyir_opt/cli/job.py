"""What `pyir-opt` does with each chunk of its input: read it, run the passes, and print it."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from time import perf_counter
from typing import NamedTuple

from pyir_opt.cli.command import say, say_notes
from pyir_opt.cli.files import load_module, write_output
from pyir_opt.cli.options import Flags, print_options
from pyir_opt.cli.watchers import hooks_for
from pyir_opt.ir import Diagnostic, IRError, Module, Source
from pyir_opt.ir.diagnostics import printable, printable_lines
from pyir_opt.rewrite import Instrumentation, PassCrash, Step, run_steps, spell_pipeline
from pyir_opt.syntax import PrintOptions, print_ir


class Job(NamedTuple):
    """One run of the passes on one chunk of the input."""

    flags: Flags
    source: Source
    steps: list[Step]
    report: Callable[[Diagnostic], None]
    """Shows a diagnostic, or checks it under `--verify-diagnostics`."""
    started: float
    """When the job began, by `time.perf_counter`."""

    @property
    def print_options(self) -> PrintOptions:
        return print_options(self.flags)

    def read_module(self) -> Module:
        """Reads the input again, as it was before any pass."""
        return load_module(self.source, self.flags)


def replays_whole_file(flags: Flags) -> bool:
    """Whether the input is one reproducer, which a new reproducer may then replace."""
    return flags["run_reproducer"] and not flags["split_input_file"]


def run_chunks(flags: Flags, whole: Source, steps: list[Step]) -> list[str | None]:
    """Returns the output of each chunk, or None for a chunk that failed."""
    chunks = list(_split(whole, flags["split_input_file"]))
    with _progress_bar(len(chunks) * len(["reading", *steps, "printing"])) as progress:
        run = _run_expecting if flags["verify_diagnostics"] else _run
        return [run(Job(flags, chunk, steps, say, perf_counter()), progress) for chunk in chunks]


def _split(whole: Source, marker: str | None) -> Iterator[Source]:
    """Splits the input at the marker. A longer run of dashes does not count as one."""
    line = 1
    for text in re.split(f"{re.escape(marker)}(?!-)", whole.text) if marker else [whole.text]:
        yield Source(text, whole.name, line)
        line += text.count("\n")


def _run_expecting(job: Job, progress: Progress) -> str | None:
    """Runs a chunk under `--verify-diagnostics`, where only a mismatch is a failure."""
    from pyir_opt.debug.expected import Expectations

    tolerated = []
    if job.flags["verify_diagnostics"] == "only-expected":
        tolerated = ["warning", "remark", "note"]
        if not (job.flags["verify_semantics"] or job.flags["bisect"]):  # These fail by an error.
            tolerated.append("error")
    expected = Expectations(job.source, tolerated)
    output = _run(job._replace(report=expected.check), progress)
    mismatches = expected.mismatches()
    for mismatch in mismatches:
        say(mismatch)
    return None if mismatches else output or ""


def _run(job: Job, progress: Progress) -> str | None:
    progress.begin("reading")
    try:
        module = job.read_module()
        return _optimize(_with_reproducers(job, module), module, progress)
    except IRError as error:
        job.report(error.diagnostic)
        say_notes(error)
        return None


def _with_reproducers(job: Job, module: Module) -> Job:
    """Acts on `--run-reproducer`, which adds passes, and on `--mlir-generate-reproducer`."""
    if job.flags["run_reproducer"]:
        from pyir_opt.debug.crashes import take_pipeline

        job = job._replace(steps=take_pipeline(module, job.steps))
    if path := job.flags["mlir_generate_reproducer"]:
        _write_reproducer(job, path)
    return job


def _optimize(job: Job, module: Module, progress: Progress) -> str:
    if job.flags["dump_pass_pipeline"]:
        say(f"Pass Manager with {len(job.steps)} passes:\n{printable(spell_pipeline(job.steps))}\n")
    with ExitStack() as open_hooks:
        hooks = hooks_for(job)
        for hook in reversed(hooks):
            open_hooks.enter_context(closing(hook))
        try:
            run_steps(module, job.steps, [progress, *hooks])
        except (IRError, PassCrash) as failure:
            if isinstance(failure, PassCrash) or job.flags["mlir_pass_pipeline_crash_reproducer"]:
                failure.add_note(_leave_reproducer(job))
            raise
        progress.begin("printing")
        return _output(job, module)


def _output(job: Job, module: Module) -> str:
    if job.flags["print_dot"]:
        from pyir_opt.debug.dot import to_dot

        return to_dot(module)
    options = job.print_options
    if job.flags["print_shapes"]:
        from pyir_opt.debug.shape_comments import shape_comments
        from pyir_opt.syntax.numbering import renumber

        if options.renumber:  # the comments mention values by name
            renumber(module, options.generic)
        options = options._replace(comments=shape_comments(module))
    if options.is_compact:
        from pyir_opt.debug.compact import print_compact

        return print_compact(module, options)
    return print_ir(module, options)


def _write_reproducer(job: Job, path: str) -> None:
    from pyir_opt.debug.crashes import spell_reproducer

    text = spell_reproducer(job.read_module(), job.steps, job.print_options.locations)
    write_output(path, text, same_program=replays_whole_file(job.flags))


def _leave_reproducer(job: Job) -> str:
    """Writes a reproducer after a failure, and returns a note that says how to run it."""
    import tempfile

    from pyir_opt.debug.crashes import replay_command

    path = job.flags["mlir_pass_pipeline_crash_reproducer"]
    if path is None:
        descriptor, path = tempfile.mkstemp(".mlir", "pyir-reproducer-")
        os.close(descriptor)
    _write_reproducer(job, path)
    flags = ["--allow-unregistered-dialect"] * job.flags["allow_unregistered_dialect"]
    command = replay_command(path, job.steps, *flags)
    return printable_lines(f"note: reproducer generated at `{path}`; replay it with\n  {command}")


# ---- The progress bar. A thread draws it, and loads rich only if the run is long.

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
def _progress_bar(stages: int) -> Iterator[Progress]:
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
