"""The `pyir-opt` command."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import click

from pyir_opt.cli.command import Command, ValueFlag, say
from pyir_opt.cli.files import load_module, read_source, write_output
from pyir_opt.cli.job import Flags, Job
from pyir_opt.cli.watchers import WATCHERS, hooks_for
from pyir_opt.ir import IRError, Source
from pyir_opt.passes import registry
from pyir_opt.rewrite import Step, parse_pipeline, run_steps
from pyir_opt.syntax import print_ir

_MARKER = "// -----"


class PipelineCommand(Command):
    """A command with `--pass-pipeline`, for which `--cse --fuse='a=1'` is another spelling."""

    def other_flag(self, name: str, value: str, known: list[str]) -> list[str]:
        if name not in registry.names:
            return super().other_flag(name, value, known + registry.names)
        return ["--pass-pipeline", f"{name}{{{value}}}"]


@click.command("pyir-opt", cls=PipelineCommand, params=list(WATCHERS))
@click.argument("file", type=click.Path(allow_dash=True, readable=False), default="-")
@click.option("--output", "-o", type=click.Path(readable=False), default="-", help="Write here.")
@click.option("--pass-pipeline", "-p", multiple=True, help="The passes to run.")
@click.option("--list-passes", is_flag=True, help="Describe the passes and their options.")
@click.option("--inputs", metavar="F.npz", help="Arguments of --entry, in place of seeded ones.")
@click.option("--entry", metavar="NAME", default="main", help="The function that --inputs is for.")
@click.option("--allow-unregistered-dialect", is_flag=True)
@click.option("--split-input-file", cls=ValueFlag, bare=_MARKER, metavar="MARKER")
@click.option("--verify-diagnostics", cls=ValueFlag, bare="all", metavar="only-expected")
@click.option("--mlir-print-op-generic", is_flag=True)
@click.option("--mlir-print-debuginfo", is_flag=True)
@click.option("--mlir-print-local-scope", is_flag=True)
@click.option("--print-shapes", is_flag=True, help="Show dynamic extents in comments.")
def main(**flags: Any) -> bool:
    """Read MLIR text, run passes on it, and print the result."""
    if flags["list_passes"]:
        from pyir_opt.debug.catalogue import describe_passes

        write_output("-", describe_passes(registry))
        return False
    steps = [step for text in flags["pass_pipeline"] for step in parse_pipeline(text, registry)]
    chunks = _split(read_source(flags["file"]), flags["split_input_file"])
    outputs = [_run_chunk(flags, chunk, steps) for chunk in chunks]
    failed = None in outputs
    if not failed or flags["output"] == "-":
        write_output(flags["output"], f"{_MARKER}\n".join(text or "" for text in outputs))
    return failed


def _split(whole: Source, marker: str | None) -> Iterator[Source]:
    """A longer run of dashes is not the marker."""
    line = 1
    for text in re.split(f"{re.escape(marker)}(?!-)", whole.text) if marker else [whole.text]:
        yield Source(text, whole.name, line)
        line += text.count("\n")


def _run_chunk(flags: Flags, source: Source, steps: list[Step]) -> str | None:
    """The output, or None after a failure."""
    if mode := flags["verify_diagnostics"]:
        from pyir_opt.debug.expected import Expectations

        expected = Expectations(source, only_expected=mode == "only-expected")
        output = _optimize(Job(flags, source, steps, expected.check))
        for mismatch in (mismatches := expected.mismatches()):
            say(mismatch)
        return None if mismatches else output or ""
    return _optimize(Job(flags, source, steps, say))


def _optimize(job: Job) -> str | None:
    hooks = hooks_for(job)
    try:
        module = load_module(job.source, job.flags["allow_unregistered_dialect"])
        run_steps(module, job.steps, hooks)
    except IRError as error:
        job.report(error.diagnostic)
        return None
    if job.flags["print_shapes"]:
        from pyir_opt.debug.shape_comments import shape_comments

        return print_ir(module, job.print_options._replace(comments=shape_comments(module)))
    return print_ir(module, job.print_options)
