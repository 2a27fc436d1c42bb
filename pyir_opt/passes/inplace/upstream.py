"""What upstream's bufferizer asks of a linalg op before it lets the op overwrite a tensor.

An `outs` is only advice. If the op breaks one of these rules, the bufferizer allocates after all.

- With parallel loops, the input and the result must both have identity maps.
- With a reduction loop, the tensor may be only an `outs`, from which the body reads it.
- All the tensors that a *join* may give count as one buffer, on every path and from their start.
  A join is a branch or a select. So here `%b` cannot be written over `%a`, though `%a` dies:

      %b = linalg.exp ins(%a) outs(%a)
      %r = arith.select %c, %b, %other
"""

from __future__ import annotations

from collections.abc import Iterator

from pyir_opt.buffers.accesses import accumulators, is_tensor, is_within
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.buffers.liveness import Liveness
from pyir_opt.dialects import linalg
from pyir_opt.ir import (
    ANY_EFFECT,
    AffineExpr,
    AffineMap,
    Operation,
    Value,
    effect_of,
    traits,
    written_operands,
)
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.ir.interfaces import elementwise_operands
from pyir_opt.ir.search import reachable
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.indices import remap_indices


def why_unaligned(op: Operation, result: Value) -> str:
    """Why the op cannot be given one of the first two forms, or "" if it can."""
    view = linalg.structured(op)
    if view and not view.is_parallel:
        return "" if op.defn is linalg.generic else "is an input of a named reduction"
    if view is None or view.init_maps[result.index].is_identity:
        return ""
    pairs = zip(view.inits, view.init_maps, strict=True)
    in_use = any(map.is_identity and init in view.inputs for init, map in pairs)
    if in_use or op.defn is not linalg.generic or effect_of(op) == ANY_EFFECT:
        return "is read in an order to which the loops cannot change"
    return ""


def read_from_outs(rw: Rewriter, view: linalg.Structured, value: Value, result: Value) -> int:
    """Drop the value from the inputs and put it in `outs`. Returns how many inputs went."""
    op, args, init = view.op, view.body.args, len(view.inputs) + result.index
    dropped = [position for position, one in enumerate(view.inputs) if one is value]
    for position in dropped:
        rw.replace_uses(args[position], args[init])
    kept = [position for position in range(len(args)) if position not in dropped]
    maps, inputs = [view.maps[position] for position in kept], len(view.inputs) - len(dropped)
    rw.set_operands(op, [value if position == init else op.operands[position] for position in kept])
    rw.erase_values(op, [args[position] for position in dropped])
    rw.set_attrs(op, op.attrs.updated(*linalg.generic_attrs(maps, view.iterators, inputs)))
    return len(dropped)


def align_loops(rw: Rewriter, op: Operation, result: Value) -> bool:
    """Make the result's axes the loops. Returns whether they were not already."""
    view = linalg.structured(op)
    if view is None or (written := view.init_maps[result.index]).is_identity:
        return False
    rank = result.type.rank
    # Every element is written once, so a loop that is not an axis runs once.
    old: list[AffineExpr] = [Constant(0)] * written.dims
    for axis, loop in enumerate(written.positions):
        if loop is not None:
            old[loop] = Dim(axis)
    old_loops, identity = AffineMap(rank, tuple(old)), AffineMap.identity(rank)
    maps = [
        identity
        if map is written and value.type.shape == result.type.shape
        else map.compose(old_loops)
        for value, map in zip(op.operands, view.maps, strict=True)
    ]
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * rank, len(view.inputs))
    remap_indices(rw, view.body, old_loops)
    rw.set_attrs(op, op.attrs.updated(*attrs))
    return True


def meets_another(live: Liveness, result: Value, over: Value | None = None) -> bool:
    """Whether a join keeps the result out of that value's buffer, or else out of a free one."""
    memory = live.buffer_of(over).memory if over else result
    for join, own, others in _joins(live.aliases, result):
        partners = [live.aliases.view_root(other) for other in others]
        if is_within(result, join) and not (memory and is_within(memory, join)):
            if not (over and _all_update(live, over, own, partners)):
                return True
        elif not all(is_within(one, join) for one in partners):
            return True
    return False


def _joins(aliases: Aliases, result: Value) -> Iterator[tuple[Operation, Value, list[Value]]]:
    """Each join that the result's buffer reaches, with its name there and the other tensors."""
    for name in reachable([result], _next_names):
        for user in name.users:
            if user.defn.traits & traits.MAY_ALIAS:
                yield user, name, [one for one in user.operands[1:] if one is not name]
            elif user.defn.traits & traits.TERMINATOR and (join := _branch_around(user)):
                for given in map(aliases.sources.__getitem__, aliases.passed_to(user, name)):
                    yield join, name, [one for one in given if one is not name]


def _next_names(value: Value) -> Iterator[Value]:
    for user in value.users:
        if user.defn.traits & traits.VIEW and is_tensor(value):
            yield user.result
        for result, position in zip(user.results, written_operands(user), strict=False):
            if user.operands[position] is value and position in accumulators(user):
                yield result


def _branch_around(end: Operation) -> Operation | None:
    op = end.parent
    return op if op and len(op.regions) > 1 and not op.defn.traits & traits.REPEATS else None


def _all_update(live: Liveness, over: Value, own: Value, partners: list[Value]) -> bool:
    """Whether the other branches give that same buffer: as it was, or updated just as here."""
    memory = live.buffer_of(over).memory
    if all(one in live.buffers and live.buffers[one].memory is memory for one in partners):
        return True
    return all(one is over or _can_only_take(one, over) for one in (own, *partners))


def _can_only_take(given: Value, tensor: Value) -> bool:
    """Whether the op that makes `given` alone uses the tensor there, and can overwrite no other."""
    op = given.op
    if not (op and op.block):
        return False
    takeable = {op.operands[position] for position in elementwise_operands(op, given)}
    users = [user for user in tensor.users if user.ancestor_in(op.block)]
    return takeable == {tensor} and users == [op]
