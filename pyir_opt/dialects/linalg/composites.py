"""`linalg.softmax`, and the syntax of the ops that stand for several loop nests."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.arith.numbers import rounded, widened
from pyir_opt.dialects.axes import Axes, ShapeOf, in_order
from pyir_opt.dialects.linalg.checks import check_destinations
from pyir_opt.dialects.linalg.definition import INIT, INPUT, TENSOR_RESULTS, dialect
from pyir_opt.dialects.linalg.view import A_SHAPED
from pyir_opt.dialects.numeric import Array, Unsupported, actual_shape, np
from pyir_opt.ir import IGNORED_OPERANDS, FloatType, Key, Operation, compatible_shapes, require
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.extents import Extents, Sizes, equal_shapes, like_destinations
from pyir_opt.ir.keys import INT64
from pyir_opt.ir.traits import COSTLY

DIMENSION = Key("dimension", INT64)

INS_AND_OUTS = "`ins` `(` $inputs `:` type($inputs) `)` `outs` `(` $outputs `:` type($outputs) `)`"
"""The part of a format line that an op with one input and one init shares."""


@dialect.op(
    "softmax",
    COSTLY,
    operands=[INPUT.typed(A_SHAPED), INIT.typed(A_SHAPED)],
    results=[TENSOR_RESULTS],
    attrs=[DIMENSION],
    effects=[Reads(INPUT), Writes(INIT), MayBeUndefined()],
    format=f"attr-dict `dimension` `(` $dimension `)` {INS_AND_OUTS} (`->` type($results)^)?",
    check_types=[check_destinations],
)
def softmax(op: Operation, x: Array, init: Array) -> list[Array]:
    """exp(x) / sum(exp(x)) along one axis."""
    if not op.results or not isinstance(op.results[0].type.element, FloatType):
        raise Unsupported("'linalg.softmax' on anything but tensors of floats")
    actual_shape(op, x, init)
    if not x.size:
        return [x]
    axis = op[DIMENSION]
    powers = rounded(np.exp(widened(x - x.max(axis, keepdims=True))), op.results[0].type)
    in_order = np.add.accumulate(powers, axis)  # `np.sum` would round by memory layout.
    return [powers / in_order.take([-1], axis)]


@softmax.defines_shapes
def _softmax_shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    equal_shapes(e.shape(op[INPUT]), e.shape(op[INIT]), e)
    return like_destinations(op, e)


@softmax.defines_axes
def _softmax_axes(op: Operation, shape_of: ShapeOf) -> Axes:
    same = in_order(op.result.type.rank)
    return Axes("reduction", shape_of(op.result), [same, same], [same], (op[DIMENSION],))


@softmax.checks_types
def _check_softmax(op: Operation) -> None:
    input, init = op.operand_types
    alike = input.element is init.element
    require(alike, "failed to verify that input and output have same element type")
    require(compatible_shapes(input, init), "incompatible output shape")
    require(0 <= op[DIMENSION] < input.rank, "incorrect dimension specified")


@IGNORED_OPERANDS.on(softmax)
def _tensor_init(op: Operation) -> Sequence[int]:
    return INIT.positions(op) if op.results else ()
