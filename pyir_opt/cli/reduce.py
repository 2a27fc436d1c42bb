"""The `pyir-reduce` command."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from subprocess import CompletedProcess, TimeoutExpired
from tempfile import TemporaryDirectory
from typing import Any

import click

from pyir_opt import plugins
from pyir_opt.cli.command import PipelineCommand, say
from pyir_opt.cli.files import load_inputs, load_module, read_source, write_output
from pyir_opt.cli.options import INPUTS, OUTPUT, PATH, PIPELINE, READING, Flags, ignored
from pyir_opt.cli.shell import run_shell, with_stderr
from pyir_opt.debug.reduce import Reducer
from pyir_opt.debug.reduce.faults import FaultTest
from pyir_opt.ir import IRError, Module, Source
from pyir_opt.runtime.datafile import pack
from pyir_opt.syntax import print_ir

# The line that showed a fault under pyir-opt works here as it is.
_OPTIONS = [OUTPUT, PIPELINE, *READING, *INPUTS, *ignored("--verify-semantics", "--bisect")]


@click.command("pyir-reduce", cls=PipelineCommand, params=_OPTIONS)
@click.argument("file", type=PATH, default="-")
@click.option(
    "--test", metavar="COMMAND", help="Keep a file on which this succeeds; {} is its path."
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, max=86_400, min_open=True),
    default=60,
    metavar="SECONDS",
    help="A longer run of --test counts as a failure.",
)
def main(**flags: Any) -> None:
    """Shrink FILE while a pipeline still miscompiles or crashes it, or while --test succeeds."""
    if bool(flags["test"]) == bool(flags["pass_pipeline"]):
        raise IRError("give either the passes that go wrong or --test, and not both")
    steps = plugins.read_pipeline(*flags["pass_pipeline"])
    source = read_source(flags["file"])
    module = load_module(source, flags["allow_unregistered_dialect"])
    read = partial(_read, flags)
    if flags["test"]:
        _require_success(flags, print_ir(module))
        write_output(flags["output"], _shrink(Reducer(module, read, partial(_succeeds, flags))))
    else:
        data = load_inputs(flags["inputs"], source, module) if flags["inputs"] else None
        fault = FaultTest(print_ir(module), read, steps, data, flags["entry"])
        say(fault.fault)
        text = _shrink(Reducer(module, read, fault))
        write_output(flags["output"], f"{_run_line(flags, fault, text)}\n\n{text}")


def _read(flags: Flags, text: str) -> Module:
    return load_module(Source(text, "<candidate>"), flags["allow_unregistered_dialect"])


def _require_success(flags: Flags, text: str) -> None:
    done = _run_test(flags, text)
    if done is None:
        raise IRError(f"--test takes more than --timeout={flags['timeout']:g} on the input")
    if done.returncode:
        message = f"there is nothing to reduce: --test exits {done.returncode} on the input"
        raise with_stderr(IRError(message), done)


def _succeeds(flags: Flags, text: str) -> bool:
    done = _run_test(flags, text)
    return done is not None and done.returncode == 0


def _run_test(flags: Flags, text: str) -> CompletedProcess[str] | None:
    """None if it takes too long."""
    command = flags["test"] if "{}" in flags["test"] else f"{flags['test']} {{}}"
    with TemporaryDirectory(prefix="pyir-reduce-") as folder, suppress(TimeoutExpired):
        write_output(path := os.path.join(folder, "candidate.mlir"), text)
        return run_shell(command.replace("{}", shlex.quote(path)), flags["timeout"])
    return None


def _shrink(reducer: Reducer) -> str:
    """Ctrl-C ends the search, and keeps the best so far."""
    counts = [reducer.ops]
    with suppress(KeyboardInterrupt):
        for _ in reducer.shrink():
            if reducer.ops <= counts[-1] // 2:
                counts.append(reducer.ops)
                say(f"{reducer.ops} ops left")
    say(f"reduced from {counts[0]} to {reducer.ops} ops")
    return reducer.text


def _run_line(flags: Flags, fault: FaultTest, text: str) -> str:
    """For lit. It fails until the pass is mended."""
    steps, output = fault.needed_steps(text), flags["output"]
    beside = _paths_beside(output)
    words = [f"--load={beside(path)}" for path in plugins.files]
    words += ["--allow-unregistered-dialect"] * flags["allow_unregistered_dialect"]
    words.append(f"--pass-pipeline={_quoted(','.join(map(str, steps)))}")
    words += ["--verify-semantics"] * fault.is_miscompile
    if (data := fault.inputs_for(text)) and not fault.shows(text, steps, None):
        path = f"{'reduced' if output == '-' else output}.inputs.npz"
        write_output(path, pack(list(data.arrays.values())))
        say(f"seeded inputs do not show the fault; those in '{path}' do")
        words += [f"--inputs={beside(path)}", f"--entry={_quoted(fault.entry)}"]
    return f"// RUN: pyir-opt %s {' '.join(words)} | filecheck %s"


def _paths_beside(output: str) -> Callable[[str], str]:
    """Spells a path from the test's own folder, so that the two can move together."""
    folder = os.path.dirname(os.path.abspath(output))
    return lambda path: f"%S/{_quoted(os.path.relpath(path, folder))}"


def _quoted(word: str) -> str:
    return shlex.quote(word).replace("%", "%%")
