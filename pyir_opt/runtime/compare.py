"""Compares two arrays, and decides how far a result may move under a pass that changes rounding.

Each result has a tolerance of its own, relative to its typical magnitude. The tolerance is wider
only if the result is computed from a *narrow* float, which is one of 16 bits or fewer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pyir_opt.dialects import func, linalg
from pyir_opt.dialects.arith.flags import has_flags
from pyir_opt.dialects.func import CALLEE
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import (
    INDEX,
    AnyMemRefType,
    FloatType,
    IntegerType,
    Operation,
    SymbolTables,
    Type,
    Value,
    ignored_operands,
    traits,
)
from pyir_opt.ir.flow import flow_of
from pyir_opt.ir.search import reachable
from pyir_opt.runtime.unset import mask_of, plain, source_of

_LAST_PLACES = 8
"""A value computed from a narrow float may be off by this many units in that float's last place."""
_MOST_ERROR = 0.25
"""A cap on the relative error, since eight such units of an 8-bit float would allow any value."""


class Tolerance(NamedTuple):
    """Floats agree when `|actual - expected| <= atol + rtol * |expected|`."""

    rtol: float = 1e-4
    atol: float = 2e-5


def is_float(array: Array) -> bool:
    """True of complex numbers too, and of the small floats that NumPy has no kind for."""
    return array.dtype.kind not in "biuU"


def widened(array: Array) -> Array:
    """Returns the same floats as doubles, on which all of NumPy works."""
    with np.errstate(invalid="ignore"):
        return plain(array).astype(complex if array.dtype.kind == "c" else float)


def first_difference(
    label: str, expected: Array, actual: Array, tolerance: Tolerance | None = None
) -> str | None:
    """Describes the first element that differs, if there is one.

    Without a tolerance, floats must have the same bits, except that all NaNs are equal. An element
    that is unset in `expected` may be anything in `actual`.
    """
    if expected.shape != actual.shape:
        return f"{label} has shape {list(actual.shape)}, not {list(expected.shape)}"
    if expected is actual:
        return None
    unset = mask_of(actual)
    wrong = (~_agree(plain(expected), plain(actual), tolerance) | unset) & ~mask_of(expected)
    if not wrong.any():
        return None
    at = np.unravel_index(wrong.argmax(), wrong.shape)
    found = str(plain(actual)[at])
    if unset[at] and (source := source_of([actual])):
        found = "poison" if has_flags(source) or func.is_function(source) else "unset"
    if not at:
        return f"{label} is {found}, not {plain(expected)[at]!s}"
    place, share = [int(i) for i in at], f"{wrong.sum()} of {wrong.size}"
    return f"{label} at {place} is {found}, not {plain(expected)[at]!s} ({share} elements differ)"


def _agree(expected: Array, actual: Array, tolerance: Tolerance | None) -> Array:
    if not is_float(expected):
        return np.asarray(expected == actual)
    if expected.dtype.kind == "c":
        real = _agree(expected.real, actual.real, tolerance)
        return np.asarray(real & _agree(expected.imag, actual.imag, tolerance))
    expected, actual = widened(expected), widened(actual)
    if tolerance:
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(actual, expected, *tolerance, equal_nan=True))
    same = (expected == actual) & (np.signbit(expected) == np.signbit(actual))
    return np.asarray(same | (np.isnan(expected) & np.isnan(actual)))


def tolerance_for(size: float, error: float) -> Tolerance:
    """Where terms cancel, an element is small but its error is not, so `atol` follows `size`."""
    usual = Tolerance()
    return Tolerance(max(usual.rtol, error), max(usual.atol, error) * size)


def usual_size(arrays: Iterable[Array]) -> float:
    """Returns the median magnitude of the elements that are set, finite and not zero."""
    parts = [np.abs(widened(plain(array)[~mask_of(array)])) for array in arrays if is_float(array)]
    sizes = np.concatenate([np.zeros(0), *parts])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0


def narrow_float_errors(module: Operation) -> dict[Value, float]:
    """Returns the relative error to allow in each value that is computed from a narrow float."""
    values = [value for op in module.walk() for value in (*op.operands, *op.results)]
    narrow: dict[float, list[Value]] = defaultdict(list)
    for value in values:
        if error := _error_of(value.type.element):
            narrow[error].append(value)
    feeds: dict[Value, list[Value]] = defaultdict(list)
    for source, target in _data_flow(module) if narrow else ():
        if isinstance(target.type.element, FloatType):
            feeds[source].append(target)
    return {
        value: error
        for error in sorted(narrow)
        for value in reachable(narrow[error], feeds.__getitem__)
    }


def _error_of(element: Type) -> float:
    if not isinstance(element, FloatType) or element.bitwidth > 16:
        return 0
    return min(_LAST_PLACES * 2.0**-element.format.fraction_bits, _MOST_ERROR)


def returns_of(function: Operation) -> list[Operation]:
    return [op for block in function.blocks if (op := block.last) and func.is_return(op)]


def returned_values(function: Operation) -> list[Sequence[Value]]:
    """For each result of a function, the values that it may return there."""
    return list(zip(*(op.operands for op in returns_of(function)), strict=True))


def may_hold_floats(type: Type) -> bool:
    return not (type.element is INDEX or isinstance(type.element, IntegerType))


def float_free_results(function: Operation) -> list[int]:
    """Returns the positions of the results that no change of rounding can affect.

    An op with regions counts as a whole, which covers conditions and trip counts. Whatever comes
    from memory or a call may depend on a float, and so may any result of a function with branches.
    """
    returns = returns_of(function)
    if len(function.blocks) > 1 or not returns:
        return []
    if all(map(may_hold_floats, returns[0].operand_types)):
        return []
    inexact = {arg for arg in function.body.args if _is_float_or_memref(arg.type)}
    for op in function.body.ops:
        if any(_may_see_floats(one) or not inexact.isdisjoint(one.operands) for one in op.walk()):
            inexact.update(op.results)
    return [index for index, value in enumerate(returns[0].operands) if value not in inexact]


def _may_see_floats(op: Operation) -> bool:
    effects = op.defn.effects
    has_hidden_input = effects.on_any_memory or effects.global_ or effects.draws_random
    return bool(has_hidden_input) or any(map(_is_float_or_memref, op.result_types))


def _is_float_or_memref(type: Type) -> bool:
    return may_hold_floats(type) or isinstance(type, AnyMemRefType)


def _data_flow(module: Operation) -> Iterator[tuple[Value, Value]]:
    """Yields each pair of a value and another whose elements are computed from it."""
    symbols = SymbolTables()
    for op in module.walk():
        if op.defn is func.call:
            callee = symbols.lookup(op[CALLEE], op)
            if callee and callee.blocks:
                yield from zip(op.operands, callee.body.args, strict=True)
                for values, result in zip(returned_values(callee), op.results, strict=False):
                    yield from product(values, [result])
        elif view := linalg.structured(op):
            first, yielded = len(view.inputs), view.body.terminator.operands
            yield from zip(op.operands, view.body.args, strict=True)
            yield from zip(op.operands[first:], op.results, strict=False)
            yield from zip(yielded, view.body.args[first:], strict=True)
            yield from zip(yielded, op.results or op.operands[first:], strict=True)
        elif not op.defn.traits & traits.SHAPE_ONLY:
            yield from _data_flow_through(op)


def _data_flow_through(op: Operation) -> Iterator[tuple[Value, Value]]:
    """A result that no control-flow edge sets may depend on all that the op reads or yields."""
    passed = [pair for edge in flow_of(op) for pair in edge.pairs]
    yield from passed
    received, unread = {receiver for _, receiver in passed}, ignored_operands(op)
    read = [value for index, value in enumerate(op.operands) if index not in unread]
    ends = [inner for block in op.blocks if block.last for inner in block.last.walk()]
    read += [value for end in ends for value in end.operands]
    targets = [result for result in op.results if result not in received]
    if op.defn.traits & traits.VIEW and isinstance(op.operands[0].type, AnyMemRefType):
        yield op.results[0], op.operands[0]  # A write to a view reaches the whole.
    if not passed:
        targets += [value for value in op.operands if isinstance(value.type, AnyMemRefType)]
    yield from product(read, targets)
