"""Carries out a plan. Whatever its new name, the product keeps its body."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects import arith, linalg, tensor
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
    Type,
    Value,
    number_attr,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.fold_matmul.layouts import leaves, shape_of
from pyir_opt.passes.fold_matmul.members import Step
from pyir_opt.passes.fold_matmul.plan import Plan, Side
from pyir_opt.passes.fold_matmul.tensors import build_constant, cast_to, extent_of, regroup
from pyir_opt.rewrite import Rewriter


def rebuild(plan: Plan, rw: Rewriter) -> None:
    op, result, maps = plan.op, plan.result, plan.maps()
    # A reshape that the result takes in may rely on an assert that comes after the product.
    rw.before(result.stops[-1].member.op if result.stops else op).origin = op.origin
    inputs = [_input(plan, side, rw) for side in plan.inputs]
    init = plan.view.inits[0] if plan.keeps_init else _new_init(plan, inputs, maps, rw)
    defn, attrs = _spelling(plan, maps)
    if plan.keeps_init and not result.stops and plan.factor == 1:
        rw.set_operands(op, [*inputs, init])
        rw.set_attrs(op, attrs, defn)
        return
    body = op.regions[0].clone({})
    new = rw.insert(Operation(defn, [*inputs, init], [init.type], attrs, [body], (), op.origin))
    value = regroup(rw, new.result, plan.axes(result.layout), result.layout)
    steps = [step for stop in result.stops for step in result.kept(stop.member)]
    value = cast_to(rw, _apply(rw, value, steps, plan.factor), result.value.type)
    value.name = result.value.name
    rw.replace_uses(result.value, value)


def _input(plan: Plan, side: Side, rw: Rewriter) -> Value:
    steps = [step for stop in reversed(side.stops) for step in side.kept(stop.member)]
    return regroup(rw, _apply(rw, side.value, steps), side.layout, plan.axes(side.layout))


def _new_init(
    plan: Plan, inputs: Sequence[Value], maps: Sequence[AffineMap], rw: Rewriter
) -> Value:
    init, old, new = plan.view.inits[0], plan.result.near_layout, plan.axes(plan.result.layout)
    if plan.filling is None:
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
    filling = plan.filling if isinstance(plan.filling, Value) else build_constant(rw, plan.filling)
    empty = rw.build(tensor.empty, sizes, types=[type])
    return rw.build(linalg.fill, [filling], empty.results).result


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
    """One kernel that multiplies each element by the factor, and then takes the steps."""
    if not steps and factor == 1:
        return source
    element = source.type.element
    type = source.type.with_element(steps[-1].op.result.type.element if steps else element)
    body = Builder(Block([element, type.element]), rw.origin)
    assert body.block
    block = body.block
    block.args[0].name, block.args[1].name = "%in", "%out"

    def number(value: float, type: Type) -> Value:
        return build_constant(rw, number_attr(value, type))

    x = block.args[0]
    if factor != 1:
        multiply = arith.mulf if isinstance(element, FloatType) else arith.muli
        x = body.build(multiply, x, number(factor, element)).result
    for op, constant in steps:
        others = [] if constant is None else [number(constant, x.type)]
        x = body.build(op.defn, x, *others, types=[op.result.type.element], attrs=op.attrs).result
    body.build(linalg.yield_, [x])
    sizes = [extent_of(rw, source, axis) for axis, n in enumerate(type.shape) if n is None]
    init = rw.build(tensor.empty, sizes, types=[type]).result
    maps = [AffineMap.identity(type.rank)] * 2
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * type.rank, 1)
    return rw.build(linalg.generic, [source], [init], attrs=attrs, regions=[Region(block)]).result
