"""Linalg has no `alpha`, so the scales around a product gather into one, on its result."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyir_opt.buffers.legality import can_relocate
from pyir_opt.dialects import arith
from pyir_opt.ir import Operation, Value
from pyir_opt.passes.fold_matmul import scales
from pyir_opt.passes.fold_matmul.chains import Side
from pyir_opt.passes.fold_matmul.context import Context
from pyir_opt.passes.fold_matmul.layouts import Loop, flat
from pyir_opt.passes.fold_matmul.members import Filling, Step, uniform_number
from pyir_opt.rewrite import Miss

Scales = list[tuple[Step, list[Loop]]]
"""Each with the loops that it runs in."""


def gather_scales(
    product: Operation, sides: Sequence[Side], filling: Filling | None, context: Context
) -> float | Miss:
    """Mark the scales that move, if that is less work, and give their product."""
    result, element = sides[-1], product.result.type.element
    found = _find_scales(product, sides, by_flags=False)
    if not _can_gather(found):
        return 1
    if not context.moves_scales(element):
        found = _find_scales(product, sides, by_flags=True)
        if not _can_gather(found):
            return Miss("that changes rounding, and needs scale=true or fastmath flags")
    steps = [step for side in found for step, _ in side]
    if _is_bitwise(product):
        return Miss("a scale does not distribute over 'and' and 'or'")
    start = uniform_number(filling) if isinstance(filling, Value) else filling and filling.value
    if start != 0:
        return Miss("the sums do not start at zero")
    if not (verdict := can_relocate(context.aliases, product.result)):
        return Miss(verdict.reason)
    if scales.overflows_easily(element) or _promises_no_overflow(product):
        return Miss(f"the sums could overflow {element}")
    factor = scales.gather((step.factor for step in steps), element)
    if factor is None:
        return Miss(f"the gathered scale is out of the range of {element}")
    scaled = [loops for side in found for _, loops in side]
    if not (found[-1] or factor == 1 or _outnumber(scaled, flat(result.near_layout))):
        return Miss("scaling the result is not provably less work")
    for side, moved in zip(sides, found, strict=True):
        side.moved = {step for step, _ in moved}
    return factor


def _is_bitwise(product: Operation) -> bool:
    return product.body.terminator.operands[0].made_by(arith.ori) is not None


def _promises_no_overflow(product: Operation) -> bool:
    """That was said of the scaled terms, and need not hold for others."""
    integer_ops = [op for op in product.body.ops if op.defn in (arith.addi, arith.muli)]
    return any(op[arith.OVERFLOW] != arith.OVERFLOW.default for op in integer_ops)


def _can_gather(found: Sequence[Scales]) -> bool:
    """A lone scale on the result is where it belongs already."""
    *before, after = found
    return any(before) or len(after) > 1


def _find_scales(product: Operation, sides: Sequence[Side], by_flags: bool) -> list[Scales]:
    """Those of each side that could move. With `by_flags`, all ops on the way must allow it."""
    *inputs, result = sides
    before = [_scales_before(side, product, by_flags) for side in inputs]
    return [*before, _scales_after(result, by_flags)]


def _scales_before(side: Side, product: Operation, by_flags: bool) -> Scales:
    """Those that only widening casts part from the sums. The product may cast its inputs too."""

    def allows(op: Operation) -> bool:
        return not by_flags or scales.flags_allow(op, across_sum=True)

    found: Scales = []
    widens = scales.widens(side.near.type.element, product.result.type.element)
    if not (widens and all(map(allows, product.body.ops[:-1]))):
        return found
    for member, _, layout in side.stops:
        for step in reversed(member.steps):
            source, result = step.op.operands[0].type.element, step.op.result.type.element
            if not (scales.widens(source, result) and allows(step.op)):
                return found
            if step.constant is not None:
                found.append((step, flat(layout)))
    return found


def _scales_after(side: Side, by_flags: bool) -> Scales:
    """Those before the first cast: one behind it may be too large for the product's type."""
    found: Scales = []
    for member, _, layout in side.stops:
        for step in member.steps:
            is_strict = by_flags and not scales.flags_allow(step.op, across_sum=False)
            if step.constant is None or is_strict:
                return found
            found.append((step, flat(layout)))
    return found


def _outnumber(scaled: Sequence[Sequence[Loop]], result: Sequence[Loop]) -> bool:
    """Whether these tensors together provably have more elements than the result."""
    unknown = {loop for loop in result if loop.size is None}
    alike = [one for one in scaled if {loop for loop in one if loop.size is None} == unknown]
    return sum(map(_known_count, alike)) > _known_count(result)


def _known_count(loops: Sequence[Loop]) -> int:
    return math.prod(loop.size for loop in loops if loop.size is not None)
