"""Keeps a test that `pyir-checks` runs from giving `--external` a command that the user has not.

A RUN line may come by its flags through a substitution, a variable or an `@file`, so reading it is
not enough. `pyir-checks` names a folder in the environment, and `pyir-opt` looks there.
"""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyir_opt.ir import Diagnostic, IRError
from pyir_opt.ir.source import NOWHERE

_VARIABLE = "PYIR_CHECKS_PERMITS"
_PERMITTED, _REFUSED = ".permitted", ".refused"


@contextmanager
def only(
    commands: Sequence[str], folder: str, environment: MutableMapping[str, str]
) -> Iterator[None]:
    """Raises `IRError` if a process with this environment asks for any other command.

    That process fails too, but a RUN line that starts with `not` would take this for success.
    """
    Path(folder, _PERMITTED).write_text(json.dumps(commands))
    environment[_VARIABLE] = folder
    try:
        yield
    finally:
        del environment[_VARIABLE]
        if (refused := Path(folder, _REFUSED)).exists():
            raise _refusal(json.loads(refused.read_text()))


def require(command: str) -> None:
    """Raises `IRError` under a `pyir-checks` that was not given this command."""
    folder = os.environ.get(_VARIABLE)
    if folder and command not in json.loads(Path(folder, _PERMITTED).read_text()):
        Path(folder, _REFUSED).write_text(json.dumps(command))
        raise _refusal(command)


def _refusal(command: str) -> IRError:
    advice = f"if you trust it, give pyir-checks --external={shlex.quote(command)}"
    message = "a RUN line has --external, and a command that only a file names is never run"
    return IRError(message, NOWHERE, Diagnostic("note", advice))
