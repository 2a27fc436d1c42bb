"""Ops that ask for a shape, change it, or join and split tensors."""

from __future__ import annotations

import operator
from functools import reduce
from itertools import accumulate, pairwise

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.broadcasting import broadcastable, stretched_to
from pyir_opt.importers.paddle.checks import check, check_at_most, check_equal
from pyir_opt.importers.paddle.constants import may_be_special
from pyir_opt.importers.paddle.converters import Integers, ResultType, Sizes, converts
from pyir_opt.importers.paddle.tensors import (
    Size,
    Tensor,
    as_tensor,
    build,
    concat,
    equal,
    stack,
    where,
)
from pyir_opt.ir import I64, require

_MOST_PARTS = 1 << 16


@converts("builtin.combine")
def combine(*members: Tensor) -> list[Tensor]:
    return list(members)


@converts("builtin.split")
def members_of(members: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple(members)


@converts("builtin.slice")
def member_of(members: list[Tensor], *, index: int) -> Tensor:
    return members[nn.axis_of(index, len(members))]


@converts("shape", "shape64")
def shape_of(stated: ResultType, x: Tensor) -> Tensor:
    return x.apply(nn.shape).cast(stated.element)


@converts("numel")
def numel(x: Tensor) -> Tensor:
    return as_tensor(x.builder, reduce(operator.mul, x.sizes(), 1), I64)


@converts("reshape")
def reshape(x: Tensor, shape: Sizes) -> Tensor:
    """A 0 copies the extent on its axis, unless the tensor has no elements."""
    if 0 not in x.shape:
        shape = [x.size(axis) if n == 0 else n for axis, n in enumerate(shape)]
    elif -1 in shape:  # Beside an extent of 0, the -1 could not be inferred.
        shape = [nn.KEEP if n == 0 else n for n in shape]
    special = _possibly_special(shape)
    if not special:
        return x.reshape(shape)
    count = numel(x)
    for axis, size in special.items():
        if axis < x.rank:
            shape[axis] = where(equal(size, 0) & (count > 0), size.like(x.size(axis)), size)
    given = abs(as_tensor(x.builder, reduce(operator.mul, shape), I64))  # a -1 counts as 1
    inferred = count // given.apply(nn.maximum, 1)
    for axis, size in special.items():
        shape[axis] = where(equal(size, -1), inferred, shape[axis])
    return x.reshape(shape)


def _possibly_special(sizes: Sizes) -> dict[int, Tensor]:
    """Returns the sizes that may turn out to be -1 or 0 at run time, by their position."""
    return {i: n for i, n in enumerate(sizes) if isinstance(n, Tensor) and may_be_special(n)}


@converts("flatten")
def flatten(x: Tensor, *, start_axis: int, stop_axis: int) -> Tensor:
    return x.flatten(start_axis, stop_axis)


@converts("squeeze")
def squeeze(x: Tensor, axes: Integers) -> Tensor:
    """Paddle keeps an axis that is not 1. The run stops if a `?` would give another rank."""
    if not axes or not x.rank:
        for size in x.sizes():
            if isinstance(size, Tensor):
                check(size.apply(nn.not_equal, 1), "axes to squeeze, since a '?' is 1")
        return x.squeeze(*(axis for axis, extent in enumerate(x.shape) if extent == 1))
    return x.squeeze(*sorted({x.axis(axis) for axis in axes if x.shape[x.axis(axis)] in (1, None)}))


@converts("unsqueeze")
def unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    """Paddle adds the axes one at a time, so a later one may move an earlier one."""
    is_new = [False] * x.rank
    for axis in axes:
        is_new.insert(nn.axis_of(axis, len(is_new) + 1), True)
    return x.unsqueeze(*(axis for axis, new in enumerate(is_new) if new))


@converts("transpose")
def transpose(x: Tensor, *, perm: Integers) -> Tensor:
    return x.transpose(*map(x.axis, perm))


@converts("flip")
def flip(x: Tensor, *, axis: Integers) -> Tensor:
    return x.apply(nn.flip, axes=sorted(set(map(x.axis, axis))))


@converts("expand")
def expand(x: Tensor, shape: Sizes) -> Tensor:
    shape = [nn.KEEP if size == -1 else size for size in shape]
    for position, size in _possibly_special(shape).items():
        if (axis := position - len(shape)) >= -x.rank:
            shape[position] = where(equal(size, -1), size.like(x.size(axis)), size)
    return stretched_to(x, shape).broadcast_to(shape)


@converts("expand_as")
def expand_as(x: Tensor, model: Tensor | None, *, target_shape: Integers) -> Tensor:
    return expand(x, model.sizes() if model else [*target_shape])


@converts("broadcast_tensors")
def broadcast_tensors(tensors: list[Tensor]) -> list[Tensor]:
    tensors = broadcastable(*tensors)
    shape: Sizes = [1] * max((x.rank for x in tensors), default=0)
    for x in tensors:
        for axis in range(-x.rank, 0):
            if x.shape[axis] != 1:
                shape[axis] = x.size(axis)
    return [x.broadcast_to(shape) for x in tensors]


@converts("meshgrid")
def meshgrid(vectors: list[Tensor]) -> list[Tensor]:
    count = len(vectors)
    return broadcast_tensors(
        [x.flatten().unsqueeze(*range(1, count - i)) for i, x in enumerate(vectors)]
    )


def _repeated(x: Tensor, axis: int, times: Size, *, each_element: bool) -> Tensor:
    """Broadcasts along a new axis just after or just before `axis`, and merges the two."""
    if times == 1:
        return x
    new = axis + each_element
    shape: Sizes = [times if one == new else nn.KEEP for one in range(x.rank + 1)]
    return x.unsqueeze(new).broadcast_to(shape).flatten(axis, axis + 1)


@converts("tile")
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    x = x.unsqueeze(*range(len(repeats) - x.rank))
    for axis, times in enumerate(repeats, x.rank - len(repeats)):
        x = _repeated(x, axis, times, each_element=False)
    return x


@converts("repeat_interleave")
def repeat_interleave(x: Tensor, *, repeats: int, axis: int, output_size: int = -1) -> Tensor:
    if output_size > 0:
        check_equal(x.size(axis) * repeats, output_size, "an 'output_size' that fits its repeats")
    return _repeated(x, x.axis(axis), repeats, each_element=True)


@converts("concat")
def joined(parts: list[Tensor], axis: int) -> Tensor:
    return concat(parts, axis)


@converts("stack")
def stacked(parts: list[Tensor], *, axis: int) -> Tensor:
    return stack(parts, axis)


@converts("split")
def split(x: Tensor, sections: Sizes, axis: int) -> list[Tensor]:
    if not any(isinstance(size, Tensor) for size in sections):
        return build(x.builder, nn.split, x, axis=axis, sections=sections)
    sizes = [as_tensor(x.builder, size, I64) for size in sections]
    rest = x.size(axis) - reduce(operator.add, (size.apply(nn.maximum, 0) for size in sizes))
    sections = [rest if size == -1 else size for size in sections]
    for position, size in _possibly_special(sections).items():
        sections[position] = where(equal(size, -1), rest, size)
    bounds = [0, *accumulate(sections)]
    for section in sections:
        check_at_most(0, section, "sections that are not negative")
    check_equal(bounds[-1], x.size(axis), "sections that add up to the extent")
    return [x.cut(axis, start, end) for start, end in pairwise(bounds)]


@converts("split_with_num")
def split_evenly(x: Tensor, axis: int, *, num: int) -> list[Tensor]:
    require(0 < num <= _MOST_PARTS, f"cannot make {num} parts")
    return x.split(axis, num)


@converts("unstack", "unbind")
def unstack(x: Tensor, *, axis: int, num: int = 0) -> list[Tensor]:
    count = num or x.shape[x.axis(axis)]
    require(count, "needs an axis whose extent is known")
    return [part.squeeze(axis) for part in split_evenly(x, axis, num=count or 0)]


@converts("triu")
def triu(x: Tensor, *, diagonal: int) -> Tensor:
    return x.apply(nn.triu, diagonal=diagonal)


@converts("tril")
def tril(x: Tensor, *, diagonal: int) -> Tensor:
    return x.apply(nn.tril, diagonal=diagonal)
