"""Carries out a plan. Whatever its new name, the product keeps its body."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.buffers.accesses import destination_of
from pyir_opt.dialects import arith, linalg
from pyir_opt.dialects.builders import build_cast, build_constant, build_empty
from pyir_opt.dialects.linalg.forms import CACHED_MAPS
from pyir_opt.ir import (
    AffineMap,
    Block,
    DictAttr,
    FloatType,
    OpDef,
    Operation,
    Region,
    TensorType,
    Value,
    number_attr,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.traits import SHAPE_ONLY
from pyir_opt.passes.fold_matmul.chains import Side
from pyir_opt.passes.fold_matmul.context import only_user
from pyir_opt.passes.fold_matmul.layouts import leaves, shape_of
from pyir_opt.passes.fold_matmul.members import Step
from pyir_opt.passes.fold_matmul.plan import Plan
from pyir_opt.passes.fold_matmul.tensors import extent_of, regroup
from pyir_opt.rewrite import Rewriter


def rebuild(plan: Plan, rw: Rewriter) -> Operation:
    """Gives the product, which is a new op if its result changes."""
    op, result, maps = plan.op, plan.result, plan.maps()
    _release_extents(plan, rw)
    # A reshape that the result takes in may rely on an assert that comes after the product.
    rw.before(result.stops[-1].member.op if result.stops else op).origin = op.origin
    inputs = [_input(plan, side, rw) for side in plan.inputs]
    init = plan.view.inits[0] if plan.keeps_init else _new_init(plan, inputs, maps, rw)
    defn, attrs = _spelling(plan, maps)
    if plan.keeps_init and not result.stops and plan.factor == 1:
        rw.set_operands(op, [*inputs, init])
        rw.set_attrs(op, attrs, defn)
        return op
    body = op.regions[0].clone({})
    new = rw.insert(Operation(defn, [*inputs, init], [init.type], attrs, [body], (), op.origin))
    value = regroup(rw, new.result, plan.axes(result.layout), result.layout)
    steps = [step for stop in result.stops for step in result.kept(stop.member)]
    value = build_cast(rw, _apply(rw, value, steps, plan.factor), result.value.type)
    value.name = result.value.name
    rw.replace_uses(result.value, value)
    return new


def _release_extents(plan: Plan, rw: Rewriter) -> None:
    """An op that is to go must not stay for the sake of a `tensor.dim`: its `outs` can answer."""
    going = [stop.member.op for side in plan.sides for stop in side.stops]
    for op in sorted([plan.op, *going], key=lambda op: -op.order):
        value = op.result
        if len(value.users) > 1 and only_user(value) and (destination := destination_of(value)):
            rw.replace_uses(value, destination, lambda user: bool(user.defn.traits & SHAPE_ONLY))


def _input(plan: Plan, side: Side, rw: Rewriter) -> Value:
    steps = [step for stop in reversed(side.stops) for step in side.kept(stop.member)]
    return regroup(rw, _apply(rw, side.value, steps), side.layout, plan.axes(side.layout))


def _new_init(
    plan: Plan, inputs: Sequence[Value], maps: Sequence[AffineMap], rw: Rewriter
) -> Value:
    init, old, new = plan.view.inits[0], plan.result.near_layout, plan.axes(plan.result.layout)
    if not (plan.filling or plan.bias):
        return regroup(rw, init, old, new)
    type, old_axes = TensorType(shape_of(new), init.type.element), list(map(leaves, old))
    bounds = {
        loop: (value, axis)
        for value, map in zip(inputs, maps, strict=False)
        for axis, loop in enumerate(map.positions)
    }
    sizes = [
        extent_of(rw, *((init, old_axes.index(axis)) if axis in old_axes else bounds[loop]))
        for axis, loop, extent in zip(new, maps[-1].positions, type.shape, strict=True)
        if extent is None
    ]
    empty = build_empty(rw, type, sizes)
    if filling := plan.filling:
        scalar = filling if isinstance(filling, Value) else build_constant(rw, filling)
        return rw.build(linalg.fill, [scalar], [empty]).result
    assert plan.bias
    _, bias, layout = plan.bias
    axes = [maps[-1].positions.index(loop) for loop in plan.positions(layout)]
    bias = regroup(rw, bias, layout, plan.axes(layout))
    if axes == list(range(type.rank)) and plan.context.aliases.is_temporary(bias):
        return build_cast(rw, bias, type)
    return _kernel(rw, bias, axes, empty, [], 1)


def _spelling(plan: Plan, maps: tuple[AffineMap, ...]) -> tuple[OpDef, DictAttr]:
    """The op with these maps that tells a back end the most."""
    op, count = plan.op, len(plan.loops)
    if maps == plan.view.maps:
        return op.defn, op.attrs
    attrs = op.attrs.without(CACHED_MAPS.name).updated(linalg.INDEXING_MAPS(maps))
    iterators = tuple(
        [linalg.PARALLEL if i in maps[-1].positions else linalg.REDUCTION for i in range(count)]
    )
    if op.defn is linalg.generic:
        return op.defn, attrs.updated(linalg.ITERATOR_TYPES(iterators))
    for defn in (linalg.matmul, linalg.batch_matmul, linalg.batch_reduce_matmul):
        usual = defn.keys[linalg.INDEXING_MAPS.name].default[-1]
        same_loops = usual.dims == count and set(usual.results) == set(maps[-1].results)
        if same_loops and not linalg.matmul_fault(defn, maps):
            return defn, attrs
    return linalg.contract, attrs


def _apply(rw: Rewriter, source: Value, steps: Sequence[Step], factor: float = 1) -> Value:
    if not steps and factor == 1:
        return source
    type = source.type.with_element(steps[-1].op.result.type.element) if steps else source.type
    sizes = [extent_of(rw, source, axis) for axis, n in enumerate(type.shape) if n is None]
    init = build_empty(rw, type, sizes)
    return _kernel(rw, source, range(type.rank), init, steps, factor)


def _kernel(
    rw: Rewriter,
    source: Value,
    axes: Sequence[int],
    init: Value,
    steps: Sequence[Step],
    factor: float,
) -> Value:
    """Reads the source along these axes of the init, scales it, and then takes the steps."""
    element, rank = source.type.element, init.type.rank
    block = Block([element, init.type.element])
    body, (x, out) = Builder(block, rw.origin), block.args
    x.name, out.name = "%in", "%out"
    if factor != 1:
        multiply = arith.mulf if isinstance(element, FloatType) else arith.muli
        x = body.build(multiply, x, build_constant(rw, number_attr(factor, element))).result
    for op, constant in steps:
        others = [] if constant is None else [build_constant(rw, number_attr(constant, x.type))]
        x = body.build(op.defn, x, *others, types=[op.result.type.element], attrs=op.attrs).result
    body.build(linalg.yield_, [x])
    maps = [AffineMap.select(rank, axes), AffineMap.identity(rank)]
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * rank, 1)
    return rw.build(linalg.generic, [source], [init], attrs=attrs, regions=[Region(block)]).result
