"""What a program prints: the print functions of MLIR's runtime library, and comparing two outputs.

Tests that are written for `mlir-runner` declare these functions without a body, and check what
they print. So the text here is the library's, to the last space.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from pyir_opt.dialects.numeric import Array, Undefined, spell_number
from pyir_opt.ir import F32, F64, I64, INDEX, AnyMemRefType, AnyTensorType, Type
from pyir_opt.ir.diagnostics import printable
from pyir_opt.ir.layouts import row_major_strides
from pyir_opt.runtime.compare import first_difference, tolerance_for, usual_size
from pyir_opt.runtime.unset import plain, source_of

_PUNCTUATION = {"printOpen": "( ", "printClose": " )", "printComma": ", ", "printNewline": "\n"}
_NUMBERS = {"printF32": F32, "printF64": F64, "printI64": I64, "printU64": INDEX}
"""Each function prints its argument as a number of this type. An `index` has no sign."""
_MEMREF = re.compile(r"printMemref(?:\dd)?(BF16|F16|F32|F64|I16|I32|I64|Ind)")


def library_printer(symbol: str, types: Sequence[Type]) -> Callable[..., str] | None:
    """Returns what spells the arguments of a call, if the library has a function for them."""
    if not types and symbol in _PUNCTUATION:
        return lambda: _PUNCTUATION[symbol]
    if len(types) != 1:
        return None
    (type,), shown = types, _NUMBERS.get(symbol)
    if isinstance(type, AnyMemRefType | AnyTensorType):
        match = _MEMREF.fullmatch(symbol)
        fits = match and str(type.element) == match[1].lower().replace("ind", "index")
        return partial(_spell_memref, type) if fits else None
    if shown and (type is shown or {type, shown} == {I64, INDEX}):
        return lambda number: spell_number(_all_set(number), shown)
    return None


def _all_set(array: Array) -> Array:
    if source_of([array]):
        raise Undefined("it prints a value that was never set")
    return plain(array)


def _spell_memref(type: Type, buffer: Any) -> str:
    """A tensor prints as the memref that it would become. No address is shown but 0x0."""
    if isinstance(buffer, np.ndarray):
        elements, offset, strides = buffer, 0, row_major_strides(buffer.shape)
    else:
        elements, offset, strides = buffer.read(), buffer.offset, list(buffer.strides)
    rank = elements.ndim

    def spell(part: Array) -> str:
        if not part.ndim:
            return spell_number(part, type.element)
        separator = (", \n" if part.ndim > 1 else ", ") + " " * (rank - part.ndim + 1)
        return f"[{separator.join(map(spell, part))}]"

    data = spell(_all_set(elements)) if elements.size else "[]"
    return (
        f"{'' if type.ranked else 'Unranked '}Memref base@ = 0x0 rank = {rank} offset = {offset} "
        f"sizes = {list(elements.shape)} strides = {strides} data = \n"
        f"{data if rank else f'[{data}]'}\n"
    )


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
