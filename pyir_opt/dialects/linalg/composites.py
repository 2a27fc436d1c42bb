"""The ops that stand for several loop nests: `softmax`, and the steps of a Winograd convolution.

Each of those three steps multiplies tiles by a matrix from both sides.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pyir_opt.dialects.arith.numbers import rounded, widened
from pyir_opt.dialects.axes import Axes, ShapeOf, in_order
from pyir_opt.dialects.linalg.definition import (
    INIT,
    INPUT,
    TENSOR_RESULTS,
    check_destinations,
    dialect,
)
from pyir_opt.dialects.linalg.view import A_SHAPED
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported, actual_extents, np
from pyir_opt.ir import (
    I32,
    IGNORED_OPERANDS,
    AnyMemRefType,
    Constraint,
    Extent,
    FloatType,
    Key,
    Operation,
    Result,
    Shape,
    TensorType,
    Type,
    VectorType,
    compatible_shapes,
    require,
)
from pyir_opt.ir.effects import MayBeUndefined, Reads, Writes
from pyir_opt.ir.extents import Extents, Sizes, equal_shapes, like_destinations
from pyir_opt.ir.keys import INT64, numbered_enum
from pyir_opt.ir.opdef import Meaning
from pyir_opt.ir.traits import COSTLY

DIMENSION = Key("dimension", INT64)

_INS_AND_OUTS = "`ins` `(` $inputs `:` type($inputs) `)` `outs` `(` $outputs `:` type($outputs) `)`"


@dialect.op(
    "softmax",
    COSTLY,
    operands=[INPUT.typed(A_SHAPED), INIT.typed(A_SHAPED)],
    results=[TENSOR_RESULTS],
    attrs=[DIMENSION],
    effects=[Reads(INPUT), Writes(INIT), MayBeUndefined()],
    format=f"attr-dict `dimension` `(` $dimension `)` {_INS_AND_OUTS} (`->` type($results)^)?",
    check_types=[check_destinations],
)
def softmax(op: Operation, x: Any, init: Any) -> list[Array]:
    """exp(x) / sum(exp(x)) along one axis."""
    type = op[INIT].type
    if not isinstance(type.element, FloatType) or isinstance(op[INPUT].type, VectorType):
        raise Unsupported("'linalg.softmax' on anything but tensors or memrefs of floats")
    actual_extents(op, [x, init])
    if isinstance(op[INPUT].type, AnyMemRefType):
        if not op.results and x.overlaps(init) and not x.is_same_view(init):
            raise Undefined("its operands overlap")
        x = x.read()
    if op.results:
        return [_softmax(x, op[DIMENSION], type)]
    init.write(_softmax(x, op[DIMENSION], type))
    return []


def _softmax(x: Array, axis: int, type: Type) -> Array:
    if not x.size:
        return x
    powers = rounded(np.exp(widened(x - x.max(axis, keepdims=True))), type)
    running_sums = np.add.accumulate(powers, axis)  # `np.sum` rounds by memory layout.
    return np.asarray(powers / running_sums.take([-1], axis))


@softmax.defines_shapes
def _softmax_shapes(op: Operation, e: Extents) -> Sequence[Sizes]:
    equal_shapes(e.shape(op[INPUT]), e.shape(op[INIT]), e)
    return like_destinations(op, e)


@softmax.defines_axes
def _softmax_axes(op: Operation, shape_of: ShapeOf) -> Axes | None:
    if not op.results:
        return None
    same = in_order(op.result.type.rank)
    return Axes("reduction", shape_of(op.result), [same, same], [same], (op[DIMENSION],))


@softmax.checks_types
def _check_softmax(op: Operation) -> None:
    input, init = op.operand_types
    alike = input.element is init.element
    require(alike, "failed to verify that input and output have same element type")
    require(compatible_shapes(input, init), "incompatible output shape")
    require(0 <= op[DIMENSION] < input.rank, "incorrect dimension specified")


@IGNORED_OPERANDS.on(softmax)
def _tensor_init(op: Operation) -> Sequence[int]:
    return INIT.positions(op) if op.results else ()


FMR = Key("fmr", numbered_enum(I32, ["F_2_3", "F_4_3", "F_2_5"]))
"""`F_m_r` computes `m` outputs at a time for a filter of size `r`."""


class _Matrix(NamedTuple):
    rows: str
    denominator: int = 1

    def along(self, x: Array, axis: int) -> Array:
        """The product with one axis, summed in order. An axis of extent 1 is left as it is."""
        if x.shape[axis] == 1:
            return x
        numerators = np.array([row.split() for row in self.rows.split(";")], float)
        matrix, x = (numerators / self.denominator).astype(x.dtype), np.moveaxis(x, axis, -1)
        if x.shape[-1] != matrix.shape[1]:
            raise Undefined(f"a tile has the extent {x.shape[-1]}")
        total = np.zeros((*x.shape[:-1], len(matrix)), x.dtype)
        for k in range(x.shape[-1]):
            total += matrix[:, k] * x[..., k, None]
        return np.moveaxis(total, -1, axis)

    def on_tiles(self, x: Array) -> Array:
        return self.along(self.along(x, 0), 1)


# The G, B^T and A^T of Lavin and Gray, at the points and with the scales that MLIR chooses.
_FILTER = {
    "F_2_3": _Matrix("-2 0 0; 1 -1 1; 1 1 1; 0 0 2", 2),
    "F_4_3": _Matrix("12 0 0; -4 4 -4; -4 -4 -4; 1 -2 4; 1 2 4; 0 0 12", 12),
    "F_2_5": _Matrix(
        "60 0 0 0 0; 10 -10 10 -10 10; -10 -10 -10 -10 -10; -16 8 -4 2 -1;1 2 4 8 16; 0 0 0 0 60",
        60,
    ),
}
_INPUT = {
    "F_2_3": _Matrix("-1 0 1 0; 0 -1 1 0; 0 1 1 0; 0 -1 0 1"),
    "F_4_3": _Matrix(
        "4 0 -5 0 1 0; 0 4 -4 -1 1 0; 0 -4 -4 1 1 0; 0 4 -2 -4 2 0; 0 -4 -2 4 2 0;0 4 0 -5 0 1", 16
    ),
    "F_2_5": _Matrix(
        "2 3 -4 -3 2 0; 0 2 1 -5 2 0; 0 -2 -5 -1 2 0; 0 4 -2 -4 2 0; 0 -2 -4 2 4 0;0 2 3 -4 -3 2",
        16,
    ),
}
_OUTPUT = {
    "F_2_3": _Matrix("1 1 1 0; 0 -1 1 1"),
    "F_4_3": _Matrix("4 8 8 4 4 0; 0 -8 8 -8 8 0; 0 8 8 16 16 0; 0 -8 8 -32 32 16"),
    "F_2_5": _Matrix("8 16 16 32 16 0; 0 -16 16 -16 32 8"),
}


def _transform_filter(op: Operation, filter: Array, init: Array) -> Array:
    return _FILTER[op[FMR]].on_tiles(filter.transpose(1, 2, 3, 0))


def _transform_input(op: Operation, image: Array, init: Array) -> Array:
    def places(tile: int, count: int, extent: int) -> Array:
        stride = 1 if tile == 1 else _sizes(op)[0]
        if (count - 1) * stride + tile > extent:
            raise Undefined("the tiles reach past the image")
        return np.add.outer(np.arange(tile), stride * np.arange(count))

    rows, columns = map(places, init.shape[:2], init.shape[2:4], image.shape[1:3])
    tiles = image.transpose(1, 2, 0, 3)[rows[:, None, :, None], columns[None, :, None, :]]
    return _INPUT[op[FMR]].on_tiles(tiles)


def _transform_output(op: Operation, tiles: Array, init: Array) -> Array:
    parts = _OUTPUT[op[FMR]].on_tiles(tiles).transpose(4, 2, 0, 3, 1, 5)
    batch, rows, height, columns, width, filters = parts.shape
    image = parts.reshape(batch, rows * height, columns * width, filters)
    return np.add(_fitting(image, init), init)


def _fitting(result: Array, init: Array) -> Array:
    if result.shape != init.shape:
        raise Undefined(f"the result has the shape {list(result.shape)}, unlike its destination")
    return result


def _sizes(op: Operation) -> list[int]:
    """Returns the `m` and the `r` of the op's `F_m_r`."""
    return [int(size) for size in op[FMR].split("_")[1:]]


def _filter_shape(shape: Shape, init: Shape, m: int, r: int) -> Shape:
    filters, height, width, channels = shape
    for name, extent in (("height", height), ("width", width)):
        require(extent in (r, 1), f"expect filter {name} either equals to r or 1")
    require(r in (height, width), "expect either filter height or width equals to r")
    return (*(m + r - 1 if extent == r else 1 for extent in (height, width)), channels, filters)


def _input_shape(shape: Shape, init: Shape, m: int, r: int) -> Shape:
    def tiling(extent: Extent, tile: Extent) -> tuple[Extent, Extent]:
        if extent is None:
            return m + r - 1, None
        return (1, extent) if tile == 1 else (m + r - 1, max(extent - r + 1, 0) // m)

    batch, height, width, channels = shape
    tiles, counts = zip(tiling(height, init[0]), tiling(width, init[1]), strict=True)
    return (*tiles, *counts, batch, channels)


def _output_shape(shape: Shape, init: Shape, m: int, r: int) -> Shape:
    def extent(name: str, tile: Extent, count: Extent) -> Extent:
        if tile is None or count is None:
            return None
        require(tile in (1, m + r - 1), f"expect input {name} equals to input tile size")
        return count if tile == 1 else m * count

    return shape[4], extent("height", *shape[0:4:2]), extent("width", *shape[1:4:2]), shape[5]


def _of_rank(rank: int) -> Constraint:
    def accepts(type: Type) -> bool:
        return isinstance(type, TensorType) and type.rank == rank

    return Constraint(f"{rank}D tensor of any type values", accepts)


def _declare_winograd(
    what: str,
    ranks: tuple[int, int],
    expected: Callable[[Shape, Shape, int, int], Shape],
    transform: Meaning,
) -> None:
    def meaning(op: Operation, x: Array, init: Array) -> Array:
        if not isinstance(op.result.type.element, FloatType):
            raise Unsupported(f"'{op.name}' on anything but floats")
        return _fitting(transform(op, x, init), init)

    def check_shapes(op: Operation) -> None:
        input, init = op.operand_types
        names = f"{{{'value' if what == 'output' else what}, output}}"
        same = input.element is init.element
        require(same, f"failed to verify that all of {names} have same element type")
        wanted = TensorType(expected(input.shape, init.shape, *_sizes(op)), init.element)
        require(compatible_shapes(wanted, init), "the output shape is not expected")

    input, init = map(_of_rank, ranks)
    defn = dialect.declare(
        f"winograd_{what}_transform",
        f"Transforms the {what} of a Winograd convolution.",
        operands=[INPUT.typed(input), INIT.typed(init)],
        results=[Result("result", init)],
        attrs=[FMR],
        effects=[Writes(INIT), MayBeUndefined()],
        format=f"attr-dict `fmr` `(` $fmr `)` {_INS_AND_OUTS} `->` type($result)",
        check_types=[check_destinations, check_shapes],
    )
    defn.meaning = meaning


_declare_winograd("filter", (4, 4), _filter_shape, _transform_filter)
_declare_winograd("input", (4, 6), _input_shape, _transform_input)
_declare_winograd("output", (6, 4), _output_shape, _transform_output)
