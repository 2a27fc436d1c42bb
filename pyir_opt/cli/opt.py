"""The `pyir-opt` command."""

from __future__ import annotations

from typing import Any

import click
from click import Option

from pyir_opt import dialects, plugins
from pyir_opt.cli.chunks import run_chunks
from pyir_opt.cli.command import PipelineCommand, ValueFlag, pass_list
from pyir_opt.cli.files import read_source, write_output
from pyir_opt.cli.options import (
    INPUTS,
    OUTPUT,
    PATH,
    PIPELINE,
    PRINTING,
    READING,
    WITHOUT_EFFECT,
    flag,
)
from pyir_opt.cli.watchers import WATCHERS
from pyir_opt.ir import IRError

_MARKER = "// -----"

_OPTIONS = [
    OUTPUT,
    PIPELINE,
    flag("--list-passes", "Describe the passes and their options."),
    flag("--show-dialects", "List the dialects whose ops are understood."),
    flag("--dump-pass-pipeline", "Show the passes that will run."),
    *READING,
    ValueFlag(
        ["--split-input-file"],
        bare=_MARKER,
        metavar="MARKER",
        help=f"Treat the chunks between '{_MARKER}' lines as separate inputs.",
    ),
    Option(
        ["--output-split-marker"],
        default=_MARKER,
        metavar="MARKER",
        help="The line between the chunks' outputs.",
    ),
    ValueFlag(
        ["--verify-diagnostics"],
        bare="all",
        type=click.Choice(["all", "only-expected"]),
        metavar="only-expected",
        help="Hold diagnostics against the input's expected-error comments.",
    ),
    *PRINTING,
    flag("--print-shapes", "Show dynamic extents in comments."),
    flag("--print-dot", "Print the result as a Graphviz graph instead."),
    *WATCHERS,
    *INPUTS,
    Option(
        ["--mlir-pass-pipeline-crash-reproducer"],
        type=PATH,
        help="If a pass fails, write a reproducer here.",
    ),
    Option(["--mlir-generate-reproducer"], type=PATH, help="Write a reproducer here in any case."),
    flag("--run-reproducer", "Run the pipeline that the input names."),
    *WITHOUT_EFFECT,
]


@click.command("pyir-opt", cls=PipelineCommand, params=_OPTIONS)
@click.argument("file", type=PATH, default="-")
def main(**flags: Any) -> bool:
    """Read MLIR text from FILE or stdin, run passes on it, and print the result."""
    if flags["list_passes"] or flags["show_dialects"]:
        write_output("-", pass_list() if flags["list_passes"] else _dialect_list())
        return False
    if flags["inputs"] and not (flags["verify_semantics"] or flags["bisect"]):
        raise IRError("--inputs is for --verify-semantics or --bisect; pyir-run runs a program")
    steps = plugins.read_pipeline(*flags["pass_pipeline"])
    outputs = run_chunks(flags, read_source(flags["file"]), steps)
    failed = None in outputs
    if not failed or flags["output"] == "-":
        separator = f"{flags['output_split_marker']}\n"
        write_output(flags["output"], separator.join(text or "" for text in outputs))
    return failed


def _dialect_list() -> str:
    plugins.load_installed()
    return f"Available Dialects: {','.join(dialects.understood())}\n"
