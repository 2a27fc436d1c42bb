"""Shorthands for the `arith`, `tensor` and `memref` ops that many passes build."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyir_opt.dialects import arith, find_dialect, tensor
from pyir_opt.dialects.arith.constants import name_for
from pyir_opt.dialects.mixed import split
from pyir_opt.ir import (
    INDEX,
    AnyMemRefType,
    Attribute,
    IntAttr,
    OpDef,
    Operation,
    Shape,
    TensorType,
    Type,
    Value,
)
from pyir_opt.ir.builder import Builder


def build_constant(builder: Builder, attr: Attribute) -> Value:
    value = builder.build(arith.constant, attrs=[arith.VALUE(attr)]).result
    value.name = f"%{name_for(attr)}"
    return value


def build_index(builder: Builder, number: int) -> Value:
    return build_constant(builder, IntAttr(number, INDEX))


def op_for(type: Type, mnemonic: str) -> OpDef:
    """The op of this name in `tensor` or in `memref`, whichever works on the type."""
    dialect = find_dialect("memref" if isinstance(type, AnyMemRefType) else "tensor")
    assert dialect
    return dialect.ops[mnemonic]


def build_dim(builder: Builder, value: Value, axis: int) -> Value:
    return builder.build(op_for(value.type, "dim"), value, build_index(builder, axis)).result


def build_dims(builder: Builder, value: Value) -> list[Value]:
    """Builds one size for each `?` in the value's type."""
    return [build_dim(builder, value, axis) for axis, n in enumerate(value.type.shape) if n is None]


def build_empty(builder: Builder, type: Type, sizes: Sequence[Value] = ()) -> Value:
    """Builds a `tensor.empty`. There is one size for each `?` in the type."""
    return builder.build(tensor.empty, sizes, types=[type]).result


def build_cast(builder: Builder, value: Value, type: Type) -> Value:
    """Builds a `cast` of a tensor or a memref, unless the value has that type already."""
    if value.type is type:
        return value
    return builder.build(op_for(type, "cast"), value, types=[type]).result


def build_collapse(builder: Builder, value: Value, groups: tensor.Groups) -> Value:
    """Builds a `collapse_shape`, unless each group is a single axis."""
    return build_reshape(builder, value, tensor.collapsed_shape(value.type.shape, groups), groups)


def build_expand(
    builder: Builder, value: Value, groups: tensor.Groups, sizes: Sequence[int | Value]
) -> Value:
    """Builds an `expand_shape` to these sizes, after a cast if the value has other `?`s."""
    shape, dynamic = split(sizes)
    collapsed = TensorType(tensor.collapsed_shape(shape, groups), value.type.element)
    return build_reshape(builder, build_cast(builder, value, collapsed), shape, groups, dynamic)


def build_reshape(
    builder: Builder,
    value: Value,
    shape: Shape,
    groups: tensor.Groups,
    sizes: Sequence[Value] | None = None,
) -> Value:
    """Builds the `collapse_shape` or `expand_shape` to a shape, unless the rank stays the same.

    An expansion needs one size for each `?` in the shape. If none are given, they are divided out
    of the value's extents, so no group may then have two `?`s.
    """
    if len(shape) == value.type.rank:
        return value
    types, attrs = [TensorType(shape, value.type.element)], [tensor.REASSOCIATION(groups)]
    if len(shape) < value.type.rank:
        return builder.build(tensor.collapse_shape, value, types=types, attrs=attrs).result
    if sizes is None:
        sizes = [
            _build_quotient(builder, build_dim(builder, value, axis), parts)
            for axis, group in enumerate(groups)
            if None in (parts := [shape[part] for part in group])
        ]
    attrs.append(tensor.OUTPUT_SHAPE(shape))
    return builder.build(tensor.expand_shape, value, sizes, types=types, attrs=attrs).result


def _build_quotient(builder: Builder, whole: Value, parts: Sequence[int | None]) -> Value:
    """Builds the one unknown extent among the parts that an extent is split into."""
    known = math.prod(part for part in parts if part is not None)
    if known == 1:
        return whole
    return builder.build(arith.divsi, whole, build_index(builder, known)).result


def build_slice(
    builder: Builder,
    defn: OpDef,
    tensors: Sequence[Value],
    box: Sequence[Sequence[int | Value]],
    *types: Type,
) -> Operation:
    """Builds an op that extracts or inserts a slice. The box is its offsets, sizes and strides.

    A slice whose type is left out keeps its rank.
    """
    statics, dynamics = zip(*map(split, box), strict=True)
    attrs = [key(static) for key, static in zip(tensor.SLICE_KEYS, statics, strict=True)]
    return builder.build(defn, *tensors, *dynamics, attrs=attrs, types=types or None)
