"""Matrix products.

Each sum starts at zero and takes its terms in order, as the loops from `lower` do. BLAS would
round a product and its transposed form differently, and so accuse a correct rewrite.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.nn.extents import ActualExtents, Extents, Sizes, broadcast
from pyir_opt.dialects.nn.family import NUMBERS, declare_terms, nn_op
from pyir_opt.dialects.nn.scalars import Lanes, array_of
from pyir_opt.dialects.nn.settings import ALPHA, TRANS_A, TRANS_B, TRANS_OUT
from pyir_opt.dialects.numeric import Array, np
from pyir_opt.ir import Operation
from pyir_opt.ir.traits import COSTLY


def _multiplied(op: Operation, e: Extents) -> Sequence[Sizes]:
    a, b = map(e.shape, op.operands)
    e.at_least(min(len(a), len(b)), 2, "each operand's rank")
    m, k = (a[-1], a[-2]) if op[TRANS_A] else a[-2:]
    same_k, n = (b[-1], b[-2]) if op[TRANS_B] else b[-2:]
    e.equal(k, same_k)
    return [[*broadcast(op.operands, e, skip=2), *((n, m) if op[TRANS_OUT] else (m, n))]]


@nn_op("matmul", COSTLY, [NUMBERS] * 2, _multiplied, TRANS_A, TRANS_B, TRANS_OUT, ALPHA)
def matmul(op: Operation, e: ActualExtents, a: Array, b: Array) -> Array:
    """`alpha * (a @ b)`, with batch axes broadcast. Each flag swaps a tensor's last two axes."""
    result = np.zeros(e.results[0], a.dtype)
    a, b, total = (
        _swapped(a, op[TRANS_A]),
        _swapped(b, op[TRANS_B]),
        _swapped(result, op[TRANS_OUT]),
    )
    for k in range(a.shape[-1]):
        total += a[..., :, k, None] * b[..., None, k, :]
    return result if op[ALPHA] == 1 else array_of(Lanes(result, op.result.type) * op[ALPHA])


declare_terms(matmul, lambda op, e: e.shape(op.operands[0])[-2 if op[TRANS_A] else -1])


def _swapped(x: Array, swap: bool) -> Array:
    return x.swapaxes(-1, -2) if swap else x
