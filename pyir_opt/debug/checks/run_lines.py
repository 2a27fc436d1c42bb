"""The commands in a test's RUN lines, with lit's substitutions made."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from pyir_opt.ir import Origin, Source

_RUN = re.compile(r"^[ \t]*//[ \t]*(RUN:(?:.*\\\s*\n[ \t]*//[ \t]*RUN:)*.*)", re.MULTILINE)
_CONTINUATION = re.compile(r"\\\s*\n.*?RUN:")
_FILECHECK = re.compile(r"\|\s*(?:\S*/)?filecheck(?:-\d+)?\s([^|]*)$", re.IGNORECASE)
_PREFIXES = re.compile(r"-check-prefix(?:es)?[= ]['\"]?([\w,-]+)")


class RunLine(NamedTuple):
    command: str
    """The shell command, without the FileCheck that ends it."""
    prefixes: list[str]
    """The check prefixes. There are none if the line does not end in FileCheck."""
    origin: Origin


def run_lines(source: Source, scratch: str) -> Iterator[RunLine]:
    """`scratch` is a folder for the files that the commands make."""
    path = os.path.abspath(source.name)
    folder = os.path.dirname(path)
    paths = {"s": path, "S": folder, "p": folder, "t": os.path.join(scratch, "t"), "T": scratch}
    words = {letter: shlex.quote(path) for letter, path in paths.items()} | {"%": "%"}
    for match in _RUN.finditer(source.text):
        command, prefixes = _CONTINUATION.sub(" ", match[1]).removeprefix("RUN:").strip(), []
        if check := _FILECHECK.search(command):
            command = command[: check.start()]
            prefixes = ",".join(_PREFIXES.findall(check[1]) or ["CHECK"]).split(",")
        command = re.sub(r"%([sSptT%])", lambda found: words[found[1]], command)
        yield RunLine(command, prefixes, Origin(source, match.start(1)))
