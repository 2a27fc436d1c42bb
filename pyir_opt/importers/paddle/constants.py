"""Paddle passes shapes, axes and factors as tensors. This recovers the constants among them."""

from __future__ import annotations

from pyir_opt.dialects import nn
from pyir_opt.dialects.nn.operands import INPUT
from pyir_opt.importers.paddle.tensors import Number, Size, Tensor
from pyir_opt.ir import I32, I64, DenseAttr, FloatType, Value, constant_of, number_attr, require

_MOST_SIZES = 64
_LONGEST_CHAIN = 8


def clamped(number: int) -> int:
    """Keeps a huge integer from being taken for `nn.KEEP` or `nn.DYNAMIC`."""
    largest = -nn.KEEP - 1
    return max(-largest, min(number, largest))


def number_in(x: Tensor) -> Number:
    """Returns the only element: a number if it is constant, and otherwise a tensor of rank 0."""
    require(all(n in (1, None) for n in x.shape), f"needs one number, not '{x.value.type}'")
    if op := x.value.made_by(nn.full):
        return number_attr(op[nn.VALUE], x.element).value
    known = known_integers(x.value)
    return known[0] if known else x.reshape([])


def size_in(x: Tensor) -> Size:
    number = number_in(x)
    if isinstance(number, Tensor):
        return number.cast(I64)
    require(number % 1 == 0, f"needs an integer, not {number}")
    return clamped(int(number))


def sizes_in(given: Tensor | list[Tensor]) -> list[Size]:
    """Returns the elements of a vector, or of a list of single numbers."""
    if isinstance(given, list):
        return [size_in(one) for one in given]
    if not given.rank:
        return [size_in(given)]
    count = given.of_rank(1).shape[0]
    require(count is not None and count <= _MOST_SIZES, "needs a short list of a known length")
    if (known := known_integers(given.value)) is not None:
        return list(map(clamped, known * (count or 0) if len(known) == 1 else known))
    if source := shape_source(given):
        return source.sizes()
    if op := given.value.made_by(nn.stack, nn.concat):
        operands = [Tensor(given.builder, value) for value in op.operands]
        # Following nested concats could take exponential time.
        if not any(one.value.made_by(nn.concat) for one in operands):
            return [size for one in operands for size in sizes_in(one)]
    return [given.at(0, index).cast(I64) for index in range(count or 0)]


def shape_source(x: Tensor) -> Tensor | None:
    """If `x` is the result of `nn.shape`, perhaps cast to `i32`, returns that op's operand."""
    narrowing = x.value.made_by(nn.cast) if x.element is I32 else None
    op = (narrowing[INPUT] if narrowing else x.value).made_by(nn.shape)
    return Tensor(x.builder, op[INPUT]) if op else None


def may_be_special(size: Tensor) -> bool:
    """Whether a dynamic size must be tested at run time for -1 or 0, which have special meanings.

    The extent of a tensor and the result of arithmetic are not tested, since the test would hide
    them from the shape analysis. If one of those is negative, the op that uses it stops the run.
    """
    value = size.value
    for _ in range(_LONGEST_CHAIN):
        if op := value.made_by(nn.cast, nn.reshape, nn.squeeze, nn.unsqueeze, nn.slice_):
            value = op[INPUT]
    arithmetic = nn.add, nn.sub, nn.mul, nn.div, nn.floor_div, nn.scale, nn.reduce_prod
    return not value.made_by(nn.shape, *arithmetic)


def known_integers(value: Value) -> tuple[int, ...] | None:
    """Returns the elements of a tensor if they are constant integers. A splat gives just one."""
    if op := value.made_by(nn.full):
        return (int(op[nn.VALUE]),) if op[nn.VALUE] % 1 == 0 else None
    constant = constant_of(value)
    if isinstance(constant, DenseAttr) and not isinstance(value.type.element, FloatType):
        return constant.integers()
    return None
