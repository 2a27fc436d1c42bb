"""`linalg.pack` and `linalg.unpack`: a tensor cut into tiles, which become its innermost axes."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.dims import is_extent, source_of_extent
from pyir_opt.dialects.folds import Folded, Known, folds
from pyir_opt.dialects.linalg.definition import dialect
from pyir_opt.dialects.mixed import STATIC_PART, merge
from pyir_opt.dialects.numeric import Array, Undefined, actual_shape, np
from pyir_opt.ir import (
    IGNORED_OPERANDS,
    INDEX,
    Key,
    Operand,
    Operands,
    Operation,
    OptionalOperand,
    Result,
    TensorType,
    TypeOf,
    Value,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR
from pyir_opt.ir.effects import MayBeUndefined, Writes
from pyir_opt.ir.extents import Extents, Sizes, as_sizes, equal_shapes, static_shape
from pyir_opt.ir.keys import INT64_ARRAY

OUTER_ORDER: Key[tuple[int, ...]] = Key("outer_dims_perm", INT64_ARRAY, ())
TILED_AXES = Key("inner_dims_pos", INT64_ARRAY)
TILES = Key("static_inner_tiles", STATIC_PART)

SOURCE, DEST = Operand("source", A_RANKED_TENSOR), Operand("dest", A_RANKED_TENSOR)
PADDING_VALUE = OptionalOperand("padding_value")
DYNAMIC_TILES = Operands("inner_tiles", INDEX)

_RESULT = Result("result", TypeOf(DEST))
_KEYS = (OUTER_ORDER, TILED_AXES, TILES)
_TILING_FORMAT = (
    "(`outer_dims_perm` `=` $outer_dims_perm^)? `inner_dims_pos` `=` $inner_dims_pos "
    "`inner_tiles` `=` custom<DynamicIndexList>($inner_tiles, $static_inner_tiles) "
    "`into` $dest attr-dict `:` type($source) `->` type($dest)"
)


def _packed_shape(op: Operation, shape: Sizes, tiles: Sizes) -> Sizes:
    outer = list(shape)
    for axis, tile in zip(op[TILED_AXES], tiles, strict=True):
        outer[axis] = (shape[axis] + tile - 1) // tile
    return [*(outer[axis] for axis in op[OUTER_ORDER] or range(len(shape))), *tiles]


def _plain_and_packed(op: Operation) -> tuple[Value, Value]:
    return (op[SOURCE], op[DEST]) if op.defn is pack else (op[DEST], op[SOURCE])


def _shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    plain, packed = map(e.shape, _plain_and_packed(op))
    tiles = e.sizes(merge(op[TILES], op[DYNAMIC_TILES]))
    for tile in tiles:
        e.at_least(tile, 1, "a tile")
    equal_shapes(packed, _packed_shape(op, plain, tiles), e)
    return [e.shape(op[DEST])]


def _tiled_indices(op: Operation, plain: Array, packed: Array) -> tuple[Array, ...]:
    """Where in the packed tensor each element of the plain one is."""
    outer: list[Array] = list(np.indices(plain.shape, sparse=True))
    inner = []
    for axis, tile in zip(op[TILED_AXES], packed.shape[plain.ndim :], strict=True):
        inner.append(outer[axis] % tile)
        outer[axis] = outer[axis] // tile
    return (*(outer[axis] for axis in op[OUTER_ORDER] or range(plain.ndim)), *inner)


@dialect.op(
    "pack",
    operands=[SOURCE, DEST, PADDING_VALUE, DYNAMIC_TILES],
    results=[_RESULT],
    attrs=_KEYS,
    effects=[Writes(DEST), MayBeUndefined()],
    shapes=_shapes,
    format="$source (`padding_value` `(` $padding_value^ `:` type($padding_value) `)`)? "
    + _TILING_FORMAT,
    result_hint="pack",
)
def pack(op: Operation, source: Array, dest: Array, *rest: Array) -> Array:
    """Cuts axes into tiles, and pads the tiles that are not full."""
    actual_shape(op, source, dest, *rest)
    if not op[PADDING_VALUE] and source.size != dest.size:
        raise Undefined("a tile is not full, and there is no padding value")
    packed = np.full_like(dest, rest[0] if op[PADDING_VALUE] else 0)
    packed[_tiled_indices(op, source, dest)] = source
    return packed


@dialect.op(
    "unpack",
    operands=[SOURCE, DEST, DYNAMIC_TILES],
    results=[_RESULT],
    attrs=_KEYS,
    effects=[Writes(DEST), MayBeUndefined()],
    shapes=_shapes,
    format=f"$source {_TILING_FORMAT}",
    result_hint="unpack",
)
def unpack(op: Operation, source: Array, dest: Array, *sizes: Array) -> Array:
    """Joins tiles into the axes that they were cut from, less any padding."""
    actual_shape(op, source, dest, *sizes)
    return np.asarray(source[_tiled_indices(op, dest, source)])


IGNORED_OPERANDS.on(pack, unpack)(DEST.positions)


def has_full_tiles(op: Operation) -> bool:
    """Whether the types show that the packed tensor has no padding."""
    plain = _plain_and_packed(op)[0].type.shape
    tiled = [(plain[axis], tile) for axis, tile in zip(op[TILED_AXES], op[TILES], strict=True)]
    return all(tile == 1 or (tile and n is not None and n % tile == 0) for n, tile in tiled)


def _tiling(op: Operation) -> tuple[object, ...]:
    order = op[OUTER_ORDER] or range(_plain_and_packed(op)[0].type.rank)
    return tuple(order), op[TILED_AXES], merge(op[TILES], op[DYNAMIC_TILES])


@folds(pack, unpack)
def _repack_splat(op: Operation, known: Known, source: Value, *rest: Value) -> Folded:
    """A splat, packed or unpacked -> a splat, unless it is padded with another number"""
    number, padding = known.splat(source), op[PADDING_VALUE] if op.defn is pack else None
    return None if padding and known.splat(padding) is not number else number


@folds(pack)
def _cancel_unpack(op: Operation, known: Known, source: Value, *rest: Value) -> Folded:
    """pack(unpack(x)) -> x, if no tile is padded"""
    inner = source.made_by(unpack)
    return (
        inner[SOURCE] if inner and not op[PADDING_VALUE] and _tiling(inner) == _tiling(op) else None
    )


@folds(unpack)
def _cancel_pack(op: Operation, known: Known, source: Value, dest: Value, *tiles: Value) -> Folded:
    """unpack(pack(x)) -> x, if it is known to take back as many elements as were packed"""
    inner = source.made_by(pack)
    if not inner or _tiling(inner) != _tiling(op):
        return None
    for axis in op[TILED_AXES]:
        extent = source_of_extent(dest, axis) or (dest, axis)
        if isinstance(extent, tuple):
            is_same = extent == (inner[SOURCE], axis) or dest is inner[SOURCE]
        else:
            is_same = is_extent(extent, known, inner[SOURCE], axis)
        if not is_same:
            return None
    return inner[SOURCE]


def _are_axes(axes: Sequence[int], rank: int) -> bool:
    return len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)


@pack.checks_types
@unpack.checks_types
def _check_tiling(op: Operation) -> None:
    plain, packed = (value.type for value in _plain_and_packed(op))
    order, axes, tiles = op[OUTER_ORDER], op[TILED_AXES], op[TILES]
    dynamic = tiles.count(None)
    require(len(op[DYNAMIC_TILES]) == dynamic, f"expected {dynamic} dynamic tile values")
    require(0 not in tiles, "invalid zero tile factor")
    require(_are_axes(axes, plain.rank), "invalid inner_dims_pos vector")
    require(_are_axes(order, plain.rank), "invalid outer_dims_perm vector")
    require(len(order) in (0, plain.rank), "outer_dims_perm must be a permutation or empty")
    require(
        len(tiles) <= plain.rank,
        "tiling factors must be less than or equal to the input rank for pack or output rank "
        "for unpack",
    )
    require(len(tiles) == len(axes), "tiling factors must equal the number of dimensions to tile")
    require(
        packed.rank == plain.rank + len(tiles),
        "packed rank != (unpacked rank + num tiling factors), "
        f"got {packed.rank} != {plain.rank + len(tiles)}",
    )
    require(
        packed.shape[plain.rank :] == tiles,
        "mismatch in inner tile sizes specified and shaped of tiled dimension in the packed type",
    )
    shape = static_shape(_packed_shape(op, as_sizes(plain.shape), as_sizes(tiles)))
    expected = TensorType(shape, plain.element)
    require(
        compatible_shapes(expected, packed),
        f"expected '{expected}' for the packed domain value, got '{packed}'",
    )


@pack.checks_types
def _check_padding(op: Operation) -> None:
    source, dest = op[SOURCE], op[DEST]
    if padding := op[PADDING_VALUE]:
        wanted, found = source.type.element, padding.type
        require(found is wanted, f"expected padding_value has '{wanted}' but got: '{found}'")
        return
    order = op[OUTER_ORDER] or range(source.type.rank)
    for axis, tile in zip(op[TILED_AXES], op[TILES], strict=True):
        divisor = tile or dest.type.shape[order.index(axis)] or 1
        require(
            (source.type.shape[axis] or 0) % divisor == 0,
            "invalid tile factor or output size provided. Only full tiles are supported when "
            "padding_value is not set",
        )
