"""Writes each linalg op on memrefs as a nest of `scf.for` loops around its body.

    linalg.dot ins(%x, %y) outs(%sum)       scf.for %i = %c0 to %n step %c1 {
                                              %a = memref.load %x[%i]
                                              %b = memref.load %y[%i]
                                              %s = memref.load %sum[]
                                              ...
                                              memref.store %next, %sum[]
                                            }

The loops keep the op's order. At each point all the loads come before the body and all the stores
after it, so the result is the same bit for bit, even where operands overlap.
"""

from __future__ import annotations

from pyir_opt.buffers.accesses import is_memref, is_tensor
from pyir_opt.dialects import arith, linalg, memref
from pyir_opt.dialects.scalars import find_op, limits
from pyir_opt.ir import FloatType, OpDef, Operation, Value, number_attr, op_error
from pyir_opt.rewrite import Rewriter, define_pass
from pyir_opt.transforms.loops import LoopBuilder, affine_user_of_index, is_linalg_op


@define_pass()
def convert_linalg_to_loops(root: Operation, rw: Rewriter) -> None:
    """Turn each linalg op on memrefs into `scf.for` loops. Ops on tensors stay."""
    ops = []
    for op in filter(is_linalg_op, root.walk()[1:]):
        if any(map(is_tensor, op.operands)):
            rw.remark(op, "stays, since it works on tensors: run one-shot-bufferize first")
        else:
            _check(op)
            ops.append(op)
    for op in ops:
        loops = LoopBuilder(op, rw)
        if view := linalg.structured(op):
            _lower_structured(view, loops, rw)
        else:
            _lower_softmax(op, loops, rw)
        rw.erase(op)
        rw.commit("linalg-to-loops", op, f"wrote {op.name} as loops")


def _check(op: Operation) -> None:
    if op.defn is linalg.softmax:
        types = op.operand_types
        is_plain = all(map(is_memref, op.operands)) and all(type.ranked for type in types)
        if not (is_plain and isinstance(types[0].element, FloatType)):
            raise op_error(op, "can become loops only on ranked memrefs of floats")
    elif user := affine_user_of_index(op):
        why = "takes a 'linalg.index', which would be no affine symbol in an 'scf.for'"
        raise op_error(user, f"{why}; run lower-affine first")


def _lower_structured(view: linalg.Structured, loops: LoopBuilder, rw: Rewriter) -> None:
    op, body, trips = view.op, view.body, loops.trip_counts(view.extents, view.bounds)
    counters = [loops.enter_loop(loop, count).body.args[0] for loop, count in enumerate(trips)]

    def indices(position: int) -> list[Value]:
        return [loops.value(loops.apply(expr, counters)) for expr in view.maps[position].results]

    for arg, operand in zip(body.args, op.operands, strict=True):
        if arg.users and is_memref(operand):
            element = rw.build(memref.load, operand, indices(arg.index)).result
            element.name = arg.name
            rw.replace_uses(arg, element)
        else:
            rw.replace_uses(arg, operand)
    *members, end = body.ops
    for member in members:
        if member.defn is linalg.index:
            rw.replace(member, [counters[member[linalg.DIM]]])
        elif member.defn is arith.constant:
            rw.replace(member, [loops.constant(member[arith.VALUE])])
        else:
            rw.move(member)
    for position, element in enumerate(end.operands, len(view.inputs)):
        rw.build(memref.store, element, op.operands[position], indices(position))


def _lower_softmax(op: Operation, loops: LoopBuilder, rw: Rewriter) -> None:
    """Three loops over each row find its maximum, store and add up the powers, and divide them.

    An element of the input is last read just before that of the output is first written, so the
    two may be the same memref.
    """
    source, target = op.operands
    axis, type = op[linalg.DIMENSION], target.type.element
    extents = [loops.extent(source, one) for one in range(source.type.rank)]
    others = [one for one in range(len(extents)) if one != axis]
    row = [loops.enter_loop(one, extents[one]).body.args[0] for one in others]

    def enter_row(*firsts: float) -> tuple[Operation, list[Value]]:
        carried = [loops.constant(number_attr(first, type)) for first in firsts]
        loop = loops.enter_loop(axis, extents[axis], carried=carried)
        return loop, [*row[:axis], loop.body.args[0], *row[axis:]]

    def leave_row(loop: Operation, combine: OpDef, term: Value) -> Value:
        total = rw.build(combine, loop.body.args[1], term).result
        rw.set_operands(loop.body.terminator, [total])
        rw.after(loop)
        return loop.result

    loop, at = enter_row(limits(type)[0])
    greatest = leave_row(loop, arith.maximumf, rw.build(memref.load, source, at).result)
    loop, at = enter_row(0)
    shifted = rw.build(arith.subf, rw.build(memref.load, source, at).result, greatest).result
    power = rw.build(find_op("math.exp"), shifted).result
    rw.build(memref.store, power, target, at)
    total = leave_row(loop, arith.addf, power)
    _, at = enter_row()
    share = rw.build(arith.divf, rw.build(memref.load, target, at).result, total).result
    rw.build(memref.store, share, target, at)
