"""How far a result may move under a pass that changes rounding.

Each result has a tolerance of its own. It is relative to the size of that result, and it widens
only if a float of 16 bits or fewer feeds that result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pyir_opt.dialects import func
from pyir_opt.dialects.cf.branches import successor_operands
from pyir_opt.dialects.func.calls import CALLEE
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import (
    AnyMemRefType,
    FloatType,
    Operation,
    SymbolTables,
    Type,
    Value,
    ignored_operands,
    traits,
)
from pyir_opt.ir.search import reachable
from pyir_opt.runtime.compare import Tolerance, is_float, widened
from pyir_opt.runtime.unset import mask_of, plain

_LAST_PLACES = 8
"""A value that a narrow float feeds may be off by this many units in that float's last place."""
_MOST_ERROR = 0.25
"""Eight such units of an 8-bit float would allow any value at all."""


def tolerance_for(size: float, error: float) -> Tolerance:
    """Where terms cancel, the error follows the result's usual size, not the one small element."""
    usual = Tolerance()
    return Tolerance(max(usual.rtol, error), max(usual.atol, error) * size)


def usual_size(arrays: Iterable[Array]) -> float:
    """The median magnitude of the elements that are set, finite and not zero."""
    parts = [np.abs(widened(plain(array)[~mask_of(array)])) for array in arrays if is_float(array)]
    sizes = np.concatenate([np.zeros(0), *parts])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0


def narrow_float_errors(module: Operation) -> dict[Value, float]:
    """The relative error to allow in each value that a narrow float feeds."""
    values = [value for op in module.walk() for value in (*op.operands, *op.results)]
    narrow: dict[float, list[Value]] = defaultdict(list)
    for value in values:
        if error := _error_of(value.type.element):
            narrow[error].append(value)
    feeds: dict[Value, list[Value]] = defaultdict(list)
    for sources, target in _flows(module) if narrow else ():
        for source in sources if isinstance(target.type.element, FloatType) else ():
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


def returned_values(function: Operation) -> list[Sequence[Value]]:
    """For each result of a function, the values that it may return there."""
    ends = [block.last for block in function.blocks if block.last]
    return list(zip(*(end.operands for end in ends if end.defn is func.return_), strict=True))


def _flows(module: Operation) -> Iterator[tuple[Sequence[Value], Value]]:
    """Pairs of some values and one whose elements are computed from theirs."""
    symbols = SymbolTables()
    for op in module.walk():
        if op.defn is func.call:
            callee = symbols.lookup(op[CALLEE], op)
            if callee and callee.blocks:
                yield from _handed_over(op.operands, callee.body.args)
                yield from zip(returned_values(callee), op.results, strict=False)
        elif op.regions:
            yield from _flows_through_regions(op)
        elif op.successors:
            for block, passed in zip(op.successors, successor_operands(op), strict=True):
                yield from _handed_over(passed, block.args)
        elif not op.defn.traits & traits.SHAPE_ONLY:
            unread = ignored_operands(op)
            read = [value for index, value in enumerate(op.operands) if index not in unread]
            memories = [value for value in op.operands if isinstance(value.type, AnyMemRefType)]
            yield from ((read, target) for target in (*op.results, *memories))


def _flows_through_regions(op: Operation) -> Iterator[tuple[Sequence[Value], Value]]:
    ends = [block.last for block in op.blocks if block.last and not block.successors]
    memories = [value for value in op.operands if isinstance(value.type, AnyMemRefType)]
    for region in op.regions:
        for block in region.blocks[:1]:
            yield from _handed_over(op.operands, block.args)
    for end in ends if op.defn is not func.func else ():
        if end.regions:  # such as `scf.reduce`, which makes the results out of what is inside it
            inside = [value for inner in end.walk() for value in inner.operands]
            yield from ((inside, result) for result in op.results)
        for targets in (op.results or memories, *(block.args for block in op.blocks)):
            yield from _handed_over(end.operands, targets)
    yield from _handed_over(op.operands, op.results)


def _handed_over(
    sources: Sequence[Value], targets: Sequence[Value]
) -> Iterator[tuple[Sequence[Value], Value]]:
    """Values are matched from the end, since a condition or a loop's bounds come first."""
    for source, target in zip(reversed(sources), reversed(targets), strict=False):
        if source.type.element is target.type.element:
            yield [source], target
