"""Runs the shell commands that a user gives to `pyir-reduce` and `pyir-checks`."""

from __future__ import annotations

import os
import signal
import sysconfig
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from subprocess import DEVNULL, PIPE, CompletedProcess, Popen

from pyir_opt.cli import uninterrupted
from pyir_opt.ir import IRError
from pyir_opt.ir.diagnostics import printable

_PRELUDE = 'not() { ! "$@"; }\n'
"""Defines `not`, which lit gives to RUN lines."""


def user_environment() -> dict[str, str]:
    """Returns this process's environment, with pyir-opt on the PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    return os.environ | {"PATH": path}


def run_shell(
    command: str, timeout: float | None = None, environment: Mapping[str, str] | None = None
) -> CompletedProcess[str]:
    """Runs a command in Bash, by default in `user_environment()`.

    Every process that it starts is killed at the end, also after a timeout or an interrupt.
    """
    with ExitStack() as cleanup:
        with uninterrupted():
            process = Popen(
                ["bash", "-c", _PRELUDE + command],
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                env=environment or user_environment(),
                encoding="utf-8",
                errors="surrogateescape",
                start_new_session=True,
            )
            cleanup.enter_context(process)
            cleanup.callback(_kill_group, process.pid)
        output, errors = process.communicate(timeout=timeout)
    return CompletedProcess(command, process.returncode, output, errors)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def with_stderr(error: IRError, done: CompletedProcess[str]) -> IRError:
    """Adds the command's stderr to the error, as notes."""
    for message in done.stderr.splitlines():
        error.add_note(printable(message))
    return error
