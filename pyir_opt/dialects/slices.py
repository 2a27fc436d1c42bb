"""The offsets, sizes and strides that give a slice, of a tensor or of a memref."""

from __future__ import annotations

from pyir_opt.dialects.dims import is_extent
from pyir_opt.dialects.folds import Known
from pyir_opt.dialects.mixed import STATIC_PART, Mixed, check_mixed, merge
from pyir_opt.dialects.numeric import Undefined
from pyir_opt.dialects.shaped import DYNAMIC_SIZES
from pyir_opt.ir import INDEX, Key, Operands, Operation, Shape, Type, Value, require
from pyir_opt.ir.extents import Extents, Sizes

OFFSETS = Key("static_offsets", STATIC_PART)
SIZES = Key("static_sizes", STATIC_PART)
STRIDES = Key("static_strides", STATIC_PART)
SLICE_KEYS = (OFFSETS, SIZES, STRIDES)

BOUNDS = (Operands("offsets", INDEX), DYNAMIC_SIZES, Operands("strides", INDEX))
BOUNDS_FORMAT = (
    "`` custom<DynamicIndexList>($offsets, $static_offsets) "
    "custom<DynamicIndexList>($sizes, $static_sizes) "
    "custom<DynamicIndexList>($strides, $static_strides)"
)


def slice_bounds(op: Operation) -> list[Mixed]:
    """The offsets, the sizes and the strides."""
    return [merge(op[key], op[group]) for key, group in zip(SLICE_KEYS, BOUNDS, strict=True)]


def has_static_bounds(op: Operation) -> bool:
    return None not in op[OFFSETS] + op[SIZES] + op[STRIDES]


def covers(op: Operation, known: Known, whole: Value) -> bool:
    """Whether the slice is plainly all of a tensor or a memref."""
    offsets, sizes, strides = slice_bounds(op)
    if any(offsets) or any(stride != 1 for stride in strides):
        return False
    return all(is_extent(size, known, whole, axis) for axis, size in enumerate(sizes))


def kept_axes(sizes: Shape, shape: Shape) -> list[int] | None:
    """The positions of the sizes that a slice of this shape keeps. It may drop sizes of 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and shape[len(kept)] == size:
            kept.append(axis)
        elif size != 1:
            return None
    return kept if len(kept) == len(shape) else None


def slice_shape(op: Operation, part: Type, e: Extents) -> Sizes:
    sizes = e.sizes(merge(op[SIZES], op[DYNAMIC_SIZES]))
    return [sizes[axis] for axis in kept_axes(op[SIZES], part.shape) or ()]


def slice_range(extent: int, offset: int, size: int, stride: int) -> slice:
    """The slice along one axis. Raises `Undefined` if it does not fit."""
    if size == 0:
        return slice(0, 0)
    last = offset + (size - 1) * stride
    if size < 0 or not (0 <= offset < extent and 0 <= last < extent) or (size > 1 and not stride):
        raise Undefined(f"the slice [{offset}] [{size}] [{stride}] does not fit in {extent}")
    stop = last + (-1 if stride < 0 else 1)
    return slice(offset, None if stop < 0 else stop, stride or 1)


def check_bounds_lists(op: Operation, offsets: int, rank: int) -> None:
    """The op has that many offsets, and a size and a stride for each axis."""
    lists = zip(("offset", "size", "stride"), SLICE_KEYS, BOUNDS, strict=True)
    for what, key, dynamic in lists:
        check_mixed(what, op[key], op[dynamic], offsets if key is OFFSETS else rank)
        least = 0 if key is STRIDES else min((n or 0 for n in op[key]), default=0)
        require(least >= 0, f"expected {what}s to be non-negative, but got {least}")


def check_static_bounds(op: Operation, shape: Shape) -> None:
    axes = zip(shape, op[OFFSETS], op[SIZES], op[STRIDES], strict=True)
    for axis, (extent, offset, size, stride) in enumerate(axes):
        if extent is None or offset is None:
            continue
        require(offset < extent, f"offset {axis} is out-of-bounds: {offset} >= {extent}")
        if size is not None and stride is not None:
            last = offset + (size - 1) * stride
            overrun = f"slice along dimension {axis} runs out-of-bounds: {last} >= {extent}"
            require(last < extent, overrun)
