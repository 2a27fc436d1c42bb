"""Options that several commands take, and those that only say how `pyir-opt` prints."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import click
from click import Option

from pyir_opt.syntax import PrintOptions

Flags = Mapping[str, Any]
"""The value of each of a command's options, by click's name for it."""

PATH = click.Path(readable=False, allow_dash=True)
"""A file name, for shell completion. Errors in it are reported when the file is opened."""
COUNT = click.IntRange(min=0)
COUNT.name = "count"


def flag(name: str, help: str) -> Option:
    return Option([name], is_flag=True, help=help)


def ignored(*names: str, is_flag: bool = True) -> list[Option]:
    """Options that are accepted, and change nothing."""
    return [Option([name], is_flag=is_flag, hidden=True, expose_value=False) for name in names]


def _pass_names(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """Completes the last pass name in a pipeline, for the shell."""
    from pyir_opt.passes import registry

    done, comma, start = typed.rpartition(",")
    return [done + comma + name for name in registry.names if name.startswith(start)]


class ExternalCommand(str):
    """A value of `--external`, which waits among those of `--pass-pipeline` to keep its place.

    Only its type tells it from a pipeline, so no text can pass for one.
    """


PIPELINE = Option(
    ["--pass-pipeline", "-p"],
    type=click.UNPROCESSED,
    multiple=True,
    metavar="PIPELINE",
    shell_complete=_pass_names,
    help="The passes to run: cse,fuse or builtin.module(func.func(cse)).",
)


class _Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        if math.isnan(seconds):  # It passes any check of a range, and no wait for it would end.
            self.fail(f"{value} is not a number.", param, ctx)
        return seconds


SECONDS = _Seconds(min=0, max=86_400, min_open=True)
EXTERNAL_TIMEOUT = 60

STEPS = [
    PIPELINE,
    Option(
        ["--external"],
        metavar="COMMAND",
        expose_value=False,  # `PipelineCommand` makes it an `ExternalCommand`.
        help="Run a command as a pass, with the module on its stdin and stdout.",
    ),
    Option(
        ["--external-timeout"],
        type=SECONDS,
        default=EXTERNAL_TIMEOUT,
        metavar="SECONDS",
        help=f"Stop such a command after this long; {EXTERNAL_TIMEOUT} by default.",
    ),
    flag("--external-exact", "Check such commands bit for bit, also on NaN and signed zeros."),
]

OUTPUT = Option(["--output", "-o"], type=PATH, default="-", help="Write here, and only on success.")

LOAD = Option(
    ["--load"],
    type=PATH,
    multiple=True,
    expose_value=False,  # `Command` acts on it, before it reads the other arguments
    help="Add the passes and ops of a Python file.",
)

READING = [
    LOAD,
    flag("--allow-unregistered-dialect", "Read generic-form ops of any dialect."),
    flag("--embed-weights", "Make a Paddle program's parameters constants, from its .pdiparams."),
]

VERIFY_SEMANTICS: dict[str, Any] = {
    "bare": "true",
    "type": click.Choice(["best-effort", "prove", "true", "1", "false", "0"], case_sensitive=False),
    "callback": lambda ctx, param, mode: None if mode in ("false", "0") else mode,
    "metavar": "best-effort|prove",
}
"""The settings of `--verify-semantics`, which like any flag may be given true or false."""

INPUTS = [
    Option(["--inputs"], type=PATH, metavar="F.npz", help="Arguments of --entry, not seeded ones."),
    Option(["--entry"], metavar="NAME", default="main", help="The function that --inputs is for."),
]

PRINTING = [
    flag("--print-compact", "Show linalg ops as formulas, for reading. It cannot be parsed."),
    flag("--renumber", "Name values and blocks as mlir-opt does, not as the input does."),
    flag("--mlir-print-op-generic", "Print every op in the generic form."),
    flag("--mlir-print-debuginfo", "Print locations."),
    flag("--mlir-print-local-scope", "Print maps and locations in place, without aliases."),
    Option(
        ["--mlir-elide-elementsattrs-if-larger"],
        type=COUNT,
        metavar="N",
        help="Leave out constants of more than N elements.",
    ),
    Option(
        ["--mlir-elide-resource-strings-if-larger"],
        type=COUNT,
        metavar="N",
        help="Leave out resources of more than N characters.",
    ),
    Option(
        ["--mlir-print-elementsattrs-with-hex-if-larger"],
        type=int,
        metavar="N",
        help="Print constants of more than N elements in hex; -1 for never.",
    ),
]


def print_options(flags: Flags) -> PrintOptions:
    return PrintOptions(
        generic=flags["mlir_print_op_generic"],
        locations=flags["mlir_print_debuginfo"],
        local_scope=flags["mlir_print_local_scope"],
        renumber=flags["renumber"],
        most_elements=flags["mlir_elide_elementsattrs_if_larger"],
        most_decimals=flags["mlir_print_elementsattrs_with_hex_if_larger"],
        longest_resource=flags["mlir_elide_resource_strings_if_larger"],
        compact=flags["print_compact"],
    )


# RUN lines written for mlir-opt often have these. There is one thread, IR is always verified, a
# diagnostic shows its source line, and reports are flat.
WITHOUT_EFFECT = [
    *ignored(
        "--mlir-disable-threading",
        "--mlir-pass-pipeline-local-reproducer",
        "--mlir-print-assume-verified",
        "--mlir-print-op-on-diagnostic",
        "--mlir-print-stacktrace-on-diagnostic",
        "--verify-each",
    ),
    *ignored("--mlir-timing-display", "--mlir-pass-statistics-display", is_flag=False),
]
