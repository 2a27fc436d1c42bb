"""Finds the FileCheck commands in a RUN line, records what reaches them, and runs them again."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

_STAND_IN = os.path.join(os.path.dirname(__file__), "filecheck_stand_in.py")
_BEFORE_FILECHECK = re.compile(
    r"""(?:^|[|;&(])\s*(?:env\s+)?(?:\w+=\S*\s+)*
        (?=(?:\S+\s+-m\s+|[^\s|]*/|"[^"]*/|'[^']*/)?filecheck(?:-\d+)?["']?\s)""",
    re.IGNORECASE | re.VERBOSE,
)
_PREFIXES = re.compile(r"-check-prefix(?:es)?[= ]+['\"]?([\w,-]+)")


def calls_filecheck(command: str) -> bool:
    return bool(_BEFORE_FILECHECK.search(command))


def check_prefixes(command: str) -> list[str]:
    return ",".join(_PREFIXES.findall(command) or ["CHECK"]).split(",")


def with_stand_in(command: str, line: int, log: str) -> str:
    """Returns a shell command in which each FileCheck only adds its `Call` to the file `log`."""
    stand_in = shlex.join([sys.executable, "-I", "-S", _STAND_IN, log, str(line)])
    return _BEFORE_FILECHECK.sub(lambda before: f"{before[0]}{stand_in} ", command)


class Call(NamedTuple):
    """One run of FileCheck."""

    line: int
    command: list[str]
    """It has no `--input-file`, so it reads stdin."""
    folder: str
    environment: dict[str, str]
    input: str

    @property
    def prefixes(self) -> list[str]:
        return check_prefixes(" ".join(self.command))

    @property
    def needs_every_prefix(self) -> bool:
        """LLVM's FileCheck refuses a prefix that has no line, and PyPI's `filecheck` does not."""
        is_llvms = os.path.basename(self.command[0]).startswith("FileCheck")
        return is_llvms and not self.has_flag("allow-unused-prefixes")

    def has_flag(self, name: str) -> bool:
        return any(re.fullmatch(f"--?{name}(=true)?", argument) for argument in self.command)

    def reads(self, test: str) -> bool:
        """Whether its checks are those in the file `test`."""
        return any(self._names(argument, test) for argument in self.command)

    def _names(self, argument: str, test: str) -> bool:
        with suppress(OSError):
            return os.path.samefile(os.path.join(self.folder, argument), test)
        return False

    def run(self, test: str, draft: str) -> subprocess.CompletedProcess[str] | None:
        """Runs it on the checks in `draft`, not `test`. Returns None if it is not installed."""
        with suppress(FileNotFoundError):
            return subprocess.run(
                [draft if self._names(argument, test) else argument for argument in self.command],
                input=self.input,
                cwd=self.folder,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="surrogateescape",
            )
        return None


def read_calls(log: str) -> list[Call]:
    if not os.path.exists(log):
        return []
    with open(log) as file:
        return [Call(**json.loads(line)) for line in file]
