"""Compares what two runs printed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import zip_longest

import numpy as np

from pyir_opt.ir.diagnostics import printable
from pyir_opt.runtime.compare import first_difference, tolerance_for, usual_size

_NUMBER = re.compile(r"(-?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|inf|nan))")
_CONTEXT = 40


def output_difference(
    expected: Iterable[str], actual: Iterable[str], error: float | None
) -> str | None:
    """Describes the first line that two runs print differently, if there is one.

    The sign of a NaN does not count. With a relative `error`, numbers need only be close.
    """
    texts = ("".join(pieces).replace("-nan", "nan") for pieces in (expected, actual))
    lines = zip_longest(*(text.splitlines(keepends=True) for text in texts), fillvalue="")
    for number, (old, new) in enumerate(lines, 1):
        if old != new and (error is None or not _are_close(old, new, error)):
            first = next(i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b)
            start = max(0, first - _CONTEXT)
            old, new = (printable(line[start:][: 2 * _CONTEXT].rstrip("\n")) for line in (old, new))
            return f"line {number} of what it prints has '{new}', not '{old}'"
    return None


def _are_close(old: str, new: str, error: float) -> bool:
    before, after = _NUMBER.split(old), _NUMBER.split(new)  # The numbers are at the odd positions.
    if before[::2] != after[::2]:
        return False
    expected, actual = np.array(before[1::2], float), np.array(after[1::2], float)
    return not first_difference("", expected, actual, tolerance_for(usual_size([expected]), error))
