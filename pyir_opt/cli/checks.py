"""The `pyir-checks` command."""

from __future__ import annotations

import os
from tempfile import TemporaryDirectory

import click

from pyir_opt.cli.command import Command, say, say_notes
from pyir_opt.cli.files import read_source, write_output
from pyir_opt.cli.options import PATH
from pyir_opt.cli.shell import run_shell, with_stderr
from pyir_opt.debug.checks import (
    RunLine,
    Section,
    refuse_to_lose_checks,
    run_lines,
    sections,
    with_checks,
    with_note,
)
from pyir_opt.ir import IRError, Origin, Source
from pyir_opt.ir.diagnostics import printable

_EXAMPLE = "// RUN: pyir-opt %s --cse | filecheck %s"


@click.command("pyir-checks", cls=Command)
@click.argument("files", type=PATH, nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Change nothing, and fail if a check would change.")
@click.option("--force", is_flag=True, help="Also replace CHECK lines that were written by hand.")
def main(files: tuple[str, ...], check: bool, force: bool) -> bool:
    """Run each file's RUN lines, and rewrite its CHECK lines to match what they print."""
    failed = False
    for path in files:
        try:
            _refresh(read_source(path), check, force)
        except IRError as error:
            say(error)
            say_notes(error)
            failed = True
    return failed


def _refresh(source: Source, check_only: bool, force: bool) -> None:
    checks, prefixes = _wanted_checks(source)
    text = with_checks(source.text, checks, prefixes)
    if check_only:
        if text != source.text:
            raise IRError(
                f"the CHECK lines of '{source.name}' are not what pyir-checks would write"
            )
        return
    if not force:
        refuse_to_lose_checks(source, text, prefixes)
    text = with_note(text, list(checks))
    if text != source.text:
        write_output(source.name, text, same_program=True)
        say(printable(f"updated {source.name}"))


def _wanted_checks(source: Source) -> tuple[dict[str, list[Section]], list[str]]:
    """Runs the RUN lines. Returns the new sections by prefix, and every prefix that they use."""
    checks: dict[str, list[Section]] = {}
    with TemporaryDirectory(prefix="pyir-checks-") as scratch:
        lines = list(run_lines(source, scratch))
        if not any(line.prefixes for line in lines) or not os.path.isfile(source.name):
            raise IRError(f"expected a file with a line such as '{_EXAMPLE}'", Origin(source))
        for line in lines:
            wanted = sections(_output_of(line), os.path.abspath(source.name))
            if line.prefixes and not wanted:
                raise IRError("this command prints nothing to check", line.origin)
            if line.prefixes and checks.setdefault(line.prefixes[-1], wanted) != wanted:
                clash = f"an earlier line with the prefix {line.prefixes[-1]} prints something else"
                raise IRError(f"{clash}; give this one a --check-prefix of its own", line.origin)
    return checks, [prefix for line in lines for prefix in line.prefixes]


def _output_of(line: RunLine) -> str:
    done = run_shell(f"set -o pipefail; {line.command}")
    if done.returncode:
        message = f"this command exits {done.returncode}, so the file is unchanged"
        raise with_stderr(IRError(message, line.origin), done)
    return done.stdout
