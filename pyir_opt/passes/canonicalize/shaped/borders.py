"""Round trips between tensors and memrefs, needless clones, and lists of what to free.

A tensor from `to_tensor` sees later stores to its memref, and the memref from `to_buffer` may be a
copy. So a round trip is the identity only as long as nothing writes to the memory. An op on tensors
does write to it, if its destination comes from a `to_tensor`.
"""

from __future__ import annotations

from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.legality import can_read
from pyir_opt.dialects import arith, bufferization, memref, tensor
from pyir_opt.dialects.bufferization import CONDITIONS, MEMREFS, RETAINED, SOURCE
from pyir_opt.dialects.builders import build_cast, build_constant
from pyir_opt.dialects.folds import ACTUAL
from pyir_opt.dialects.shaped import INDICES
from pyir_opt.ir import I1, MemRefType, Operation, Type, Value, number_attr, traits
from pyir_opt.ir.purity import may_be_dropped
from pyir_opt.passes.canonicalize.shaped.retyping import (
    can_cast,
    knows_all_of,
    most_static,
    ops_after,
    retype,
    with_shape,
)
from pyir_opt.rewrite import Outcome, Rewriter, rule


def _only_reads(user: Operation) -> bool:
    """Whether the op neither changes the memory of its operands, nor lets another op do so."""
    effects, own = user.defn.effects, user.defn.traits
    if own & traits.SHAPE_ONLY:
        return True
    passes_on = own & (traits.VIEW | traits.MAY_ALIAS) or effects.on_any_memory
    return bool(effects.accesses) and effects.only_reads and not passes_on


def _next_change(op: Operation, aliases: Aliases) -> Operation | None:
    """The first op after this one that may change memory or ends the block, if it is near."""
    for one in ops_after(op):
        if not (one.next and may_be_dropped(one)) or aliases.updates_argument(one):
            return one
    return None


def _may_stand_for(memory: Value, type: Type) -> bool:
    return memory.type is type or (knows_all_of(memory.type, type) and can_cast(memory.type, type))


@rule(bufferization.to_tensor)
def cancel_to_buffer(op: Operation, rw: Rewriter) -> Outcome:
    """to_tensor(to_buffer(x)) -> x, if the buffer is otherwise only read"""
    inner = op[SOURCE].made_by(bufferization.to_buffer)
    if not inner or inner[SOURCE].type is not op.result.type:
        return None
    users = inner.result.users
    if op[bufferization.WRITABLE] and len(users) > 1:
        return None
    return inner[SOURCE] if all(user is op or _only_reads(user) for user in users) else None


@rule(bufferization.to_buffer)
def cancel_to_tensor(op: Operation, rw: Rewriter) -> Outcome:
    """to_buffer(to_tensor(m)) -> cast(m), if it is only read, and before any memory changes"""
    inner, type = op[SOURCE].made_by(bufferization.to_tensor), op.result.type
    if not (inner and _may_stand_for(inner[SOURCE], type)):
        return None
    # An op whose destination is the tensor writes to `m`, once the tensor has no later reader.
    if inner[bufferization.WRITABLE] and any(rw.aliases.writes(inner.result)):
        return None
    if not (change := _next_change(op, rw.aliases)):
        return None
    assert op.block
    for user in op.result.users:
        place = user.ancestor_in(op.block)
        if not (_only_reads(user) and place and place.order < change.order):
            return None
    return build_cast(rw, inner[SOURCE], type)


@rule(bufferization.to_buffer)
def extract_instead_of_load(op: Operation, rw: Rewriter) -> Outcome:
    """load(to_buffer(x), i) -> x[i], if the buffer is only read"""
    source, users = op[SOURCE], op.result.users
    if not all(map(_only_reads, users)) or not source.type.ranked:
        return None
    loads = [one for one in users if one.defn is memref.load and can_read(rw.aliases, source, one)]
    for load in loads:
        rw.replace(load, rw.before(load).build(tensor.extract, source, load[INDICES]))
    return op if loads else None


@rule(bufferization.to_buffer)
def buffer_before_cast(op: Operation, rw: Rewriter) -> Outcome:
    """to_buffer(cast(x)) -> cast(to_buffer(x))"""
    source, type = most_static(op[SOURCE]), op.result.type
    if source is op[SOURCE] or not isinstance(type, MemRefType):
        return None
    return retype(rw, op, [source], [with_shape(type, source.type.shape)])


@rule(bufferization.clone)
def drop_needless_clone(op: Operation, rw: Rewriter) -> Outcome:
    """clone(m) -> m, if one of the two is freed before any memory changes"""
    source, free = op[SOURCE], _next_change(op, rw.aliases)
    if not (free and free.defn is memref.dealloc and free.operands[0] in (source, op.result)):
        return None
    if not _may_stand_for(source, op.result.type):
        return None
    if any(user.defn is bufferization.to_tensor for user in op.result.users):
        return None  # Its `restrict` promises that no other tensor has this memory.
    rw.erase(free)
    return build_cast(rw, source, op.result.type)


@rule(bufferization.dealloc)
def shorten_dealloc(op: Operation, rw: Rewriter) -> Outcome:
    """A memref that is listed twice is listed once, and one whose condition is false goes"""
    pairs = zip(op[MEMREFS], op[CONDITIONS], strict=True)
    freed = [(one, condition) for one, condition in pairs if not ACTUAL.equals(condition, 0)]
    if not freed:
        return [build_constant(rw, number_attr(0, I1)) for _ in op.results]
    retained = list(dict.fromkeys(op[RETAINED]))
    if (len(dict(freed)), len(retained)) == (len(op[MEMREFS]), len(op[RETAINED])):
        return None
    conditions: dict[Value, Value] = {}
    for one, condition in freed:
        earlier = conditions.get(one, condition)
        is_new = earlier is not condition
        conditions[one] = rw.build(arith.ori, earlier, condition).result if is_new else condition
    new = rw.build(op.defn, list(conditions), list(conditions.values()), retained, attrs=op.attrs)
    results = dict(zip(retained, new.results, strict=True))
    return [results[one] for one in op[RETAINED]]


RULES = [
    cancel_to_buffer,
    cancel_to_tensor,
    extract_instead_of_load,
    buffer_before_cast,
    drop_needless_clone,
    shorten_dealloc,
]
