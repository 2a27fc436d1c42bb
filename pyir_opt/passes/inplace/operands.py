"""A result takes over the buffer of an operand that dies at its op."""

from __future__ import annotations

from pyir_opt.analysis.buffers import Buffer
from pyir_opt.analysis.destinations import writer_of
from pyir_opt.analysis.liveness import Liveness
from pyir_opt.analysis.uses import is_tensor
from pyir_opt.ir import Operation, Value, defined_before
from pyir_opt.ir.interfaces import IN_STEP, VARIANTS
from pyir_opt.passes.inplace.loops import align_loops, why_unaligned
from pyir_opt.rewrite import Rewriter


def take_operand(rw: Rewriter, live: Liveness, result: Value) -> bool:
    """Take the first operand that will do. Returns whether there was one."""
    op = result.op
    assert op
    in_step, unread = IN_STEP.of(op), live.uses.open.get(op, ())
    reasons: dict[Value, str] = {}
    for position, value in enumerate(op.operands):
        if (
            position in unread
            or not is_tensor(value)
            or value.type.element is not result.type.element
        ):
            continue
        if in_step and in_step(op, position, result.index):
            reasons[value] = live.obstacle(op, value, result) or _misfit(live, op, value, result)
            if not reasons[value]:
                _take(rw, live, position, result)
                return True
        elif rw.listeners and value.type is result.type:
            reasons.setdefault(value, "is not read in step with the writes")
    if reasons and rw.listeners:
        why = "; ".join(f"{value!r} {reason}" for value, reason in reasons.items())
        rw.remark(op, f"not in place: {why}")
    return False


def _misfit(live: Liveness, op: Operation, value: Value, result: Value) -> str:
    """What else stands in the way, though the value's elements are not needed."""
    if VARIANTS.of(op):  # a twin consumes even the name
        return "is named again later" if live.buffer_of(value).last_use > live.now else ""
    if live.destinations.is_slice(value):
        return "is a slice, which a bufferizer would copy"
    return why_unaligned(op, result)


def _take(rw: Rewriter, live: Liveness, position: int, result: Value) -> None:
    op = result.op
    assert op
    value = op.operands[position]
    ask_shapes_first(rw, live, live.buffer_of(value), op)
    if variants := VARIANTS.of(op):
        twin = variants(op, position)
        assert twin
        rw.set_attrs(op, twin[1], twin[0])
    else:
        _, destination = writer_of(result)
        aligned = align_loops(rw, op, result)
        if op.operands[destination] is value and not aligned:
            live.overwrite(value, result)
            return
        rw.set_operand(op, destination, value)
    live.overwrite(value, result)
    rw.commit("take-operand", op, f"writes {result!r} over {value!r}, which dies here")


def ask_shapes_first(rw: Rewriter, live: Liveness, buffer: Buffer, op: Operation) -> None:
    """Move each later question about the buffer's shape to just before the op."""
    for query in live.later_queries(buffer):
        rw.before(op)
        for position, axis in enumerate(query.operands[1:], 1):
            assert axis.op
            if not defined_before(axis, op):
                rw.set_operand(query, position, rw.insert(axis.op.clone()).result)
        rw.move(query)
