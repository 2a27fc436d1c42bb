"""Simplifying one nest by itself, so that it has fewer operands and its producers fewer readers."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain

from pyir_opt.buffers.accesses import is_unset
from pyir_opt.buffers.legality import can_replace
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_constant
from pyir_opt.ir import (
    AffineMap,
    Attribute,
    DenseAttr,
    IntegerType,
    Operation,
    TensorType,
    Value,
    constant_of,
    effect_of,
    traits,
)
from pyir_opt.ir.affine import Constant
from pyir_opt.ir.search import reachable
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.dead_ops import erase_dead
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.nest import (
    RESHAPES,
    Access,
    Nest,
    Readers,
    before_reshapes,
    without_units,
)
from pyir_opt.transforms.elementwise.store import needed_inputs, reshaped, store
from pyir_opt.transforms.elementwise.tensor_ops import raise_extracts
from pyir_opt.transforms.merging import Merger


def simplify(fuser: Fuser, op: Operation) -> None:
    """Applies the simplifications until none is left, or until the op itself has gone."""
    while op.block:
        if op in fuser.unfolded:
            fuser.unfolded.remove(op)
            _fold_body(fuser, op)
        elif not _simplify_once(fuser, fuser.nests[op]):
            return
        fuser.nests.changed(op)


def _fold_body(fuser: Fuser, op: Operation) -> None:
    """Does the work of `canonicalize` and `cse` on the op's body, and on nothing around it.

    After a fusion, a constant from one body may meet a product from the other, or both may compute
    the same value.
    """
    rw, worklist, body = fuser.rw, fuser.scalar_rules, op.body
    worklist.skips = lambda block: block is not body
    worklist.run(body.ops)
    while True:
        rw.take_touched()  # The rules have seen these ops already.
        Merger(rw).merge_inside(op)
        if not (touched := rw.take_touched()):
            return
        worklist.revisit(touched)


def _simplify_once(fuser: Fuser, nest: Nest) -> bool:
    return (
        erase_dead(nest.op.body.ops, fuser.rw)
        or _forward_copies(fuser.rw, nest)
        or _fold_splats(fuser, nest)
        or raise_extracts(fuser, nest)
        or _simplify_inputs(fuser, nest)
    )


# Inputs.


def _fold_splats(fuser: Fuser, nest: Nest) -> bool:
    """Each operand that has the same value everywhere becomes a scalar in the body."""
    rw, reads = fuser.rw, [access for access in nest.reads if access.arg.users]
    splats = {one: scalar for one in reads if (scalar := _splat_value(one.value, nest.op))}
    if not splats:
        return False
    # An input must stay if it alone gives some loop its extent, and no empty tensor can do that.
    staying = [one for one in nest.inputs if one not in splats] + nest.outputs
    while loops := nest.unbounded(staying):
        bound = max(reversed(nest.inputs), key=lambda one: len(loops & set(one.map.positions)))
        staying.append(bound)
        if _unfilled(bound) is bound:
            del splats[bound]
    if not splats:
        return False
    for access, scalar in splats.items():
        if isinstance(scalar, Attribute):
            scalar = build_constant(rw.before(nest.op), scalar)
        rw.replace_uses(access.arg, scalar)
        rw.remark(nest.op, f"made a scalar of {access.value!r}")
    inputs, outputs = (
        [_unfilled(one) if one in splats else one for one in accesses]
        for accesses in (nest.inputs, nest.outputs)
    )
    store(rw, nest._replace(inputs=inputs, outputs=outputs))
    fuser.unfolded.add(nest.op)
    rw.commit("fold-splat", nest.op)
    return True


def _unfilled(access: Access) -> Access:
    """Once only the shape of a fill is needed, the empty tensor that it fills serves as well."""
    fill = access.value.made_by(linalg.fill)
    if fill and is_unset(empty := fill[linalg.INIT]):
        return access._replace(value=empty)
    return access


def _splat_value(value: Value, user: Operation) -> Value | Attribute | None:
    if not isinstance(value.type, TensorType):
        return value if user.defn is linalg.generic else None
    source, element = before_reshapes(value), value.type.element
    if isinstance(constant := constant_of(source), DenseAttr):
        is_signless = not (isinstance(element, IntegerType) and element.signedness)
        return constant.splat if is_signless else None  # `arith` has no other scalar constants.
    if not (maker := source.made_by(linalg.fill, tensor.splat)):
        return None
    parent = user.parent
    while parent and parent is not maker.parent:
        if parent.defn.traits & traits.UNKNOWN:
            return None  # No new use may cross into its region, which may be isolated.
        parent = parent.parent
    scalar = maker[tensor.SCALAR] if maker.defn is tensor.splat else maker[linalg.INPUTS][0]
    return scalar if scalar.type is element else None


def _simplify_inputs(fuser: Fuser, nest: Nest) -> bool:
    """A named op is left alone, since its name says more to a back end than this would save."""
    if nest.op.defn is not linalg.generic:
        return False
    inputs = [_fold_unit_axes(nest, access) for access in nest.inputs]
    keys = [access.key for access in nest.inputs if access.arg.users]
    if inputs != nest.inputs and not nest.unbounded(inputs + nest.outputs):
        nest = nest._replace(inputs=inputs)
        name, remark = "fold-unit-dims", "folded axes of extent 1 into its maps"
    elif len(set(keys)) < len(keys) or len(needed_inputs(nest)) < len(nest.inputs):
        name, remark = "drop-inputs", "dropped unused or repeated inputs"
    else:
        return False
    store(fuser.rw, nest)
    fuser.unfolded.add(nest.op)  # Two inputs may have become one, as in `x - x`.
    fuser.rw.commit(name, nest.op, remark)
    return True


def _fold_unit_axes(nest: Nest, access: Access) -> Access:
    """Skips a reshape that only adds or removes 1s, unless the op could work in place on it."""
    reshape = access.value.made_by(*RESHAPES)
    if not reshape or reshape.block is not nest.op.block or nest.visits_once(access):
        return access
    source = reshape[tensor.SOURCE]
    shape, old = source.type.shape, iter(access.indices)
    if without_units(shape) != without_units(access.shape):
        return access
    indices = tuple(Constant(0) if extent == 1 else next(old) for extent in shape)
    return Access(source, AffineMap(access.map.dims, indices), shape, access.arg)


# Results.


def _forward_copies(rw: Rewriter, nest: Nest) -> bool:
    """Replaces each result that is a copy of an operand, or of an earlier result, by that."""
    # For each element in the body, these are the tensors that hold it.
    holders: dict[Value, list[tuple[Access, Value]]] = defaultdict(list)
    for access in nest.inputs:
        holders[access.arg].append((access, access.value))
    readers, changed = None, False
    for out, element, result in zip(nest.outputs, nest.yielded, nest.op.results, strict=True):
        own = [(out, out.value)] if out.arg is element else []
        for access, original in chain(own, holders[element]) if nest.op.block else ():
            if access.indices == out.indices and nest.visits_once(out):
                readers = readers or Readers(nest.op)
                if readers.of_result[result.index] and _replace_copy(rw, result, original):
                    changed = True
                    break
        holders[element].append((out, result))
    return changed


def _replace_copy(rw: Rewriter, copy: Value, original: Value) -> bool:
    assert copy.op
    if not isinstance(original.type, TensorType):
        return False
    groups = tensor.groups_between(original.type.shape, copy.type.shape)
    fits = original.type is copy.type or groups is not None
    if not (fits and can_replace(rw.aliases, copy, original)):
        return False
    if groups is not None:
        original = reshaped(rw.after(copy.op), original, copy.type.shape, groups)
    rw.replace_uses(copy, original)
    rw.commit("forward-copy", copy.op, f"removed a needless copy of {original!r}")
    return True


def drop_unread_results(fuser: Fuser, nest: Nest, readers: Readers) -> bool:
    """The users of an unread result need only its shape or its buffer, so they get its `outs`."""
    rw, op = fuser.rw, nest.op
    if rw.aliases.updates_argument(op):
        return False
    live = _live_outputs(nest, readers)
    if not live and not nest.body.effect:
        for result, init in zip(op.results, op[linalg.INITS], strict=True):
            rw.replace_uses(result, init, unread=True)
        rw.erase(op)
        rw.commit("erase-unread-op", op, "erased: nothing reads its elements")
        return True
    kept = [nest.outputs[number] for number in sorted(live)]
    has_loops = bool(kept) or any(access.shape for access in nest.inputs)
    if len(kept) == len(nest.outputs) or not has_loops or nest.unbounded(nest.inputs + kept):
        return False
    unread = [result for result in op.results if result.index not in live]
    names = ", ".join(map(repr, unread))
    for result in unread:
        rw.replace_uses(result, nest.outputs[result.index].value, unread=True)
    reductions = () if all(map(nest.visits_once, kept)) else nest.reductions
    yielded = [nest.yielded[number] for number in sorted(live)]
    store(rw, nest._replace(outputs=kept, reductions=reductions), yielded)
    rw.commit("drop-unread-results", op, f"dropped {names}, which nothing reads")
    fuser.nests.changed(op)
    return True


def _live_outputs(nest: Nest, readers: Readers) -> set[int]:
    """The outputs that are read, and the accumulators on which those or an effect depend."""
    block, yielded = nest.op.body, nest.yielded
    accumulators = {out.arg: number for number, out in enumerate(nest.outputs)}

    def operands_in(op: Operation) -> list[Value]:
        return [value for inner in op.walk() for value in inner.operands]

    def sources(value: Value) -> list[Value]:
        if value in accumulators:
            return [yielded[accumulators[value]]]
        return operands_in(value.op) if value.op and value.block is block else []

    roots = [out.arg for out, ops in zip(nest.outputs, readers.of_result, strict=True) if ops]
    roots += [value for op in block.ops if effect_of(op) for value in operands_in(op)]
    return {accumulators[value] for value in reachable(roots, sources) if value in accumulators}
