"""Runs the shell commands that a user gives to `pyir-reduce` and `pyir-checks`."""

from __future__ import annotations

import os
import signal
import sysconfig
from contextlib import suppress
from subprocess import DEVNULL, PIPE, CompletedProcess, Popen

from pyir_opt.ir import IRError
from pyir_opt.ir.diagnostics import printable

_PRELUDE = 'not() { ! "$@"; }\n'
"""What lit provides."""


def run_shell(command: str, timeout: float | None = None) -> CompletedProcess[str]:
    """With pyir-opt on its PATH. Raises `TimeoutExpired`, having ended all that it started."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    with Popen(
        ["bash", "-c", _PRELUDE + command],
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        env=os.environ | {"PATH": path},
        encoding="utf-8",
        errors="surrogateescape",
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return CompletedProcess(command, process.returncode, output, errors)


def with_stderr(error: IRError, done: CompletedProcess[str]) -> IRError:
    """The error, followed by what the command that caused it said."""
    for message in done.stderr.splitlines():
        error.add_note(printable(message))
    return error
