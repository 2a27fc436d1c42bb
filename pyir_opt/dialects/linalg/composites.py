"""`linalg.softmax`, and the syntax of the ops that stand for several loop nests."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.arith.numbers import rounded, widened
from pyir_opt.dialects.linalg.checks import check_destinations
from pyir_opt.dialects.linalg.definition import INIT, INPUT, TENSOR_RESULTS, dialect
from pyir_opt.dialects.linalg.view import A_SHAPED
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported, np
from pyir_opt.ir import IGNORED_OPERANDS, FloatType, Key, Operation, compatible_shapes, require
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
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
    if x.shape != init.shape:
        raise Undefined("the input and the output differ in shape")
    if not x.size:
        return [x]
    axis = op[DIMENSION]
    powers = rounded(np.exp(widened(x - x.max(axis, keepdims=True))), op.results[0].type)
    in_order = np.add.accumulate(powers, axis)  # `np.sum` rounds differently by layout
    return [powers / in_order.take([-1], axis)]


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
