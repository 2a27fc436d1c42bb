"""Results that an op need not compute: those that nothing reads, and copies."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from itertools import chain

from pyir_opt.buffers.legality import can_replace
from pyir_opt.dialects import tensor
from pyir_opt.ir import NO_EFFECT, Operation, TensorType, Value, effect_of
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.nest import Access, Nest
from pyir_opt.transforms.elementwise.readers import Readers
from pyir_opt.transforms.elementwise.reshapes import reshaped
from pyir_opt.transforms.elementwise.store import store


def drop_unread_results(fuser: Fuser, nest: Nest, readers: Readers) -> bool:
    """Users that want only the shape or the buffer of a result get the `outs` that it went into."""
    if fuser.aliases.updates_argument(nest.op):
        return False
    op, live = nest.op, _live_outputs(nest, readers)
    if not live and nest.body.effect == NO_EFFECT:
        fuser.rw.replace(op, [out.value for out in nest.outputs])
        fuser.rw.commit("erase-unread-op", op, "erased: nothing reads its elements")
        return True
    kept = [out for number, out in enumerate(nest.outputs) if number in live]
    has_loops = bool(kept) or any(access.shape for access in nest.inputs)
    if len(kept) == len(nest.outputs) or not has_loops or nest.unbounded(nest.inputs + kept):
        return False
    for number, result in enumerate(op.results):
        if number not in live:
            fuser.rw.replace_uses(result, nest.outputs[number].value)
    reductions = () if all(map(nest.visits_once, kept)) else nest.reductions
    yielded = [nest.yielded[number] for number in sorted(live)]
    store(fuser.rw, nest._replace(outputs=kept, reductions=reductions), yielded)
    fuser.nests.changed(op, None)
    fuser.rw.commit("drop-unread-results", op, "dropped a result that nothing reads")
    return True


def _live_outputs(nest: Nest, readers: Readers) -> set[int]:
    """Those that are read, and the accumulators on which they or an effect depend."""
    block, yielded = nest.op.body, nest.yielded
    live = {number for number, ops in enumerate(readers.of_result) if ops}
    accumulators = {out.arg: number for number, out in enumerate(nest.outputs)}
    pending = [yielded[number] for number in sorted(live)]
    pending += [value for op in block.ops if effect_of(op) for value in _used_by(op)]
    seen = set()
    for value in pending:
        if value in seen or value.block is not block:
            continue
        seen.add(value)
        if value.op:
            pending += _used_by(value.op)
        elif value in accumulators:
            live.add(accumulators[value])
            pending.append(yielded[accumulators[value]])
    return live


def _used_by(op: Operation) -> list[Value]:
    return [value for inner in op.walk() for value in inner.operands]


def forward_results(fuser: Fuser, nest: Nest) -> bool:
    """A result that is a copy of an operand, or of an earlier result, is replaced by that."""
    # For each element in the body, the tensors that hold it.
    holders: dict[Value, list[tuple[Access, Value]]] = defaultdict(list)
    for access in nest.inputs:
        holders[access.arg].append((access, access.value))
    readers, changed = cache(lambda: Readers(nest.op)), False
    for out, element, result in zip(nest.outputs, nest.yielded, nest.op.results, strict=True):
        own = [(out, out.value)] if out.arg is element else []
        for access, original in chain(own, holders[element]) if nest.op.block else ():
            is_copy = access.path == out.path and nest.visits_once(out)
            is_read = is_copy and readers().of_result[result.index]
            if is_read and _replace_copy(fuser, out, access, original):
                changed = True
                break
        holders[element].append((out, result))
    return changed


def _replace_copy(fuser: Fuser, out: Access, access: Access, original: Value) -> bool:
    """Replace the output's result by the original, which the loops go through as `access` says."""
    result = out.result
    assert result and result.op
    groups = tensor.groups_between(access.shape, out.shape)
    is_tensor = isinstance(original.type, TensorType)
    fits = original.type is out.value.type or (is_tensor and groups is not None)
    if not (fits and can_replace(fuser.aliases, result, original)):
        return False
    if groups is not None:
        original = reshaped(fuser.rw.after(result.op), original, out.shape, groups)
    fuser.rw.replace_uses(result, original)
    fuser.rw.commit("forward-copy", result.op, f"replaced a copy of {original!r} by that")
    return True
