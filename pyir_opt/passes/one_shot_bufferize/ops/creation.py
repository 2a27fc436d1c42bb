"""Ops that compute each element of a buffer: by a fill, by copies or in a loop nest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import TYPE_CHECKING

from pyir_opt.dialects import arith, linalg, memref, scf, tensor
from pyir_opt.dialects.builders import build_constant
from pyir_opt.dialects.mixed import Mixed, merge
from pyir_opt.ir import (
    INDEX,
    TRUE,
    AffineMap,
    Block,
    ElementsAttr,
    OpDef,
    Operation,
    Region,
    Value,
    VectorType,
    constant_of,
    traits,
)
from pyir_opt.passes.one_shot_bufferize.ops.table import converts

if TYPE_CHECKING:
    from pyir_opt.passes.one_shot_bufferize.functions import FunctionConverter as Converter


def _for_each_element(
    c: Converter,
    op: Operation,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    compute: Callable[[Sequence[Value]], Sequence[Value]],
) -> None:
    """Builds a `linalg.generic` over buffers of one shape. `compute` builds its body."""
    buffers = [*inputs, *outputs]
    rank, body = buffers[0].type.rank, Block(buffer.type.element for buffer in buffers)
    maps = [AffineMap.identity(rank)] * len(buffers)
    attrs = linalg.generic_attrs(maps, [linalg.PARALLEL] * rank, len(inputs))
    c.rw.build(linalg.generic, inputs, outputs, attrs=attrs, regions=[Region(body)])
    c.rw.at_end(body)
    results = compute(body.args[: len(inputs)])
    c.rw.at_end(body).build(linalg.yield_, results)
    c.rw.before(op)


def _position(c: Converter, rank: int) -> list[Value]:
    """In such a body, the indices of the current element."""
    return [c.rw.build(linalg.index, attrs=[linalg.DIM(axis)]).result for axis in range(rank)]


def _tabulate(
    c: Converter, op: Operation, buffer: Value, element: Callable[[list[Value]], Value]
) -> Sequence[Value]:
    """Fills the buffer with a function of the position."""
    _for_each_element(c, op, [], [buffer], lambda _: [element(_position(c, buffer.type.rank))])
    return [buffer]


def _fill(c: Converter, op: Operation, buffer: Value, scalar: Value) -> Sequence[Value]:
    if isinstance(scalar.type, VectorType):
        _for_each_element(c, op, [], [buffer], lambda _: [scalar])
    else:
        c.rw.build(linalg.fill, [scalar], [buffer])
    return [buffer]


def _allocate_result(c: Converter, op: Operation) -> Value:
    """For an op that has an operand for each `?` in its result."""
    type = op.result.type
    return c.memory.allocate(type, merge(type.shape, op[tensor.DYNAMIC_SIZES]))


def elementwise(c: Converter, op: Operation) -> Sequence[Value]:
    buffers = []
    for result in op.results:
        if result in c.placement.destinations:
            buffers.append(op.operands[c.placement.destinations[result]])
        else:
            buffers.append(c.memory.allocate(result.type, c.memory.extents(op.operands[0])))

    def compute(elements: Sequence[Value]) -> Sequence[Value]:
        types = [type.element for type in op.result_types]
        return c.rw.insert(Operation(op.defn, elements, types, op.attrs, origin=op.origin)).results

    _for_each_element(c, op, op.operands, buffers, compute)
    return buffers


@converts("tensor.bitcast")
def _bitcast(c: Converter, op: Operation) -> Sequence[Value]:
    source, type = op[tensor.SOURCE], op.result.type
    new = c.memory.allocate(type, c.memory.extents(source))
    _for_each_element(
        c, op, [source], [new], lambda x: c.rw.build(arith.bitcast, x, types=[type.element]).results
    )
    return [new]


@converts("tensor.empty")
def _empty(c: Converter, op: Operation) -> Sequence[Value]:
    return [_allocate_result(c, op)]


@converts("ub.poison")
def _poison(c: Converter, op: Operation) -> Sequence[Value]:
    return [c.memory.allocate(op.result.type, merge(op.result.type.shape, ()))]


@converts("arith.constant")
def _constant(c: Converter, op: Operation) -> Sequence[Value]:
    elements = constant_of(op.result)
    assert isinstance(elements, ElementsAttr)
    return [c.memory.constant(elements, op)]


@converts("tensor.splat")
def _splat(c: Converter, op: Operation) -> Sequence[Value]:
    return _fill(c, op, _allocate_result(c, op), op[tensor.SCALAR])


@converts("tensor.from_elements")
def _from_elements(c: Converter, op: Operation) -> Sequence[Value]:
    shape = [extent or 0 for extent in op.result.type.shape]
    new = c.memory.allocate(op.result.type, [*shape])
    indices = [c.memory.index(n) for n in range(max(shape, default=0) if op.operands else 0)]
    for scalar, position in zip(op.operands, product(*(indices[:n] for n in shape)), strict=True):
        c.rw.build(memref.store, scalar, new, position)
    return [new]


@converts("tensor.generate")
def _generate(c: Converter, op: Operation) -> Sequence[Value]:
    return _tabulate(c, op, _allocate_result(c, op), lambda at: c.rw.inline_body(op.body, at)[0])


def _add(c: Converter, a: int | Value, b: int | Value) -> int | Value:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    if 0 in (a, b):
        return a or b
    return _compute(c, arith.addi, a, b)


def _compute(c: Converter, defn: OpDef, *operands: int | Value) -> Value:
    return c.rw.build(defn, *map(c.memory.index, operands)).result


def _copy_into(c: Converter, part: Value, sizes: Mixed, whole: Value, offsets: Mixed) -> None:
    if 0 not in sizes:
        c.memory.copy(part, c.memory.subview(whole, [offsets, sizes, [1] * len(sizes)]))


@converts("tensor.concat")
def _concat(c: Converter, op: Operation) -> Sequence[Value]:
    axis, each = op[tensor.DIM], [c.memory.extents(part) for part in op.operands]
    starts: Mixed = [0]
    for sizes in each:
        starts.append(_add(c, starts[-1], sizes[axis]))
    new = c.memory.allocate(op.result.type, [*each[0][:axis], starts[-1], *each[0][axis + 1 :]])
    for part, sizes, start in zip(op.operands, each, starts, strict=False):
        _copy_into(c, part, sizes, new, [start if i == axis else 0 for i in range(len(sizes))])
    return [new]


@converts("tensor.pad")
def _pad(c: Converter, op: Operation) -> Sequence[Value]:
    source, (low, high) = op[tensor.SOURCE], tensor.padding(op)
    sizes = c.memory.extents(source)
    padded = [_add(c, _add(c, n, a), b) for n, a, b in zip(sizes, low, high, strict=True)]
    new = c.memory.allocate(op.result.type, padded)
    *steps, end = op.body.ops
    if (
        all(step.defn.traits & traits.CONSTANT for step in steps)
        and end.operands[0] not in op.body.args
    ):
        for step in steps:
            c.rw.move(step)
        _fill(c, op, new, end.operands[0])
        _copy_into(c, source, sizes, new, low)
        return [new]

    def element(position: list[Value]) -> Value:
        """The region runs only on the border, since it may be undefined elsewhere."""
        inner = [_compute(c, arith.subi, i, start) for i, start in zip(position, low, strict=True)]
        inside, border = Block(), Block()
        types, regions = [source.type.element], [Region(inside), Region(border)]
        condition = _is_below(c, inner, sizes)
        choice = c.rw.insert(
            Operation(scf.if_, [condition], types, regions=regions, origin=op.origin)
        )
        c.rw.at_end(inside).build(scf.yield_, [_load(c, source, inner)])
        c.rw.at_end(border).build(scf.yield_, c.rw.inline_body(op.body, position))
        return choice.result

    return _tabulate(c, op, new, element)


def _load(c: Converter, buffer: Value, indices: Sequence[Value]) -> Value:
    return c.rw.build(memref.load, buffer, indices).result


def _is_below(c: Converter, indices: Sequence[Value], extents: Mixed) -> Value:
    """Whether the indices are in bounds. A negative one is a huge unsigned number."""
    holds, below = build_constant(c.rw, TRUE), [arith.CMPI_PREDICATE("ult")]
    for index, extent in zip(indices, extents, strict=True):
        fits = c.rw.build(arith.cmpi, index, c.memory.index(extent), attrs=below).result
        holds = _compute(c, arith.andi, holds, fits)
    return holds


def _addressed(
    c: Converter, op: Operation, axes: Sequence[int], rank: int, position: list[Value]
) -> list[Value]:
    """Where an element of the slices of a gather or a scatter lies, in a whole of this rank."""
    coordinates = op[tensor.COORDINATES]
    row, rest = position[: coordinates.type.rank - 1], position[coordinates.type.rank - 1 :]
    if len(rest) == rank:
        rest = [index for axis, index in enumerate(rest) if axis not in axes]
    for column, axis in enumerate(axes):
        index = _load(c, coordinates, [*row, c.memory.index(column)])
        if index.type is not INDEX:
            index = c.rw.build(arith.index_cast, index, types=[INDEX]).result
        rest.insert(axis, index)
    return rest


@converts("tensor.gather")
def _gather(c: Converter, op: Operation) -> Sequence[Value]:
    source, axes, type = op[tensor.SOURCE], op[tensor.GATHER_DIMS], op.result.type
    rows, whole = c.memory.extents(op[tensor.COORDINATES])[:-1], c.memory.extents(source)
    keeps_axes = type.rank == len(rows) + len(whole)
    rest = [1 if i in axes else n for i, n in enumerate(whole) if keeps_axes or i not in axes]
    new = c.memory.allocate(type, rows + rest)
    return _tabulate(
        c, op, new, lambda at: _load(c, source, _addressed(c, op, axes, len(whole), at))
    )


@converts("tensor.scatter")
def _scatter(c: Converter, op: Operation) -> Sequence[Value]:
    """It has no destination in the sense of `ties`, so it starts from a copy."""
    slices, new = op[tensor.SOURCE], c.memory.duplicate(op[tensor.DEST])
    c.rw.remark(op, f"copies {op[tensor.DEST]!r}: a scatter gives a new tensor")

    def store(elements: Sequence[Value]) -> Sequence[Value]:
        position = _position(c, slices.type.rank)
        indices = _addressed(c, op, op[tensor.SCATTER_DIMS], new.type.rank, position)
        return c.rw.build(memref.store, elements[0], new, indices).results

    _for_each_element(c, op, [slices], [], store)
    return [new]


@converts("linalg.pack")
def _pack(c: Converter, op: Operation) -> Sequence[Value]:
    """`linalg.pack` and `linalg.unpack` take only tensors, so each becomes a loop nest."""
    plain, packed, padding = op[linalg.SOURCE], op[linalg.DEST], op[linalg.PADDING_VALUE]
    sizes, tiles = c.memory.extents(plain), merge(op[linalg.TILES], op[linalg.DYNAMIC_TILES])
    order = op[linalg.OUTER_ORDER] or range(len(sizes))

    def element(position: list[Value]) -> Value:
        indices = [position[order.index(axis)] for axis in range(len(sizes))]
        for axis, tile, inner in zip(
            op[linalg.TILED_AXES], tiles, position[len(sizes) :], strict=True
        ):
            indices[axis] = _compute(
                c, arith.addi, _compute(c, arith.muli, indices[axis], tile), inner
            )
        if not padding:
            return _load(c, plain, indices)
        # Past the edge it loads the first element, which exists if there is any tile.
        is_inside, zero = _is_below(c, indices, sizes), c.memory.index(0)
        indices = [_compute(c, arith.select, is_inside, index, zero) for index in indices]
        return _compute(c, arith.select, is_inside, _load(c, plain, indices), padding)

    return _tabulate(c, op, packed, element)


@converts("linalg.unpack")
def _unpack(c: Converter, op: Operation) -> Sequence[Value]:
    tiles = merge(op[linalg.TILES], op[linalg.DYNAMIC_TILES])

    def element(position: list[Value]) -> Value:
        inner = []
        for axis, tile in zip(op[linalg.TILED_AXES], tiles, strict=True):
            inner.append(_compute(c, arith.remui, position[axis], tile))
            position[axis] = _compute(c, arith.divui, position[axis], tile)
        outer = [position[axis] for axis in op[linalg.OUTER_ORDER] or range(len(position))]
        return _load(c, op[linalg.SOURCE], outer + inner)

    return _tabulate(c, op, op[linalg.DEST], element)
