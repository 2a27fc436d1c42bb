"""Simplifying one op by itself: splats, unit dims, and whatever is dead or repeated."""

from __future__ import annotations

from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.ir import (
    NO_EFFECT,
    AffineMap,
    Attribute,
    DenseAttr,
    IntegerType,
    Operation,
    TensorType,
    Value,
    constant_of,
    effect_of,
    is_dead,
    traits,
)
from pyir_opt.ir.affine import Constant
from pyir_opt.ir.effects import writes_argument
from pyir_opt.passes.fuse_elementwise.folding import BodyFolder
from pyir_opt.passes.fuse_elementwise.fuser import Fuser
from pyir_opt.passes.fuse_elementwise.gathers import raise_extracts
from pyir_opt.passes.fuse_elementwise.nest import Access, Nest
from pyir_opt.passes.fuse_elementwise.readers import Readers
from pyir_opt.passes.fuse_elementwise.reshapes import (
    RESHAPES,
    before_reshapes,
    groups_between,
    reshaped,
    without_units,
)
from pyir_opt.passes.fuse_elementwise.store import needed_inputs, store


class Tidier:
    def __init__(self, fuser: Fuser) -> None:
        self.fuser = fuser
        self._folder = BodyFolder(fuser.rw)
        self._done: dict[Operation, Nest] = {}

    def tidy(self, nest: Nest, *, again: bool = False) -> Nest | None:
        """Simplify it all the way, unless it is as it was left. Gives None if the op went."""
        fuser, op = self.fuser, nest.op
        if self._done.get(op) is nest and not again:
            return nest
        while op.block:
            if op in fuser.unfolded:
                fuser.unfolded.remove(op)
                self._folder.fold(op.body)
            elif not _simplify_once(fuser, nest := fuser.nests.again(nest)):
                self._done[op] = nest
                return nest
            fuser.nests.changed(op, None)
        return None


def _simplify_once(fuser: Fuser, nest: Nest) -> bool:
    readers = Readers(nest.op)
    return (
        _erase_dead_ops(fuser, nest)
        or _drop_unread_results(fuser, nest, readers)
        or _forward_results(fuser, nest, readers)
        or _fold_splats(fuser, nest)
        or raise_extracts(fuser, nest)
        or _simplify_inputs(fuser, nest)
    )


def _yielded(nest: Nest) -> list[Value]:
    return nest.op.body.terminator.operands


def _erase_dead_ops(fuser: Fuser, nest: Nest) -> bool:
    dead = [op for op in nest.op.body.ops if is_dead(op)]
    for op in dead:
        fuser.rw.erase(op)
    if dead:
        fuser.commit("erase-dead-body-ops", nest.op, "erased ops that its body does not use")
    return bool(dead)


def _drop_unread_results(fuser: Fuser, nest: Nest, readers: Readers) -> bool:
    """Users that want only the shape or the buffer of a result get the `outs` that it went into."""
    if all(readers.of_result) or writes_argument(nest.op):
        return False
    op, live = nest.op, _live_outputs(nest, readers)
    if not live and nest.body.effect == NO_EFFECT:
        fuser.rw.replace(op, [out.value for out in nest.outputs])
        fuser.commit("erase-unread-op", op, "erased: nothing reads its elements")
        return True
    kept = [out for number, out in enumerate(nest.outputs) if number in live]
    if len(kept) in (0, len(nest.outputs)) or nest.unbounded(nest.inputs + kept):
        return False
    for number, result in enumerate(op.results):
        if number not in live:
            fuser.rw.replace_uses(result, nest.outputs[number].value)
    reductions = () if all(map(nest.visits_once, kept)) else nest.reductions
    yielded = [_yielded(nest)[number] for number in sorted(live)]
    store(fuser.rw, nest._replace(outputs=kept, reductions=reductions), yielded)
    fuser.commit("drop-unread-results", op, "dropped a result that nothing reads")
    return True


def _live_outputs(nest: Nest, readers: Readers) -> set[int]:
    """Those that are read, and the accumulators on which they or an effect depend."""
    block, yielded = nest.op.body, _yielded(nest)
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


def _forward_results(fuser: Fuser, nest: Nest, readers: Readers) -> bool:
    """A result that is a copy of an operand, or of an earlier result, is replaced by that."""
    for number, (out, element) in enumerate(zip(nest.outputs, _yielded(nest), strict=True)):
        originals = [(one, one.value) for one in (*nest.inputs, out) if one.arg is element]
        earlier = zip(nest.outputs[:number], _yielded(nest), nest.op.results, strict=False)
        originals += [(one, result) for one, same, result in earlier if same is element]
        for access, original in originals:
            same_elements = access.path == out.path and nest.visits_once(out)
            if not (same_elements and readers.of_result[number] and readers.is_only_read(number)):
                continue
            groups = groups_between(access.shape, out.shape)
            is_tensor = isinstance(original.type, TensorType)
            fits = original.type is out.value.type or (is_tensor and groups is not None)
            if fits and not fuser.destinations.is_pinned(out.value):
                if groups is not None:
                    original = reshaped(fuser.rw.after(nest.op), original, out.shape, groups)
                fuser.rw.replace_uses(nest.op.results[number], original)
                fuser.commit("forward-copy", nest.op, f"replaced a copy of {original!r} by that")
                return True
    return False


def _fold_splats(fuser: Fuser, nest: Nest) -> bool:
    """An operand with one value everywhere becomes a scalar in the body."""
    for access in nest.reads:
        if not (scalar := _splat_value(access.value, nest.op)):
            continue
        others = [other for other in nest.inputs + nest.outputs if other is not access]
        if not access.arg.users or (not access.result and nest.unbounded(others)):
            continue
        if isinstance(scalar, Attribute):
            scalar = (
                fuser.rw.before(nest.op).build(arith.constant, attrs=[arith.VALUE(scalar)]).result
            )
        fuser.rw.replace_uses(access.arg, scalar)
        store(fuser.rw, nest, _yielded(nest))
        fuser.unfolded.add(nest.op)
        fuser.commit("fold-splat", nest.op, f"made a scalar of {access.value!r}")
        return True
    return False


def _splat_value(value: Value, user: Operation) -> Value | Attribute | None:
    if not isinstance(value.type, TensorType):
        return value if user.defn is linalg.generic else None
    source = before_reshapes(value)
    if isinstance(constant := constant_of(source), DenseAttr):
        element = constant.type.element
        has_sign = isinstance(element, IntegerType) and element.signedness  # no scalar constant has
        return None if has_sign else constant.splat
    maker = source.made_by(linalg.fill, tensor.splat)
    if maker and maker.operands[0].type is value.type.element and _is_in_sight(maker, user):
        return maker.operands[0]
    return None


def _is_in_sight(maker: Operation, user: Operation) -> bool:
    """Whether no unknown op, which may be isolated, lies between them."""
    parent = user.parent
    while parent and parent is not maker.parent:
        if parent.defn.traits & traits.UNKNOWN:
            return False
        parent = parent.parent
    return True


def _simplify_inputs(fuser: Fuser, nest: Nest) -> bool:
    """A named op keeps its name, which says more to a back end than these would save."""
    if nest.op.defn is not linalg.generic:
        return False
    folded = nest._replace(inputs=[_fold_unit_axes(nest, access) for access in nest.inputs])
    if folded.inputs != nest.inputs and not folded.unbounded(folded.inputs + nest.outputs):
        store(fuser.rw, folded, _yielded(nest))
        fuser.commit("fold-unit-dims", nest.op, "folded axes of extent 1 into its maps")
        return True
    read = [access.identity for access in nest.inputs if access.arg.users]
    if len(set(read)) == len(read) and len(needed_inputs(nest)) == len(nest.inputs):
        return False
    store(fuser.rw, nest, _yielded(nest))
    fuser.commit("drop-inputs", nest.op, "dropped unused or repeated inputs")
    return True


def _fold_unit_axes(nest: Nest, access: Access) -> Access:
    """Read past a reshape that only adds or removes 1s, unless the op could work in place on it."""
    reshape = access.value.made_by(*RESHAPES)
    if not reshape or reshape.block is not nest.op.block or nest.visits_once(access):
        return access
    source = reshape.operands[0]
    shape, path = source.type.shape, list(access.path)
    if without_units(shape) != without_units(access.shape):
        return access
    indices = tuple(Constant(0) if extent == 1 else path.pop(0) for extent in shape)
    return Access(source, AffineMap(access.map.dims, indices), shape, access.arg)
