"""The functions of MLIR's runtime library that print and tell the time.

Tests that are written for `mlir-runner` declare these functions without a body, and check what
they print. So the text here is the library's, to the last space.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyir_opt.dialects.numeric import Array, Undefined, spell_number
from pyir_opt.ir import F32, F64, I64, INDEX, AnyMemRefType, AnyTensorType, ComplexType, Type
from pyir_opt.ir.layouts import row_major_strides
from pyir_opt.runtime.unset import describe, plain, source_of

if TYPE_CHECKING:
    from pyir_opt.runtime.interpreter import Frame

_PUNCTUATION = {"printOpen": "( ", "printClose": " )", "printComma": ", ", "printNewline": "\n"}
_NUMBERS = {"printF32": F32, "printF64": F64, "printI64": I64, "printU64": INDEX}
"""Each function prints its argument as a number of this type. An `index` has no sign."""
_MEMREF = re.compile(r"printMemref(?:\dd)?(BF16|F16|F32|F64|I16|I32|I64|Ind|C32|C64)")
_ELEMENTS = {"Ind": "index", "C32": "complex<f32>", "C64": "complex<f64>"}
"""The suffixes of those functions that are not the name of a type."""

_NANOSECONDS_PER_STEP = 1000
"""The clocks count the steps of the run, so that a program prints the same bytes every time."""


def call_library(
    frame: Frame, symbol: str, args: Sequence[Array], types: Sequence[Type], results: Sequence[Type]
) -> list[Array] | None:
    """Returns the results of a call, or None if the library has no function of these types."""
    signature = symbol, tuple(types), tuple(results)
    nanoseconds = frame.run.budget.spent * _NANOSECONDS_PER_STEP
    frame.run.budget.spend(1)  # No two readings of a clock are the same.
    if signature == ("rtclock", (), (F64,)):
        return [np.array(nanoseconds / 1e9)]
    if signature == ("nanoTime", (), (I64,)):
        return [np.array(nanoseconds, np.int64)]
    if signature == ("printFlops", (F64,), ()):
        frame.run.trace.logged.append(f"{float(_all_set(args[0])) / 1e9:f} GFLOPS")
        return []
    if not results and (spell := _printer(symbol, types)):
        frame.run.budget.spend(sum(arg.size for arg in args))
        frame.print(spell(*args))
        return []
    return None


def _printer(symbol: str, types: Sequence[Type]) -> Callable[..., str] | None:
    """Returns what spells the arguments of a call, if the library has a function for them."""
    if not types and symbol in _PUNCTUATION:
        return lambda: _PUNCTUATION[symbol]
    if len(types) != 1:
        return None
    (type,), shown = types, _NUMBERS.get(symbol)
    if isinstance(type, AnyMemRefType | AnyTensorType):
        match = _MEMREF.fullmatch(symbol)
        fits = match and str(type.element) == _ELEMENTS.get(match[1], match[1].lower())
        return partial(_spell_memref, type) if fits else None
    if shown and (type is shown or {type, shown} == {I64, INDEX}):
        return lambda number: spell_number(_all_set(number), shown)
    return None


def _all_set(array: Array) -> Array:
    if source := source_of([array]):
        raise Undefined(f"it prints {describe(source)}")
    return plain(array)


def _spell_element(x: Array, type: Type) -> str:
    if isinstance(type, ComplexType):
        return f"({spell_number(x.real, type.part)},{spell_number(x.imag, type.part)})"
    return spell_number(x, type)


def _spell_memref(type: Type, buffer: Any) -> str:
    """A tensor prints as the memref that it would become. No address is shown but 0x0."""
    if isinstance(buffer, np.ndarray):
        elements, offset, strides = buffer, 0, row_major_strides(buffer.shape)
    else:
        elements, offset, strides = buffer.read(), buffer.offset, list(buffer.strides)
    rank = elements.ndim

    def spell(part: Array) -> str:
        if not part.ndim:
            return _spell_element(part, type.element)
        separator = (", \n" if part.ndim > 1 else ", ") + " " * (rank - part.ndim + 1)
        return f"[{separator.join(map(spell, part))}]"

    data = spell(_all_set(elements)) if elements.size else "[]"
    return (
        f"{'' if type.ranked else 'Unranked '}Memref base@ = 0x0 rank = {rank} offset = {offset} "
        f"sizes = {list(elements.shape)} strides = {strides} data = \n"
        f"{data if rank else f'[{data}]'}\n"
    )
