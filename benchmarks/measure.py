"""The CPU time and the peak memory of whole commands."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]

# Users have their bytecode cached.
_ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def run_once(command: Command) -> Usage | None:
    """None if the command fails."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet, env=_ENV) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return None if status else Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def best_of(commands: Sequence[Command], rounds: int) -> list[Usage | None]:
    """The commands take turns, so that a busy spell on the machine slows them all alike."""
    runs = zip(*[[run_once(command) for command in commands] for _ in range(rounds)], strict=True)
    return [min(filter(None, usages), default=None) for usages in runs]


def generate(folder: str, shape: str, size: int, level: str = "linalg") -> Path:
    """In another process: a child's peak memory starts from its parent's."""
    path = Path(folder, f"{shape}-{level}-{size}.mlir")
    with path.open("w") as file:
        script = Path(__file__).with_name("programs.py")
        subprocess.run([sys.executable, script, shape, level, str(size)], stdout=file, check=True)
    return path
