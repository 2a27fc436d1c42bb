"""Two reshapes become one, and a reshape takes in the cast of its source.

A reshape keeps the elements in their order, so a chain of them is decided by its first and last
shapes alone. What is left to find is the groups of axes that take the one to the other. A memref
with a strided layout also has to come out with the same strides, which its inferred type shows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from math import prod

from pyir_opt.dialects import arith, tensor
from pyir_opt.dialects.builders import build_cast, build_index, build_reshape, op_for
from pyir_opt.dialects.mixed import Mixed, split
from pyir_opt.dialects.reassociation import (
    COLLAPSES,
    EXPANSIONS,
    OUTPUT_SHAPE,
    REASSOCIATION,
    REGROUPINGS,
    Groups,
    collapsed_shape,
    groups_between,
    output_shape,
)
from pyir_opt.dialects.shaped import SOURCE
from pyir_opt.ir import INDEX, DictAttr, Invalid, MemRefType, Operation, Shape, Type, Value
from pyir_opt.ir.layouts import has_identity_layout, strided_layout
from pyir_opt.passes.canonicalize.shaped.retyping import (
    can_cast,
    constant_size,
    encoding_of,
    most_static,
    retype,
    sketch,
    with_shape,
)
from pyir_opt.rewrite import Outcome, Rewriter, named, rule


@rule(*tensor.RESHAPES)
def merge_static_reshapes(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(reshape(x)) -> one collapse or one expansion of x"""
    source, type = op[SOURCE], op.result.type
    inner = source.made_by(*tensor.RESHAPES)
    if inner and (merged := _reshape_at_once(inner[SOURCE], type, rw)):
        return merged
    return _reshape_at_once(source, type, rw) if op.defn is tensor.reshape else None


def _reshape_at_once(source: Value, type: Type, rw: Rewriter) -> Value | None:
    if not (tensor.has_plain_layout(source.type) and tensor.has_plain_layout(type)):
        return None
    groups = groups_between(source.type.shape, type.shape)
    return None if groups is None else build_reshape(rw, source, type.shape, groups)


@rule(tensor.reshape)
def skip_inner_reshape(op: Operation, rw: Rewriter) -> Outcome:
    """reshape(reshape(x, s), t) -> reshape(x, t)"""
    inner = op[SOURCE].made_by(tensor.reshape)
    return inner and retype(rw, op, [inner[SOURCE], op[tensor.SHAPE]], op.result_types)


@rule(named(*REGROUPINGS))
def merge_regroupings(op: Operation, rw: Rewriter) -> Outcome:
    """collapse(collapse(x)) -> collapse(x), and expand(expand(x)) -> expand(x)"""
    if not (inner := op[SOURCE].made_by(op.defn)):
        return None
    coarse, fine = (op, inner) if op.name in COLLAPSES else (inner, op)
    parts = fine[REASSOCIATION]
    groups = tuple(tuple(i for one in group for i in parts[one]) for group in coarse[REASSOCIATION])
    attrs = op.attrs.updated(REASSOCIATION(groups))
    return retype(rw, op, [inner[SOURCE], *op.operands[1:]], op.result_types, attrs)


@rule(named(*COLLAPSES))
def collapse_expansion(op: Operation, rw: Rewriter) -> Outcome:
    """collapse(expand(x)) -> collapse(x) or expand(x), if one's groups lie within the other's"""
    inner = op[SOURCE].made_by(*EXPANSIONS)
    if not (inner and _may_regroup(inner, op)):
        return None
    source, before, after = inner[SOURCE], inner[REASSOCIATION], op[REASSOCIATION]
    if (groups := _grouped_by(before, after)) is not None:
        return _regroup(rw, op, source, groups)
    if (groups := _grouped_by(after, before)) is None:
        return _regroup_statically(rw, op, source)
    parts = output_shape(inner)
    if split(parts)[0] != inner.result.type.shape:
        return None
    sizes = [_build_product(rw, [parts[axis] for axis in group]) for group in after]
    return _regroup(rw, op, source, groups, sizes)


def _grouped_by(fine: Groups, coarse: Groups) -> Groups | None:
    """Of two groupings of the same axes: which fine groups make up each coarse one, if they do."""
    ends = {group[-1]: number + 1 for number, group in enumerate(fine)}
    if not all(group[-1] in ends for group in coarse):
        return None
    cuts = [0, *(ends[group[-1]] for group in coarse)]
    return tuple(tuple(range(start, stop)) for start, stop in pairwise(cuts))


def _build_product(rw: Rewriter, sizes: Mixed) -> int | Value:
    known, values = prod(n for n in sizes if isinstance(n, int)), split(sizes)[1]
    if not values:
        return known
    factors = values if known == 1 else [*values, build_index(rw, known)]
    return reduce(lambda a, b: rw.build(arith.muli, a, b).result, factors)


@rule(named(*EXPANSIONS))
def expand_collapse(op: Operation, rw: Rewriter) -> Outcome:
    """expand(collapse(x)) -> collapse(x) or expand(x), if that is so for each collapsed axis"""
    inner = op[SOURCE].made_by(*COLLAPSES)
    if not (inner and _may_regroup(inner, op)):
        return None
    source, groups = inner[SOURCE], []
    collapses = source.type.rank > op.result.type.rank
    for before, after in zip(inner[REASSOCIATION], op[REASSOCIATION], strict=True):
        old = tuple(source.type.shape[axis] for axis in before)
        new = tuple(op.result.type.shape[axis] for axis in after)
        counts = _count_parts(old, new) if collapses else _count_parts(new, old)
        if counts is None:
            return _regroup_statically(rw, op, source)
        groups += counts
    if not groups:
        return _regroup_statically(rw, op, source)
    cuts = pairwise([0, *accumulate(groups)])
    regrouped = tuple(tuple(range(start, stop)) for start, stop in cuts)
    return _regroup(rw, op, source, regrouped, output_shape(op))


def _count_parts(fine: Shape, coarse: Shape) -> list[int] | None:
    """Of two shapes of equally many elements: how many fine axes surely make each coarse one."""
    if len(coarse) == 1:
        return [len(fine)]
    if fine == coarse:
        return [1] * len(fine) if fine.count(None) < 2 and 0 not in fine else None
    groups = groups_between(coarse, fine) if len(coarse) < len(fine) else None
    return None if groups is None else list(map(len, groups))


def _may_regroup(first: Operation, second: Operation) -> bool:
    """Whether two reshapes start from a row-major source, and no encoding is tied to a rank."""
    source = first[SOURCE].type
    if isinstance(source, MemRefType):
        return has_identity_layout(source)
    return encoding_of(source) is None and encoding_of(second.result.type) is None


def _regroup_statically(rw: Rewriter, op: Operation, source: Value) -> Value | None:
    shape = op.result.type.shape
    groups = groups_between(source.type.shape, shape)
    return None if groups is None else _regroup(rw, op, source, groups, [n or 0 for n in shape])


def _regroup(
    rw: Rewriter, op: Operation, source: Value, groups: Groups, sizes: Sequence[int | Value] = ()
) -> Value:
    """Builds the op's result from a row-major source. `sizes` are needed only for an expansion."""
    type, attrs = op.result.type, [REASSOCIATION(groups)]
    if type.rank < source.type.rank:
        types = [_row_major(type, collapsed_shape(source.type.shape, groups))]
        source = rw.build(op_for(type, "collapse_shape"), source, types=types, attrs=attrs).result
    elif type.rank > source.type.rank:
        shape, values = split(sizes)
        source = build_cast(rw, source, _row_major(type, collapsed_shape(shape, groups)))
        types, attrs = [_row_major(type, shape)], [*attrs, OUTPUT_SHAPE(shape)]
        expand = op_for(type, "expand_shape")
        source = rw.build(expand, source, values, types=types, attrs=attrs).result
    return build_cast(rw, source, type)


def _row_major(type: Type, shape: Shape) -> Type:
    if isinstance(type, MemRefType):
        return MemRefType(shape, type.element, None, type.space)
    return with_shape(type, shape)


@rule(named(*COLLAPSES))
def collapse_before_cast(op: Operation, rw: Rewriter) -> Outcome:
    """collapse(cast(x)) -> cast(collapse(x))"""
    if (source := most_static(op[SOURCE])) is op[SOURCE]:
        return None
    type = _inferred(op, [source.type], op.attrs)
    return retype(rw, op, [source], [type]) if type else None


@rule(named(*EXPANSIONS))
def expand_before_cast(op: Operation, rw: Rewriter) -> Outcome:
    """expand(cast(x), constant sizes) -> cast(expand(x))"""
    if (source := most_static(op[SOURCE])) is op[SOURCE]:
        return None
    # An axis of the source is static exactly if all its parts are.
    sizes = output_shape(op)
    for extent, group in zip(source.type.shape, op[REASSOCIATION], strict=True):
        parts = [n if isinstance(n := sizes[axis], int) else constant_size(n) for axis in group]
        parts = [extent] if len(group) == 1 and extent is not None else parts
        if extent is not None or None in parts:
            for axis, number in zip(group, parts, strict=True):
                sizes[axis] = sizes[axis] if number is None else number
    shape, values = split(sizes)
    attrs = op.attrs.updated(OUTPUT_SHAPE(shape))
    types = [with_shape(source.type, collapsed_shape(shape, op[REASSOCIATION]))]
    types += [INDEX] * len(values)
    type = _inferred(op, types, attrs) if can_cast(source.type, types[0]) else None
    return retype(rw, op, [source, *values], [type], attrs, types) if type else None


def _inferred(op: Operation, operands: Sequence[Type], attrs: DictAttr) -> Type | None:
    """The type that the reshape would have, if the strides of its new source allow one."""
    is_memref = isinstance(operands[0], MemRefType)
    assert op.defn.infer
    if is_memref and not strided_layout(operands[0]):
        return None
    try:
        (type,) = op.defn.infer(sketch(op.defn, operands, [], attrs))
    except Invalid:
        return None
    return type if is_memref else with_shape(op.result.type, type.shape)


RULES = [
    merge_static_reshapes,
    skip_inner_reshape,
    merge_regroupings,
    collapse_expansion,
    expand_collapse,
    collapse_before_cast,
    expand_before_cast,
]
