"""What `collapse_shape` and `expand_shape` have in common on tensors and on memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pyir_opt.dialects.mixed import STATIC_PART, Mixed, merge
from pyir_opt.dialects.shaped import DYNAMIC_SIZES, SOURCE
from pyir_opt.ir import Key, Operation, Shape, require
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

Groups = tuple[tuple[int, ...], ...]
"""For each axis of the collapsed shape, the axes of the expanded one that it is made of."""


def _collapsed(sizes: Sizes, groups: Groups) -> Sizes:
    return [prod([sizes[axis] for axis in group]) for group in groups]


def collapsed_shape(shape: Shape, groups: Groups) -> Shape:
    return static_shape(_collapsed(as_sizes(shape), groups))


def output_shape(op: Operation) -> Mixed:
    """The extents that an `expand_shape` is given."""
    return merge(op[OUTPUT_SHAPE], op[DYNAMIC_SIZES])


def shapes_of_collapse(op: Operation, e: Extents) -> Sequence[Sizes]:
    return [_collapsed(e.shape(op[SOURCE]), op[REASSOCIATION])]


def shapes_of_expansion(op: Operation, e: Extents) -> Sequence[Sizes]:
    shape = fit(e.sizes(output_shape(op)), op.result.type, e)
    equal_shapes(e.shape(op[SOURCE]), _collapsed(shape, op[REASSOCIATION]), e)
    return [shape]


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
