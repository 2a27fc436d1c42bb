"""The flags that each turn on an `Instrumentation`. Each imports its tool only when it is given.

Their `before_` hooks run in the order of this file, and their `after_` hooks in reverse.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from pyir_opt.cli.command import ValueFlag, say
from pyir_opt.cli.job import ALL_PASSES, Job
from pyir_opt.rewrite import Instrumentation

MakeHook = Callable[[Any, Job], Instrumentation]

WATCHERS: dict[click.Option, MakeHook] = {}


def watcher(flag: str, **settings: Any) -> Callable[[MakeHook], MakeHook]:
    """Add a flag, with click's settings. The function gets its value; the docstring is its help."""

    def add(make_hook: MakeHook) -> MakeHook:
        kind = ValueFlag if "bare" in settings else click.Option
        WATCHERS[kind([flag], help=make_hook.__doc__, **settings)] = make_hook
        return make_hook

    return add


def hooks_for(job: Job) -> list[Instrumentation]:
    given = [(job.flags[option.name or ""], make_hook) for option, make_hook in WATCHERS.items()]
    return [make(value, job) for value, make in given if value is not None and value is not False]


@watcher("--remarks", bare=ALL_PASSES, metavar="PASSES")
def _remarks(passes: str, job: Job) -> Instrumentation:
    """Say what each pass did, and why it declined."""
    from pyir_opt.debug.remarks import Remarks

    return Remarks(job.chosen_passes(passes), job.report)


@watcher("--print-ir-diff", bare=ALL_PASSES, metavar="PASSES")
def _diffs(passes: str, job: Job) -> Instrumentation:
    """Show what each pass changed, as a unified diff."""
    from pyir_opt.debug.diff import DiffPrinter

    return DiffPrinter(job.chosen_passes(passes), job.print_options)


@watcher("--verify-semantics", is_flag=True)
def _semantics(_: bool, job: Job) -> Instrumentation:
    """Run each function before and after each pass, and fail if its results change."""
    from pyir_opt.debug.semantics import SemanticsChecker, tally
    from pyir_opt.runtime import DataFile

    command = click.get_current_context()
    checkers: list[SemanticsChecker] = command.meta.setdefault("semantics", [])

    def conclude() -> None:
        if any(checker.reference and not checker.failed for checker in checkers) or not job.steps:
            say(tally(checkers))

    if not checkers:  # one count for all the chunks of a file
        command.call_on_close(conclude)
    data = DataFile.load(job.flags["inputs"]) if job.flags["inputs"] else None
    checkers.append(SemanticsChecker(data, job.flags["entry"]))
    return checkers[-1]
