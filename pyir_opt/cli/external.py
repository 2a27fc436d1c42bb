"""Runs the command of `--external` on a module, and reads the module that it prints."""

from __future__ import annotations

import os
import re
import selectors
import shlex
import signal
from contextlib import suppress
from functools import cache
from subprocess import PIPE, Popen, TimeoutExpired
from time import monotonic
from typing import NamedTuple

from pyir_opt.cli import permits
from pyir_opt.cli.command import say
from pyir_opt.cli.files import BYTECODE_MAGIC
from pyir_opt.cli.options import EXTERNAL_TIMEOUT, Flags
from pyir_opt.cli.shell import process_group, protect_files_named_in
from pyir_opt.debug.external import ToolFailure, external_step
from pyir_opt.importers import read_text
from pyir_opt.ir import IRError, Module, Source
from pyir_opt.ir.diagnostics import printable_lines
from pyir_opt.ir.source import NOWHERE
from pyir_opt.plugins import find_dialect
from pyir_opt.rewrite import Step
from pyir_opt.syntax import PrintOptions, print_ir

_OUTPUT_ALLOWANCE, _MOST_GROWTH = 256 << 20, 8
"""A command may print this many bytes, plus this many times the size of its input."""
_STDERR_SHOWN = 8000
"""Of a long stderr, an error shows this many characters from each end."""
_PIECE = 1 << 20
_PATIENCE = 1.0
"""Seconds of silence after which a child that outlives the command is no longer waited for."""

_SHELL_OPERATOR = re.compile(r"\|\|?|&&|;|\d?[<>].*")
_COMPLAINT = re.compile(r"(?:error:|ERROR:|Error:|Assertion) .*")
_LACKS_NN = "Dialect `nn' not found"
_NEEDS_GENERIC_FORM = "--mlir-print-op-generic"


class _Run(NamedTuple):
    output: bytes
    errors: str
    failure: str | None
    """How it failed, as in `exits with status 1`."""


class Tool:
    """One `--external` flag. With `quiet`, its stderr is shown only if it fails."""

    def __init__(self, command: str, flags: Flags, *, quiet: bool) -> None:
        self.command = str(command)
        try:
            self.words = shlex.split(command)
        except ValueError as fault:
            raise IRError(f"cannot read --external={command}: {str(fault).lower()}") from None
        if not self.words:
            raise IRError("--external needs a command, as in --external='mlir-opt --cse'")
        permits.require(command)
        protect_files_named_in(command)
        self.flags = flags
        self.quiet = quiet
        self.timeout: float = flags["external_timeout"]
        self.has_locations: bool = flags.get("mlir_print_debuginfo", False)
        # Bisection replays the pipeline, and must see the very output that was found at fault.
        self._answer = cache(self._ask) if flags.get("bisect") else self._ask

    def as_step(self) -> Step:
        flags = [f"--external={self.command}"]
        flags += [f"--external-timeout={self.timeout:g}"] * (self.timeout != EXTERNAL_TIMEOUT)
        is_exact = self.flags["external_exact"]
        flags += ["--external-exact"] * is_exact
        return external_step(self.command, flags, self.transform, is_exact=is_exact)

    def transform(self, module: Module) -> Module:
        options = PrintOptions(locations=self.has_locations)
        return self._answer(print_ir(module, options).encode(errors="surrogateescape"))

    def _ask(self, text: bytes) -> Module:
        run = self._run(text)
        try:
            module = self._read(run)
        except ToolFailure as failure:
            if run.errors:
                failure.add_note(f"note: its stderr was:\n{_abridged(run.errors)}")
            if any(map(_SHELL_OPERATOR.fullmatch, self.words)):
                failure.add_note("note: no shell runs it; for a pipe or a redirection, use sh -c")
            if _LACKS_NN in run.errors:
                failure.add_note("note: only pyir-opt knows the nn ops; run --lower before it")
            raise
        if run.errors and not self.quiet:
            say(printable_lines(run.errors))
        if not self.has_locations:
            _forget_locations(module)
        return module

    def _run(self, text: bytes) -> _Run:
        try:
            with process_group(self.words, stdin=PIPE, bufsize=0) as process:
                return _exchange(process, text, self.timeout)
        except OSError as error:
            raise IRError(
                f"cannot run '{self.words[0]}' for --external: {error.strerror}"
            ) from None

    def _read(self, run: _Run) -> Module:
        if run.failure:
            complaint = _COMPLAINT.search(run.errors)
            raise ToolFailure(self.command, run.failure, _gist(complaint[0] if complaint else ""))
        if run.output.startswith(BYTECODE_MAGIC):
            raise ToolFailure(self.command, "prints MLIR bytecode, and only text is read")
        source = Source(run.output.decode("utf-8-sig", "surrogateescape"), "<its output>")
        if re.fullmatch(r"(?:\s|//.*)*+", source.text):
            raise ToolFailure(self.command, "prints no IR; it must write the module to stdout")
        try:
            return read_text(source, find_dialect, self.flags["allow_unregistered_dialect"])
        except IRError as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: IRError) -> ToolFailure:
        cause = error.diagnostic
        if not any(_NEEDS_GENERIC_FORM in note.message for note in cause.notes):
            failure = ToolFailure(self.command, "prints invalid IR", _gist(cause.message))
            failure.add_note(str(cause))
            return failure
        verb = "prints ops that cannot be read or run, so its work is not checked"
        failure = ToolFailure(self.command, verb)
        failure.add_note(str(cause._replace(notes=())))
        failure.add_note(f"note: to read them, add {_NEEDS_GENERIC_FORM} to the command")
        return failure


def _forget_locations(module: Module) -> None:
    """Those of a tool that was given none point into its stdin, which the user never saw."""
    for op in module.walk():
        op.origin = NOWHERE
        for arg in (arg for block in op.blocks for arg in block.args):
            arg.location = None


def _exchange(process: Popen[bytes], text: bytes, timeout: float) -> _Run:
    """Feeds a process and collects its output. Unlike `communicate`, it bounds that output."""
    assert process.stdin and process.stdout and process.stderr
    deadline, limit = monotonic() + timeout, _OUTPUT_ALLOWANCE + _MOST_GROWTH * len(text)
    unsent, output, errors = memoryview(text), bytearray(), bytearray()

    def ended(failure: str | None) -> _Run:
        shown = errors.decode(errors="replace").replace("\r\n", "\n").rstrip()
        return _Run(b"" if failure else bytes(output), shown, failure)

    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdin, selectors.EVENT_WRITE)
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        while pipes.get_map() and (left := deadline - monotonic()) > 0:
            has_exited = process.poll() is not None
            ready = pipes.select(min(left, _PATIENCE))
            if has_exited and not ready:
                break
            for pipe, _ in ready:
                if pipe.fileobj is process.stdin:
                    if not (unsent := _send(pipe.fd, unsent)):
                        pipes.unregister(process.stdin)
                        process.stdin.close()
                elif piece := os.read(pipe.fd, _PIECE):
                    pipe.data.extend(piece)
                else:
                    pipes.unregister(pipe.fileobj)
            if len(output) + len(errors) > limit:
                return ended(f"prints more than {limit >> 20} MiB, and was stopped")
    with suppress(TimeoutExpired):
        return ended(_describe_status(process.wait(max(deadline - monotonic(), 0))))
    return ended(f"does not end within --external-timeout={timeout:g} seconds, and was stopped")


def _send(pipe: int, data: memoryview) -> memoryview:
    """Writes what fits, and returns the rest. A command need not read all of its input."""
    try:
        return data[os.write(pipe, data[:_PIECE]) :]
    except BrokenPipeError:
        return data[:0]


def _describe_status(status: int) -> str | None:
    if status >= 0:
        return f"exits with status {status}" if status else None
    names = {one.value: one.name for one in signal.Signals}
    return f"dies of {names.get(-status, f'signal {-status}')} ({signal.strsignal(-status)})"


def _abridged(errors: str) -> str:
    if (excess := len(errors) - 2 * _STDERR_SHOWN) > 0:
        start, end = errors[:_STDERR_SHOWN], errors[-_STDERR_SHOWN:]
        errors = f"{start}\n[{excess:,} characters are left out]\n{end}"
    return printable_lines(errors)


def _gist(message: str) -> str:
    """Leaves out the names of values and the numbers, which change as an input is reduced."""
    return re.sub(r"%[\w.$#-]+|\d+", "", message)
