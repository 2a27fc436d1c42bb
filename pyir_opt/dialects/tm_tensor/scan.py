"""`tm_tensor.scan`, which stands for a cumulative sum or product."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.numeric import Array, Runner, actual_extents, np
from pyir_opt.dialects.tm_tensor.base import (
    DIMENSION,
    check_counts,
    check_dimension,
    check_same_element,
    combiner,
    run_body,
    tm_op,
)
from pyir_opt.ir import IGNORED_OPERANDS, Key, Operation
from pyir_opt.ir.extents import Extents, Sizes, equal_shapes
from pyir_opt.ir.keys import BOOL

INCLUSIVE = Key("inclusive", BOOL)

_OUTPUT, _ACCUMULATOR = 1, 2


def _check_types(op: Operation) -> None:
    check_counts(op, [1], 2)
    check_dimension(op)
    check_same_element("input/output/accumulator", *op.operand_types)


def _shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    input, output, accumulator = map(e.shape, op.operands)
    shape, axis = equal_shapes(input, output, e), op[DIMENSION]
    return [shape, equal_shapes(shape[:axis] + shape[axis + 1 :], accumulator, e)]


@tm_op(
    "scan",
    "`dimension` `(` $dimension `)` `inclusive` `(` $inclusive `)` attr-dict",
    combiner,
    attrs=[DIMENSION, INCLUSIVE],
    shapes=_shapes,
    check_types=[_check_types],
)
def scan(op: Operation, run: Runner, x: Array, output: Array, accumulator: Array) -> list[Array]:
    """The running totals along an axis, and the last of them, in the accumulator."""
    actual_extents(op, [x, output, accumulator])
    if not x.size:
        return [x, accumulator]
    terms = np.moveaxis(x, op[DIMENSION], 0)
    totals = np.array(terms) if op[INCLUSIVE] else np.concatenate([accumulator[None], terms[:-1]])
    for i in range(1, len(totals)):
        totals[i] = run_body(op, run, totals[i - 1, ...], totals[i, ...].copy())
    # Only what the body yields is stored in the accumulator, so one element leaves it as it was.
    last = totals[-1].copy() if len(totals) > 1 else accumulator
    return [np.moveaxis(totals, 0, op[DIMENSION]), last]


@IGNORED_OPERANDS.on(scan)
def _overwritten(op: Operation) -> Sequence[int]:
    length = op.operands[0].type.shape[op[DIMENSION]] or 0
    return [_OUTPUT, _ACCUMULATOR] if op[INCLUSIVE] and length > 1 else [_OUTPUT]
