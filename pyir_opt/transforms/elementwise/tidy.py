"""Simplifying one op by itself: splats, unit dims, and whatever is dead or repeated."""

from __future__ import annotations

from pyir_opt.buffers.legality import is_dead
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
    traits,
)
from pyir_opt.ir.affine import Constant
from pyir_opt.transforms.elementwise.fuser import Fuser
from pyir_opt.transforms.elementwise.gathers import raise_extracts
from pyir_opt.transforms.elementwise.nest import Access, Nest
from pyir_opt.transforms.elementwise.reshapes import RESHAPES, before_reshapes, without_units
from pyir_opt.transforms.elementwise.results import forward_results
from pyir_opt.transforms.elementwise.store import needed_inputs, store
from pyir_opt.transforms.simplify import BodyFolder


class Tidier:
    def __init__(self, fuser: Fuser) -> None:
        self.fuser = fuser
        self._folder = BodyFolder(fuser.rw)
        self._done: dict[Operation, Nest] = {}

    def tidy(self, nest: Nest) -> bool:
        """Simplify it all the way. Returns False, at once, if it is as it was left last time."""
        fuser, op = self.fuser, nest.op
        if self._done.get(op) is nest:
            return False
        while op.block:
            if op in fuser.unfolded:
                fuser.unfolded.remove(op)
                self._folder.fold(op.body)
            elif not _simplify_once(fuser, nest := fuser.nests.again(nest)):
                self._done[op] = nest
                break
            fuser.nests.changed(op, None)
        return True


def _simplify_once(fuser: Fuser, nest: Nest) -> bool:
    return (
        _erase_dead_ops(fuser, nest)
        or forward_results(fuser, nest)
        or _fold_splats(fuser, nest)
        or raise_extracts(fuser, nest)
        or _simplify_inputs(fuser, nest)
    )


def _erase_dead_ops(fuser: Fuser, nest: Nest) -> bool:
    dead = [op for op in nest.op.body.ops if is_dead(fuser.aliases, op)]
    for op in dead:
        fuser.rw.erase(op)
    if dead:
        fuser.rw.commit("erase-dead-body-ops", nest.op, "erased ops that its body does not use")
    return bool(dead)


def _fold_splats(fuser: Fuser, nest: Nest) -> bool:
    """Each operand with one value everywhere becomes a scalar in the body, all in one rewrite."""
    reads = [access for access in nest.reads if access.arg.users]
    splats = {one: scalar for one in reads if (scalar := _splat_value(one.value, nest.op))}
    if splats:
        _spare_loop_bounds(nest, splats)
    if not splats:
        return False
    for access, scalar in splats.items():
        if isinstance(scalar, Attribute):
            scalar = build_constant(fuser.rw.before(nest.op), scalar)
        fuser.rw.replace_uses(access.arg, scalar)
        fuser.rw.remark(nest.op, f"made a scalar of {access.value!r}")
    store(fuser.rw, nest, nest.yielded)
    fuser.unfolded.add(nest.op)
    fuser.rw.commit("fold-splat", nest.op)
    return True


def _spare_loop_bounds(nest: Nest, splats: dict[Access, Value | Attribute]) -> None:
    """Take out of `splats` the inputs that must stay to give some loop its extent."""
    staying = [access for access in nest.inputs if access not in splats] + nest.outputs
    while loops := nest.unbounded(staying):
        bound = max(reversed(nest.inputs), key=lambda one: len(loops & set(one.map.positions)))
        staying.append(bound)
        del splats[bound]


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
        store(fuser.rw, folded, nest.yielded)
        fuser.unfolded.add(nest.op)
        fuser.rw.commit("fold-unit-dims", nest.op, "folded axes of extent 1 into its maps")
        return True
    read = [access.identity for access in nest.inputs if access.arg.users]
    if len(set(read)) == len(read) and len(needed_inputs(nest)) == len(nest.inputs):
        return False
    store(fuser.rw, nest, nest.yielded)
    fuser.unfolded.add(nest.op)  # two inputs may have become one, as in `x - x`
    fuser.rw.commit("drop-inputs", nest.op, "dropped unused or repeated inputs")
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
