"""The form on memrefs of each op that does not pass control on.

A conversion gets an op whose tensor operands have been replaced by their buffers already. It builds
before the op, and returns a value for each result. It may write to any destination, since `copies`
has seen to those that were still needed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING

from pyir_opt.analysis.bufferization.slices import box_of, takes_everything
from pyir_opt.analysis.bufferization.ties import is_elementwise
from pyir_opt.dialects import arith, bufferization, linalg, memref, scf, tensor
from pyir_opt.dialects.builders import build_cast, build_constant
from pyir_opt.dialects.mixed import Mixed, merge
from pyir_opt.ir import (
    INDEX,
    TRUE,
    AffineMap,
    Block,
    ElementsAttr,
    MemRefType,
    OpDef,
    Operation,
    Region,
    Shape,
    StridedLayout,
    Type,
    Value,
    VectorType,
    constant_of,
    traits,
)
from pyir_opt.ir.layouts import has_identity_layout, memory_space, strided_layout
from pyir_opt.passes.one_shot_bufferize.memory import contiguous_type

if TYPE_CHECKING:
    from pyir_opt.passes.one_shot_bufferize.functions import FunctionConverter as Converter

Conversion = Callable[["Converter", Operation], Sequence[Value]]

_BY_NAME: dict[str, Conversion] = {}


def converts(*names: str) -> Callable[[Conversion], Conversion]:
    def register(conversion: Conversion) -> Conversion:
        _BY_NAME.update(dict.fromkeys(names, conversion))
        return conversion

    return register


def conversion_of(op: Operation) -> Conversion | None:
    if linalg.INDEXING.of(op):
        return _write_to_destinations
    if is_elementwise(op) and op.defn.dialect_name in ("arith", "math", "complex"):
        return _elementwise
    return _BY_NAME.get(op.name)


# Ops that have the same form on memrefs.


def _rebuild(
    c: Converter, op: Operation, types: Sequence[Type], defn: OpDef | None = None
) -> Operation:
    """Builds the op again with other results. The new op takes over the regions."""
    if op.block and op.parent and op.parent.defn.traits & traits.FIXED_BODY:
        c.rw.at_start(op.block)  # It must stay under its `vector.mask`.
    regions, op.regions = op.regions, ()
    new = Operation(defn or op.defn, op.operands, types, op.attrs, regions, origin=op.origin)
    return c.rw.insert(new)


@converts("vector.transfer_write", "linalg.softmax")
def _write_to_destinations(c: Converter, op: Operation) -> Sequence[Value]:
    assert op.defn.effects.written
    destinations = [op.operands[position] for position in op.defn.effects.written(op)]
    _rebuild(c, op, ())
    return destinations


@converts("vector.transfer_read")
def _read_from_buffer(c: Converter, op: Operation) -> Sequence[Value]:
    return _rebuild(c, op, op.result_types).results


@converts("vector.gather", "vector.scatter")
def _access_at_offsets(c: Converter, op: Operation) -> Sequence[Value]:
    """An offset counts elements in row-major order, which only contiguous memory follows."""
    c.rw.set_operand(op, 0, c.memory.contiguous(op.operands[0], op))
    return (_write_to_destinations if op.defn.effects.written else _read_from_buffer)(c, op)


@converts("tensor.dim", "tensor.rank", "tensor.extract")
def _query(c: Converter, op: Operation) -> Sequence[Value]:
    defn = {tensor.dim: memref.dim, tensor.rank: memref.rank, tensor.extract: memref.load}[op.defn]
    return _rebuild(c, op, op.result_types, defn).results


@converts("tensor.insert")
def _insert(c: Converter, op: Operation) -> Sequence[Value]:
    _rebuild(c, op, (), memref.store)
    return [op[tensor.DEST]]


@converts("arith.select")
def _select(c: Converter, op: Operation) -> Sequence[Value]:
    condition, *buffers = op.operands
    type = c.common_type(op.result, buffers)
    buffers = [c.memory.fit(buffer, type, op) for buffer in buffers]
    return c.rw.build(arith.select, condition, *buffers, types=[type]).results


# Views.


@converts("tensor.extract_slice")
def _extract_slice(c: Converter, op: Operation) -> Sequence[Value]:
    whole, shape = op[tensor.SOURCE], op.result.type.shape
    if takes_everything(op) and shape == whole.type.shape:
        return [whole]
    return [c.memory.subview(whole, tensor.slice_bounds(op), shape)]


@converts("tensor.insert_slice", "tensor.parallel_insert_slice")
def _insert_slice(c: Converter, op: Operation) -> Sequence[Value]:
    part, whole = op[tensor.SOURCE], op[tensor.DEST]
    if op.parent and not op.results:
        c.rw.before(op.parent)
    view = part.made_by(memref.subview)
    is_there = part is whole or (view and view.operands[0] is whole and box_of(view) == box_of(op))
    if not is_there:
        c.memory.copy(part, c.memory.subview(whole, tensor.slice_bounds(op), part.type.shape))
    return [whole][: len(op.results)]


@converts("tensor.cast")
def _cast(c: Converter, op: Operation) -> Sequence[Value]:
    source, result = op[tensor.SOURCE], op.result.type
    if result.ranked:
        return _cast_to_shape(c, source, result.shape)
    # Without a rank it could not be copied later, when a `tensor.reshape` needs it contiguous.
    type = contiguous_type(result, memory_space(source.type))
    return [build_cast(c.rw, c.memory.contiguous(source, op), type)]


def _cast_to_shape(c: Converter, buffer: Value, shape: Shape) -> Sequence[Value]:
    old = buffer.type
    layout = (
        old.layout if isinstance(old, MemRefType) else StridedLayout((None,) * len(shape), None)
    )
    return [build_cast(c.rw, buffer, MemRefType(shape, old.element, layout, memory_space(old)))]


@converts("tensor.collapse_shape")
def _collapse(c: Converter, op: Operation) -> Sequence[Value]:
    source, groups = op[tensor.SOURCE], op[tensor.REASSOCIATION]
    if original := _before_reshapes(source, op.result.type):
        return [original]
    if not groups:
        (source,) = _cast_to_shape(c, source, (1,) * source.type.rank)
    if not all(_is_evenly_spaced(source.type, group) for group in groups):
        source = c.memory.contiguous(source, op)
    return c.rw.build(memref.collapse_shape, source, attrs=op.attrs).results


def _is_evenly_spaced(type: Type, axes: Sequence[int]) -> bool:
    """Whether one stride surely leads through all the elements on these neighbouring axes."""
    if has_identity_layout(type):
        return True
    strides = memref.layout_of(type).strides
    spanning = [axis for axis in axes if type.shape[axis] != 1]
    for outer, inner in pairwise(spanning):
        stride, extent = strides[inner], type.shape[inner]
        if stride is None or extent is None or strides[outer] != stride * extent:
            return False
    return True


@converts("tensor.expand_shape")
def _expand(c: Converter, op: Operation) -> Sequence[Value]:
    source, shape = op[tensor.SOURCE], op.result.type.shape
    if original := _before_reshapes(source, op.result.type):
        return [original]
    if not source.type.rank and None in shape:  # A memref's type must show that each extent is 1.
        ones = (1,) * len(shape)
        attrs = op.attrs.updated(tensor.OUTPUT_SHAPE(ones))
        return _cast_to_shape(c, c.rw.build(memref.expand_shape, source, attrs=attrs).result, shape)
    pairs = zip(shape, tensor.output_shape(op), strict=True)
    sizes = [c.memory.index(size) for static, size in pairs if static is None]
    attrs = op.attrs.updated(tensor.OUTPUT_SHAPE(shape))
    return c.rw.build(memref.expand_shape, source, sizes, attrs=attrs).results


def _before_reshapes(buffer: Value, type: Type) -> Value | None:
    """The buffer itself or the one that it is a reshape of, if that has the static shape wanted."""
    reshape = buffer.made_by(memref.collapse_shape, memref.expand_shape)
    candidates = [buffer, *(reshape.operands[:1] if reshape else ())]
    return next((x for x in candidates if type.static and x.type.shape == type.shape), None)


@converts("tensor.reshape")
def _reshape(c: Converter, op: Operation) -> Sequence[Value]:
    source = c.memory.contiguous(op[tensor.SOURCE], op)
    type = contiguous_type(op.result.type, memory_space(source.type))
    return c.rw.build(memref.reshape, source, op[tensor.SHAPE], types=[type]).results


# Ops that fill a new buffer.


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


def _elementwise(c: Converter, op: Operation) -> Sequence[Value]:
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


# Ops at the border between tensors and memory.


@converts("bufferization.alloc_tensor")
def _alloc_tensor(c: Converter, op: Operation) -> Sequence[Value]:
    type, space = op.result.type, op[bufferization.MEMORY_SPACE]
    if copied := op[bufferization.COPIED]:
        return [c.memory.duplicate(copied, space or memory_space(copied.type))]
    return [c.memory.allocate(type, merge(type.shape, op[tensor.DYNAMIC_SIZES]), space)]


@converts("bufferization.dealloc_tensor")
def _dealloc_tensor(c: Converter, op: Operation) -> Sequence[Value]:
    """Any other buffer may be a view, or not the function's own."""
    if op.operands[0].made_by(memref.alloc):
        c.rw.build(memref.dealloc, op.operands[0])
    return ()


@converts("bufferization.to_tensor")
def _to_tensor(c: Converter, op: Operation) -> Sequence[Value]:
    (buffer,) = op.operands
    is_sliceable = strided_layout(buffer.type) or not buffer.type.ranked
    return [buffer if is_sliceable else c.memory.contiguous(buffer, op)]


@converts("bufferization.to_buffer")
def _to_buffer(c: Converter, op: Operation) -> Sequence[Value]:
    return [c.memory.fit(op.operands[0], op.result.type, op)]


@converts("bufferization.materialize_in_destination")
def _materialize(c: Converter, op: Operation) -> Sequence[Value]:
    c.memory.copy(*op.operands)
    return op.operands[1:][: len(op.results)]


def _global_memory(c: Converter, op: Operation, type: Type) -> Value:
    assert op.defn.effects.global_
    name = memref.NAME(op[op.defn.effects.global_].path[-1])
    return c.rw.build(memref.get_global, types=[contiguous_type(type)], attrs=[name]).result


@converts("ml_program.global_load", "ml_program.global_load_const")
def _global_load(c: Converter, op: Operation) -> Sequence[Value]:
    buffer = _global_memory(c, op, op.result.type)
    if c.placement.needs.is_borrowed(op.result):
        return [buffer]
    c.rw.remark(op, f"copies {op.result!r}: its global may change while it is needed")
    return [c.memory.duplicate(buffer)]


@converts("ml_program.global_store")
def _global_store(c: Converter, op: Operation) -> Sequence[Value]:
    (value,) = op.operands
    c.memory.copy(value, _global_memory(c, op, value.type))
    return ()
