"""Arithmetic on `!tosa.shape` values, which are lists of integers known at compile time."""

from __future__ import annotations

from pyir_opt.dialects.tosa.base import (
    AXIS,
    INPUT,
    OUTPUT,
    SHAPE,
    WITH_AXES,
    check_axis,
    declare,
    dialect,
    one_of,
    operands,
    rank_of,
    scalar_of,
)
from pyir_opt.ir import I32, INDEX, DenseAttr, Key, Operands, Operation, require
from pyir_opt.ir.effects import PURE
from pyir_opt.ir.keys import confined, instance_of

INDEX_ELEMENTS = confined(
    instance_of(DenseAttr, "elements attribute"),
    "of indices",
    lambda one: one.type.element is INDEX,
)
VALUES = Key("values", INDEX_ELEMENTS)

_NEW_SHAPE = [OUTPUT.typed(SHAPE.constraint)]

const_shape = dialect.declare(
    "const_shape",
    "A constant shape.",
    results=_NEW_SHAPE,
    attrs=[VALUES],
    effects=PURE,
    format="` ` attr-dict `:` functional-type(operands, results)",
)


@const_shape.checks_types
def _check_const_shape(op: Operation) -> None:
    given, rank = op[VALUES].type, rank_of(op.result.type)
    require(given.rank == 1, "expect elements in attribute values with rank 1")
    require(
        given.count == rank or (given.count, rank) == (1, 0),
        f"expect number of elements in attribute values ({given.count}) to be equal to the rank "
        f"({rank}) for the result shape type",
    )


def _keeps_rank(op: Operation) -> None:
    require(set(op.operand_types) == {op.result.type}, "operands and result must have one rank")


_ONE, _TWO = operands(SHAPE.constraint, "input"), operands(SHAPE.constraint, "input1", "input2")

for _name, _summary, _inputs in [
    ("add_shape", "The sums of the extents.", _TWO),
    ("sub_shape", "The differences of the extents.", _TWO),
    ("mul_shape", "The products of the extents.", _TWO),
    ("div_ceil_shape", "The quotients of the extents, rounded up.", _TWO),
    ("div_floor_shape", "The quotients of the extents, rounded down.", _TWO),
    ("mod_shape", "The remainders of the extents.", _TWO),
    ("max_shape", "The larger of each two extents.", _TWO),
    ("min_shape", "The smaller of each two extents.", _TWO),
    ("exp2_shape", "2 to the power of each extent.", _ONE),
    ("log2_ceil_shape", "The binary logarithm of each extent, rounded up.", _ONE),
    ("log2_floor_shape", "The binary logarithm of each extent, rounded down.", _ONE),
]:
    declare(_name, _summary, _inputs, _NEW_SHAPE, checks=[_keeps_rank])

declare(
    "dim",
    "One extent of a tensor, as a shape.",
    [INPUT.typed(WITH_AXES)],
    [OUTPUT.typed(SHAPE(1))],
    [AXIS],
    [check_axis],
)
declare(
    "slice_shape",
    "Some consecutive extents of a shape.",
    [*_ONE, *operands(scalar_of(one_of(I32)), "start", "size")],
    _NEW_SHAPE,
)
concat_shape = declare(
    "concat_shape", "Joins shapes.", [Operands("input", SHAPE.constraint)], _NEW_SHAPE
)


@concat_shape.checks_types
def _check_concat_shape(op: Operation) -> None:
    total = sum(map(rank_of, op.operand_types))
    require(rank_of(op.result.type) == total, f"requires output shape rank to be the sum, {total}")
