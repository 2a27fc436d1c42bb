"""Finds tests, expands their RUN lines and runs them, all with lit's own library.

A test in a suite runs as `lit` would run it, except that `%t` is in a scratch folder. A *lone* test
has no `lit.cfg.py` above it. It runs in Bash, in the user's folder and environment.
"""

from __future__ import annotations

import os
import re
import shlex
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from subprocess import CompletedProcess
from typing import Any, NamedTuple

import lit.discovery
import lit.LitConfig
import lit.ShUtil
import lit.Test
import lit.TestingConfig
from lit import TestRunner

from pyir_opt.cli.shell import run_shell, user_environment
from pyir_opt.ir import IRError

_LONE_SUFFIXES = (".ir", ".mlir")


class RunLine(NamedTuple):
    number: int
    command: str


class Unsupported(Exception):
    """lit does not expect this test to pass here, so its output must not become its checks."""


class CommandFailed(Exception):
    def __init__(self, line: int, done: CompletedProcess[str]) -> None:
        self.line = line
        self.done = done


class SuiteTest:
    def __init__(self, test: Any, name: str) -> None:
        self.test = test
        self.config = test.config
        self.name = name
        """The path of its file, as messages show it."""

    def run_lines(self, scratch: str) -> list[RunLine]:
        """Returns the commands, after substitutions. Raises `ValueError` for a faulty directive."""
        if self.config.unsupported:
            raise Unsupported("its folder is unsupported")
        script = TestRunner.parseIntegratedTestScript(self.test, require_script=False)
        if isinstance(script, lit.Test.Result):
            is_faulty = script.code is lit.Test.UNRESOLVED
            raise ValueError(script.output) if is_faulty else Unsupported(script.output)
        if self.test.isExpectedToFail():
            raise Unsupported("it is expected to fail")
        preamble = list(getattr(self.config.test_format, "preamble_commands", ()))
        commands = TestRunner.applySubstitutions(
            preamble + script,
            self._substitutions(scratch),
            dict.fromkeys(self.config.available_features, True),
            recursion_limit=self.config.recursiveExpansionLimit,
        )
        runs = [one for one in script if isinstance(one, TestRunner.CommandDirective)]
        numbers = [1] * len(preamble) + [run.start_line_number for run in runs]
        commands = [re.sub(TestRunner.kPdbgRegex, r"\2", command).strip() for command in commands]
        return [RunLine(*line) for line in zip(numbers, commands, strict=True) if line[1]]

    def _substitutions(self, scratch: str) -> list[tuple[str, str]]:
        base = os.path.join(scratch, os.path.basename(self.name))
        extra = getattr(self.config.test_format, "extra_substitutions", ())
        return [*extra, *TestRunner.getDefaultSubstitutions(self.test, scratch, base)]

    def run(self, lines: Sequence[RunLine], scratch: str) -> None:
        """Runs the commands in one shell, and raises `CommandFailed` at the first that fails."""
        folder = os.path.dirname(self.test.getExecPath())
        os.makedirs(folder, exist_ok=True)
        if getattr(self.config.test_format, "execute_external", False):
            self._run_in_bash(lines, scratch, folder)
            return
        shell = TestRunner.ShellEnvironment(folder, self.config.environment)
        for number, command in lines:
            results: list[Any] = []
            try:
                parsed = lit.ShUtil.ShParser(command, pipefail=self.config.pipefail).parse()
            except (ValueError, IndexError):
                unread = CompletedProcess(command, 2, "", "lit's shell cannot parse it")
                raise CommandFailed(number, unread) from None
            timeout = self.config.maxIndividualTestTime
            status, late = TestRunner.executeShCmd(parsed, shell, results, timeout)
            if status or late:
                errors = "".join(result.stderr for result in results) + (late or "")
                raise CommandFailed(number, CompletedProcess(command, status or 1, "", errors))

    def _run_in_bash(self, lines: Sequence[RunLine], scratch: str, folder: str) -> None:
        progress = os.path.join(scratch, ".line")
        script = [f"cd {shlex.quote(folder)}", "set -o pipefail" if self.config.pipefail else ""]
        for number, command in lines:
            script.append(f"echo {number} > {shlex.quote(progress)}")
            script.append(f"eval {shlex.quote(command)} || exit")
        done = run_shell("\n".join(script), environment=self.config.environment)
        if done.returncode:
            with open(progress) as file:
                raise CommandFailed(int(file.read()), done)


class LoneTest(SuiteTest):
    def __init__(self, path: str, lit_config: Any) -> None:
        folder, name = os.path.split(os.path.abspath(path))
        config = lit.TestingConfig.TestingConfig.fromdefaults(lit_config)
        config.environment = user_environment()
        test = lit.Test.Test(lit.Test.TestSuite("", folder, folder, config), (name,), config)
        # Nothing says which features there are, so the test is tried whatever it requires.
        test.getMissingRequiredFeatures = test.getUnsupportedFeatures = list
        super().__init__(test, path)

    def _substitutions(self, scratch: str) -> list[tuple[str, str]]:
        """Unlike lit's, these paths are quoted, so they may hold any character."""
        path = self.test.getSourcePath()
        folder, temporary = os.path.dirname(path), os.path.join(scratch, "t")
        paths = {"%s": path, "%S": folder, "%p": folder, "%t": temporary, "%T": scratch}
        quoted = [
            (name, shlex.quote(path).replace("\\", r"\\").replace("%", "%%"))
            for name, path in paths.items()
        ]
        return quoted + super()._substitutions(scratch)

    def run(self, lines: Sequence[RunLine], scratch: str) -> None:
        self._run_in_bash(lines, scratch, os.curdir)


class Finder:
    """Finds the tests that a path names. It loads each configuration once."""

    def __init__(self, params: Mapping[str, str]) -> None:
        self.lit_config = lit.LitConfig.LitConfig(
            progname="pyir-checks",
            path=[sysconfig.get_path("scripts")],
            diagnostic_level="warning",
            useValgrind=False,
            valgrindLeakCheck=False,
            valgrindArgs=[],
            noExecute=False,
            debug=False,
            isWindows=False,
            order=None,
            params=params,
        )
        self.suites: dict[str, Any] = {}
        self.local_configs: dict[Any, Any] = {}

    def find(self, path: str) -> tuple[list[SuiteTest], bool]:
        """Returns the tests, and whether the path names a folder of them."""
        errors = self.lit_config.numErrors
        try:
            found = self._find(path)
            if self.lit_config.numErrors == errors:
                return found
        except SystemExit:  # lit has said what is wrong.
            pass
        raise IRError(
            f"lit cannot load the configuration for '{path}'; if it needs a lit.site.cfg.py, "
            "give the test's path in the build folder, as you would to lit"
        )

    def _find(self, path: str) -> tuple[list[SuiteTest], bool]:
        suite, parts = lit.discovery.getTestSuite(path, self.lit_config, self.suites)
        if suite and not os.path.exists(suite.getSourcePath(parts)):
            # The tests may be in another folder than their configuration.
            parts = tuple(os.path.relpath(path, suite.source_root).split(os.sep))
        if not suite or os.pardir in parts:
            if os.path.isdir(path):
                return list(self._below(path)), True
            return [LoneTest(path, self.lit_config)], False
        source = suite.getSourcePath(parts)
        if not os.path.isdir(source):
            config = lit.discovery.getLocalConfig(
                suite, parts[:-1], self.lit_config, self.local_configs
            )
            name = path if os.path.abspath(path) == source else os.path.relpath(source)
            return [SuiteTest(lit.Test.Test(suite, parts, config), name)], False
        tests = lit.discovery.getTestsInSuite(
            suite, parts, self.lit_config, self.suites, self.local_configs
        )
        found = [SuiteTest(test, os.path.relpath(test.getSourcePath())) for test in tests]
        return sorted(found, key=lambda test: test.name), True

    def _below(self, folder: str) -> Iterator[SuiteTest]:
        """Yields the lone tests in a folder that is in no suite, and the suites below it."""
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            is_folder = entry.is_dir(follow_symlinks=False)
            if not entry.name.startswith(".") and (
                is_folder or entry.name.endswith(_LONE_SUFFIXES)
            ):
                yield from self._find(entry.path)[0]
