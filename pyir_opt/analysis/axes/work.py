"""What it costs to compute an op's elements more than once."""

from __future__ import annotations

from pyir_opt.analysis.axes.interface import Axes, AxesFinder
from pyir_opt.ir import Operation, effect_of, ignored_operands, traits

_FREE = traits.CONSTANT | traits.READS_LOOP | traits.TERMINATOR


def costly_op(op: Operation) -> Operation | None:
    """The op itself or one in its body, if it must never run more often."""
    body = op.walk()[1:] if op.regions else []
    if op.defn.traits & traits.COSTLY:
        return op
    return next((one for one in body if one.defn.traits & (traits.COSTLY | traits.REPEATS)), None)


def cheap_work(op: Operation, axes: Axes) -> int | None:
    """How many scalar ops an element takes. None if the op is not one to repeat."""
    if op.defn.traits & traits.VIEW:
        return 0
    if axes.private or axes.reduces or costly_op(op):
        return None
    if effect_of(op, may_fail=lambda _: False):  # extents are checked before any loop starts
        return None
    if op.regions:
        return sum(not inner.defn.traits & _FREE for inner in op.walk()[1:])
    return int(axes.kind != "movement" and any(axes.operands))


def stretches(op: Operation, finder: AxesFinder) -> bool:
    """Whether it is cheaper to compute than to read: a fill, a broadcast, or one op on scalars."""
    axes = finder.of(op)
    if not axes or len(op.results) > 1:
        return False
    whole = [x for x, how in zip(op.operands, axes.operands, strict=True) if how is None]
    if any(value.type.rank for value in whole + op.captures()):
        return False  # a gather, which reads as much as it writes
    loops = {loop for loop, extent in enumerate(axes.extents) if extent != 1}
    ignored = ignored_operands(op)
    read = [how for i, how in enumerate(axes.operands) if how and i not in ignored]
    return not any(loops <= set(how) for how in read) and cheap_work(op, axes) in (0, 1)
