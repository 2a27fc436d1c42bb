"""Builds the members of a group again on one row of their tensors, for one trip of their loop.

A `Sharing` says which axes the members have in common, and where they lie in each tensor. A row has
an extent of 1 for each axis that is shared in full. `transforms.slicing` cuts the rows and rebuilds
the linalg ops on them. The `tensor` ops among the members are rebuilt here.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyir_opt.analysis.axes import Layout, Port, SharedAxis, Sharing
from pyir_opt.analysis.shapes import Size
from pyir_opt.analysis.shapes.arithmetic import just, terms_of
from pyir_opt.dialects import arith, linalg, tensor
from pyir_opt.dialects.builders import (
    build_cast,
    build_collapse,
    build_empty,
    build_expand,
    build_index,
    build_slice,
)
from pyir_opt.dialects.mixed import Mixed, split
from pyir_opt.ir import INDEX, Block, OpDef, Operation, TensorType, Value, ignored_operands
from pyir_opt.ir.builder import Builder
from pyir_opt.transforms.slicing import Box, on_slices


class SizeValues(dict[Size, Value]):
    """`values[size]` builds a symbolic size on first use, from the extents of the ops' inputs."""

    def __init__(self, builder: Builder, sharing: Sharing) -> None:
        """The builder must stay in front of the loop."""
        self.builder = builder
        self._sources: dict[Size, tuple[Value, int]] = {}
        for op in sharing.axes:
            for value, port in zip(op.operands, sharing.operands[op], strict=True):
                if port and value.op not in sharing.axes:
                    for axis, size in enumerate(port.extents):
                        self._sources.setdefault(size, (value, axis))

    def can_build(self, size: Size) -> bool:
        atoms = (just(atom) for monomial, _ in terms_of(size) for atom in monomial)
        return size in self._sources or all(atom in self._sources for atom in atoms)

    def mixed(self, size: Size) -> int | Value:
        return size if isinstance(size, int) else self[size]

    def __missing__(self, size: Size) -> Value:
        if isinstance(size, int):
            value = build_index(self.builder, size)
        elif size in self._sources:
            source, axis = self._sources[size]
            value = self.builder.build(tensor.dim, source, self[axis]).result
        else:
            terms = []
            for monomial, coefficient in size.terms:
                factors = [self[one] for one in (*map(just, monomial), coefficient) if one != 1]
                terms.append(self._reduce(arith.muli, factors or [self[1]]))
            value = self._reduce(arith.addi, terms)
        self[size] = value
        return value

    def _reduce(self, defn: OpDef, values: list[Value]) -> Value:
        return reduce(lambda a, b: self.builder.build(defn, a, b).result, values)


class RowBuilder(Builder):
    """Fills a loop's body, whose first arguments count along the shared axes."""

    def __init__(self, body: Block, sharing: Sharing, sizes: SizeValues) -> None:
        super().__init__(body, sizes.builder.origin)
        self.sharing = sharing
        self.sizes = sizes
        self.slices: dict[tuple[Value, Layout], Value] = {}
        """The slices so far. Two ops may cut the same tensor in different ways."""
        self.targets: dict[Value, Value] = {}
        """For a result that needs no temporary, the tensor into which its slice is computed."""
        self._counters = dict(zip(sharing.shared, body.args, strict=False))
        self._offsets: dict[tuple[tuple[SharedAxis, ...], Size], Value] = {}

    # Where the slices are.

    def slice(self, port: Port) -> Value:
        """Returns the slice that an earlier op has made, or else extracts it."""
        layout = self.sharing.layout(port)
        if (port.value, layout) not in self.slices:
            is_cut = any(leading for leading, _ in layout)
            part = self.box(port).extract(self, port.value) if is_cut else port.value
            self.slices[port.value, layout] = part
        return self.slices[port.value, layout]

    def box(self, port: Port) -> Box:
        offsets = [self._offset(leading, left) for leading, left in self.sharing.layout(port)]
        return Box(offsets, self._shape(port))

    def _offset(self, leading: tuple[SharedAxis, ...], left: Size) -> int | Value:
        """Builds each offset only once, or the bufferizer would not see that slices are equal."""
        if not leading:
            return 0
        if (leading, left) not in self._offsets:
            offset = self._counters[leading[0]]
            for axis in leading[1:]:
                offset = self.build(arith.muli, offset, self.sizes[axis.extent]).result
                offset = self.build(arith.addi, offset, self._counters[axis]).result
            if left != 1:
                offset = self.build(arith.muli, offset, self.sizes[left]).result
            self._offsets[leading, left] = offset
        return self._offsets[leading, left]

    def _shape(self, port: Port) -> Mixed:
        """An axis that is not cut keeps its `?`, even if its extent is known."""
        axes = zip(self.sharing.layout(port), port.value.type.shape, strict=True)
        return [
            self.sizes.mixed(left) if leading else stated or self.sizes[left]
            for (leading, left), stated in axes
        ]

    def _type(self, port: Port) -> TensorType:
        return TensorType(split(self._shape(port))[0], port.value.type.element)

    def _destination(self, result: Port) -> Value:
        target = self.targets.get(result.value)
        return target or build_empty(self, self._type(result), split(self._shape(result))[1])

    # The ops.

    def add(self, op: Operation) -> None:
        """Builds the op on slices. The ops that it depends on must have been added."""
        self.origin = op.origin
        operands, results = list(filter(None, self.sharing.operands[op])), self.sharing.results[op]
        if op.name.startswith("tensor."):
            parts: Sequence[Value] = [self._tensor_op(op, operands, results[0])]
        else:
            parts = self._linalg_op(op, operands, results)
        for port, part in zip(results, parts, strict=True):
            part.name = part.name or port.value.name
            self.slices[port.value, self.sharing.layout(port)] = part

    def _linalg_op(self, op: Operation, operands: list[Port], results: list[Port]) -> list[Value]:
        count, ignored = len(operands) - len(results), ignored_operands(op)
        inputs = list(map(self.slice, operands[:count]))
        inits = [
            self._destination(result)
            if position in ignored or result.value in self.targets
            else self.slice(operands[position])
            for position, result in enumerate(results, count)
        ]
        # Any result has all the offsets, since a shared loop runs along an axis of each.
        offsets = zip(results[0].indexing, self.box(results[0]).offsets, strict=True)
        starts = {loop: at for loop, at in offsets if loop is not None and isinstance(at, Value)}
        return list(self.insert(on_slices(op, inputs + inits, starts)).results)

    def _tensor_op(self, op: Operation, operands: list[Port], result: Port) -> Value:
        source, type = operands[0], self._type(result)
        match op.defn:
            case tensor.cast:
                part = self.slice(source)
            case tensor.collapse_shape:
                part = build_collapse(self, self.slice(source), op[tensor.REASSOCIATION])
            case tensor.expand_shape:
                groups = op[tensor.REASSOCIATION]
                part = build_expand(self, self.slice(source), groups, self._shape(result))
            case tensor.reshape:
                sizes = [self.sizes[left] for _, left in self.sharing.layout(result)]
                types = [TensorType((len(sizes),), INDEX)]
                shape = self.build(tensor.from_elements, sizes, types=types).result
                part = self.build(op.defn, self.slice(source), shape, types=[type]).result
            case tensor.extract_slice:
                box = tensor.slice_bounds(op)
                for axis, (leading, left) in enumerate(self.sharing.layout(source)):
                    if leading:
                        box[1][axis] = self.sizes.mixed(left)
                part = build_slice(self, op.defn, [self.slice(source)], box, type).result
            case tensor.insert_slice:
                offsets, _, strides = tensor.slice_bounds(op)
                whole = self.targets.get(op.result) or self.slice(operands[1])
                part = self._insert(source, whole, offsets, strides)
            # As they are, a pad and a concat would each fill a buffer that then has to be copied.
            case tensor.pad:
                border = op.body.terminator.operands
                filled = self.build(linalg.fill, border, [self._destination(result)]).result
                part = self._insert(source, filled, tensor.padding(op)[0], [1] * type.rank)
            case _:
                assert op.defn is tensor.concat
                part, axis, start = self._destination(result), op[tensor.DIM], 0
                for piece in operands:
                    offsets = [start if one == axis else 0 for one in range(type.rank)]
                    part = self._insert(piece, part, offsets, [1] * type.rank)
                    start += piece.value.type.shape[axis] or 0
        return build_cast(self, part, type)

    def _insert(self, piece: Port, whole: Value, offsets: Mixed, strides: Mixed) -> Value:
        tensors, box = [self.slice(piece), whole], [offsets, self._shape(piece), strides]
        return build_slice(self, tensor.insert_slice, tensors, box, whole.type).result
