"""Describes a crash: a bug in pyir-opt or in a plugin, as opposed to an error in the input."""

from __future__ import annotations

import traceback

from pyir_opt import plugins
from pyir_opt.rewrite import PassCrash

_FRAMES_SHOWN = 4
"""How many stack frames are shown for a bug in pyir-opt. The reproducer gives the rest."""


def describe_crash(fault: Exception) -> str:
    cause = fault.__cause__ if isinstance(fault, PassCrash) and fault.__cause__ else fault
    walk = traceback.walk_tb(cause.__traceback__)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk]
    frames = traceback.extract_tb(cause.__traceback__)
    what = str(fault) if isinstance(fault, PassCrash) else f"{type(fault).__name__}: {fault}"
    theirs = [index for index, module in enumerate(modules) if plugins.owns(module)]
    if theirs:
        # Our frames between the plugin's are the worklist's, and would bury them.
        calls = range(theirs[0], len(frames) - 1)
        shown = [frames[at] for at in calls if not modules[at].startswith("pyir_opt.")]
        trace = "".join(traceback.format_list([*shown, frames[-1]]))
        notes = getattr(cause, "__notes__", []) if cause is not fault else []
        heading = "Traceback (most recent call last):"
        return "\n".join([heading, f"{trace}error: in a plugin, {what}", *notes])
    if isinstance(fault, PassCrash) and plugins.owns(fault.step.definition.function.__module__):
        return f"error: in a plugin, {what}"
    if isinstance(fault, OSError):  # the machine's doing, such as a full disk
        return f"error: {fault}"
    trace = "".join(traceback.format_list(frames[-_FRAMES_SHOWN:]))
    return f"internal error: {what}\n{trace}".rstrip()
