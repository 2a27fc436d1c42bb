"""A result takes over the buffer of an operand that dies at its op."""

from __future__ import annotations

from pyir_opt.analysis.buffers import Buffer
from pyir_opt.analysis.destinations import writer_of
from pyir_opt.analysis.liveness import Liveness
from pyir_opt.dialects import linalg
from pyir_opt.ir import Operation, Value, defined_before
from pyir_opt.ir.interfaces import VARIANTS, elementwise_operands
from pyir_opt.passes.inplace.delay import delay
from pyir_opt.passes.inplace.joins import meets_another
from pyir_opt.passes.inplace.loops import align_loops, read_from_outs, why_unaligned
from pyir_opt.rewrite import Rewriter


def take_operand(rw: Rewriter, live: Liveness, op: Operation, result: Value) -> bool:
    """Take the first operand that will do. Returns whether there was one."""
    for position in elementwise_operands(op, result):
        if not _objection(live, op, op.operands[position], result, live.now):
            _take(rw, live, op, position, result)
            return True
    return False


def wait_for_operand(rw: Rewriter, live: Liveness, op: Operation, result: Value) -> bool:
    """Delay the op, if it can then take an operand. Returns whether it did."""
    for position in elementwise_operands(op, result):
        value = op.operands[position]
        end = live.buffer_of(value).last_read
        if not _objection(live, op, value, result, end) and delay(rw, live, op, value):
            return True
    return False


def explain(rw: Rewriter, live: Liveness, op: Operation, result: Value) -> None:
    """Say why the result has taken none of the operands that look as if it could."""
    fitting, unread = elementwise_operands(op, result), live.uses.open.get(op, ())
    reasons: dict[Value, str] = {}
    for position, value in enumerate(op.operands):
        if position in fitting:
            reasons[value] = _objection(live, op, value, result, live.now)
        elif value.type is result.type and position not in unread:
            reasons.setdefault(value, "is not read in step with the writes")
    if reasons:
        why = "; ".join(f"{value!r} {reason}" for value, reason in reasons.items())
        rw.remark(op, f"not in place: {why}")


def _objection(live: Liveness, op: Operation, value: Value, result: Value, when: int) -> str:
    if reason := live.obstacle(op, value, result, when):
        return reason
    if VARIANTS.of(op):  # a twin consumes even the name
        return "is named again later" if live.buffer_of(value).last_use > when else ""
    if not live.fills_buffer(value):
        return "is a slice, which a bufferizer would copy"
    if meets_another(live, result, value):
        return "would be one buffer with what a branch or a select may give instead"
    return why_unaligned(op, result)


def _take(rw: Rewriter, live: Liveness, op: Operation, position: int, result: Value) -> None:
    value = op.operands[position]
    edited = ask_shapes_first(rw, live, live.buffer_of(value), op)
    live.overwrite(value, result)
    if (variants := VARIANTS.of(op)) and (twin := variants(op, position)):
        rw.set_attrs(op, twin[1], twin[0])
    elif (view := linalg.structured(op)) and not view.is_parallel:
        dropped = read_from_outs(rw, view, value, result)
        live.uses.open[op] = [one - dropped for one in live.uses.open[op]]
    else:
        _, destination = writer_of(result)
        edited |= align_loops(rw, op, result)
        if op.operands[destination] is value and not edited:
            return
        rw.set_operand(op, destination, value)
    rw.commit("take-operand", op, f"writes {result!r} over {value!r}, which dies here")


def ask_shapes_first(rw: Rewriter, live: Liveness, buffer: Buffer, op: Operation) -> bool:
    """Move the later questions about the buffer's shape before the op. Returns whether any were."""
    queries = [one for one in live.later_queries(buffer) if not _has_run(one, op)]
    for query in queries:
        rw.before(op)
        for position, axis in enumerate(query.operands[1:], 1):
            assert axis.op
            if not defined_before(axis, op):
                rw.set_operand(query, position, rw.insert(axis.op.clone()).result)
        rw.move(query)
    return bool(queries)


def _has_run(query: Operation, op: Operation) -> bool:
    holder = query.ancestor_in(op.block) if op.block else None
    return holder is not None and holder.order < op.order
