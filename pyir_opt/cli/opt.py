"""The `pyir-opt` command."""

from __future__ import annotations

from typing import Any

import click
from click import Option

from pyir_opt import dialects, plugins
from pyir_opt.cli.command import PipelineCommand, ValueFlag, pass_list, read_steps
from pyir_opt.cli.files import check_output, protect, read_source, write_output
from pyir_opt.cli.job import replays_whole_file, run_chunks
from pyir_opt.cli.options import (
    INPUTS,
    OUTPUT,
    PATH,
    PRINTING,
    READING,
    STEPS,
    WITHOUT_EFFECT,
    Flags,
    flag,
    print_options,
)
from pyir_opt.cli.watchers import WATCHERS
from pyir_opt.importers import is_paddle_program
from pyir_opt.ir import IRError, Source

_MARKER = "// -----"

_OPTIONS = [
    OUTPUT,
    *STEPS,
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
        help="Compare diagnostics with the input's expected-error comments.",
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
    steps = read_steps(flags)
    source = read_source(flags["file"])
    same_program = _prints_same_program(flags, source)
    protect(flags["inputs"])
    check_output(flags["output"], same_program)
    check_output(flags["report"])
    check_output(flags["mlir_generate_reproducer"], replays_whole_file(flags))
    check_output(flags["mlir_pass_pipeline_crash_reproducer"], replays_whole_file(flags))
    outputs = run_chunks(flags, source, steps)
    failed = None in outputs
    if flags["output"] != "-":
        # The watchers conclude now, since the file must stay as it is if one of them fails.
        click.get_current_context().close()
    if not failed or flags["output"] == "-":
        separator = f"{flags['output_split_marker']}\n"
        write_output(flags["output"], separator.join(text or "" for text in outputs), same_program)
    return failed


def _prints_same_program(flags: Flags, source: Source) -> bool:
    """Whether the output is the whole of the input, in the same language."""
    printing = print_options(flags)
    limits = printing.most_elements, printing.longest_resource
    elides = printing.compact or limits != (None, None)
    return not (
        elides or flags["print_dot"] or flags["verify_diagnostics"] or is_paddle_program(source)
    )


def _dialect_list() -> str:
    plugins.load_installed()
    return f"Available Dialects: {','.join(dialects.understood())}\n"
