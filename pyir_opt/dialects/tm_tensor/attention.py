"""`tm_tensor.attention`, which stands for PyTorch's `scaled_dot_product_attention`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyir_opt.dialects.arith.numbers import rounded, widened
from pyir_opt.dialects.numeric import WORK, Array, actual_extents, check_size, np
from pyir_opt.dialects.tm_tensor.base import INPUTS, OUTPUTS, check_counts, tm_op
from pyir_opt.ir import F64, I1, IGNORED_OPERANDS, FloatType, Operation, optional_key, require
from pyir_opt.ir.extents import Extents, Sizes, common_shape, equal_shapes
from pyir_opt.ir.keys import floating

SCALE = optional_key("scale", floating(F64))
"""By default it is one over the square root of the length of a query."""


def _check_types(op: Operation) -> None:
    check_counts(op, [3, 4], 1)
    query, key, value, *masks, output = op.operand_types
    are_floats = all(isinstance(type.element, FloatType) for type in (query, key, value, output))
    require(are_floats, "expected query, key, value and output to hold floats")
    is_mask = all(mask.element is I1 or isinstance(mask.element, FloatType) for mask in masks)
    require(is_mask, "expected the mask to hold floats or i1")
    require(min(type.rank for type in op.operand_types) >= 2, "expected operands of rank 2 or more")


def _shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    query, key, value, *masks = map(e.shape, op[INPUTS])
    batch = common_shape([query[:-2], key[:-2], value[:-2]], e)
    e.equal(query[-1], key[-1], "the head dimensions of query and key")
    keys = e.equal(key[-2], value[-2], "the sequence lengths of key and value")
    for mask in masks:
        equal_shapes(mask, [*batch, query[-2], keys], e)
    return [equal_shapes([*batch, query[-2], value[-1]], e.shape(op[OUTPUTS][0]), e)]


@tm_op(
    "attention",
    "custom<Property>($scale) attr-dict",
    attrs=[SCALE],
    shapes=_shapes,
    check_types=[_check_types],
)
def attention(op: Operation, *tensors: Array) -> list[Array]:
    """`softmax(scale * q @ transpose(k) + mask) @ v`. A false in an `i1` mask hides that key."""
    actual_extents(op, tensors)
    query, key, value, *masks, _ = tensors
    check_size([*query.shape[:-1], key.shape[-2]])
    scale = 1 / np.sqrt(query.shape[-1]) if op[SCALE] is None else op[SCALE]
    # Compilers differ in how they round this op, so it is computed in f64 and rounded once.
    scores = widened(query) @ widened(key).swapaxes(-1, -2) * scale
    for mask in masks:
        scores += np.where(mask, 0, -np.inf) if mask.dtype == bool else widened(mask)
    largest = scores.max(-1, keepdims=True, initial=-np.inf)
    is_blind = largest == -np.inf  # As in PyTorch, a query that sees no key gives zeros.
    powers = np.exp(scores - largest)
    weights = np.where(is_blind, 0, powers / powers.sum(-1, keepdims=True))
    return [rounded(weights @ widened(value), op.result.type)]


@WORK.on(attention)
def _work(op: Operation, tensors: Sequence[Array]) -> tuple[int, int]:
    query, key, value = tensors[:3]
    return 1, math.prod(query.shape[:-1]) * key.shape[-2] * (key.shape[-1] + value.shape[-1])


IGNORED_OPERANDS.on(attention)(OUTPUTS.positions)
