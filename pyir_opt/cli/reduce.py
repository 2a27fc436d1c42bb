"""The `pyir-reduce` command."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from functools import partial
from itertools import chain, count, filterfalse
from subprocess import CompletedProcess, TimeoutExpired
from tempfile import TemporaryDirectory
from typing import Any

import click

from pyir_opt import plugins
from pyir_opt.cli import uninterrupted
from pyir_opt.cli.command import PipelineCommand, ValueFlag, read_steps, say
from pyir_opt.cli.files import (
    check_output,
    is_input,
    is_stream,
    load_inputs,
    load_module,
    protect,
    read_source,
    write_output,
)
from pyir_opt.cli.options import (
    INPUTS,
    OUTPUT,
    PATH,
    READING,
    SECONDS,
    STEPS,
    VERIFY_SEMANTICS,
    Flags,
    ignored,
)
from pyir_opt.cli.shell import protect_files_named_in, run_shell, user_environment, with_stderr
from pyir_opt.cli.watchers import load_proofs
from pyir_opt.debug.faults import FaultTest
from pyir_opt.debug.reduce import Reducer, count_ops
from pyir_opt.ir import IRError, Module, Source
from pyir_opt.ir.diagnostics import printable
from pyir_opt.rewrite import Step
from pyir_opt.rewrite.pipeline import spell_flags
from pyir_opt.runtime import DataFile
from pyir_opt.runtime.datafile import pack
from pyir_opt.syntax import print_ir

# It takes `--bisect` and `--verify-semantics`, so that a pyir-opt command line can be reused.
_OPTIONS = [OUTPUT, *STEPS, *READING, *INPUTS, *ignored("--bisect")]
_OPTIONS.append(ValueFlag(["--verify-semantics"], hidden=True, **VERIFY_SEMANTICS))


@click.command("pyir-reduce", cls=PipelineCommand, params=_OPTIONS)
@click.argument("file", type=PATH, default="-")
@click.option(
    "--test", metavar="COMMAND", help="Keep a file on which this succeeds; {} is its path."
)
@click.option(
    "--timeout",
    type=SECONDS,
    default=60,
    metavar="SECONDS",
    help="A longer run of --test counts as a failure.",
)
def main(**flags: Any) -> None:
    """Shrink FILE while a pipeline still miscompiles or crashes it, or while --test succeeds."""
    if bool(flags["test"]) == bool(flags["pass_pipeline"]):
        raise IRError("give either the passes that go wrong or --test, and not both")
    steps = read_steps(flags, quiet=True)
    source = read_source(flags["file"])
    module = load_module(source, flags)
    protect(flags["inputs"])
    protect_files_named_in(flags["test"] or "")
    check_output(flags["output"])
    if flags["test"]:
        _reduce_by_test(flags, module)
    else:
        data = load_inputs(flags["inputs"], source, lambda: module) if flags["inputs"] else None
        _reduce_fault(flags, module, steps, data)


def _reduce_by_test(flags: Flags, module: Module) -> None:
    _require_success(flags, print_ir(module))
    reducer = Reducer(module, partial(_read, flags), partial(_succeeds, flags))
    with suppress(KeyboardInterrupt):
        _shrink(reducer)
    with uninterrupted():
        write_output(flags["output"], reducer.text)
    say(f"reduced from {count_ops(module)} to {reducer.ops} ops")


def _reduce_fault(flags: Flags, module: Module, steps: list[Step], data: DataFile | None) -> None:
    read = partial(_read, flags)
    new_prover = load_proofs().Prover if flags["verify_semantics"] == "prove" else None
    fault = FaultTest(print_ir(module), read, steps, data, flags["entry"], new_prover)
    say(fault.fault)
    reducer = Reducer(module, read, fault)
    # After an interrupt there is no time to learn which passes and inputs can be left out.
    steps, needs_inputs = fault.steps, True
    with suppress(KeyboardInterrupt):
        _shrink(reducer)
        steps = fault.needed_steps(reducer.text)
        needs_inputs = not fault.shows(reducer.text, steps, None)
    with uninterrupted():
        inputs = _save_inputs(flags["output"], fault, reducer.text) if needs_inputs else None
        write_output(flags["output"], f"{_run_line(flags, fault, steps, inputs)}\n\n{reducer.text}")
    say(f"reduced from {count_ops(module)} to {reducer.ops} ops")
    if inputs:
        say(printable(f"the inputs that show the fault are in '{inputs}'"))


def _read(flags: Flags, text: str) -> Module:
    """A candidate is MLIR text, which has any weights in it already."""
    return load_module(Source(text, "<candidate>"), {**flags, "embed_weights": False})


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
    """Runs `--test` on a candidate, in a temporary folder. Returns None if it times out."""
    command = flags["test"] if "{}" in flags["test"] else f"{flags['test']} {{}}"
    with TemporaryDirectory(prefix="pyir-reduce-") as folder, suppress(TimeoutExpired):
        write_output(path := os.path.join(folder, "candidate.mlir"), text)
        environment = user_environment() | {"TMPDIR": folder}
        return run_shell(command.replace("{}", shlex.quote(path)), flags["timeout"], environment)
    return None


def _shrink(reducer: Reducer) -> None:
    last_shown = reducer.ops
    for _ in reducer.shrink():
        if reducer.ops <= last_shown // 2:
            last_shown = reducer.ops
            say(f"{reducer.ops} ops left")


def _save_inputs(output: str, fault: FaultTest, text: str) -> str | None:
    """Saves the inputs that show the fault, and returns their path.

    The only file that this may replace is the one that an earlier run wrote for the same output.
    """
    args = fault.arguments_for(text)
    if args is None:
        return None
    stem, is_taken = ("reduced", os.path.lexists) if is_stream(output) else (output, is_input)
    numbered = (f"{stem}.inputs{number}.npz" for number in chain([""], count(2)))
    path = next(filterfalse(is_taken, numbered))
    write_output(path, pack(args))
    return path


def _run_line(flags: Flags, fault: FaultTest, steps: list[Step], inputs: str | None) -> str:
    """Returns a RUN line for lit, which fails until the pass is fixed."""
    folder = os.path.dirname(os.path.abspath(flags["output"]))

    def beside(path: str) -> str:
        """Spells a path from the test's own folder, so that the two can move together."""
        return f"%S/{_quoted(os.path.relpath(path, folder))}"

    words = [f"--load={beside(path)}" for path in plugins.files]
    words += ["--allow-unregistered-dialect"] * flags["allow_unregistered_dialect"]
    for flag in spell_flags(steps):
        name, _, value = flag.partition("=")
        words.append(f"{name}={_quoted(value)}")
    words += ["--verify-semantics" + "=prove" * bool(fault.new_prover)] * fault.is_miscompile
    if inputs:
        words += [f"--inputs={beside(inputs)}", f"--entry={_quoted(fault.entry)}"]
    line, *overflow = f"RUN: pyir-opt %s {' '.join(words)} | filecheck %s".splitlines()
    if overflow:
        say("warning: lit cannot run a command that has a line break; put it in a script")
    return "\n".join(f"// {text}" for text in (line, *overflow))


def _quoted(word: str) -> str:
    return shlex.quote(word).replace("%", "%%")
