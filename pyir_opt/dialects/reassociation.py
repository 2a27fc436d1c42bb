"""What `collapse_shape` and `expand_shape` have in common on tensors and on memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import prod

from pyir_opt.dialects.folds import Folded, Known
from pyir_opt.dialects.mixed import STATIC_PART, Mixed, merge
from pyir_opt.dialects.shaped import DYNAMIC_SIZES, SOURCE
from pyir_opt.ir import Key, Operation, Shape, Value, require
from pyir_opt.ir.extents import Extents, Sizes, as_sizes, equal_shapes, fit, static_shape
from pyir_opt.ir.keys import INT64_LIST, array_of

REASSOCIATION = Key(
    "reassociation", array_of(INT64_LIST, "Array of 64-bit integer array attributes")
)
OUTPUT_SHAPE = Key("static_output_shape", STATIC_PART)

COLLAPSE_FORMAT = "$source $reassociation attr-dict `:` type($source) `into` type($result)"
EXPAND_FORMAT = (
    "$source $reassociation `output_shape` custom<DynamicIndexList>($sizes, $static_output_shape) "
    "attr-dict `:` type($source) `into` type($result)"
)

COLLAPSES = ("tensor.collapse_shape", "memref.collapse_shape")
EXPANSIONS = ("tensor.expand_shape", "memref.expand_shape")
REGROUPINGS = COLLAPSES + EXPANSIONS

Groups = tuple[tuple[int, ...], ...]
"""For each axis of the collapsed shape, the axes of the expanded one that it is made of."""


def _collapsed(sizes: Sizes, groups: Groups) -> Sizes:
    return [prod([sizes[axis] for axis in group]) for group in groups]


def collapsed_shape(shape: Shape, groups: Groups) -> Shape:
    return static_shape(_collapsed(as_sizes(shape), groups))


def is_ambiguous(fine: Shape, groups: Groups) -> bool:
    """Whether a group has two unknown extents, which their product does not give back."""
    return any([fine[axis] for axis in group].count(None) > 1 for group in groups)


@cache
def groups_between(one: Shape, other: Shape) -> Groups | None:
    """How a single collapse or expansion takes one static shape to the other, if one can."""
    coarse, fine = sorted((one, other), key=len)
    if len(coarse) == len(fine) or None in coarse + fine:
        return None
    groups: list[list[int]] = []
    axes = iter(range(len(fine)))
    for extent in coarse:
        groups.append([])
        product = 1
        while not groups[-1] or product != extent:
            if (axis := next(axes, None)) is None:
                return None
            groups[-1].append(axis)
            product *= fine[axis] or 0
    rest = list(axes)
    if any(fine[axis] != 1 for axis in rest):
        return None
    if groups:
        groups[-1] += rest
    return tuple(map(tuple, groups))


def output_shape(op: Operation) -> Mixed:
    """The extents that an `expand_shape` is given."""
    return merge(op[OUTPUT_SHAPE], op[DYNAMIC_SIZES])


def shapes_of_collapse(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [_collapsed(e.shape(op[SOURCE]), op[REASSOCIATION])]


def shapes_of_expansion(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape = fit(e.sizes(output_shape(op)), op.result.type, e)
    equal_shapes(e.shape(op[SOURCE]), _collapsed(shape, op[REASSOCIATION]), e)
    return [shape]


def cancel_regroupings(op: Operation, known: Known, source: Value, *sizes: Value) -> Folded:
    """collapse(expand(x)) and expand(collapse(x)) -> x, if the extents must come back the same"""
    if source.type is op.result.type:
        return source
    inner, groups, shape = source.made_by(*REGROUPINGS), op[REASSOCIATION], op.result.type.shape
    if not inner or inner[REASSOCIATION] != groups:
        return None
    expands = len(shape) > source.type.rank
    return None if expands and (0 in shape or is_ambiguous(shape, groups)) else inner[SOURCE]


def check_output_shape(op: Operation) -> None:
    shape, result, given = op[OUTPUT_SHAPE], op.result.type, len(op[DYNAMIC_SIZES])
    require(
        len(shape) == result.rank,
        f"expected number of static shape dims to be equal to the output rank ({result.rank}) "
        f"but found {len(shape)} inputs instead",
    )
    require(
        shape.count(None) == given,
        "mismatch in dynamic dims in output_shape and static_output_shape: static_output_shape "
        f"has {shape.count(None)} dynamic dims while output_shape has {given} values",
    )
