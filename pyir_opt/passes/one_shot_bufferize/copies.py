"""Gives a new tensor to each op that may not use its operand's buffer.

The module still works on tensors after this, and is valid after each step. What has changed is
that every write may now go to its destination, and every view may share its source's memory.
"""

from __future__ import annotations

from pyir_opt.analysis.bufferization.interference import Conflict
from pyir_opt.analysis.bufferization.placement import NewBuffer, Placement
from pyir_opt.analysis.bufferization.slices import writes_part_of
from pyir_opt.buffers.accesses import is_unset
from pyir_opt.dialects import bufferization, tensor
from pyir_opt.dialects.builders import build_dims, build_empty
from pyir_opt.ir import Operation, Value, op_error, traits
from pyir_opt.ir.flow import flow_of
from pyir_opt.rewrite import Rewriter


def check_copies(placement: Placement) -> None:
    for new in placement.new_buffers:
        if not (value := _replaced(new)).type.ranked and not new.op.defn.effects.freed:
            problem = f"cannot be bufferized: the unranked {value!r} would have to be copied"
            raise op_error(new.op, f"{problem}, since {_describe(new.conflict)}")


def insert_copies(rw: Rewriter, placement: Placement) -> None:
    for op in placement.ops:
        if op.name == "scf.forall" and op.block:
            _read_original_outputs(rw, op, placement)
    # An operand may break two ties, and one new buffer serves both.
    each = {(new.op, new.position): new for new in reversed(placement.new_buffers)}
    for new in each.values():
        if not new.op.block:  # It was computed only to be overwritten, and has gone.
            continue
        if new.op.defn.effects.freed:
            rw.erase(new.op)
            rw.commit("keep-shared-buffer", new.op, f"not freed: {_describe(new.conflict)}")
        else:
            _give_new_buffer(rw, new)


def _read_original_outputs(rw: Rewriter, loop: Operation, placement: Placement) -> None:
    """A trip that looks beyond its own slices must not see what the other trips write."""
    for init, arg in flow_of(loop)[0].pairs:
        if arg not in placement.ties.kept_buffers(loop):
            for user in list(arg.users):
                if user.defn is not tensor.parallel_insert_slice:
                    rw.set_operands(user, [init if x is arg else x for x in user.operands])
                elif not writes_part_of(user, arg):
                    rw.set_operand(user, 0, init)
    if rw.edits:
        rw.commit("read-original-output", loop)


def _give_new_buffer(rw: Rewriter, new: NewBuffer) -> None:
    op, old = new.op, _replaced(new)
    if op.defn.traits & traits.VIEW:
        readers = set(old.users)
        rw.replace_uses(old, _build_like(rw.after(op), old, new.is_copy), readers.__contains__)
    else:
        parent = op.parent
        assert parent
        rw.before(parent if op.defn is tensor.parallel_insert_slice else op)
        rw.set_operand(op, new.position, _build_like(rw, old, new.is_copy))
    rule, verb = ("copy", "copies") if new.is_copy else ("allocate", "does not overwrite")
    # Many ops name one empty tensor, and nobody expects them all to get the same buffer.
    is_notable = rw.listeners and not is_unset(old)
    rw.commit(rule, op, f"{verb} {old!r}: {_describe(new.conflict)}" if is_notable else None)


def _replaced(new: NewBuffer) -> Value:
    """A view gets a buffer of its own size, and any other op one for its operand."""
    return new.op.results[0] if new.op.defn.traits & traits.VIEW else new.op.operands[new.position]


def _build_like(rw: Rewriter, value: Value, is_copy: bool) -> Value:
    if is_copy:
        return rw.build(bufferization.alloc_tensor, [], [value], types=[value.type]).result
    empty = value.made_by(tensor.empty)
    return build_empty(rw, value.type, empty.operands if empty else build_dims(rw, value))


def _describe(conflict: Conflict) -> str:
    if (need := conflict.need) is None:
        return conflict.reason
    origin, place = need.op.origin, ""
    if origin.source:
        place = " at {}:{}".format(*origin.source.line_and_column(origin.offset))
    return f"a write would destroy {need.value!r}, which '{need.op.name}'{place} still needs"
