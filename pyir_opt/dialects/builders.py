"""Shorthands for the `arith` and `tensor` ops that many passes build."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyir_opt.dialects import arith, tensor
from pyir_opt.dialects.arith.constants import name_for
from pyir_opt.dialects.mixed import split
from pyir_opt.ir import INDEX, Attribute, IntAttr, OpDef, Operation, Shape, TensorType, Type, Value
from pyir_opt.ir.builder import Builder


def build_constant(builder: Builder, attr: Attribute) -> Value:
    value = builder.build(arith.constant, attrs=[arith.VALUE(attr)]).result
    value.name = f"%{name_for(attr)}"
    return value


def build_index(builder: Builder, number: int) -> Value:
    return build_constant(builder, IntAttr(number, INDEX))


def build_dim(builder: Builder, value: Value, axis: int) -> Value:
    return builder.build(tensor.dim, value, build_index(builder, axis)).result


def build_empty(builder: Builder, type: Type, sizes: Sequence[Value] = ()) -> Value:
    """Builds a `tensor.empty`. There is one size for each `?` in the type."""
    return builder.build(tensor.empty, sizes, types=[type]).result


def build_cast(builder: Builder, value: Value, type: Type) -> Value:
    """Builds a `tensor.cast`, unless the value has that type already."""
    return value if value.type is type else builder.build(tensor.cast, value, types=[type]).result


def build_reshape(
    builder: Builder, value: Value, shape: Shape, groups: tensor.Groups, sizes: Sequence[Value] = ()
) -> Value:
    """Builds a `collapse_shape`, or an `expand_shape` with one size for each `?` in the shape."""
    types, attrs = [TensorType(shape, value.type.element)], [tensor.REASSOCIATION(groups)]
    if len(shape) < value.type.rank:
        return builder.build(tensor.collapse_shape, value, types=types, attrs=attrs).result
    attrs.append(tensor.OUTPUT_SHAPE(shape))
    return builder.build(tensor.expand_shape, value, sizes, types=types, attrs=attrs).result


def build_split_sizes(
    builder: Builder, shape: Shape, groups: tensor.Groups, extent: Callable[[int], Value]
) -> list[Value]:
    """Builds the sizes of an `expand_shape` from its source's. No group may have two `?`s."""
    sizes = []
    for axis, group in enumerate(groups):
        parts = [shape[part] for part in group]
        if None in parts:
            size, known = extent(axis), math.prod(part for part in parts if part is not None)
            if known != 1:
                size = builder.build(arith.divsi, size, build_index(builder, known)).result
            sizes.append(size)
    return sizes


def build_slice(
    builder: Builder,
    defn: OpDef,
    tensors: Sequence[Value],
    box: Sequence[Sequence[int | Value]],
    *types: Type,
) -> Operation:
    """Builds an op that extracts or inserts a slice. The box is its offsets, sizes and strides."""
    statics, dynamics = zip(*map(split, box), strict=True)
    attrs = [key(static) for key, static in zip(tensor.SLICE_KEYS, statics, strict=True)]
    return builder.build(defn, *tensors, *dynamics, attrs=attrs, types=types)
