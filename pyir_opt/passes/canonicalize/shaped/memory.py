"""Allocations, copies and scopes that no program could tell from their absence."""

from __future__ import annotations

from pyir_opt.dialects import arith, memref
from pyir_opt.dialects.memref import SOURCE, TARGET
from pyir_opt.dialects.shaped import AXIS
from pyir_opt.ir import INDEX, Operation, Value, traits
from pyir_opt.passes.canonicalize.shaped.retyping import always_reaches
from pyir_opt.rewrite import Outcome, Rewriter, rule


@rule(memref.alloc, memref.alloca, memref.realloc)
def erase_unread_allocation(op: Operation, rw: Rewriter) -> Outcome:
    """Memory that is only stored to and freed -> nothing"""
    buffer = op.result
    if not all(_only_stores_or_frees(user, buffer) for user in reversed(buffer.users)):
        return None
    for user in list(buffer.users):
        rw.erase(user)
    if op.defn is memref.realloc:
        rw.build(memref.dealloc, op[SOURCE])
    rw.erase(op)
    return op


def _only_stores_or_frees(user: Operation, buffer: Value) -> bool:
    if user.defn is memref.store:
        return user[memref.VALUE] is not buffer
    return user.defn is memref.dealloc


@rule(memref.copy)
def erase_idle_copy(op: Operation, rw: Rewriter) -> Outcome:
    """A copy of a memref to itself, or of no elements -> nothing"""
    source, target = op[SOURCE], op[TARGET]
    return [] if source is target or 0 in source.type.shape + target.type.shape else None


@rule(memref.alloca_scope)
def inline_scope(op: Operation, rw: Rewriter) -> Outcome:
    """alloca_scope {a} -> a, if a uses no stack, or the scope around it ends there too"""
    parent, end = op.parent, op.next
    is_last = end and end.defn.traits & traits.TERMINATOR and not end.successors
    has_stack = parent and (
        parent.defn is memref.alloca_scope or parent.defn.traits & traits.ISOLATED
    )
    if not (is_last and has_stack) and any(map(_may_use_stack, op.children)):
        return None
    return rw.inline_body(op.body)


def _may_use_stack(op: Operation) -> bool:
    if op.defn is memref.alloca or op.defn.traits & traits.UNKNOWN:
        return True
    return op.defn is not memref.alloca_scope and any(map(_may_use_stack, op.children))


@rule(memref.dim)
def load_extent_of_reshape(op: Operation, rw: Rewriter) -> Outcome:
    """dim(reshape(m, shape), i) -> shape[i], loaded before anything can store to it"""
    reshape, axis = op[SOURCE].made_by(memref.reshape), op[AXIS]
    # The load may be out of bounds, so it must not run unless the `dim` would have.
    if not (reshape and always_reaches(reshape, op)):
        return None
    if axis.op and axis.op.block is op.block and axis.op.order > reshape.order:
        return None
    extent = rw.after(reshape).build(memref.load, reshape[memref.SHAPE], [axis]).result
    return extent if extent.type is INDEX else rw.build(arith.index_cast, extent, types=[INDEX])


RULES = [erase_unread_allocation, erase_idle_copy, inline_scope, load_extent_of_reshape]
