"""Ops that view the same elements, in the same order, with another shape."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any

from pyir_opt.dialects.folds import folds
from pyir_opt.dialects.memref.base import (
    A_STRIDED_MEMREF,
    RESULT,
    SOURCE,
    dialect,
    layout_of,
    memref_like,
)
from pyir_opt.dialects.memref.casts import check_describes
from pyir_opt.dialects.numeric import Array, Undefined, actual_shape
from pyir_opt.dialects.reassociation import (
    COLLAPSE_FORMAT,
    EXPAND_FORMAT,
    OUTPUT_SHAPE,
    REASSOCIATION,
    Groups,
    cancel_regroupings,
    check_output_shape,
    collapsed_shape,
    shapes_of_collapse,
    shapes_of_expansion,
)
from pyir_opt.dialects.shaped import DYNAMIC_SIZES
from pyir_opt.ir import (
    Constraint,
    Extent,
    Invalid,
    MemRefType,
    Operand,
    Operation,
    Shape,
    StridedLayout,
    require,
)
from pyir_opt.ir.constraints import A_MEMREF, AN_INTEGER_OR_INDEX, ANY_MEMREF
from pyir_opt.ir.effects import MayBeUndefined, Reads
from pyir_opt.ir.extents import Size, Sizes, as_sizes, static_shape
from pyir_opt.ir.layouts import has_identity_layout, row_major_strides, times
from pyir_opt.ir.traits import VIEW

if TYPE_CHECKING:
    from pyir_opt.runtime.memory import MemRef

SHAPE = Operand(
    "shape",
    Constraint(
        "1D memref of signless integer or index values",
        lambda type: (
            A_MEMREF.accepts(type) and type.rank == 1 and AN_INTEGER_OR_INDEX.accepts(type.element)
        ),
    ),
)


@dialect.op(
    "reshape",
    VIEW,
    operands=[SOURCE.typed(ANY_MEMREF), SHAPE],
    results=[RESULT.typed(ANY_MEMREF)],
    effects=[Reads(SHAPE), MayBeUndefined()],
    format="$source `(` $shape `)` attr-dict `:` functional-type(operands, results)",
    result_hint="reshape",
)
def reshape(op: Operation, memref: MemRef, extents: MemRef) -> MemRef:
    """A view with the extents that another memref holds."""
    shape = [int(extents.load([axis])) for axis in range(extents.size)]
    if prod(shape) != memref.size:
        raise Undefined(f"{memref.size} elements cannot have the shape {shape}")
    reshaped = memref.view(shape, row_major_strides(shape), memref.offset)
    check_describes(op.result.type, reshaped)
    return reshaped


@reshape.checks_types
def _check_reshape(op: Operation) -> None:
    (source, shape), result = op.operand_types, op.result.type
    require(
        source.element is result.element,
        "element types of source and destination memref types should be the same",
    )
    for role, type in (("source", source), ("result", result)):
        require(has_identity_layout(type), f"{role} memref type should have identity affine map")
    if result.ranked:
        require(
            shape.static,
            "cannot use shape operand with dynamic length to reshape to statically-ranked "
            "memref type",
        )
        mismatch = "length of shape operand differs from the result's memref rank"
        require(shape.count == result.rank, mismatch)


def _expanded_strides(strides: Sizes, shape: Sizes, groups: Groups) -> Sizes:
    """Each group is row-major, and its last axis has the stride of the axis that was split."""
    expanded: list[Size] = []
    for stride, group in zip(strides, groups, strict=True):
        expanded += row_major_strides([shape[axis] for axis in group], stride)
    return expanded or [1] * len(shape)


def _expanded_type(op: Operation, shape: Shape) -> MemRefType:
    source = op[SOURCE].type
    if has_identity_layout(source):
        return memref_like(source, shape, None)
    layout = layout_of(source)
    strides = _expanded_strides(as_sizes(layout.strides), as_sizes(shape), op[REASSOCIATION])
    return memref_like(source, shape, StridedLayout(static_shape(strides), layout.offset))


@dialect.op(
    "expand_shape",
    VIEW,
    operands=[SOURCE.typed(A_STRIDED_MEMREF), DYNAMIC_SIZES],
    results=[RESULT.typed(A_STRIDED_MEMREF)],
    attrs=[REASSOCIATION, OUTPUT_SHAPE],
    effects=[MayBeUndefined()],
    shapes=shapes_of_expansion,
    infer=lambda op: [_expanded_type(op, op[OUTPUT_SHAPE])],
    format=EXPAND_FORMAT,
    result_hint="expand_shape",
)
def expand_shape(op: Operation, memref: Any, *sizes: Array) -> Any:
    """Splits each axis into a group of axes."""
    shape = actual_shape(op, memref, *sizes)
    strides = _expanded_strides(memref.strides, shape, op[REASSOCIATION])
    return memref.view(shape, strides, memref.offset)


def _collapsed_stride(shape: Shape, strides: Shape, group: Sequence[int]) -> Extent:
    """The stride of the group's last axis that has several elements, as far as that is known.

    Raises `Invalid` if the elements of the group cannot be evenly spaced.
    """
    last = next((axis for axis in reversed(group) if shape[axis] != 1), group[0])
    stride = None if shape[last] is None and last != group[0] else strides[last]
    (expected,) = as_sizes((stride,))
    for outer, inner in reversed(list(pairwise(group))):
        expected = times(expected, *as_sizes((shape[inner],)))
        is_known = isinstance(expected, int) and strides[outer] is not None and shape[outer] != 1
        even = not is_known or expected == strides[outer]
        require(even, "invalid source layout map or collapsing non-contiguous dims")
    return stride


def _collapsed_type(op: Operation) -> MemRefType:
    source, groups = op[SOURCE].type, op[REASSOCIATION]
    shape = collapsed_shape(source.shape, groups)
    if has_identity_layout(source):
        return memref_like(source, shape, None)
    layout = layout_of(source)
    strides = tuple(_collapsed_stride(source.shape, layout.strides, group) for group in groups)
    return memref_like(source, shape, StridedLayout(strides, layout.offset))


@dialect.op(
    "collapse_shape",
    VIEW,
    operands=[SOURCE.typed(A_STRIDED_MEMREF)],
    results=[RESULT.typed(A_STRIDED_MEMREF)],
    attrs=[REASSOCIATION],
    effects=[MayBeUndefined()],
    shapes=shapes_of_collapse,
    infer=lambda op: [_collapsed_type(op)],
    format=COLLAPSE_FORMAT,
    result_hint="collapse_shape",
)
def collapse_shape(op: Operation, memref: Any) -> Any:
    """Merges each group of neighbouring axes into one. Its elements must be evenly spaced."""
    shape, groups = actual_shape(op, memref), op[REASSOCIATION]
    if not memref.size:
        return memref.view(shape, row_major_strides(shape), memref.offset)
    try:
        strides = [_collapsed_stride(memref.shape, memref.strides, group) for group in groups]
    except Invalid:
        raise Undefined(f"the strides {list(memref.strides)} leave gaps in a group") from None
    return memref.view(shape, strides, memref.offset)


folds(collapse_shape, expand_shape)(cancel_regroupings)


@expand_shape.checks_types
def _check_expand(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    ranks = f"has source rank {source.rank} and result rank {result.rank}"
    wrong = f"This is not an expansion ({source.rank} > {result.rank})."
    require(source.rank <= result.rank, f"{ranks}. {wrong}")
    _check_groups(op[REASSOCIATION], result.shape, source.shape)
    wanted = _expanded_type(op, result.shape)
    require(result is wanted, f"expected expanded type to be '{wanted}' but found '{result}'")
    check_output_shape(op)
    for axis, (stated, given) in enumerate(zip(result.shape, op[OUTPUT_SHAPE], strict=True)):
        require(stated in (None, given), f"invalid output shape provided at pos {axis}")


@collapse_shape.checks_types
def _check_collapse(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    ranks = f"has source rank {source.rank} and result rank {result.rank}"
    wrong = f"This is not a collapse ({source.rank} < {result.rank})."
    require(source.rank >= result.rank, f"{ranks}. {wrong}")
    _check_groups(op[REASSOCIATION], source.shape, result.shape)
    wanted = _collapsed_type(op)
    require(result is wanted, f"expected collapsed type to be '{wanted}' but found '{result}'")


def _check_groups(groups: Groups, expanded: Shape, collapsed: Shape) -> None:
    counts = f"found {len(groups)}, expected {len(collapsed)}"
    require(len(groups) == len(collapsed), f"invalid number of reassociation groups: {counts}")
    require(all(groups), "reassociation indices must not be empty")
    axes = [axis for group in groups for axis in group]
    require(axes == list(range(len(axes))), "reassociation indices must be contiguous")
    require(len(axes) <= len(expanded), f"reassociation index {len(expanded)} is out of bounds")
    pairs = zip(collapsed, collapsed_shape(expanded, groups), strict=True)
    for axis, (found, wanted) in enumerate(pairs):
        require(
            (found is None) == (wanted is None),
            f"collapsed dim ({axis}) must be dynamic if and only if reassociation group is dynamic",
        )
        unequal = f"collapsed dim size ({found}) must equal reassociation group size ({wanted})"
        require(found == wanted, unequal)
    if not collapsed:
        ones = all(extent == 1 for extent in expanded)
        require(ones, "rank 0 memrefs can only be extended/collapsed with/from ones")
    else:
        counts = (
            f"({len(expanded)}) inconsistent with number of reassociation indices ({len(axes)})"
        )
        require(len(axes) == len(expanded), f"expanded rank {counts}")
