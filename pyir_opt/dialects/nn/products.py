"""Matrix products.

Each sum starts at zero and takes its terms in order, as the loops from `lower` do. BLAS would
round a product and its transposed form differently, and so accuse a correct rewrite.
The interpreter's other modes have faster kernels, in `runtime.kernels`.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.nn.extents import broadcast
from pyir_opt.dialects.nn.family import declare_terms, nn_op
from pyir_opt.dialects.nn.operands import LHS, NUMBERS, binary
from pyir_opt.dialects.nn.settings import ALPHA, FLAG, NUMBER, Setting
from pyir_opt.dialects.numeric import ActualExtents, Array, np
from pyir_opt.dialects.scalars import Lanes, array_of
from pyir_opt.ir import Operation, Type
from pyir_opt.ir.extents import Extents, Sizes
from pyir_opt.ir.traits import COSTLY

TRANS_A = Setting[bool]("trans_a", FLAG, False)
TRANS_B = Setting[bool]("trans_b", FLAG, False)
TRANS_OUT = Setting[bool]("trans_out", FLAG, False)
SCALE_A = Setting[float]("scale_a", NUMBER, 1.0)
SCALE_B = Setting[float]("scale_b", NUMBER, 1.0)


def _multiplied(op: Operation, e: Extents) -> Sequence[Sizes]:
    a, b = map(e.shape, op.operands)
    e.at_least(min(len(a), len(b)), 2, "each operand's rank")
    m, k = (a[-1], a[-2]) if op[TRANS_A] else a[-2:]
    same_k, n = (b[-1], b[-2]) if op[TRANS_B] else b[-2:]
    e.equal(k, same_k)
    return [[*broadcast(op.operands, e, skip=2), *((n, m) if op[TRANS_OUT] else (m, n))]]


_SETTINGS = (TRANS_A, TRANS_B, TRANS_OUT, SCALE_A, SCALE_B, ALPHA)


@nn_op("matmul", COSTLY, binary(NUMBERS), _multiplied, *_SETTINGS)
def matmul(op: Operation, e: ActualExtents, a: Array, b: Array) -> Array:
    """`((a * scale_a) @ (b * scale_b)) * alpha`. Each flag swaps a tensor's last two axes."""
    total = _swapped(np.zeros(e.results[0], a.dtype), op[TRANS_OUT])
    a, b = matmul_factors(op, a, b)
    for k in range(a.shape[-1]):
        total += a[..., :, k, None] * b[..., None, k, :]
    return matmul_result(op, total)


declare_terms(matmul, lambda op, e: e.shape(op[LHS])[-2 if op[TRANS_A] else -1])


def matmul_factors(op: Operation, a: Array, b: Array) -> tuple[Array, Array]:
    """The matrices that the op multiplies, given its operands."""
    return (
        _swapped(_scaled(a, op[SCALE_A], op.result.type), op[TRANS_A]),
        _swapped(_scaled(b, op[SCALE_B], op.result.type), op[TRANS_B]),
    )


def matmul_result(op: Operation, product: Array) -> Array:
    """The op's result, given the product of those matrices."""
    return _scaled(_swapped(product, op[TRANS_OUT]), op[ALPHA], op.result.type)


def _scaled(x: Array, factor: float, type: Type) -> Array:
    """Rounds as `nn.scale` does, so that a product can take that op's place."""
    return x if factor == 1 else np.asarray(array_of(Lanes(x, type) * factor))


def _swapped(x: Array, swap: bool) -> Array:
    return x.swapaxes(-1, -2) if swap else x
