"""Constants, and the ops that move elements without changing them."""

from __future__ import annotations

from pyir_opt.dialects.tosa.base import (
    AXIS,
    INPUT,
    OUTPUT,
    RESIZE_MODE,
    SCALAR,
    SHAPE,
    WITH_AXES,
    check_axis,
    check_shape,
    declare,
    dialect,
    extents,
    is_quantized,
    keeps_element,
    of_rank,
    one_of,
    operands,
    rank_of,
    same_element,
)
from pyir_opt.ir import (
    I32,
    I64,
    ElementsAttr,
    Key,
    Operand,
    Operands,
    Operation,
    compatible_shapes,
    require,
)
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import INT32_ARRAY, instance_of
from pyir_opt.ir.traits import CONSTANT, SLICE, VIEW

VALUES = Key("values", instance_of(ElementsAttr, "constant vector/tensor attribute"))
PERMS = Key("perms", INT32_ARRAY)

_SOURCE, _MOVED = INPUT.typed(WITH_AXES), [OUTPUT.typed(WITH_AXES)]

const = dialect.declare(
    "const",
    "A constant tensor. It has only the generic form.",
    CONSTANT,
    results=[OUTPUT],
    attrs=[VALUES],
    effects=PURE,
)


@const.checks_types
def _check_const(op: Operation) -> None:
    given, result = op[VALUES].type, op.result.type
    same = result.ranked and given.shape == result.shape
    require(same, "failed to verify that all of {values, output} have same shape")
    same = given.element is result.element or is_quantized(result.element)
    require(same, "expected same attr/result element types")


declare("identity", "Its operand.", [INPUT], traits=VIEW)

reshape = declare(
    "reshape",
    "The same elements in another shape.",
    [INPUT, Operand("shape", SHAPE.constraint)],
    checks=[keeps_element],
    traits=VIEW,
)


@reshape.checks_structure
def _check_reshape(op: Operation) -> None:
    (source, shape), result = op.operand_types, op.result.type
    if not (result.ranked and op.operands[1].made_by("tosa.const_shape")):
        return  # As in mlir-opt, a shape that is still to be computed is taken on trust.
    require(result.rank == rank_of(shape), "new shape does not match result rank")
    if source.ranked and source.static and result.static:
        counts = f"{source.count} elements into {result.count}"
        require(source.count == result.count, f"cannot reshape {counts}")


def _keeps_rank(op: Operation, per_axis: int = 1) -> None:
    """Checks that the rank stays, and that each shape operand has its numbers for every axis."""
    ranks = {type.rank for type in (op[INPUT].type, op.result.type) if type.ranked}
    require(len(ranks) <= 1, "expect same input and output tensor rank")
    for shape in filter(None, map(SHAPE.of, op.operand_types)):
        for wanted in (per_axis * rank for rank in ranks):
            require(rank_of(shape) == wanted, f"expected '{shape}' to have rank {wanted}")


declare(
    "slice",
    "The part that has a given start and size.",
    [_SOURCE, *operands(SHAPE.constraint, "start", "size")],
    _MOVED,
    checks=[keeps_element, _keeps_rank],
    traits=VIEW | SLICE,
)
declare(
    "tile",
    "Repeats a tensor along each axis.",
    [_SOURCE, Operand("multiples", SHAPE.constraint)],
    _MOVED,
    checks=[keeps_element, _keeps_rank],
)
declare(
    "pad",
    "Surrounds a tensor with a number.",
    [_SOURCE, Operand("padding", SHAPE.constraint), Operand("pad_const", SCALAR)],
    _MOVED,
    checks=[keeps_element, lambda op: _keeps_rank(op, per_axis=2)],
)
declare(
    "reverse",
    "Reverses the order along an axis.",
    [_SOURCE],
    _MOVED,
    [AXIS],
    [keeps_element, _keeps_rank, check_axis],
)
transpose = declare("transpose", "Permutes the axes.", [_SOURCE], _MOVED, [PERMS], [keeps_element])


@transpose.checks_types
def _check_transpose(op: Operation) -> None:
    perms = op[PERMS]
    shape = extents(op[INPUT], len(perms))
    require(len(perms) == len(shape), f"expected perms attribute to have size {len(shape)}")
    require(sorted(perms) == list(range(len(perms))), "expected valid permutation indices")
    check_shape(op.result, tuple(shape[axis] for axis in perms))


concat = declare(
    "concat", "Joins tensors along an axis.", [Operands("input1", WITH_AXES)], _MOVED, [AXIS]
)


@concat.checks_types
def _check_concat(op: Operation) -> None:
    require(op.operands, "expect at least one input")
    same = same_element(*op.operands, op.result)
    require(same, "expect input and output to have same element type")
    check_axis(op)
    shapes, axis = [type.shape for type in op.operand_types if type.ranked], op[AXIS]
    require(len(set(map(len, shapes))) <= 1, "expect all operands to have the same rank")
    result: list[int | None] = []
    for index, meeting in enumerate(zip(*shapes, strict=True)):
        known = [extent for extent in meeting if extent is not None]
        if index == axis:
            result.append(sum(known) if len(known) == len(op.operands) else None)
        else:
            sizes = "expect all operand shapes to have the same sizes on non-axis dimensions"
            require(len(set(known)) <= 1, sizes)
            result.append(known[0] if known else None)
    if shapes:
        check_shape(op.result, tuple(result))


_ROWS, _NEW_ROWS = INPUT.typed(of_rank(3)), [OUTPUT.typed(of_rank(3))]
INDICES = Operand("indices", of_rank(2, one_of(I32, I64)))

gather = declare(
    "gather", "The rows at some indices.", [_ROWS, INDICES], _NEW_ROWS, checks=[keeps_element]
)


@gather.checks_types
def _check_gather(op: Operation) -> None:
    batch, _, channels = extents(op[INPUT], 3)
    check_shape(op[INDICES], (batch, None), "indices")
    check_shape(op.result, (batch, None, channels))
    check_shape(op.result, (*extents(op[INDICES], 2), None))


scatter = declare(
    "scatter",
    "A tensor with new rows at some indices.",
    [Operand("values_in", of_rank(3)), INDICES, _ROWS],
    _NEW_ROWS,
    checks=[keeps_element],
)


@scatter.checks_types
def _check_scatter(op: Operation) -> None:
    old = op.operands[0]
    require(same_element(old, op[INPUT]), "expect input and output to have same element type")
    same = compatible_shapes(old.type, op.result.type)
    require(same, "requires values_in and values_out to have the same shape")
    batch, _, channels = extents(old, 3)
    check_shape(op[INPUT], (batch, None, channels), "input")
    check_shape(op[INPUT], (*extents(op[INDICES], 2), None), "input")


declare(
    "resize",
    "Scales an image, by its nearest pixels or by interpolation.",
    [
        INPUT.typed(of_rank(4)),
        Operand("scale", SHAPE(4)),
        Operand("offset", SHAPE(2)),
        Operand("border", SHAPE(2)),
    ],
    [OUTPUT.typed(of_rank(4))],
    [RESIZE_MODE],
)
