"""Each member of a group again, on just the slices that one point of the shared axes needs.

A slice keeps its rank, so a member keeps its maps. Only its types change, and its `linalg.index`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyir_opt.analysis.axes import Layout, Port, SharedAxis, Sharing
from pyir_opt.analysis.shapes import Size
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.mixed import Mixed, split
from pyir_opt.ir import (
    INDEX,
    Block,
    NamedAttr,
    OpDef,
    Operation,
    Shape,
    TensorType,
    Type,
    Value,
    ignored_operands,
)
from pyir_opt.ir.builder import Builder
from pyir_opt.passes.lower.groups.outputs import Output

SizeValues = Mapping[Size, Value]
"""Each size as an `index` from before the loop."""


def build_empty(builder: Builder, port: Port, sizes: SizeValues, shape: Shape = ()) -> Value:
    """A new tensor like the port's, or like a slice of it with that shape."""
    shape = shape or port.value.type.shape
    dynamic = [sizes[size] for size, n in zip(port.extents, shape, strict=True) if n is None]
    type = TensorType(shape, port.value.type.element)
    return builder.build(tensor.empty, dynamic, types=[type]).result


class Tiles(Builder):
    def __init__(
        self, body: Block, sharing: Sharing, counters: dict[SharedAxis, Value], sizes: SizeValues
    ) -> None:
        super().__init__(body, next(reversed(sharing.axes)).origin)
        self.sharing = sharing
        self.counters = counters
        self.sizes = sizes
        self.tiles: dict[tuple[Value, Layout], Value] = {}
        self.targets: dict[Value, Value] = {}
        """The slices of the loop's results, by the value that is computed straight into each."""
        self.offsets: dict[tuple[tuple[SharedAxis, ...], int], Value] = {}
        """A bufferizer sees that two slices are the same only if their offsets are one value."""

    def write_into(self, output: Output, whole: Value) -> None:
        part = self._slice(tensor.extract_slice, [whole], self._box(output.port))
        if output.first:
            self.targets[output.first] = part
        if output.init:
            self.tiles.setdefault((output.init, self.sharing.layout(output.port)), part)
        if not (output.first or output.init) and part.op:
            part.op.erase()

    def write_back(self, writes: Block, port: Port, whole: Value) -> None:
        box = self._box(port)
        _build_slice(
            Builder(writes, self.origin),
            tensor.parallel_insert_slice,
            [self._tile(port, port.value), whole],
            box,
            [],
        )

    def add(self, op: Operation) -> None:
        self.origin = op.origin
        ports = self.sharing.results[op]
        if op.defn in (tensor.pad, tensor.concat):
            made: Sequence[Value] = [self._assembled(op, ports[0])]
        elif op.defn is tensor.extract_slice:
            made = [self._sliced(op, ports[0])]
        elif op.defn in (tensor.expand_shape, tensor.collapse_shape, tensor.reshape, tensor.cast):
            made = [self._reshaped(op, ports[0])]
        else:
            made = self._loops(op, ports)
        for port, value in zip(ports, made, strict=True):
            value.name = port.value.name
            self.tiles[port.value, self.sharing.layout(port)] = value

    # The members.

    def _loops(self, op: Operation, results: list[Port]) -> Sequence[Value]:
        operands, ignored = [], ignored_operands(op)
        first_init = len(op.operands) - len(results)
        for position, port in enumerate(self.sharing.operands[op]):
            assert port
            result = results[position - first_init] if position >= first_init else None
            if result and (position in ignored or result.value in self.targets):
                operands.append(self._destination(result))
            else:
                operands.append(self._tile(port, op.operands[position]))
        copy = op.clone()
        copy.set_operands(operands)
        for value, init in zip(copy.results, operands[first_init:], strict=True):
            value.type = init.type
        for index in copy.body.ops if copy.regions else ():
            if index.defn is linalg.index:
                self._shift_index(index, results[0])
        return self.insert(copy).results

    def _shift_index(self, index: Operation, result: Port) -> None:
        """A shared loop is an axis of every result, and starts where the slice does."""
        if index[linalg.DIM] in result.indexing:
            offset = self._box(result)[0][result.indexing.index(index[linalg.DIM])]
            if isinstance(offset, Value):
                users = list(index.result.users)
                shifted = Builder().after(index).build(arith.addi, offset, index.result).result
                for user in users:
                    user.replace_operand(index.result, shifted)

    def _sliced(self, op: Operation, port: Port) -> Value:
        source, (offsets, sizes, strides) = self._source(op), tensor.slice_bounds(op)
        read = self.sharing.operands[op][0]
        assert read
        for axis, (leading, left) in enumerate(self.sharing.layout(read)):
            if leading and left:
                sizes[axis] = left
        bounds, type = [offsets, sizes, strides], self._type(port)
        return _build_slice(self, tensor.extract_slice, [source], bounds, [type]).result

    def _reshaped(self, op: Operation, port: Port) -> Value:
        source, type = self._source(op), self._type(port)
        if op.defn is tensor.collapse_shape:
            source = self.build(op.defn, source, attrs=op.attrs).result
        elif op.defn is tensor.expand_shape:
            groups, given = op[tensor.REASSOCIATION], tensor.output_shape(op)
            pairs = zip(given, type.shape, strict=True)
            static, dynamic = split([size if n is None else n for size, n in pairs])
            coarse = TensorType(tensor.collapsed_shape(static, groups), type.element)
            attrs = [tensor.REASSOCIATION(groups), tensor.OUTPUT_SHAPE(static)]
            source = self.build(op.defn, self._cast(source, coarse), dynamic, attrs=attrs).result
        elif op.defn is tensor.reshape:
            extents = [
                self._given(op.operands[1], i) if n is None else self.sizes[n]
                for i, n in enumerate(type.shape)
            ]
            listed = TensorType((type.rank,), INDEX)
            shape = self.build(tensor.from_elements, extents, types=[listed]).result
            source = self.build(op.defn, source, shape, types=[type]).result
        return self._cast(source, type)

    def _given(self, shape: Value, axis: int) -> Value:
        size = self.build(tensor.extract, shape, [self.sizes[axis]]).result
        return (
            size if size.type is INDEX else self.build(arith.index_cast, size, types=[INDEX]).result
        )

    def _assembled(self, op: Operation, port: Port) -> Value:
        """A pad or a concatenation would be made in a buffer of its own, and then copied."""
        whole, rank = self._destination(port), port.value.type.rank
        offsets: Mixed = [0] * rank
        if op.defn is tensor.pad:
            whole = self.build(linalg.fill, op.body.terminator.operands, [whole]).result
            offsets = tensor.padding(op)[0]
        start = 0
        for value, part in zip(op.operands, self.sharing.operands[op], strict=True):
            assert part
            if op.defn is tensor.concat:
                offsets[op[tensor.DIM]] = start
                start += value.type.shape[op[tensor.DIM]] or 0
            bounds: list[Mixed] = [offsets, self._box(part)[1], [1] * rank]
            tensors = [self._tile(part, value), whole]
            whole = _build_slice(self, tensor.insert_slice, tensors, bounds, [whole.type]).result
        return whole

    # Slices.

    def _source(self, view: Operation) -> Value:
        port = self.sharing.operands[view][0]
        assert port
        return self._tile(port, view.operands[0])

    def _destination(self, result: Port) -> Value:
        target = self.targets.get(result.value)
        return target or build_empty(self, result, self.sizes, self._type(result).shape)

    def _tile(self, port: Port, value: Value) -> Value:
        """A member's result has been made by now. Any other value is sliced."""
        layout = self.sharing.layout(port)
        if (value, layout) not in self.tiles:
            if not any(leading for leading, _ in layout):
                return value
            self.tiles[value, layout] = self._slice(tensor.extract_slice, [value], self._box(port))
        return self.tiles[value, layout]

    def _slice(self, defn: OpDef, tensors: list[Value], box: list[Mixed]) -> Value:
        return _build_slice(self, defn, tensors, box, None).result

    def _type(self, port: Port) -> TensorType:
        type, layout = port.value.type, self.sharing.layout(port)
        shape = [left or n for (_, left), n in zip(layout, type.shape, strict=True)]
        return TensorType(tuple(shape), type.element)

    def _box(self, port: Port) -> list[Mixed]:
        """The offsets, sizes and strides of the port's slice."""
        layout, shape = self.sharing.layout(port), self._type(port).shape
        offsets: Mixed = [self._offset(leading, left) if left else 0 for leading, left in layout]
        sizes: Mixed = [n or self.sizes[size] for n, size in zip(shape, port.extents, strict=True)]
        return [offsets, sizes, [1] * len(shape)]

    def _offset(self, leading: tuple[SharedAxis, ...], left: int) -> Value:
        if (leading, left) not in self.offsets:
            offset = self.counters[leading[0]]
            for axis in leading[1:]:
                offset = self.build(arith.muli, offset, self.sizes[axis.extent]).result
                offset = self.build(arith.addi, offset, self.counters[axis]).result
            if left != 1:
                offset = self.build(arith.muli, offset, self.sizes[left]).result
            self.offsets[leading, left] = offset
        return self.offsets[leading, left]

    def _cast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.build(tensor.cast, value, types=[type]).result


def _build_slice(
    builder: Builder,
    defn: OpDef,
    tensors: list[Value],
    bounds: Sequence[Sequence[int | Value]],
    types: Sequence[Type] | None,
) -> Operation:
    statics, dynamics = zip(*map(split, bounds), strict=True)
    attrs: list[NamedAttr] = [
        key(part) for key, part in zip(tensor.SLICE_KEYS, statics, strict=True)
    ]
    return builder.build(defn, *tensors, *dynamics, attrs=attrs, types=types)
