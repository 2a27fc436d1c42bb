"""Ops that give the same elements, in the same order, other extents."""

from __future__ import annotations

from pyir_opt.dialects.mixed import STATIC_PART, Mixed, merge
from pyir_opt.dialects.numeric import Array, Undefined
from pyir_opt.dialects.tensor.base import DYNAMIC_SIZES, RESULT, SOURCE, dialect, reshaped
from pyir_opt.dialects.tensor.groups import Groups, collapsed_shape
from pyir_opt.ir import Constraint, Key, Operand, Operation, TensorType, Type, require
from pyir_opt.ir.constraints import A_TENSOR, AN_INTEGER_OR_INDEX
from pyir_opt.ir.effects import PURE, MayBeUndefined
from pyir_opt.ir.keys import INT64_LIST, array_of
from pyir_opt.ir.traits import VIEW

REASSOCIATION = Key(
    "reassociation", array_of(INT64_LIST, "Array of 64-bit integer array attributes")
)
OUTPUT_SHAPE = Key("static_output_shape", STATIC_PART)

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
    format="$source `(` $shape `)` attr-dict `:` functional-type(operands, results)",
    result_hint="reshape",
)
def reshape(op: Operation, x: Array, shape: Array) -> Array:
    """The same elements, with the extents that another tensor holds."""
    return reshaped(x, list(map(int, shape)), op.result.type)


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


def output_shape(op: Operation) -> Mixed:
    """The extents that an `expand_shape` is given."""
    return merge(op[OUTPUT_SHAPE], op[DYNAMIC_SIZES])


@dialect.op(
    "collapse_shape",
    VIEW,
    operands=[SOURCE],
    results=[RESULT],
    attrs=[REASSOCIATION],
    effects=PURE,
    format="$source $reassociation attr-dict `:` type($source) `into` type($result)",
    result_hint="collapsed",
)
def collapse_shape(op: Operation, x: Array) -> Array:
    """Merges each group of neighbouring axes into one."""
    shape = collapsed_shape(x.shape, op[REASSOCIATION])
    return reshaped(x, [n or 0 for n in shape], op.result.type)


@dialect.op(
    "expand_shape",
    VIEW,
    operands=[SOURCE, DYNAMIC_SIZES],
    results=[RESULT],
    attrs=[REASSOCIATION, OUTPUT_SHAPE],
    effects=[MayBeUndefined()],
    format=(
        "$source $reassociation `output_shape` "
        "custom<DynamicIndexList>($sizes, $static_output_shape) attr-dict `:` type($source) "
        "`into` type($result)"
    ),
    infer=lambda op: [TensorType(op[OUTPUT_SHAPE], op[SOURCE].type.element)],
    result_hint="expanded",
)
def expand_shape(op: Operation, x: Array, *sizes: Array) -> Array:
    """Splits each axis into a group of axes."""
    shape = merge(op[OUTPUT_SHAPE], map(int, sizes))
    if collapsed_shape(tuple(shape), op[REASSOCIATION]) != x.shape:
        raise Undefined(f"the shape {list(x.shape)} does not expand into {shape}")
    return reshaped(x, shape, op.result.type)


@collapse_shape.infers
def _collapsed_type(op: Operation) -> list[Type]:
    source = op[SOURCE].type
    return [TensorType(collapsed_shape(source.shape, op[REASSOCIATION]), source.element)]


@collapse_shape.checks_types
def _check_collapse(op: Operation) -> None:
    _check_groups(op[REASSOCIATION], op[SOURCE].type, op.result.type)


@expand_shape.checks_types
def _check_expand(op: Operation) -> None:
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
    _check_groups(op[REASSOCIATION], result, op[SOURCE].type)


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
