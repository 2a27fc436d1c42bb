"""Runs the commands that a user gives to `--external`, `pyir-reduce` and `pyir-checks`."""

from __future__ import annotations

import os
import shlex
import signal
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL, PIPE, CompletedProcess, Popen
from typing import Any

from pyir_opt.cli import uninterrupted
from pyir_opt.cli.files import protect
from pyir_opt.ir import IRError
from pyir_opt.ir.diagnostics import printable

_PRELUDE = 'not() { ! "$@"; }\n'
"""Defines `not`, which lit gives to RUN lines."""


def user_environment() -> dict[str, str]:
    """Returns this process's environment, with pyir-opt on the PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    return os.environ | {"PATH": path}


def protect_files_named_in(command: str) -> None:
    """A file that a command names, such as its script, is an input too."""
    with suppress(ValueError):
        words = (word.rpartition("=")[2] for word in shlex.split(command))
        for path in filter(os.path.isfile, words):
            protect(path)


def run_shell(
    command: str, timeout: float | None = None, environment: Mapping[str, str] | None = None
) -> CompletedProcess[str]:
    """Runs a command in Bash, by default in `user_environment()`.

    Every process that it starts is killed at the end, also after a timeout or an interrupt.
    """
    with process_group(
        ["bash", "-c", _PRELUDE + command],
        stdin=DEVNULL,
        env=environment or user_environment(),
        encoding="utf-8",
        errors="surrogateescape",
    ) as process:
        output, errors = process.communicate(timeout=timeout)
    return CompletedProcess(command, process.returncode, output, errors)


@contextmanager
def process_group(words: Sequence[str], **settings: Any) -> Iterator[Popen[Any]]:
    """Starts a program with pipes for its output. It and its children end with the block."""
    with ExitStack() as cleanup:
        with uninterrupted():
            process = Popen(words, stdout=PIPE, stderr=PIPE, start_new_session=True, **settings)
            cleanup.enter_context(process)
            cleanup.callback(_kill_group, process.pid)
        yield process


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def with_stderr(error: IRError, done: CompletedProcess[str]) -> IRError:
    """Adds the command's stderr to the error, as notes."""
    for message in done.stderr.splitlines():
        error.add_note(printable(message))
    return error
