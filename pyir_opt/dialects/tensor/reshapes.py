"""Ops that give a tensor another shape or type, and keep its elements in the same order."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pyir_opt.dialects.axes import reshape_axes
from pyir_opt.dialects.dims import is_extent
from pyir_opt.dialects.folds import Folded, Known, folds, merge_casts
from pyir_opt.dialects.numeric import Array, Unsupported, actual_shape, dtype_of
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
from pyir_opt.dialects.shaped import CAST_FORMAT, DYNAMIC_SIZES, like_source
from pyir_opt.dialects.tensor.base import RESULT, SOURCE, dialect, keep_splat
from pyir_opt.dialects.tensor.creation import from_elements
from pyir_opt.ir import (
    Constraint,
    DenseAttr,
    FloatType,
    IntegerType,
    Operand,
    Operation,
    TensorType,
    Type,
    Value,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_TENSOR, AN_INTEGER_OR_INDEX
from pyir_opt.ir.effects import PURE, MayBeUndefined
from pyir_opt.ir.extents import Extents, Sizes, fit, inferred_types
from pyir_opt.ir.traits import VIEW

A_SHAPE = Constraint(
    "1D tensor of signless integer or index values",
    lambda type: (
        A_TENSOR.accepts(type) and type.rank == 1 and AN_INTEGER_OR_INDEX.accepts(type.element)
    ),
)
SHAPE = Operand("shape", A_SHAPE)


@dialect.op(
    "reshape",
    VIEW,
    operands=[SOURCE.typed(A_TENSOR), SHAPE],
    results=[RESULT.typed(A_TENSOR)],
    effects=[MayBeUndefined()],
    axes=reshape_axes,
    format="$source `(` $shape `)` attr-dict `:` functional-type(operands, results)",
    result_hint="reshape",
)
def reshape(op: Operation, x: Array, shape: Array) -> Array:
    """The same elements, with the extents that another tensor holds."""
    return x.reshape(actual_shape(op, x, shape))


@reshape.defines_shapes
def _reshaped(op: Operation, e: Extents) -> Sequence[Sizes]:
    given = e.numbers(op[SHAPE])
    shape = e.shape(op.result) if given is None else fit(given, op.result.type, e)
    if e.knows_rank(op[SOURCE]) and e.knows_rank(op.result):
        e.equal(prod(e.shape(op[SOURCE])), prod(shape), "the numbers of elements")
    return [shape]


@reshape.checks_types
def _check_reshape(op: Operation) -> None:
    (source, shape), result = op.operand_types, op.result.type
    require(
        source.element is result.element,
        "element types of source and destination tensor types should be the same",
    )
    if not result.ranked:
        return
    require(
        source.count == result.count or not (source.static and result.static),
        "source and destination tensor should have the same number of elements",
    )
    require(
        shape.static,
        "cannot use shape operand with dynamic length to reshape to statically-ranked tensor type",
    )
    mismatch = "length of shape operand differs from the result's tensor rank"
    require(shape.count == result.rank, mismatch)


@dialect.op(
    "collapse_shape",
    VIEW,
    operands=[SOURCE],
    results=[RESULT],
    attrs=[REASSOCIATION],
    effects=PURE,
    shapes=shapes_of_collapse,
    infer=lambda op: inferred_types(op, op[SOURCE].type.element),
    axes=reshape_axes,
    format=COLLAPSE_FORMAT,
    result_hint="collapsed",
)
def collapse_shape(op: Operation, x: Array) -> Array:
    """Merges each group of neighbouring axes into one."""
    return x.reshape(actual_shape(op, x))


@dialect.op(
    "expand_shape",
    VIEW,
    operands=[SOURCE, DYNAMIC_SIZES],
    results=[RESULT],
    attrs=[REASSOCIATION, OUTPUT_SHAPE],
    effects=[MayBeUndefined()],
    axes=reshape_axes,
    format=EXPAND_FORMAT,
    shapes=shapes_of_expansion,
    infer=lambda op: [TensorType(op[OUTPUT_SHAPE], op[SOURCE].type.element)],
    result_hint="expanded",
)
def expand_shape(op: Operation, x: Array, *sizes: Array) -> Array:
    """Splits each axis into a group of axes."""
    return x.reshape(actual_shape(op, x, *sizes))


RESHAPES = (collapse_shape, expand_shape, reshape)
folds(*RESHAPES)(keep_splat)


@folds(*RESHAPES)
def _merge_static_reshapes(op: Operation, known: Known, source: Value, *sizes: Value) -> Folded:
    """reshape(x) and reshape(reshape(x)) -> x, if that has the same static shape"""
    type, inner = op.result.type, source.made_by(*RESHAPES)
    if not has_plain_layout(type):
        return None
    return inner[SOURCE] if inner and inner[SOURCE].type is type else source


def has_plain_layout(type: Type) -> bool:
    """Whether the type is a tensor whose shape is static, and says all about its layout."""
    return isinstance(type, TensorType) and type.static and type.encoding is None


folds(collapse_shape, expand_shape)(cancel_regroupings)


@folds(reshape)
def _reshape_to_same_shape(op: Operation, known: Known, source: Value, shape: Value) -> Folded:
    """reshape(x, the shape of x) -> x"""
    if not source.type.ranked or source.type is not op.result.type:
        return None
    if source.type.shape.count(None) == 1 and 0 not in source.type.shape:
        return source  # The number of elements leaves no choice for the one unknown extent.
    listed = shape.made_by(from_elements)
    if listed and all(is_extent(n, known, source, axis) for axis, n in enumerate(listed.operands)):
        return source
    return None


@folds(*RESHAPES)
def _reshape_constant(op: Operation, known: Known, source: Value, *sizes: Value) -> Folded:
    """A reshape of a constant that nothing else uses -> the same bytes, whatever their number"""
    attr, type = known.constant(source), op.result.type
    if isinstance(attr, DenseAttr) and len(source.users) == 1 and has_plain_layout(type):
        return DenseAttr(type, attr.data)
    return None


@collapse_shape.checks_types
def _check_collapse(op: Operation) -> None:
    _check_groups(op[REASSOCIATION], op[SOURCE].type, op.result.type)


@expand_shape.checks_types
def _check_expand(op: Operation) -> None:
    check_output_shape(op)
    _check_groups(op[REASSOCIATION], op.result.type, op[SOURCE].type)


def _check_groups(groups: Groups, expanded: Type, collapsed: Type) -> None:
    require(all(groups), "reassociation indices must not be empty")
    require(
        expanded.rank >= collapsed.rank,
        f"expected the expanded type, '{expanded}' to have a higher (or same) rank than the "
        f"collapsed type, '{collapsed}'.",
    )
    require(
        len(groups) == collapsed.rank,
        f"expected collapsed rank ({collapsed.rank}) to equal the number of reassociation maps "
        f"({len(groups)}).",
    )
    _check_partition(groups, expanded.rank)
    shape = collapsed_shape(expanded.shape, groups)
    for axis, (wanted, found) in enumerate(zip(shape, collapsed.shape, strict=True)):
        because = (
            "since one or more of the corresponding dimensions in the expanded type is dynamic"
        )
        extent = f"dynamic {because}" if wanted is None else f"static value of {wanted}"
        require(wanted == found, f"expected dimension {axis} of collapsed type to be {extent}")
    require(
        collapsed.element is expanded.element,
        f"expected collapsed type to be '{TensorType(shape, expanded.element)}', "
        f"but got '{collapsed}'",
    )


def _check_partition(groups: Groups, rank: int) -> None:
    covered = max((max(group) + 1 for group in groups), default=rank)
    require(
        covered == rank,
        f"expected reassociation map #0 to have size equal to the expanded rank ({rank}), "
        f"but it is  {covered}.",
    )
    start = 0
    for number, group in enumerate(groups):
        contiguous = group == tuple(range(start, start + len(group)))
        require(contiguous, f"expected reassociation map #{number} to be valid and contiguous.")
        start += len(group)


A_TENSOR_OF_NUMBERS = Constraint(
    "tensor of signless integer or unsigned integer or signed integer or floating-point values",
    lambda type: A_TENSOR.accepts(type) and isinstance(type.element, IntegerType | FloatType),
)


@dialect.op(
    "cast",
    VIEW,
    operands=[SOURCE.typed(A_TENSOR)],
    results=[RESULT.typed(A_TENSOR)],
    effects=[MayBeUndefined()],
    shapes=like_source,
    axes=reshape_axes,
    format=CAST_FORMAT,
    result_hint="cast",
)
def cast(op: Operation, x: Array) -> Array:
    """The same tensor, under a type that says more or less about its shape."""
    return x.reshape(actual_shape(op, x))


@dialect.op(
    "bitcast",
    VIEW,
    operands=[SOURCE.typed(A_TENSOR_OF_NUMBERS)],
    results=[RESULT.typed(A_TENSOR_OF_NUMBERS)],
    effects=[MayBeUndefined()],
    shapes=like_source,
    format=CAST_FORMAT,
)
def bitcast(op: Operation, x: Array) -> Array:
    """The same bits, read as elements of another type."""
    type = op.result.type
    if type.element.bitwidth != 8 * x.itemsize:
        raise Unsupported(f"a bitcast to '{type.element}', which does not fill whole bytes")
    return x.reshape(actual_shape(op, x)).view(dtype_of(type))


@cast.checks_types
@bitcast.checks_types
def _check_cast(op: Operation) -> None:
    source, result = op[SOURCE].type, op.result.type
    if op.defn is cast:
        same_elements = source.element is result.element
    else:
        same_elements = source.element.bitwidth == result.element.bitwidth
    require(
        same_elements and compatible_shapes(source, result),
        f"operand type '{source}' and result type '{result}' are cast incompatible",
    )


folds(cast, bitcast)(keep_splat)
folds(cast, bitcast)(merge_casts)
