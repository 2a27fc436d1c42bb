"""Matrix products."""

from __future__ import annotations

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.broadcasting import broadcastable, stretched, stretched_against
from pyir_opt.importers.paddle.converters import converts
from pyir_opt.importers.paddle.tensors import Tensor, full
from pyir_opt.ir import require


@converts("matmul", "bmm", "mv")
def matmul(x: Tensor, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    """A vector is a matrix of one row on the left, and of one column on the right."""
    a, b = x.unsqueeze(0) if x.rank == 1 else x, y.unsqueeze(1) if y.rank == 1 else y
    a, b = broadcastable(a, b, skip=2)
    product = a.apply(
        nn.matmul, b, trans_a=transpose_x and x.rank > 1, trans_b=transpose_y and y.rank > 1
    )
    return product.squeeze(*[-2] * (x.rank == 1), *[-1] * (y.rank == 1))


@converts("dot")
def dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).apply(nn.reduce_sum, axes=[-1])


@converts("addmm")
def addmm(addend: Tensor, x: Tensor, y: Tensor, *, beta: float, alpha: float) -> Tensor:
    """As in BLAS, a term whose factor is zero is not read, so a NaN in it does not spread."""
    if alpha:
        product = x.apply(nn.matmul, y, alpha=alpha)
    else:
        product = full(x.builder, 0, x.element, [x.size(0), y.size(1)])
    return stretched_against(addend, product) * beta + product if beta else product


@converts("einsum")
def einsum(operands: list[Tensor], *, equation: str) -> Tensor:
    """Becomes one batched product. Paddle splits an einsum of more operands before saving it."""
    inputs, arrow, output = equation.partition("->")
    terms = inputs.split(",")
    has_repeats = any(len(set(term)) < len(term) for term in [*terms, output])
    simple = not has_repeats and set(output) <= set(inputs)
    fits = [len(term) for term in terms] == [x.rank for x in operands] and len(terms) <= 2
    require(
        arrow and simple and fits and "," not in output,
        f"has the equation '{equation}', which is not supported",
    )
    if len(operands) == 1:
        return _arranged(operands[0], terms[0], output)
    (x, y), (left, right) = operands, terms
    x, y = _stretched_by_label(x, left, y, right), _stretched_by_label(y, right, x, left)
    batch = "".join(label for label in output if label in left and label in right)
    rows, columns = ("".join(c for c in output if c in term and c not in batch) for term in terms)
    summed = "".join(label for label in left if label in right and label not in output)
    a, b = _arranged(x, left, batch + rows + summed), _arranged(y, right, batch + summed + columns)
    a, b = _matrices(a, len(batch), len(rows)), _matrices(b, len(batch), len(summed))
    product = a.apply(nn.matmul, b)
    sizes = [x.size(left.index(c)) for c in rows] + [y.size(right.index(c)) for c in columns]
    product = product.reshape([*product.sizes()[:-2], *sizes])
    return _arranged(product, batch + rows + columns, output)


def _stretched_by_label(x: Tensor, labels: str, other: Tensor, other_labels: str) -> Tensor:
    """An axis of extent 1 stretches to the other's axis with that label, even if it is summed."""
    sizes = {
        axis: other.size(other_labels.index(label))
        for axis, label in enumerate(labels)
        if label in other_labels
    }
    shape = [sizes.get(axis, 1) if n == 1 else nn.KEEP for axis, n in enumerate(x.shape)]
    grows = any(size not in (1, nn.KEEP) for size in shape)
    return stretched(x.broadcast_to(shape) if grows else x, sizes)


def _arranged(x: Tensor, labels: str, wanted: str) -> Tensor:
    """Sums over the axes that are not wanted, and puts the rest in order."""
    if dropped := [axis for axis, label in enumerate(labels) if label not in wanted]:
        x = x.apply(nn.reduce_sum, axes=dropped)
    kept = [label for label in labels if label in wanted]
    return x.transpose(*map(kept.index, wanted))


def _matrices(x: Tensor, batch: int, rows: int) -> Tensor:
    """Keeps `batch` axes, merges the next `rows` axes into one, and the rest into another."""
    for first, count in (batch, rows), (batch + 1, x.rank - batch - rows):
        if count != 1:
            x = x.flatten(first, first + count - 1) if count else x.unsqueeze(first)
    return x
