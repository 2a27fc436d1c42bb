"""Describes a crash, and writes and reads reproducers.

A crash is a bug in pyir-opt or in a plugin, as opposed to an error in the input. A reproducer is a
module followed by the pipeline to run on it, in mlir-opt's layout.

A file never runs a command. So that pipeline ends before the first step of `--external`, and the
user gives the steps from there on as flags. The reproducer records them, only to say what they are.
"""

from __future__ import annotations

import shlex
import traceback
from collections.abc import Sequence
from itertools import takewhile

from pyir_opt import plugins
from pyir_opt.ir import Diagnostic, IRError, Module, quote
from pyir_opt.ir.source import NOWHERE
from pyir_opt.rewrite import PassCrash, Step, spell_pipeline
from pyir_opt.rewrite.pipeline import spell_flags
from pyir_opt.syntax import PrintOptions, print_ir
from pyir_opt.syntax.literals import read_string

_FRAMES_SHOWN = 4
"""How many stack frames are shown for a bug in pyir-opt. The reproducer gives the rest."""

_SECTION, _GROUP = "external_resources", "mlir_reproducer"
_FLAGS_GROUP = "pyir_reproducer"
_STEP_FLAGS = ('"--external=', '"--external-timeout=', '"--external-exact"', '"--pass-pipeline=')
"""How the literals of that group start. No other flag is suggested to the user."""


def describe_crash(fault: Exception) -> str:
    cause = fault.__cause__ if isinstance(fault, PassCrash) and fault.__cause__ else fault
    walk = traceback.walk_tb(cause.__traceback__)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk]
    frames = traceback.extract_tb(cause.__traceback__)
    what = str(fault) if isinstance(fault, PassCrash) else f"{type(fault).__name__}: {fault}"
    in_plugin = [index for index, module in enumerate(modules) if plugins.owns(module)]
    if in_plugin:
        # The worklist's frames lie between the plugin's own, and would make those hard to find.
        calls = range(in_plugin[0], len(frames) - 1)
        shown = [frames[at] for at in calls if not modules[at].startswith("pyir_opt.")]
        trace = "".join(traceback.format_list([*shown, frames[-1]]))
        notes = getattr(cause, "__notes__", []) if cause is not fault else []
        heading = "Traceback (most recent call last):"
        return "\n".join([heading, f"{trace}error: in a plugin, {what}", *notes])
    if isinstance(cause, plugins.Mistake):
        return f"error: in a plugin, {cause}"
    if isinstance(fault, PassCrash) and plugins.owns(fault.step.definition.function.__module__):
        return f"error: in a plugin, {what}"
    if isinstance(fault, OSError):  # A full disk, for example, is no bug.
        return f"error: {fault}"
    trace = "".join(traceback.format_list(frames[-_FRAMES_SHOWN:]))
    return f"internal error: {what}\n{trace}".rstrip()


def spell_reproducer(module: Module, steps: Sequence[Step], locations: bool = False) -> str:
    """Returns the text of a reproducer. It adds the pipeline to the module, so pass a copy."""
    leading, flags = _split_at_external(steps)
    pipeline = quote(spell_pipeline(leading))
    settings = {"pipeline": pipeline, "disable_threading": "true", "verify_each": "true"}
    section = module.metadata.get(_SECTION, {}) | {_GROUP: settings}
    section.pop(_FLAGS_GROUP, None)
    if flags:
        section[_FLAGS_GROUP] = {f"flag{at}": quote(flag) for at, flag in enumerate(flags)}
    module.metadata = module.metadata | {_SECTION: section}
    return print_ir(module, PrintOptions(locations=locations))


def _split_at_external(steps: Sequence[Step]) -> tuple[list[Step], list[str]]:
    """Returns the steps that a reproducer may hold, and the flags for the rest."""
    leading = list(takewhile(lambda step: not step.is_external, steps))
    return leading, spell_flags(steps[len(leading) :])


def replay_command(path: str, steps: Sequence[Step], *flags: str) -> str:
    """Returns the shell command that replays a reproducer, with the plugins that are loaded now."""
    loads = [f"--load={file}" for file in plugins.files]
    _, rest = _split_at_external(steps)
    return shlex.join(["pyir-opt", path, "--run-reproducer", *loads, *rest, *flags])


def take_pipeline(module: Module, given: Sequence[Step]) -> list[Step]:
    """Removes the pipeline from a reproducer. Returns its steps, and then the `given` ones."""
    literal = module.metadata.get(_SECTION, {}).pop(_GROUP, {}).get("pipeline", "")
    if not literal.startswith('"'):
        raise IRError(f"this is not a reproducer: it has no '{_GROUP}' pipeline", module.origin)
    recorded = module.metadata[_SECTION].pop(_FLAGS_GROUP, {}).values()
    if recorded and not any(step.is_external for step in given):
        flags = [read_string(flag) for flag in recorded if flag.startswith(_STEP_FLAGS)]
        raise IRError(
            "this reproducer needs a command, and one that a file names is never run",
            NOWHERE,
            Diagnostic("note", f"if you trust it, add: {shlex.join(flags)}"),
        )
    return [*plugins.read_pipeline(read_string(literal)), *given]
