"""The flags that each turn on an `Instrumentation`. Each imports its tool only when it is given.

Their `before_` hooks run in the order of this file, and their `after_` hooks in reverse.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pyir_opt.cli.command import ValueFlag, say
from pyir_opt.cli.files import load_inputs, write_output
from pyir_opt.cli.options import COUNT, PATH, VERIFY_SEMANTICS
from pyir_opt.ir import IRError
from pyir_opt.plugins import read_pipeline
from pyir_opt.rewrite import Instrumentation
from pyir_opt.rewrite.passes import EXTERNAL

if TYPE_CHECKING:
    from pyir_opt.cli.job import Job

T = TypeVar("T")
MakeHook = Callable[[Any, "Job"], Instrumentation]

ALL_PASSES = "all"
WATCHERS: dict[click.Option, MakeHook] = {}


def watcher(flag: str, **settings: Any) -> Callable[[MakeHook], MakeHook]:
    """Adds a flag, with click's settings. The function gets its value; the docstring is its help.

    A function under several flags is called once if any is given, and finds them in `job.flags`.
    """

    def add(make_hook: MakeHook) -> MakeHook:
        kind = ValueFlag if "bare" in settings else click.Option
        settings.setdefault("help", make_hook.__doc__)
        WATCHERS[kind([flag], **settings)] = make_hook
        return make_hook

    return add


def hooks_for(job: Job) -> list[Instrumentation]:
    values = [(make_hook, job.flags[option.name or ""]) for option, make_hook in WATCHERS.items()]
    given = {make_hook: value for make_hook, value in values if _is_given(value)}
    return [make_hook(value, job) for make_hook, value in given.items()]


def _is_given(value: object) -> bool:
    return value is not None and value is not False and value != ()


def _chosen_passes(job: Job, *names: str) -> set[str]:
    """Returns the passes that a flag's values name, such as `cse,fuse` or `all`."""
    if ALL_PASSES in names:
        return {step.name for step in job.steps}
    listed = ",".join(names).split(",")
    others = ",".join(name for name in listed if name != EXTERNAL)  # No pipeline can name that.
    return {step.name for step in read_pipeline(others)} | {EXTERNAL}.intersection(listed)


def _watched_passes(job: Job, names: str) -> set[str]:
    """Like `_chosen_passes`, but it is an error if none of them runs, as nothing would show."""
    chosen, running = _chosen_passes(job, names), _chosen_passes(job, ALL_PASSES)
    if chosen and chosen.isdisjoint(running):
        pipeline = ",".join(step.name for step in job.steps)
        raise IRError(f"'{names}' is not among the passes that run: {pipeline or 'none'}")
    return chosen


def _for_all_chunks(name: str, conclude: Callable[[list[T]], None]) -> list[T]:
    """Returns a list that all the chunks of a file share. `conclude` gets it after the last."""
    command = click.get_current_context()
    shared: list[T] = command.meta.setdefault(name, [])
    if not shared:
        command.call_on_close(partial(conclude, shared))
    return shared


@watcher("--remarks", bare=ALL_PASSES, metavar="PASSES")
def _remarks(passes: str, job: Job) -> Instrumentation:
    """Say what each pass did, and why it declined."""
    from pyir_opt.debug.rewrites import Remarks

    return Remarks(_watched_passes(job, passes), job.report)


@watcher("--print-ir-diff", bare=ALL_PASSES, metavar="PASSES")
def _diffs(passes: str, job: Job) -> Instrumentation:
    """Show what each pass changed, as a unified diff."""
    from pyir_opt.debug.diff import DiffPrinter

    return DiffPrinter(_watched_passes(job, passes), job.print_options)


@watcher("--print-rewrites", bare=ALL_PASSES, metavar="PASSES")
def _rewrite_diffs(passes: str, job: Job) -> Instrumentation:
    """Show each single rewrite, as a small diff."""
    from pyir_opt.debug.rewrite_diffs import RewritePrinter

    return RewritePrinter(_watched_passes(job, passes), job.print_options)


@watcher("--bisect", is_flag=True, help="Find the first rewrite that breaks the program.")
@watcher("--verify-semantics", **VERIFY_SEMANTICS)
def _semantics(_: object, job: Job) -> Instrumentation:
    """Run each function before and after each pass, and fail unless it is seen to agree."""
    from pyir_opt.debug.bisection import Bisector
    from pyir_opt.debug.semantics import SemanticsChecker, tally

    proofs = load_proofs() if job.flags["verify_semantics"] == "prove" else None

    def conclude(checkers: list[SemanticsChecker]) -> None:
        if any(checker.reference and not checker.failed for checker in checkers):
            say(proofs.tally(checkers) if proofs else tally(checkers))
        elif not any(checker.reference for checker in checkers):
            say("verify-semantics: no pass ran, so nothing was checked")

    checkers = _for_all_chunks("semantics", conclude)
    path = job.flags["inputs"]
    data = load_inputs(path, job.source, job.read_module) if path else None
    if data:
        data.has_exact_types = job.flags["run_reproducer"]
    entry, strict = job.flags["entry"], job.flags["verify_semantics"] != "best-effort"
    if job.flags["bisect"]:
        checkers.append(Bisector(job.read_module, job.print_options, data, entry, strict=strict))
    else:
        checkers.append(SemanticsChecker(data, entry, strict=strict))
    if proofs:
        checkers[-1].prover = proofs.Prover()
    return checkers[-1]


def load_proofs() -> ModuleType:
    from importlib import import_module, util

    if not util.find_spec("z3"):
        how = (
            "install it with `pip install z3-solver`, or `pip install -e '.[prove]'` in a checkout"
        )
        raise IRError(f"--verify-semantics=prove needs Z3: {how}")
    return import_module("pyir_opt.debug.proofs.prover")


@watcher("--mlir-print-ir-tree-dir", type=PATH, help="Put the dumps in files under this folder.")
@watcher("--mlir-print-ir-module-scope", is_flag=True, help="Always dump the whole module.")
@watcher("--mlir-print-ir-after-failure", is_flag=True, help="Dump only after a pass that failed.")
@watcher("--mlir-print-ir-after-change", is_flag=True, help="Dump only what a pass has changed.")
@watcher("--mlir-print-ir-after-all", is_flag=True, help="Dump the IR after each pass.")
@watcher("--mlir-print-ir-after", multiple=True, metavar="PASSES", help="Dump after these.")
@watcher("--mlir-print-ir-before-all", is_flag=True, help="Dump the IR before each pass.")
@watcher("--mlir-print-ir-before", multiple=True, metavar="PASSES", help="Dump before these.")
def _dumps(_: object, job: Job) -> Instrumentation:
    from pyir_opt.debug.compat import Dumps, FileTree, Selection, to_stderr

    flags = {name.removeprefix("mlir_print_ir_"): value for name, value in job.flags.items()}
    changes, failures = flags["after_change"], flags["after_failure"]
    after_all = flags["after_all"] or (not flags["after"] and (changes or failures))
    before = _chosen_passes(job, *[ALL_PASSES] if flags["before_all"] else flags["before"])
    after = _chosen_passes(job, *[ALL_PASSES] if after_all else flags["after"])
    wanted = Selection(before, after, changes, failures, flags["module_scope"])
    emit = FileTree(flags["tree_dir"], write_output) if flags["tree_dir"] else to_stderr
    return Dumps(wanted, job.print_options, emit)


@watcher("--cost-extent", type=COUNT, metavar="N", help="What --print-cost takes a `?` to be.")
@watcher("--print-cost", bare="table", type=click.Choice(["table", "json"]), metavar="json")
def _costs(_: object, job: Job) -> Instrumentation:
    """Show the kernels, bytes and costly evaluations after each pass."""
    from pyir_opt.debug.costs import CostPrinter

    return CostPrinter(job.flags["print_cost"] == "json", job.flags["cost_extent"])


@watcher("--verify-roundtrip", is_flag=True)
def _round_trip(_: bool, job: Job) -> Instrumentation:
    """Check that the input prints and reads back as the same IR."""
    from pyir_opt.debug.compat import RoundTrip

    return RoundTrip()


@watcher("--mlir-pass-statistics", is_flag=True)
def _statistics(_: bool, job: Job) -> Instrumentation:
    """Count the rewrites of each pass."""
    from pyir_opt.debug.compat import Statistics

    return Statistics()


def _page_path(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    """Refuses to replace a file that is not a page, as `pyir-opt --report model.mlir` would."""
    if path and os.path.isfile(path) and not path.lower().endswith((".html", ".htm")):
        raise IRError(f"--report would replace '{path}'; name a page, as in --report=out.html")
    return path


# Keep these last. The hooks above must see the final rewrite before the limit stops the pass, and
# their work must not count as the pass's time.


@watcher("--report", type=PATH, metavar="F.html", callback=_page_path)
def _report(path: str, job: Job) -> Instrumentation:
    """Write a page with the IR after each pass, side by side."""
    from pyir_opt.debug.report import Recorder, render_page

    def conclude(recorders: list[Recorder]) -> None:
        write_output(path, render_page(recorders))

    recorders = _for_all_chunks("report", conclude)
    where = f":{job.source.first_line}" if job.flags["split_input_file"] else ""
    title = job.source.name + where
    recorders.append(Recorder(title, job.print_options, timed=job.flags["mlir_timing"]))
    return recorders[-1]


@watcher("--rewrite-limit", type=COUNT, metavar="N")
def _rewrite_limit(limit: int, job: Job) -> Instrumentation:
    """Stop after N rewrites, with valid IR."""
    from pyir_opt.debug.rewrites import RewriteLimit

    return RewriteLimit(limit)


@watcher("--mlir-timing", is_flag=True)
def _timing(_: bool, job: Job) -> Instrumentation:
    """Time the parser, each pass and the printer."""
    from pyir_opt.debug.compat import Timing

    return Timing(job.started)
