"""Wraps a tensor value, so that converters read like NumPy. Each method builds an `nn` op."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite, isnan
from typing import Any, TypeAlias

from pyir_opt.dialects import nn, tensor
from pyir_opt.dialects.nn.operands import INPUT
from pyir_opt.dialects.nn.settings import NUMBER, SIZES, Setting
from pyir_opt.dialects.scalars import limits
from pyir_opt.ir import (
    BF16,
    F16,
    F32,
    I1,
    I64,
    FloatType,
    OpDef,
    Shape,
    TensorType,
    Type,
    Value,
    number_attr,
    require,
    verify,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.extents import inferred_types

_SUMMING = (
    *(nn.matmul, nn.conv2d, nn.pool2d, nn.adaptive_pool2d, nn.reduce_sum, nn.reduce_mean),
    *(nn.softmax, nn.log_softmax, nn.layer_norm),
)
"""In these ops, Paddle accumulates 16-bit floats in 32 bits."""


class Tensor:
    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.value = value
        self.shape: Shape = value.type.shape
        self.rank = len(self.shape)
        self.element = value.type.element
        self.is_float = isinstance(self.element, FloatType)

    def apply(self, defn: OpDef, *others: Number | None, **settings: Any) -> Tensor:
        """Builds an op with this as its first operand. Plain numbers get its element type."""
        operands = [None if other is None else self.like(other) for other in others]
        if self.element in (F16, BF16) and defn in _SUMMING:
            wide = [one and one.cast(F32) for one in operands]
            return self.cast(F32).apply(defn, *wide, **settings).cast(self.element)
        return build(self.builder, defn, self, *operands, **settings)[0]

    def like(self, other: Number) -> Tensor:
        """Makes a plain number a tensor of rank 0 with this element type."""
        return other if isinstance(other, Tensor) else full(self.builder, other, self.element)

    def cast(self, element: Type) -> Tensor:
        return self if element is self.element else self.apply(nn.cast, element=element)

    def extract(self, element: Type) -> Value:
        """Returns the only element as a scalar of this type."""
        single = self.reshape([]).cast(element)
        return self.builder.build(tensor.extract, single.value, [], types=[element]).result

    def of_rank(self, rank: int) -> Tensor:
        require(self.rank == rank, f"needs an operand of rank {rank}, not '{self.value.type}'")
        return self

    def axis(self, axis: int) -> int:
        return nn.axis_of(axis, self.rank)

    def size(self, axis: int) -> Size:
        extent = self.shape[self.axis(axis)]
        return self.apply(nn.shape).at(0, self.axis(axis)) if extent is None else extent

    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.rank)]

    def positions(self, axis: int) -> Tensor:
        """Returns the vector of the indices along an axis: 0, 1, 2 and so on."""
        return arange(self.builder, self.size(axis))

    def reshape(self, shape: Sequence[Size]) -> Tensor:
        if self.value.type.static and tuple(shape) == self.shape:
            return self
        kept = [nn.KEEP if self._has_size(axis, n) else n for axis, n in enumerate(shape)]
        return self.apply(nn.reshape, shape=kept)

    def _has_size(self, axis: int, size: Size) -> bool:
        """Whether the size is what `self.size(axis)` builds."""
        if not isinstance(size, Tensor) or size.rank or not (pick := size.value.made_by(nn.slice_)):
            return False
        shape = pick[INPUT].made_by(nn.shape)
        return shape is not None and shape[INPUT] is self.value and pick[nn.STARTS][0] == axis

    def flatten(self, start: int = 0, stop: int = -1) -> Tensor:
        return self.apply(nn.flatten, start_axis=start, stop_axis=stop)

    def unflatten(self, axis: int, *parts: Size) -> Tensor:
        sizes, axis = self.sizes(), self.axis(axis)
        return self.reshape([*sizes[:axis], *parts, *sizes[axis + 1 :]])

    def unsqueeze(self, *axes: int) -> Tensor:
        return self.apply(nn.unsqueeze, axes=axes) if axes else self

    def squeeze(self, *axes: int) -> Tensor:
        return self.apply(nn.squeeze, axes=axes) if axes else self

    def along(self, axis: int, other: Tensor) -> Tensor:
        """Reshapes a vector so that it lines up with that axis of `other` in a broadcast."""
        return self.of_rank(1).unsqueeze(*range(1, other.rank - other.axis(axis)))

    def transpose(self, *perm: int) -> Tensor:
        return self if perm == tuple(range(self.rank)) else self.apply(nn.transpose, perm=perm)

    def move_axis(self, source: int, target: int) -> Tensor:
        perm = list(range(self.rank))
        perm.insert(self.axis(target), perm.pop(source))
        return self.transpose(*perm)

    def split(self, axis: int, count: int) -> list[Tensor]:
        """Cuts an axis into so many equal parts."""
        return build(self.builder, nn.split, self, element=self.element, results=count, axis=axis)

    def broadcast_to(self, shape: Sequence[Size]) -> Tensor:
        return self.apply(nn.broadcast_to, shape=shape)

    def cut(self, axis: int, start: Size, end: Size = nn.OPEN_END) -> Tensor:
        return self.apply(nn.slice_, axes=[axis], starts=[start], ends=[end], steps=[])

    def at(self, axis: int, index: Size) -> Tensor:
        """Picks one index, which must not be negative, and drops the axis."""
        bounds = {"starts": [index], "ends": [index + 1]}
        return self.apply(nn.slice_, axes=[axis], decrease_axis=[axis], **bounds)

    def take(self, axis: int, indices: Tensor) -> Tensor:
        return self.apply(nn.gather, indices, axis=axis)

    def __add__(self, other: Number) -> Tensor:
        if isinstance(other, Tensor):
            return self.apply(nn.add, other)
        return self.apply(nn.scale, bias=other) if other else self

    def __mul__(self, other: Number) -> Tensor:
        if isinstance(other, Tensor):
            return self.apply(nn.mul, other)
        return self if other == 1 else self.apply(nn.scale, scale=other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Number) -> Tensor:
        return self.apply(nn.sub, other) if isinstance(other, Tensor) else self + -other

    def __rsub__(self, other: float) -> Tensor:
        return self.apply(nn.scale, scale=-1, bias=other)

    def __neg__(self) -> Tensor:
        return self.apply(nn.neg)

    def __abs__(self) -> Tensor:
        return self.apply(nn.abs_)

    def __truediv__(self, other: Number) -> Tensor:
        return self.apply(nn.div, other)

    def __floordiv__(self, other: Number) -> Tensor:
        return self if other == 1 and not self.is_float else self.apply(nn.floor_div, other)

    def __mod__(self, other: Number) -> Tensor:
        return self.apply(nn.mod, other)

    def __lt__(self, other: Number) -> Tensor:
        return self.apply(nn.less, other)

    def __gt__(self, other: Number) -> Tensor:
        return self.apply(nn.greater, other)

    def __and__(self, other: Number) -> Tensor:
        return self.apply(nn.and_, other)


Number: TypeAlias = float | Tensor
Size: TypeAlias = int | Tensor
"""An integer. If it is not constant, it is a `tensor<i64>`."""


def build(
    builder: Builder,
    defn: OpDef,
    *operands: Tensor | Sequence[Tensor] | None,
    element: Type | None = None,
    results: int = 1,
    **settings: Any,
) -> list[Tensor]:
    """Builds and verifies an `nn` op, whose settings are given by name.

    An op that cannot infer the element type or the number of its results needs `element` and
    `results`. A `Tensor` in a list of sizes becomes a size operand.
    """
    groups = [[one] if isinstance(one, Tensor) else list(one or ()) for one in operands]
    attrs, sizes = [], []
    for name, key in defn.keys.items():
        if (given := settings.get(name)) is None or not isinstance(key, Setting):
            continue
        if key.notation is SIZES:
            sizes += [size for size in given if isinstance(size, Tensor)]
            given = [nn.DYNAMIC if isinstance(size, Tensor) else size for size in given]
        elif key.notation is NUMBER:
            given = representable(given, element or groups[0][0].element)
        attrs.append(key(given))
    values = [[one.value for one in group] for group in [*groups, sizes] if group or defn.segmented]
    values = values[: len(defn.operands)]
    placeholders = [TensorType((), element)] * results if element else None
    op = builder.build(defn, *values, types=placeholders, attrs=attrs)
    if element:
        for result, type in zip(op.results, inferred_types(op, element), strict=True):
            result.type = type
    verify(op)
    for result in op.results:
        result.name = f"%{defn.name.removeprefix('nn.')}"
    return [Tensor(builder, result) for result in op.results]


def representable(number: float, element: Type) -> float:
    """Returns a number that the type can hold, and that prints briefly.

    An integer saturates. For a float, it is the shortest decimal that rounds to the same value:
    1e-05, and not 9.999999747378752e-06.
    """
    if not isinstance(element, FloatType):
        require(not isnan(number), "has NaN for an integer")
        low, high = limits(element)
        return bool(number) if element is I1 else int(min(max(number, low), high))
    held = number_attr(number, element)
    shorter = (float(f"{number:.{digits}g}") for digits in range(6, 18) if isfinite(number))
    return next((one for one in shorter if number_attr(one, element) is held), number)


def rounded_to(number: float, element: Type) -> float:
    """Returns the exact value that the number has in that type."""
    return number_attr(representable(number, element), element).value


def at_least(size: Size, least: int) -> Size:
    return size.apply(nn.maximum, least) if isinstance(size, Tensor) else max(size, least)


def full(builder: Builder, value: float, element: Type, shape: Sequence[Size] = ()) -> Tensor:
    return build(builder, nn.full, element=element, value=value, shape=shape)[0]


def arange(builder: Builder, count: Size, element: Type = I64) -> Tensor:
    return build(builder, nn.arange, element=element, shape=[count])[0]


def where(condition: Tensor, x: Tensor, y: Number) -> Tensor:
    return condition.apply(nn.where, x, x.like(y))


def equal(x: Tensor, y: Number) -> Tensor:
    return x.apply(nn.equal, y)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    require(parts, "needs at least one tensor")
    return build(parts[0].builder, nn.concat, parts, axis=axis)[0] if parts[1:] else parts[0]


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    require(parts, "needs at least one tensor")
    return build(parts[0].builder, nn.stack, parts, axis=axis)[0]


def as_tensor(builder: Builder, number: Number, element: Type) -> Tensor:
    return number.cast(element) if isinstance(number, Tensor) else full(builder, number, element)
