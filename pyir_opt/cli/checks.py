"""The `pyir-checks` command."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from tempfile import TemporaryDirectory

import click

from pyir_opt.cli import filecheck, permits
from pyir_opt.cli.command import Command, say, say_notes
from pyir_opt.cli.files import read_source, write_output
from pyir_opt.cli.lit_tests import CommandFailed, Finder, RunLine, SuiteTest, Unsupported
from pyir_opt.cli.options import PATH
from pyir_opt.cli.shell import with_stderr
from pyir_opt.debug.checks import note
from pyir_opt.debug.checks.layout import Output, has_directive, prefixes_of, with_checks
from pyir_opt.debug.checks.patterns import sections
from pyir_opt.debug.checks.selection import with_checks_of
from pyir_opt.debug.expected import lines_referred_to
from pyir_opt.ir import IRError, Origin, Source, did_you_mean
from pyir_opt.ir.diagnostics import printable

_EXAMPLE = "// RUN: pyir-opt %s --cse | filecheck %s"
_RUN_COMMENT = re.compile(r"^[ \t]*//.*RUN:", re.MULTILINE)
_LINES_OF_A_COMPLAINT = 6


@click.command("pyir-checks", cls=Command)
@click.argument("paths", type=PATH, nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Change nothing, and fail if a check would change.")
@click.option("--force", is_flag=True, help="Also replace CHECK lines that were written by hand.")
@click.option("--function", multiple=True, metavar="NAME", help="Update only its CHECK lines.")
@click.option("--param", multiple=True, metavar="NAME=VALUE", help="A parameter for lit.cfg.py.")
@click.option(
    "--external", multiple=True, metavar="COMMAND", help="Let RUN lines give this to --external."
)
def main(
    paths: Sequence[str],
    check: bool,
    force: bool,
    function: Sequence[str],
    param: Sequence[str],
    external: Sequence[str],
) -> bool:
    """Run the tests in PATHS, and rewrite their CHECK lines to match what they print."""
    finder = Finder(dict(setting.partition("=")[::2] for setting in param))
    functions = [f"@{name.removeprefix('@')}" for name in function]
    updater = _Updater(check, force, functions, external)
    for path in paths:
        try:
            tests, is_folder = finder.find(path)
            if not tests:
                raise IRError(f"there is no test in '{path}'")
        except IRError as error:
            updater.fail(error)
            continue
        for test in tests:
            updater.update(test, is_named=not is_folder)
    updater.report_missing_functions()
    return updater.failed


class _Updater:
    def __init__(
        self, check_only: bool, force: bool, functions: list[str], commands: Sequence[str]
    ) -> None:
        self.check_only = check_only
        self.force = force
        self.functions = functions
        self.commands = commands
        self.functions_seen: set[str] = set()
        self.failed = False

    def fail(self, error: IRError) -> None:
        say(error)
        say_notes(error)
        self.failed = True

    def report_missing_functions(self) -> None:
        if self.failed:  # The function may be in a test that did not run.
            return
        for name in self.functions:
            if name not in self.functions_seen:
                hint = did_you_mean(name, sorted(self.functions_seen))
                self.fail(IRError(f"no test prints a function '{name}'{hint}"))

    def update(self, test: SuiteTest, is_named: bool) -> None:
        """Updates one test. One that was only found in a folder is skipped if it is not ours."""
        try:
            if test.name == "-" or (os.path.exists(test.name) and not os.path.isfile(test.name)):
                raise IRError(f"expected a file with a line such as '{_EXAMPLE}'")
            with TemporaryDirectory(prefix="pyir-checks-") as scratch:
                self._update(_Trial(test, scratch), is_named)
        except Unsupported as reason:
            say(printable(f"skipped {test.name}: {reason}"))
        except IRError as error:
            self.fail(error)

    def _update(self, trial: _Trial, is_named: bool) -> None:
        source = trial.source
        if not is_named and note.is_hand_written(source.text, trial.written_prefixes()):
            raise Unsupported("its checks were written by hand")
        outputs = trial.run(self.commands)
        if not outputs and is_named:
            raise IRError(f"expected a file with a line such as '{_EXAMPLE}'", Origin(source))
        printed = {section.function for output in outputs for section in output.sections}
        self.functions_seen |= printed
        if not outputs or (self.functions and printed.isdisjoint(self.functions)):
            return
        trial.refuse_to_spoil_other_runs(prefixes_of(outputs))
        if self.functions:
            text = with_checks_of(source, outputs, self.functions)
        else:
            text = with_checks(source.text, outputs)
        if not self.check_only:
            self._save(trial, text, prefixes_of(outputs))
        elif text != source.text:
            stale = f"the CHECK lines of '{source.name}' are not what pyir-checks would write"
            raise IRError(stale)

    def _save(self, trial: _Trial, text: str, prefixes: list[str]) -> None:
        source = trial.source
        if not self.force:
            note.refuse_to_lose_checks(source, text, prefixes)
        if self.functions:  # Another function's lines may be hand-written, and must stay protected.
            prefixes = [prefix for prefix in prefixes if note.is_untouched(source.text, prefix)]
        text = note.with_note(text, prefixes)
        if text == source.text:
            return
        if lines_referred_to(Source(text, source.name)) != lines_referred_to(source):
            raise IRError(
                "the new CHECK lines would make an 'expected-' comment refer to another line; "
                "put it directly above the line that it means",
                Origin(source),
            )
        # With --function, the test may fail for another function both before and after.
        complaint = trial.complaint_about(text)
        if complaint and not (self.functions and trial.complaint_about(source.text)):
            raise complaint
        if read_source(source.name).text != source.text:
            raise IRError(f"'{source.name}' was changed while it ran, so it is not updated")
        write_output(source.name, text, same_program=True)
        say(printable(f"updated {source.name}"))


class _Trial:
    """One run of a test, in which FileCheck is replaced by a stand-in."""

    def __init__(self, test: SuiteTest, scratch: str) -> None:
        self.test = test
        self.scratch = scratch
        self.source = read_source(test.name)
        self.path = os.path.abspath(test.name)
        self.calls: list[filecheck.Call] = []
        try:
            # Directives are written after `//`, which would spoil a test in another language.
            self.lines = test.run_lines(scratch) if _RUN_COMMENT.search(self.source.text) else []
        except ValueError as fault:
            line = re.search(r"\bline (\d+)", str(fault))
            raise IRError(str(fault), self._origin(int(line[1]) if line else 1)) from None
        self.checking = [line for line in self.lines if filecheck.calls_filecheck(line.command)]

    def written_prefixes(self) -> list[str]:
        return [one for line in self.checking for one in filecheck.check_prefixes(line.command)]

    def run(self, commands: Sequence[str]) -> list[Output]:
        """Returns what reaches each FileCheck that reads its checks from this test.

        The RUN lines may give `--external` only these commands.
        """
        if not self.checking:
            return []
        log = os.path.join(self.scratch, ".calls")
        lines = [
            RunLine(number, filecheck.with_stand_in(command, number, log))
            for number, command in self.lines
        ]
        try:
            with permits.only(commands, self.scratch, self.test.config.environment):
                self.test.run(lines, self.scratch)
        except CommandFailed as failure:
            message = f"this command exits {failure.done.returncode}, so the file is unchanged"
            raise with_stderr(IRError(message, self._origin(failure.line)), failure.done) from None
        self.calls = [call for call in filecheck.read_calls(log) if call.reads(self.path)]
        return list(map(self._output, self.calls))

    def _output(self, call: filecheck.Call) -> Output:
        found = sections(call.input, self.path, self.scratch, call.has_flag("match-full-lines"))
        origin = self._origin(call.line)
        if not found:
            raise IRError("this command prints nothing to check", origin)
        return Output(found, call.prefixes, call.needs_every_prefix, origin)

    def refuse_to_spoil_other_runs(self, prefixes: list[str]) -> None:
        """Refuses if a command that did not run here, as under `%if`, shares a prefix."""
        for number, line in enumerate(self.source.text.split("\n"), 1):
            named = filecheck.check_prefixes(line)
            shared = [one for one in named if one in prefixes]
            others = [one for one in named if one and one not in prefixes]
            if shared and any(has_directive(self.source.text, one) for one in others):
                raise IRError(
                    f"the command with the prefix {others[0]} did not run here, and it also "
                    f"reads the {shared[0]} lines, so the file is unchanged",
                    self._origin(number),
                )

    def complaint_about(self, text: str) -> IRError | None:
        """Gives each output to the real FileCheck, with the checks in `text`."""
        draft = os.path.join(self.scratch, f"new-{os.path.basename(self.path)}"[:100])
        write_output(draft, text)
        for call in self.calls:
            done = call.run(self.path, draft)
            if done and done.returncode:
                message = "this command would reject the new CHECK lines, so the file is unchanged"
                error = IRError(message, self._origin(call.line))
                for line in done.stdout.splitlines()[:_LINES_OF_A_COMPLAINT]:
                    error.add_note(printable(line.replace(self.scratch + os.sep, "")))
                return error
        return None

    def _origin(self, number: int) -> Origin:
        """Returns the place of the keyword on a line that has one of lit's directives."""
        *before, line = self.source.text.split("\n")[:number]
        keyword = re.search(r"[A-Z_]+:", line)
        start = sum(len(earlier) + 1 for earlier in before)
        return Origin(self.source, start + (keyword.start() if keyword else 0))
