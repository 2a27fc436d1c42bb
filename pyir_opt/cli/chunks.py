"""What `pyir-opt` does with each chunk of its input: read it, run the passes, and print it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from time import perf_counter

from pyir_opt.cli.command import say, say_notes
from pyir_opt.cli.job import Job
from pyir_opt.cli.options import Flags
from pyir_opt.cli.progress import Progress, progress_bar
from pyir_opt.cli.watchers import hooks_for
from pyir_opt.ir import IRError, Module, Source
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import PassCrash, Step, run_steps, spell_pipeline
from pyir_opt.syntax import print_ir


def run_chunks(flags: Flags, whole: Source, steps: list[Step]) -> list[str | None]:
    """Returns the output of each chunk, or None for a chunk that failed."""
    chunks = list(_split(whole, flags["split_input_file"]))
    with progress_bar(len(chunks) * len(["reading", *steps, "printing"])) as progress:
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
    from pyir_opt.debug.compat.expected import Expectations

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
    if job.flags["run_reproducer"]:
        from pyir_opt.debug.faults.reproducers import take_pipeline

        job = job._replace(steps=take_pipeline(module) + job.steps)
    if path := job.flags["mlir_generate_reproducer"]:
        from pyir_opt.cli.reproducers import write_reproducer

        write_reproducer(job, path)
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
                from pyir_opt.cli.reproducers import leave_reproducer

                failure.add_note(leave_reproducer(job))
            raise
        progress.begin("printing")
        return _output(job, module)


def _output(job: Job, module: Module) -> str:
    if job.flags["print_dot"]:
        from pyir_opt.debug.views.dot import to_dot

        return to_dot(module)
    if job.flags["print_shapes"]:
        from pyir_opt.debug.views.shape_comments import shape_comments
        from pyir_opt.syntax.numbering import renumber

        if job.print_options.renumber:  # the comments mention values by name
            renumber(module, job.print_options.generic)
        return print_ir(module, job.print_options._replace(comments=shape_comments(module)))
    return print_ir(module, job.print_options)
