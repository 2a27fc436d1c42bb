"""`linalg.pack` and `linalg.unpack`: a tensor cut into tiles, which become its innermost axes."""

from __future__ import annotations

from collections.abc import Sequence

from pyir_opt.dialects.linalg.definition import dialect, second_operand
from pyir_opt.dialects.mixed import STATIC_PART, MixedNames, merge, read_mixed, spell_mixed
from pyir_opt.dialects.numeric import Array, Undefined, np
from pyir_opt.ir import (
    IGNORED_OPERANDS,
    DictAttr,
    Key,
    Operation,
    Shape,
    TensorType,
    Type,
    compatible_shapes,
    require,
)
from pyir_opt.ir.constraints import A_RANKED_TENSOR, AN_INDEX, ANY
from pyir_opt.ir.effects import MayBeUndefined, Writes
from pyir_opt.ir.keys import INT64_ARRAY
from pyir_opt.syntax import Draft, Form, Name, Printer, TypedValues

OUTER_ORDER: Key[tuple[int, ...]] = Key("outer_dims_perm", INT64_ARRAY, ())
TILED_AXES = Key("inner_dims_pos", INT64_ARRAY)
TILES = Key("static_inner_tiles", STATIC_PART)

_KEYS = (OUTER_ORDER, TILED_AXES, TILES)


class PackForm(Form):
    terminal = "LINALG_PACK"

    def read(
        self,
        op: Draft,
        source: Name,
        padding: TypedValues | None,
        tiling: tuple[list[int] | None, list[int], MixedNames],
        dest: Name,
        attrs: DictAttr | None,
        source_type: Type,
        dest_type: Type,
    ) -> None:
        order, axes, tiles = tiling
        op.use([source], source_type)
        op.use([dest], dest_type)
        if op.defn is pack:
            op.use_typed(padding)
        else:
            require(padding is None, "expected 'inner_dims_pos'")
        op.add_attrs(attrs)
        read_mixed(op, TILES, tiles)
        op.set(TILED_AXES(tuple(axes)))
        if order is not None:
            op.set(OUTER_ORDER(tuple(order)))
        op.types = [dest_type]

    def write(self, op: Operation, p: Printer) -> str:
        (source,), (dest,), *paddings, tiles = op.operand_groups()
        text = f" {source.name}"
        if any(paddings):
            text += f" padding_value({p.typed_values(paddings[0])})"
        if OUTER_ORDER.name in op.attrs.by_name:
            text += f" outer_dims_perm = {list(op[OUTER_ORDER])}"
        text += f" inner_dims_pos = {list(op[TILED_AXES])}"
        text += f" inner_tiles = [{spell_mixed(merge(op[TILES], tiles))}] into {dest.name}"
        return f"{text}{p.attrs(op, *_KEYS)} : {p.show(source.type)} -> {p.show(dest.type)}"


def _packed_shape(op: Operation, shape: Shape, tiles: Sequence[int | None]) -> Shape:
    outer = list(shape)
    for axis, tile in zip(op[TILED_AXES], tiles, strict=True):
        extent = shape[axis]
        outer[axis] = None if extent is None or tile is None else -(-extent // tile)
    return (*(outer[axis] for axis in op[OUTER_ORDER] or range(len(shape))), *tiles)


def _tiled_indices(
    op: Operation, plain: Array, packed: Array, sizes: Sequence[Array]
) -> list[Array]:
    """Where in the packed tensor each element of the plain one is."""
    tiles = merge(op[TILES], map(int, sizes))
    if min(tiles, default=1) < 1 or _packed_shape(op, plain.shape, tiles) != packed.shape:
        raise Undefined(f"tiles of {tiles} do not take {list(plain.shape)} to {list(packed.shape)}")
    outer: list[Array] = list(np.indices(plain.shape, sparse=True))
    inner = []
    for axis, tile in zip(op[TILED_AXES], tiles, strict=True):
        inner.append(outer[axis] % tile)
        outer[axis] = outer[axis] // tile
    return [outer[axis] for axis in op[OUTER_ORDER] or range(plain.ndim)] + inner


@dialect.op(
    "pack",
    effects=[Writes(second_operand), MayBeUndefined()],
    operands=[A_RANKED_TENSOR, A_RANKED_TENSOR, ANY.optional, AN_INDEX.many],
    results=[A_RANKED_TENSOR],
    attrs=_KEYS,
    form=PackForm(),
    result_hint="pack",
)
def pack(op: Operation, source: Array, dest: Array, *rest: Array) -> Array:
    """Cuts axes into tiles, and pads the tiles that are not full."""
    padded = len(op.operand_groups()[2])
    indices = _tiled_indices(op, source, dest, rest[padded:])
    if not padded and source.size != dest.size:
        raise Undefined("a tile is not full, and there is no padding value")
    packed = np.full_like(dest, rest[0] if padded else 0)
    packed[tuple(indices)] = source
    return packed


@dialect.op(
    "unpack",
    effects=[Writes(second_operand), MayBeUndefined()],
    operands=[A_RANKED_TENSOR, A_RANKED_TENSOR, AN_INDEX.many],
    results=[A_RANKED_TENSOR],
    attrs=_KEYS,
    form=PackForm(),
    result_hint="unpack",
)
def unpack(op: Operation, source: Array, dest: Array, *sizes: Array) -> Array:
    """Joins tiles into the axes that they were cut from, less any padding."""
    return np.asarray(source[tuple(_tiled_indices(op, dest, source, sizes))])


IGNORED_OPERANDS.on(pack, unpack)(second_operand)


def _are_axes(axes: Sequence[int], rank: int) -> bool:
    return len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)


@pack.checks_types
@unpack.checks_types
def _check_tiling(op: Operation) -> None:
    source, dest = op.operand_types[:2]
    plain, packed = (source, dest) if op.defn is pack else (dest, source)
    order, axes, tiles = op[OUTER_ORDER], op[TILED_AXES], op[TILES]
    require(op.result.type is dest, "failed to verify that result type matches type of dest")
    dynamic = tiles.count(None)
    require(len(op.operand_groups()[-1]) == dynamic, f"expected {dynamic} dynamic tile values")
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
    expected = TensorType(_packed_shape(op, plain.shape, tiles), plain.element)
    require(
        compatible_shapes(expected, packed),
        f"expected '{expected}' for the packed domain value, got '{packed}'",
    )


@pack.checks_types
def _check_padding(op: Operation) -> None:
    (source,), (dest,), padding, _ = op.operand_groups()
    if padding:
        wanted, found = source.type.element, padding[0].type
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
