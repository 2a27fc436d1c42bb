"""Constants, ranges, random numbers and copies."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, prod

from pyir_opt.dialects import arith, nn
from pyir_opt.importers.paddle.checks import check_indices, check_nonzero
from pyir_opt.importers.paddle.converters import Integers, ResultType, Sizes, converts
from pyir_opt.importers.paddle.tensors import (
    Number,
    Size,
    Tensor,
    arange,
    as_tensor,
    build,
    full,
    representable,
    rounded_to,
    where,
)
from pyir_opt.ir import (
    F32,
    F64,
    I64,
    DenseAttr,
    FloatAttr,
    FloatType,
    TensorType,
    Type,
    number_attr,
    require,
)
from pyir_opt.ir.builder import Builder


def constant(builder: Builder, values: Sequence[float], shape: Integers, element: Type) -> Tensor:
    require(
        min(shape, default=0) >= 0 and prod(shape) == len(values), "needs a value for each element"
    )
    if len(values) <= 1:
        return full(builder, values[0] if values else 0, element, shape)
    scalars = [number_attr(representable(value, element), element) for value in values]
    bits = [one.bits if isinstance(one, FloatAttr) else one.value for one in scalars]
    type = TensorType(tuple(shape), element)
    op = builder.build(
        arith.constant, types=[type], attrs=[arith.VALUE(DenseAttr.from_bits(type, bits))]
    )
    return Tensor(builder, op.result)


def _filled(builder: Builder, value: Number, element: Type, shape: Sequence[Size]) -> Tensor:
    if isinstance(value, Tensor):
        return value.cast(element).broadcast_to(shape)
    return full(builder, value, element, shape)


@converts("full")
def filled(builder: Builder, stated: ResultType, *, shape: Integers, value: float) -> Tensor:
    """The shape comes from the result's type if the attribute is empty.

    That is how Paddle saves the placeholder for a variable that a loop has yet to set.
    """
    return full(builder, value, stated.element, shape or [extent or 0 for extent in stated.shape])


@converts("full_with_tensor")
def full_with_tensor(builder: Builder, value: Number, shape: Sizes, *, dtype: Type) -> Tensor:
    return _filled(builder, value, dtype, shape)


@converts("full_like")
def full_like(stated: ResultType, x: Tensor, value: Number) -> Tensor:
    return _filled(x.builder, value, stated.element, x.sizes())


@converts("empty")
def empty(builder: Builder, shape: Sizes, *, dtype: Type) -> Tensor:
    return full(builder, 0, dtype, shape)


@converts("full_batch_size_like")
def full_batch_size_like(
    x: Tensor,
    *,
    shape: Integers,
    dtype: Type,
    value: float,
    input_dim_idx: int,
    output_dim_idx: int,
) -> Tensor:
    sizes: Sizes = [*shape]
    sizes[nn.axis_of(output_dim_idx, len(sizes))] = x.size(input_dim_idx)
    return full(x.builder, value, dtype, sizes)


@converts("full_int_array")
def full_int_array(builder: Builder, *, value: Integers, dtype: Type) -> Tensor:
    return constant(builder, value, [len(value)], dtype)


@converts("assign_value_")
def assign_value(old: Tensor, *, shape: Integers, dtype: Type, values: list[float]) -> Tensor:
    return constant(old.builder, values, shape, dtype)


@converts("assign", "share_data", "print")
def assign(x: Tensor) -> Tensor:
    return x


@converts("assign_out_", overwrites=1)
def assign_out(x: Tensor, old: Tensor) -> Tensor:
    return x


@converts("arange")
def range_of(builder: Builder, start: Number, end: Number, step: Number, *, dtype: Type) -> Tensor:
    """Paddle casts the bounds and the step to `dtype`, and counts the elements in that type."""
    start, end, step = (_in_type(one, dtype) for one in (start, end, step))
    if isinstance(start, Tensor) or isinstance(end, Tensor) or isinstance(step, Tensor):
        if step != 1:
            check_nonzero(as_tensor(builder, step, dtype), "a step that is not zero")
        distance = as_tensor(builder, end, dtype) - start
        if distance.is_float:
            steps = (distance / step).apply(nn.ceil)
        else:
            steps = distance if step == 1 else -(-distance // step)
        length: Size = steps.cast(I64).apply(nn.maximum, 0)
    else:
        require(step, "never ends")
        if isinstance(dtype, FloatType):
            quotient = rounded_to(rounded_to(end - start, dtype) / step, dtype)
        else:
            quotient = -((start - end) // step)
        require(abs(quotient) < 1 << 62, "never ends")
        length = max(0, ceil(quotient))
    return arange(builder, length, dtype) * step + start


def _in_type(number: Number, element: Type) -> Number:
    return number.cast(element) if isinstance(number, Tensor) else rounded_to(number, element)


@converts("linspace")
def linspace(builder: Builder, start: Number, stop: Number, number: Size, *, dtype: Type) -> Tensor:
    """The first half counts up from the start, and the second half down from the stop."""
    first, last = (as_tensor(builder, one, dtype) for one in (start, stop))
    indices, gaps = arange(builder, number, F64), as_tensor(builder, number - 1, F64)
    step = (last - first).cast(F64) / gaps.apply(nn.maximum, 1)
    rising, falling = indices * step + first.cast(F64), last.cast(F64) - (gaps - indices) * step
    half = as_tensor(builder, number // 2, F64).apply(nn.maximum, 1)
    return where(indices < half, rising, falling).cast(dtype)


@converts("eye")
def eye(builder: Builder, rows: Size, columns: Size, *, dtype: Type) -> Tensor:
    columns = rows if columns == -1 else columns
    return arange(builder, rows).unsqueeze(1).apply(nn.equal, arange(builder, columns)).cast(dtype)


@converts("one_hot")
def one_hot(x: Tensor, classes: Size) -> Tensor:
    check_indices(x, classes, from_end=False)
    return x.unsqueeze(-1).apply(nn.equal, arange(x.builder, classes, x.element)).cast(F32)


@converts("sequence_mask")
def sequence_mask(stated: ResultType, lengths: Tensor, limit: Size) -> Tensor:
    if isinstance(limit, int) and limit < 0:
        limit = lengths.apply(nn.reduce_max).apply(nn.maximum, 0).cast(I64)
    mask = arange(lengths.builder, limit, lengths.element) < lengths.unsqueeze(-1)
    return mask.cast(stated.element)


@converts("uniform")
def uniform(builder: Builder, shape: Sizes, low: Number, high: Number, *, dtype: Type) -> Tensor:
    known = not isinstance(low, Tensor) and not isinstance(high, Tensor)
    require(known, "needs constant bounds")
    return build(builder, nn.uniform, element=dtype, shape=shape, min=low, max=high)[0]
