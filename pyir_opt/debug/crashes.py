"""What a user is told when the fault is in a program rather than in the input."""

from __future__ import annotations

import traceback

from pyir_opt.rewrite import PassCrash


def describe_crash(fault: Exception) -> str:
    what = str(fault) if isinstance(fault, PassCrash) else f"{type(fault).__name__}: {fault}"
    frames = traceback.extract_tb((fault.__cause__ or fault).__traceback__)
    return f"internal error: {what}\n{''.join(traceback.format_list(frames[-4:])).rstrip()}"
