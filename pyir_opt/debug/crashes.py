"""Describes a crash, and writes and reads reproducers.

A crash is a bug in pyir-opt or in a plugin, as opposed to an error in the input. A reproducer is a
module followed by the pipeline to run on it, in mlir-opt's layout.
"""

from __future__ import annotations

import shlex
import traceback
from collections.abc import Sequence

from pyir_opt import plugins
from pyir_opt.ir import IRError, Module, quote
from pyir_opt.rewrite import PassCrash, Step, spell_pipeline
from pyir_opt.syntax import PrintOptions, print_ir
from pyir_opt.syntax.literals import read_string

_FRAMES_SHOWN = 4
"""How many stack frames are shown for a bug in pyir-opt. The reproducer gives the rest."""

_SECTION, _GROUP = "external_resources", "mlir_reproducer"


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
    pipeline = quote(spell_pipeline(steps))
    settings = {"pipeline": pipeline, "disable_threading": "true", "verify_each": "true"}
    section = module.metadata.get(_SECTION, {}) | {_GROUP: settings}
    module.metadata = module.metadata | {_SECTION: section}
    return print_ir(module, PrintOptions(locations=locations))


def replay_command(path: str, *flags: str) -> str:
    """Returns the shell command that replays a reproducer, with the plugins that are loaded now."""
    loads = [f"--load={file}" for file in plugins.files]
    return shlex.join(["pyir-opt", path, "--run-reproducer", *loads, *flags])


def take_pipeline(module: Module) -> list[Step]:
    """Removes the pipeline from a reproducer, and returns its steps."""
    literal = module.metadata.get(_SECTION, {}).pop(_GROUP, {}).get("pipeline", "")
    if not literal.startswith('"'):
        raise IRError(f"this is not a reproducer: it has no '{_GROUP}' pipeline", module.origin)
    return plugins.read_pipeline(read_string(literal))
