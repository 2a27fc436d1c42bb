"""Where `pyir-opt` writes the reproducer of a job."""

from __future__ import annotations

import os
import tempfile

from pyir_opt.cli.files import write_output
from pyir_opt.cli.job import Job, replays_whole_file
from pyir_opt.debug.faults.reproducers import replay_command, spell_reproducer
from pyir_opt.ir.diagnostics import printable_lines


def write_reproducer(job: Job, path: str) -> None:
    text = spell_reproducer(job.read_module(), job.steps, job.print_options.locations)
    write_output(path, text, same_program=replays_whole_file(job.flags))


def leave_reproducer(job: Job) -> str:
    """Writes a reproducer after a failure, and returns a note that says how to run it."""
    path = job.flags["mlir_pass_pipeline_crash_reproducer"]
    if path is None:
        descriptor, path = tempfile.mkstemp(".mlir", "pyir-reproducer-")
        os.close(descriptor)
    write_reproducer(job, path)
    flags = ["--allow-unregistered-dialect"] * job.flags["allow_unregistered_dialect"]
    command = replay_command(path, *flags)
    return printable_lines(f"note: reproducer generated at `{path}`; replay it with\n  {command}")
