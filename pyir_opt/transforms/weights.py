"""Reads constants as NumPy arrays, and makes constants of arrays, for the passes on weights.

Weights are large, so a pass keeps to two rules:

- It decides with `is_weight`, which decodes nothing, and calls `read_weight` only for a constant
  that it is going to change. Each call decodes the blob again, and nothing here keeps the array.
- It does all its arithmetic on arrays, and makes a constant only of the last one. An attribute
  lives as long as the process, even when no op names it any more.

The printer writes only the blobs that the module names, so a pass need not remove the old ones.
"""

from __future__ import annotations

from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.folds import ACTUAL, can_be_constant
from pyir_opt.dialects.numeric import (
    MOST_ELEMENTS,
    Array,
    Unsupported,
    dtype_of,
    np,
    to_array,
    to_attr,
)
from pyir_opt.ir import (
    Attribute,
    DenseAttr,
    FloatType,
    IntegerType,
    Resource,
    ResourceAttr,
    TensorType,
    Type,
    Value,
    constant_of,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.ir.elements import storage_size

_LARGEST_INLINE = 1024
"""A constant of more bytes becomes a blob."""

_blobs: dict[str, Resource] = {}
"""The blobs made so far, by name. Equal data gives the same attribute, which `cse` can merge."""


def is_weight(value: Value) -> bool:
    """Whether the value is a constant whose elements we have, unlike an elided or a cut one."""
    return _stored(value) is not None


def read_weight(value: Value) -> Array | None:
    """The elements of a constant, or None if it is no weight or NumPy has no type for it.

    The array must not be written to. That of a splat takes no memory, whatever its shape.
    """
    attr = _stored(value)
    try:
        return None if attr is None else to_array(attr)
    except Unsupported:
        return None


def _stored(value: Value) -> Attribute | None:
    type = value.type
    if not can_be_constant(type) or (type.count or 0) > MOST_ELEMENTS:
        return None
    if number := ACTUAL.splat(value):
        return DenseAttr.filled(type, number) if isinstance(type, TensorType) else number
    attr = constant_of(value)
    if isinstance(attr, ResourceAttr):
        return attr if attr.resource.size == size_in_bytes(type) else None
    return attr if isinstance(attr, DenseAttr) else None


def size_in_bytes(type: Type) -> int:
    """What a constant of this type takes, unless it is a splat."""
    count = type.count if isinstance(type, TensorType) else 1
    return (count or 0) * storage_size(type.element)


def build_weight(builder: Builder, array: Array, element: Type) -> Value:
    """Builds the constant tensor that has the array's shape, and its numbers as this type."""
    return build_constant(builder, weight_attr(array, TensorType(array.shape, element)))


def weight_attr(array: Array, type: Type) -> Attribute:
    """The constant that has these elements: a splat if they are all equal, and a blob if large."""
    array = _flattened(array, type)
    if array.size == 1 or size_in_bytes(type) <= _LARGEST_INLINE or not _suits_blob(type):
        return to_attr(array, type)
    from hashlib import sha256  # It loads OpenSSL, which start-up cannot spare the time for.

    data = array.tobytes()
    # A name that comes from the data is the same in each run.
    key = f"weight_{sha256(data).hexdigest()[:24]}"
    return ResourceAttr(type, _blobs.setdefault(key, Resource(key, data)))


def _flattened(array: Array, type: Type) -> Array:
    """The elements as this type, in row-major order, or just one if all have the same bits."""
    dtype = dtype_of(type)
    if array.size and not any(array.strides):
        return np.asarray(array.flat[0], dtype)
    flat = np.ascontiguousarray(array, dtype).reshape(-1)
    rows = flat.view(np.uint8).reshape(flat.size, dtype.itemsize)
    # Most weights are told from a splat by their ends, without a look at the rest.
    is_splat = flat.size and (rows[0] == rows[-1]).all() and (rows == rows[0]).all()
    return flat[:1] if is_splat else flat


def _suits_blob(type: Type) -> bool:
    """Whether MLIR can translate such a blob to LLVM, which has raw arrays of these types only."""
    element = type.element
    if isinstance(element, FloatType):
        return element.name in ("f16", "bf16", "f32", "f64")
    return isinstance(element, IntegerType) and element.bitwidth in (8, 16, 32, 64)
