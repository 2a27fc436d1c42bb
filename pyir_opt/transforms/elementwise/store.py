"""Writing a nest back into its op, which becomes a `linalg.generic` with no needless operand.

If the nest's loops were split or merged, its operands are reshaped before the op, and its results
are reshaped back after it. A new reshape starts from the source of an old one wherever it can, so
the reshapes between two ops cancel out and never pile up.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache

from pyir_opt.buffers.accesses import is_tensor, is_unset
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_dims, build_empty, build_reshape
from pyir_opt.ir import NO_ATTRS, AffineMap, DictAttr, Operation, Shape, TensorType, Value
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.rewrite import Rewriter
from pyir_opt.transforms.elementwise.nest import RESHAPES, Access, Nest
from pyir_opt.transforms.indices import remap_indices


def store(rw: Rewriter, nest: Nest, yielded: Sequence[Value] | None = None) -> None:
    """The op's block must already hold the whole body, in terms of the nest's loops."""
    op, block = nest.op, nest.op.body
    if yielded is not None:
        rw.set_operands(block.terminator, yielded)
    _merge_repeated_inputs(rw, nest)
    inputs = needed_inputs(nest)
    accesses = inputs + nest.outputs
    rw.before(op)
    rw.set_operands(op, [_build_operand(rw, access) for access in accesses])
    rw.set_arguments(block, [access.arg for access in accesses])

    maps, reductions = _canonical_maps(nest, accesses), nest.reductions
    if kept := _without_unused_loops(maps):
        maps = tuple(map.compose(kept) for map in maps)
        reductions = tuple(new for loop in reductions for new in kept.results[loop].dims)
        remap_indices(rw, block, kept)
    old_attrs = op.attrs if op.defn is linalg.generic else NO_ATTRS
    rw.set_attrs(op, _attrs(old_attrs, maps, reductions, len(inputs)), linalg.generic)
    _set_results(rw, nest)


def _merge_repeated_inputs(rw: Rewriter, nest: Nest) -> None:
    """Of two equal arguments the one with more users stays, so that a chain takes linear time."""
    elements: dict[Hashable, Value] = {}
    for access in nest.inputs:
        arg, key = access.arg, access.key
        if (other := elements.setdefault(key, arg)) is not arg:
            if len(arg.users) > len(other.users):
                arg, other = other, arg
            rw.replace_uses(arg, other)
            elements[key] = other


def needed_inputs(nest: Nest) -> list[Access]:
    """The inputs that the body reads, and those that alone give a loop its extent."""
    needed = [access for access in nest.inputs if access.arg.users]
    while len(needed) < len(nest.inputs) and (loops := nest.unbounded(needed + nest.outputs)):
        needed.append(next(one for one in nest.inputs if loops.intersection(one.map.positions)))
    if nest.outputs or any(is_tensor(access.value) for access in needed):
        return needed
    return needed + [one for one in nest.inputs if is_tensor(one.value)][:1]  # An op needs one.


def _build_operand(rw: Rewriter, access: Access) -> Value:
    if access.groups is None:
        return access.value
    type = TensorType(access.shape, access.value.type.element)
    if not access.arg.users and type.static and not access.result:
        return build_empty(rw, type)
    return reshaped(rw, access.value, access.shape, access.groups)


def _canonical_maps(nest: Nest, accesses: list[Access]) -> tuple[AffineMap, ...]:
    """Makes maps equal if they differ only on unit axes, so that a bufferizer can work in place."""
    if nest.outputs and 1 in (out := nest.outputs[0]).shape:
        alike = [
            one.with_map(out.map) if (one.shape, one.indices) == (out.shape, out.indices) else one
            for one in accesses
        ]
        accesses = accesses if nest.unbounded(alike) else alike
    return tuple([access.map for access in accesses])


@cache
def _without_unused_loops(maps: tuple[AffineMap, ...]) -> AffineMap | None:
    """The map from the used loops to all loops, or None if all are used. The others run once."""
    used = sorted({loop for map in maps for index in map.results for loop in index.dims})
    old = [Dim(used.index(loop)) if loop in used else Constant(0) for loop in range(maps[0].dims)]
    return AffineMap(len(used), tuple(old)) if len(used) < len(old) else None


@cache
def _attrs(
    old: DictAttr, maps: tuple[AffineMap, ...], reductions: tuple[int, ...], inputs: int
) -> DictAttr:
    """A `doc` or a `library_call` described the old op, so only other dialects' attributes stay."""
    loops = range(maps[0].dims)
    iterators = [linalg.REDUCTION if loop in reductions else linalg.PARALLEL for loop in loops]
    return old.without(*linalg.generic.keys).updated(*linalg.generic_attrs(maps, iterators, inputs))


def _set_results(rw: Rewriter, nest: Nest) -> None:
    """A result stays the same value, unless its shape has changed. Then it is reshaped back."""
    op = nest.op
    inits = op.operands[len(op.operands) - len(nest.outputs) :]
    results = [
        out.result if out.result and out.groups is None else Value(init.type, op, 0)
        for out, init in zip(nest.outputs, inits, strict=True)
    ]
    rw.set_results(op, results)
    for out, new in zip(nest.outputs, results, strict=True):
        if (old := out.result) and out.groups is not None:
            back = reshaped(rw.after(op), new, old.type.shape, out.groups, like=out.value)
            new.name = old.name
            for user in [user for user in old.users if user.defn in RESHAPES]:
                shape, groups = user.result.type.shape, user[tensor.REASSOCIATION]
                if folded := _fold_reshape(rw.before(user), back, shape, groups):
                    rw.replace(user, [folded])
            rw.replace_uses(old, back)


def reshaped(
    rw: Rewriter, value: Value, shape: Shape, groups: tensor.Groups, like: Value | None = None
) -> Value:
    """Returns the value in another shape. Unknown extents are those of `like`, if that is given."""
    if folded := _fold_reshape(rw, value, shape, groups):
        return folded
    sizes = build_dims(rw, like) if like and len(shape) > value.type.rank else None
    return build_reshape(rw, value, shape, groups, sizes)


def _fold_reshape(rw: Rewriter, value: Value, shape: Shape, groups: tensor.Groups) -> Value | None:
    """Avoids a new reshape of a value that is itself a reshape, a fill or an empty tensor."""
    maker, type = value.op, TensorType(shape, value.type.element)
    if type.static and is_unset(value):
        return build_empty(rw, type)
    if maker is None or maker.block is not rw.block:
        return None
    if maker.defn in RESHAPES:
        source = maker[tensor.SOURCE]
        if source.type is type and (type.static or _is_undone_by(maker, groups)):
            return source
        if direct := tensor.groups_between(source.type.shape, shape):
            return reshaped(rw, source, shape, direct)
    elif type.static and maker.defn is linalg.fill:
        # Other passes recognise the start of an accumulator by its fill.
        return rw.build(linalg.fill, maker[linalg.INPUTS], [build_empty(rw, type)]).result
    return None


def _is_undone_by(reshape: Operation, groups: tensor.Groups) -> bool:
    if reshape[tensor.REASSOCIATION] != groups:
        return False
    expands = reshape.defn is tensor.expand_shape
    return expands or not tensor.is_ambiguous(reshape[tensor.SOURCE].type.shape, groups)


def copy_of(nest: Nest) -> Nest:
    """Returns the nest of a copy of the op, which is in no block and has no users."""
    copies: dict[Value, Value] = {}
    op = nest.op.clone(copies)
    inputs = [one._replace(arg=copies[one.arg]) for one in nest.inputs]
    outputs = [
        out._replace(arg=copies[out.arg], result=result)
        for out, result in zip(nest.outputs, op.results, strict=True)
    ]
    return nest._replace(op=op, inputs=inputs, outputs=outputs)


def move_to_loops(rw: Rewriter, nest: Nest, loops: AffineMap) -> None:
    """Makes each `linalg.index` in the body count new loops. The map leads to the nest's loops."""
    remap_indices(rw, nest.op.body, nest.old_loops.compose(loops) if nest.old_loops else loops)
