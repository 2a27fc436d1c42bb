"""A run's results, as a user sees them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Diagnostic, Operation, Type
from pyir_opt.ir.diagnostics import printable
from pyir_opt.runtime.compare import is_float, spell_shape, widened
from pyir_opt.runtime.outcome import Outcome, UndefinedBehaviour
from pyir_opt.runtime.unset import mask_of, plain, source_of

_MOST_SHOWN = 8


def defined_results(function: Operation, outcome: Outcome) -> list[Array]:
    """Returns the results. Raises `Stop` if the run stopped, or if an element was never set."""
    if outcome.stop:
        raise outcome.stop
    if unset := unset_result(outcome):
        what, source = unset
        note = Diagnostic("note", f"'{source.name}' left it unset", source.origin)
        raise UndefinedBehaviour(f"undefined behaviour: {what}", function.origin, note)
    return [plain(result) for result in outcome.results]


def unset_result(outcome: Outcome) -> tuple[str, Operation] | None:
    """Describes the first element of a result that is unset, and gives the op that left it so."""
    for index, result in enumerate(outcome.results):
        if (source := source_of([result])) and (mask := mask_of(result)).any():
            first = np.argwhere(mask)[0].tolist()
            place = f"result {index}{f' at {spell_shape(first)}' if first else ''}"
            return f"{place} depends on an element that was never set", source
    return None


def summarize(results: Sequence[Array], types: Sequence[Type]) -> str:
    """Describes each result in one line."""
    lines = []
    for index, (result, type) in enumerate(zip(results, types, strict=True)):
        shape = "" if type.static else f" of shape {spell_shape(result.shape)}"
        lines.append(printable(f"out{index}: {type}{shape} = {_describe(result)}") + "\n")
    return "".join(lines)


def _describe(array: Array) -> str:
    shown = ", ".join(str(element).lower() for element in array.flat[:_MOST_SHOWN])
    if array.size <= _MOST_SHOWN:
        return f"[{shown}]" if array.ndim else shown
    numbers = np.abs(array) if array.dtype.kind == "c" else array
    finite = numbers[np.isfinite(widened(numbers))] if is_float(array) else numbers.astype(object)
    facts = [f"{array.size - finite.size} not finite"] if finite.size < array.size else []
    if finite.size:
        facts += [
            f"min {finite.min()!s}",
            f"mean {widened(finite).mean():.6g}",
            f"max {finite.max()!s}",
        ]
    return f"[{shown}, ...] ({', '.join(facts)})"
