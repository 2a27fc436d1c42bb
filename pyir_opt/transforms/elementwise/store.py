"""Writing a nest back into its op, which becomes a `linalg.generic` with no operand to spare."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache

from pyir_opt.buffers.accesses import is_tensor
from pyir_opt.dialects import linalg
from pyir_opt.dialects.builders import build_empty
from pyir_opt.ir import NO_ATTRS, AffineExpr, AffineMap, DictAttr, TensorType, Value
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.elementwise.nest import Access, Nest
from pyir_opt.transforms.elementwise.reshapes import replace_through_reshapes, reshaped
from pyir_opt.transforms.indices import remap_indices


def store(rw: Rewriter, nest: Nest, yielded: Sequence[Value]) -> None:
    """The op's block must already hold the whole body, in terms of the nest's loops."""
    op, block = nest.op, nest.op.body
    rw.set_operands(block.terminator, yielded)
    _share_repeated_reads(rw, nest)
    inputs = needed_inputs(nest)
    accesses = inputs + nest.outputs
    rw.before(op)
    rw.set_operands(op, [_operand(rw, access) for access in accesses])
    rw.set_arguments(block, [access.arg for access in accesses])

    maps, reductions = _spelled_alike(nest, accesses), nest.reductions
    if kept := _without_unused_loops(maps):
        maps = tuple(map.compose(kept) for map in maps)
        reductions = tuple(new for loop in reductions for new in kept.results[loop].dims)
        remap_indices(rw, block, kept)
    old_attrs = op.attrs if op.defn is linalg.generic else NO_ATTRS
    rw.set_attrs(op, _attrs(old_attrs, maps, reductions, len(inputs)), linalg.generic)
    _set_results(rw, nest)


def _share_repeated_reads(rw: Rewriter, nest: Nest) -> None:
    """The argument with more users stays, or a chain would take quadratic time."""
    elements: dict[Hashable, Value] = {}
    for access in nest.inputs:
        arg, identity = access.arg, access.identity
        if (other := elements.setdefault(identity, arg)) is not arg:
            if len(arg.users) > len(other.users):
                arg, other = other, arg
            rw.replace_uses(arg, other)
            elements[identity] = other


def needed_inputs(nest: Nest) -> list[Access]:
    """Those that the body reads, and those that alone give a loop its extent."""
    needed = [access for access in nest.inputs if access.arg.users]
    while len(needed) < len(nest.inputs) and (loops := nest.unbounded(needed + nest.outputs)):
        needed.append(next(one for one in nest.inputs if loops.intersection(one.map.positions)))
    if nest.outputs or any(is_tensor(access.value) for access in needed):
        return needed
    return needed + [one for one in nest.inputs if is_tensor(one.value)][:1]  # an op must have one


def _operand(rw: Rewriter, access: Access) -> Value:
    if access.groups is None:
        return access.value
    type = TensorType(access.shape, access.value.type.element)
    if not access.arg.users and type.static and not access.result:
        return build_empty(rw, type)
    return reshaped(rw, access.value, access.shape, access.groups)


def _spelled_alike(nest: Nest, accesses: list[Access]) -> tuple[AffineMap, ...]:
    """Equal maps are equal in their text too, or a bufferizer would not work in place."""
    if nest.outputs and 1 in (model := nest.outputs[0]).shape:
        alike = [
            one.through(model.map) if (one.shape, one.path) == (model.shape, model.path) else one
            for one in accesses
        ]
        accesses = accesses if nest.unbounded(alike) else alike
    return tuple([access.map for access in accesses])


@cache
def _without_unused_loops(maps: tuple[AffineMap, ...]) -> AffineMap | None:
    """The old loops in terms of those that some map has. The others run once."""
    used = sorted({loop for map in maps for index in map.results for loop in index.dims})
    if len(used) == maps[0].dims:
        return None
    old: list[AffineExpr] = [Constant(0)] * maps[0].dims
    for new, loop in enumerate(used):
        old[loop] = Dim(new)
    return AffineMap(len(used), tuple(old))


@cache
def _attrs(
    old: DictAttr, maps: tuple[AffineMap, ...], reductions: tuple[int, ...], inputs: int
) -> DictAttr:
    """A `doc` or a `library_call` described the old op, so only other dialects' attributes stay."""
    loops = range(maps[0].dims)
    iterators = [linalg.REDUCTION if loop in reductions else linalg.PARALLEL for loop in loops]
    return old.without(*linalg.generic.keys).updated(*linalg.generic_attrs(maps, iterators, inputs))


def _set_results(rw: Rewriter, nest: Nest) -> None:
    """Results keep their identity. One whose shape has changed is reshaped back for its users."""
    op = nest.op
    inits = op.operands[len(op.operands) - len(nest.outputs) :]
    results = [
        out.result if out.result and out.groups is None else Value(init.type, op, 0)
        for out, init in zip(nest.outputs, inits, strict=True)
    ]
    rw.set_results(op, results)
    for out, new in zip(nest.outputs, results, strict=True):
        if out.result and out.groups is not None:
            back = reshaped(rw.after(op), new, out.result.type.shape, out.groups, like=out.value)
            new.name = out.result.name
            replace_through_reshapes(rw, out.result, back)
